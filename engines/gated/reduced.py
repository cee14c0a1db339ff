"""The paper's recurrence (section 3) in NumPy. A step costs nothing in n.

The memory path B m stays in the span of a few fixed columns, so it is held as coefficients `a` on them:

    columns        when                              state
    Phi            the target is in span and m0 = 0  2K + 1 numbers
    Phi, y         the target is out of span         2K + 2
    ..., B m0      the run starts with memory        one more
"""

import math
from typing import NamedTuple

import numpy as np

from gateclock.engines.adapter import declare
from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.support.arrays import Array


class ReducedPath(NamedTuple):
    """Every state of a run, a row a step; the memory at step t is `a[t] @ memory_basis`."""

    q: Array
    a: Array
    z: Array
    memory_basis: Array
    trace: Trace


@declare(supports=("decay-only", "frozen"), deterministic=True)
def reduced(problem: Problem, steps: int) -> Trace:
    """The exact reduced recurrence, in span and out of it, from any start."""
    return _run(problem, steps, keep=1).trace


def path(problem: Problem, steps: int) -> ReducedPath:
    """The same run with all of its states kept."""
    return _run(problem, steps, keep=steps + 1)


@np.errstate(all="ignore")
def _run(problem: Problem, steps: int, keep: int) -> ReducedPath:
    k, p, beta, eta, mu = problem.k, problem.p, problem.beta, problem.eta, problem.mu
    b = math.sqrt(mu * problem.n)
    columns, target, a = _closure(problem, b)
    gram = columns.T @ columns / problem.n
    # The triangular factor scores held-out rows at a cost that does not grow with their number.
    heldout = np.asarray(np.linalg.qr(np.column_stack([problem.phi_heldout, problem.y_heldout]), mode="r"))
    heldout_phi, heldout_y = heldout[:, :k].copy(), heldout[:, k].copy()

    q = np.zeros_like(a)  # the rule path uses the first K columns only
    q[:k] = problem.start.q
    z = problem.start.z
    train_risk, heldout_risk = np.empty(steps + 1), np.empty(steps + 1)
    qs, coefficients, zs = np.empty((keep, k)), np.empty((keep, len(a))), np.empty(keep)

    for t in range(steps + 1):
        s, one_minus_s = _sigmoid(beta * z), _sigmoid(-beta * z)
        g = s**p
        gq = g * q
        e = (1 - g) * a + gq - target
        gram_e = gram.dot(e)
        miss = heldout_phi.dot(gq[:k]) - heldout_y
        train_risk[t], heldout_risk[t] = e.dot(gram_e), miss.dot(miss) / problem.h
        qs[t % keep], coefficients[t % keep], zs[t % keep] = q[:k], a, z
        if t == steps:
            break

        if problem.gate == "learned":
            z -= eta * (p * beta * g * one_minus_s * float((q - a).dot(gram_e)) + problem.lambda_z * z)
        elif problem.gate == "decay-only":
            z -= eta * problem.lambda_z * z
        q[:k] = (1 - eta * problem.lambda_q) * q[:k] - eta * g * gram_e[:k]
        a = (1 - eta * problem.lambda_m) * a - eta * mu * (1 - g) * e

    memory_basis = columns.T / b
    final = State(q=q[:k].copy(), m=a @ memory_basis, z=z)
    trace = Trace(train_risk=train_risk, heldout_risk=heldout_risk, final=final)
    return ReducedPath(qs, coefficients, zs, memory_basis, trace)


def _closure(problem: Problem, b: float) -> tuple[Array, Array, Array]:
    """The columns that span the run, and the target and the first memory as coefficients on them."""
    columns, target = problem.phi_train, problem.theta
    if target is None:
        columns, target = np.column_stack([columns, problem.y_train]), np.append(np.zeros(problem.k), 1.0)
    a = np.zeros_like(target)
    if problem.start.m.any():
        columns = np.column_stack([columns, b * problem.start.m])
        target, a = np.append(target, 0.0), np.append(a, 1.0)
    return columns, target, a


def _sigmoid(x: float) -> float:
    tail = math.exp(-abs(x))
    return (1.0 if x >= 0 else tail) / (1.0 + tail)
