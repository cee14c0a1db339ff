"""The referee: 50-digit mpmath, on derivatives that sympy takes from the objective."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from mpmath import mp, mpf

from gateclock.engines.adapter import Unsupported, declare
from gateclock.models.gated.problem import Problem, State, Trace

DIGITS = 50
MAX_OPERATIONS = 10_000_000


class _Derived(NamedTuple):
    gate: Callable[..., Any]  # g and dg/dz
    example: Callable[..., Any]  # one example's squared error, and its share of J differentiated
    decay: Callable[..., Any]  # a penalty's derivative


@cache
def _derived() -> _Derived:
    z, beta, p, g, rule, memory, y, b, n, weight, x = sympy.symbols("z beta p g rule memory y b n weight x")
    gate = (1 / (1 + sympy.exp(-beta * z))) ** p
    error = ((1 - g) * b * memory + g * rule - y) ** 2
    share = error / (2 * n)

    def function(arguments: list[Any], values: Any) -> Any:
        return sympy.lambdify(arguments, values, "mpmath", cse=True)

    return _Derived(
        function([z, beta, p], [gate, gate.diff(z)]),
        function([rule, memory, y, g, b, n], [error, share.diff(rule), share.diff(memory), share.diff(g)]),
        function([weight, x], (weight * x**2 / 2).diff(x)),
    )


def operations(problem: Problem, steps: int) -> int:
    """Roughly how many multiplications a run takes."""
    return (steps + 1) * (problem.n * (2 * problem.k + 16) + problem.h * (problem.k + 2))


@declare(supports=("decay-only", "frozen"), deterministic=True)
def exact(problem: Problem, steps: int) -> Trace:
    """The full model. Only the results are rounded to float64."""
    if operations(problem, steps) > MAX_OPERATIONS:
        raise Unsupported(f"runs of more than {MAX_OPERATIONS:,} multiplications are too slow in mpmath")
    with mp.workdps(DIGITS):
        return _train(problem, steps, _derived())


def _train(problem: Problem, steps: int, derived: _Derived) -> Trace:
    def precise(array: Any) -> Any:
        return np.frompyfunc(mpf, 1, 1)(array).tolist()

    rows, columns, y = precise(problem.phi_train), precise(problem.phi_train.T), precise(problem.y_train)
    heldout = list(zip(precise(problem.phi_heldout), precise(problem.y_heldout), strict=True))
    q, m, z = precise(problem.start.q), precise(problem.start.m), mpf(problem.start.z)
    eta, n, b = mpf(problem.eta), mpf(problem.n), mp.sqrt(mpf(problem.mu) * problem.n)

    def descend(value: Any, slope: Any, weight: float) -> Any:
        return value - eta * (slope + derived.decay(mpf(weight), value))

    train_risk, heldout_risk = np.full((2, steps + 1), math.nan)
    for t in range(steps + 1):
        if not all(math.isfinite(float(value)) for value in (*q, *m, z)):
            # It has diverged past what float64 holds, and exp of such a logit would never finish.
            q, m, z = [math.nan] * problem.k, [math.nan] * problem.n, math.nan
            break
        g, g_by_z = derived.gate(z, mpf(problem.beta), problem.p)
        examples = [derived.example(mp.fdot(row, q), m[i], y[i], g, b, n) for i, row in enumerate(rows)]
        errors, by_rule, by_memory, by_g = zip(*examples, strict=True)
        train_risk[t] = mp.fsum(errors) / n
        heldout_risk[t] = mp.fsum((g * mp.fdot(row, q) - label) ** 2 for row, label in heldout) / problem.h
        if t == steps:
            break
        q = [descend(q[j], mp.fdot(column, by_rule), problem.lambda_q) for j, column in enumerate(columns)]
        m = [descend(m[i], slope, problem.lambda_m) for i, slope in enumerate(by_memory)]
        if problem.gate != "frozen":
            z = descend(z, mp.fsum(by_g) * g_by_z if problem.gate == "learned" else 0, problem.lambda_z)
    final = State(q=np.array(q, dtype=float), m=np.array(m, dtype=float), z=float(z))
    return Trace(train_risk=train_risk, heldout_risk=heldout_risk, final=final)
