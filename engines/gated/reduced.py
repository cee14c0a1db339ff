"""The paper's recurrence (section 3), as plain loops that numba compiles. A step costs nothing in n.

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
from gateclock.support.arrays import Array, whole_number
from gateclock.support.jit import allow_in_kernels, kernel

_WORK_PER_CALL = 2**28  # multiplications; Ctrl-C is answered only between calls of the kernel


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
    steps, k, b = whole_number("steps", steps, least=0), problem.k, math.sqrt(problem.mu * problem.n)
    columns, target, a = _closure(problem, b)
    gram = columns.T @ columns / problem.n
    heldout = np.column_stack([problem.phi_heldout, problem.y_heldout])
    if steps > k:  # the triangular factor gives the same score, at a cost that does not grow with the rows
        heldout = np.ascontiguousarray(np.linalg.qr(heldout, mode="r"))
    decays = problem.lambda_q, problem.lambda_m, 0.0 if problem.gate == "frozen" else problem.lambda_z
    settings = float(problem.p), problem.beta, problem.mu, problem.eta, problem.gate == "learned"
    data = gram, target, heldout, settings, decays

    # Row t % keep holds q, a and z after t updates. The rule path uses the first K columns only.
    size, risks = len(a), np.empty((2, steps + 1))
    qs, coefficients, zs = np.zeros((keep, size)), np.empty((keep, size)), np.empty(keep)
    qs[0, :k], coefficients[0], zs[0] = problem.start.q, a, problem.start.z
    for first in range(0, steps + 1, length := _WORK_PER_CALL // size**2):
        _advance(*data, qs, coefficients, zs, risks, first, min(first + length, steps + 1))

    memory_basis = columns.T / b
    final = State(q=qs[-1, :k].copy(), m=coefficients[-1] @ memory_basis, z=float(zs[-1]))
    trace = Trace(train_risk=risks[0], heldout_risk=risks[1] / problem.h, final=final)
    return ReducedPath(qs[:, :k], coefficients, zs, memory_basis, trace)


@kernel
def _advance(
    gram: Array,
    target: Array,
    heldout: Array,
    settings: tuple[float, float, float, float, bool],
    decays: tuple[float, float, float],
    q: Array,
    a: Array,
    z: Array,
    risks: Array,
    first: int,
    end: int,
) -> None:
    """Record the risks at steps `first` to `end` - 1, and update after each of them but the run's last."""
    (p, beta, mu, eta, learned), (lambda_q, lambda_m, lambda_z) = settings, decays
    size, k = len(target), heldout.shape[1] - 1
    e, gq = np.empty(size), np.empty(size)
    for t in range(first, end):
        now, new = t % len(z), (t + 1) % len(z)
        s, one_minus_s = _sigmoid(beta * z[now]), _sigmoid(-beta * z[now])
        g = s**p
        for i in range(size):
            gq[i] = g * q[now, i]
            e[i] = (1 - g) * a[now, i] + gq[i] - target[i]
        updates, train, misses, by_gate = t + 1 < risks.shape[1], 0.0, 0.0, 0.0
        for i in range(len(heldout)):
            misses += (_dot(heldout, i, gq, k) - heldout[i, k]) ** 2
        for i in range(size):
            gram_e = _dot(gram, i, e, size)
            train += e[i] * gram_e
            by_gate += (q[now, i] - a[now, i]) * gram_e
            if updates:
                q[new, i] = (1 - eta * lambda_q) * q[now, i] - eta * g * gram_e if i < k else 0.0
                a[new, i] = (1 - eta * lambda_m) * a[now, i] - eta * mu * (1 - g) * e[i]
        risks[0, t], risks[1, t] = train, misses
        if updates:
            pull = p * beta * g * one_minus_s * by_gate if learned else 0.0
            z[new] = z[now] - eta * (pull + lambda_z * z[now])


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


def _dot(matrix: Array, row: int, vector: Array, length: int) -> float:
    total = 0.0
    for j in range(length):
        total += matrix[row, j] * vector[j]
    return total


allow_in_kernels(_sigmoid)
# The terms of a sum may be added in any order, as in BLAS, so that vector instructions can add them.
allow_in_kernels(_dot, fastmath={"reassoc"})
