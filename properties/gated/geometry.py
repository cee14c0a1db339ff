"""The sizes and curvature along a reference run, which the error bound is made from.

With A = Phi / sqrt(n), the residual is r = (1 - g) sqrt(mu) m + g A q - y / sqrt(n), and
d = A q - sqrt(mu) m is its derivative by g. In the singular basis of A, the Hessian is
a row of 2 x 2 blocks (one mode of q with one of m) and a border that joins them to z.

A "size" adds its terms' magnitudes, so nothing in it cancels. `np.maximum` keeps a NaN, and `max` may not.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from gateclock.engines.gated.reduced import ReducedPath
from gateclock.models.gated.problem import Problem
from gateclock.properties.trial import norm
from gateclock.support.arrays import Array
from gateclock.support.jit import allow_in_kernels

# Growth below this, per step, is charged in full rather than resolved.
_LEAST_GROWTH = 1e-7
# The rows of the Hessian's table, which has a column for each mode. The last two hold r and d.
QQ, QM, QZ, MZ, RESIDUAL, BY_GATE = range(6)


class Geometry(NamedTuple):
    """A problem's settings and sizes, and its run in the singular basis, with a row for each step."""

    p: float
    beta: float
    root_mu: float
    eta: float
    lambda_q: float
    lambda_m: float
    lambda_z: float
    frozen: bool
    learned: bool
    feature_size: float
    theta_size: float
    target_size: float
    sigma: Array
    target: Array
    rule: Array  # A q
    memory: Array  # sqrt(mu) m
    q_size: Array
    m_size: Array
    z: Array


class AtStep(NamedTuple):
    """The gate, the sizes and the Hessian's diagonal at one step."""

    logit: float
    s: float
    one_minus_s: float
    g: float
    slope: float
    q_size: float
    m_size: float
    z_size: float
    residual: float
    by_gate: float
    mm: float
    zz: float


def geometry_of(problem: Problem, path: ReducedPath) -> Geometry:
    """The run `path` of `problem`, in the singular basis of its features."""
    k, root_mu = problem.k, math.sqrt(problem.mu)
    # Each memory that is not made of Phi's columns, and the target.
    others = [*path.memory_basis[k:], problem.y_train / math.sqrt(problem.n)]
    # In the triangle's basis, A has entries in the first K rows alone. Its singular basis turns those rows.
    columns = np.vstack([problem.phi_train.T / math.sqrt(problem.n), *others]).T
    triangle = np.asarray(np.linalg.qr(columns, mode="r"))
    left, sigma, _ = np.linalg.svd(triangle[:k, :k], full_matrices=False)
    coordinates, feature_size = np.vstack([left.T @ triangle[:k], triangle[k:]]), norm(sigma)
    rules, memories = coordinates[:, :k].T, coordinates[:, k:-1].T

    # An engine may hold a vector as its least-squares coefficients on Phi, whose terms can be larger.
    rank = np.count_nonzero(sigma > sigma[0] * max(problem.n, k) * sys.float_info.epsilon)
    vectors = zip(others, coordinates[:rank, k:].T / sigma[:rank], strict=True)
    *sizes, y_size = (np.maximum(norm(vector), feature_size * norm(on_phi)) for vector, on_phi in vectors)
    theta_size = 0.0 if problem.theta is None else norm(problem.theta)
    q_size, a_size = np.hypot.reduce([path.q, path.a[:, :k]], axis=2, initial=0.0)
    return Geometry(
        **{
            name: float(getattr(problem, name))
            for name in ("p", "beta", "eta", "lambda_q", "lambda_m", "lambda_z")
        },
        root_mu=root_mu,
        frozen=problem.gate == "frozen",
        learned=problem.gate == "learned",
        feature_size=feature_size,
        theta_size=theta_size,
        target_size=max(float(y_size), feature_size * theta_size),
        sigma=np.concatenate([sigma, np.zeros(len(triangle[k:]))]),
        target=coordinates[:, -1].copy(),
        rule=path.q @ rules,
        memory=path.a[:, :k] @ rules + root_mu * path.a[:, k:] @ memories,
        q_size=q_size,
        m_size=feature_size / root_mu * a_size + np.abs(path.a[:, k:]) @ sizes,
        z=path.z,
    )


def point_at(run: Geometry, t: int, hessian: Array) -> AtStep:
    """Step `t` of `run`. It fills the table `hessian`, which has six rows and a column for each mode."""
    p, beta, logit = run.p, run.beta, run.beta * run.z[t]
    tail = math.exp(-abs(logit))
    s, one_minus_s = (1.0 if logit >= 0 else tail) / (1 + tail), (tail if logit >= 0 else 1.0) / (1 + tail)
    g = s**p
    slope = p * beta * g * one_minus_s
    bend, overlap = slope * beta * (p * one_minus_s - s), 0.0
    for i in range(len(run.sigma)):
        sigma, rule, memory = run.sigma[i], run.rule[t, i], run.memory[t, i]
        r, d = (1 - g) * memory + g * rule - run.target[i], rule - memory
        hessian[QQ, i], hessian[QM, i] = (g * sigma) ** 2 + run.lambda_q, g * (1 - g) * run.root_mu * sigma
        hessian[QZ, i], hessian[MZ, i] = slope * sigma * (g * d + r), slope * run.root_mu * ((1 - g) * d - r)
        hessian[RESIDUAL, i], hessian[BY_GATE, i] = r, d
        overlap += d * r
    residual, by_gate = row_norm(hessian, RESIDUAL), row_norm(hessian, BY_GATE)
    mm = (run.root_mu * (1 - g)) ** 2 + run.lambda_m
    # A z that is not learned no longer listens to q and m, so only its decay is left.
    zz = ((slope * by_gate) ** 2 + bend * overlap if run.learned else 0.0) + run.lambda_z * (not run.frozen)
    sizes = run.q_size[t], run.m_size[t], abs(run.z[t])
    return AtStep(logit, s, one_minus_s, g, slope, *sizes, residual, by_gate, mm, zz)


def amplification(hessian: Array, at: AtStep, eta: float) -> float:
    """A bound of the 2-norm of I - `eta` H, for the table `hessian` of the point `at`. It is at least 1."""
    border = math.hypot(row_norm(hessian, QZ), row_norm(hessian, MZ))
    # The least shift that makes H definite, by bisection of its logarithm. Weyl's inequality starts it.
    low = _LEAST_GROWTH / eta
    high = np.maximum(-at.zz, 0.0) + border + low
    for _ in range(11):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if _is_definite(hessian, at, 1.0, middle) else (middle, high)
    # The first mode has the largest singular value.
    top = np.maximum(hessian[QQ, 0] + at.mm, at.zz) + border
    overshoot = 0.0 if _is_definite(hessian, at, -1.0, 2 / eta) else eta * top - 1
    return float(np.maximum(1 + eta * high, overshoot))


def _is_definite(hessian: Array, at: AtStep, sign: float, shift: float) -> bool:
    """Whether shift I + sign H is positive definite: each block is, and so is the Schur complement."""
    c, pull = shift + sign * at.mm, 0.0
    for i in range(hessian.shape[1]):
        a, qm, qz, mz = shift + sign * hessian[QQ, i], sign * hessian[QM, i], hessian[QZ, i], hessian[MZ, i]
        determinant = a * c - qm**2
        if not (a > 0 and determinant > 0):
            return False
        pull += (c * qz**2 - 2 * qm * qz * mz + a * mz**2) / determinant
    return shift + sign * at.zz > pull


def row_norm(table: Array, row: int) -> float:
    """The 2-norm of `row` of `table`, safe where the squares would underflow or overflow."""
    peak = squares = 0.0
    for i in range(table.shape[1]):
        peak = abs(table[row, i]) if abs(table[row, i]) > peak else peak
    scale = peak if 0 < peak < math.inf else 1.0
    for i in range(table.shape[1]):
        squares += (table[row, i] / scale) ** 2
    return scale * math.sqrt(squares)


allow_in_kernels(point_at, amplification, _is_definite, row_norm, forceinline=True)
