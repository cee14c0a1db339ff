"""The objective in float64, in the singular bases of Phi, for many cells at once.

There the Hessian is a 2 x 2 block for each mode and one border, so a cell costs O(K). Two more modes, with
singular value 0, hold what the target and the first memory have outside the span of the rules.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.support.arrays import Array

Mask = NDArray[np.bool_]
EPS = float(np.finfo(float).eps)


class CellColumns(NamedTuple):
    """A column for each cell. `theta` (0 out of span), `y`, `q` and `m` have a row for each mode."""

    p: Array
    beta: Array
    mu: Array
    eta: Array
    lambda_q: Array
    lambda_m: Array
    lambda_z: Array
    z: Array
    theta: Array
    y: Array
    q: Array
    m: Array

    def only(self, chosen: Any) -> CellColumns:
        return CellColumns(*(np.ascontiguousarray(values[..., chosen]) for values in self))


class Modes:
    """Phi / sqrt(n) = U diag(singular) V'.

    For some exactly orthogonal U and V, each of Phi, y, m, q and theta is within `error` times its norm of
    what is held here. That is measured from the result, so nothing is assumed of LAPACK.
    """

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem) -> None:
        n, k = problem.n, problem.k
        columns = np.zeros((max(n, k + 2), k + 2))  # a row of zeros only repeats a diagonal entry of H
        columns[:n] = np.column_stack([problem.phi_train / n**0.5, problem.y_train / n**0.5, problem.start.m])
        left, triangle = np.linalg.qr(columns)
        turn, singular, self.rotation = np.linalg.svd(np.nan_to_num(triangle[:k, :k]))
        left[:, :k] = left[:, :k] @ turn
        self._left = left[:n]
        self.singular = np.append(singular, [0, 0])[:, None]
        self.y, self.m = (left.T @ columns[:, k:]).T[:, :, None]
        misses: list[Any] = [
            _relative(left[:, :k] * singular @ self.rotation - columns[:, :k], singular[0]),
            _relative(left @ self.y - columns[:, k : k + 1], np.linalg.norm(self.y)),
            _relative(left @ self.m - columns[:, k + 1 :], np.linalg.norm(self.m)),
            np.linalg.norm(left.T @ left - np.eye(k + 2)),
            np.linalg.norm(self.rotation @ self.rotation.T - np.eye(k)),
        ]
        # Each product above rounds by at most its length times EPS / 2 times its factors' Frobenius norms,
        # which are about sqrt(K + 2). One has n terms; the other four, K + 2.
        self.error = float(2 * sum(misses) + (n + 8 * (k + 2)) * (k + 2) * EPS)
        self.in_span = problem.theta is not None
        self.theta = self.of_rules(np.zeros(k) if problem.theta is None else problem.theta)
        if self.in_span:
            self.y = self.singular * self.theta

    def of_rules(self, q: Array) -> Array:
        return np.append(self.rotation @ q, [0, 0])[:, None]

    def of_memory(self, columns: Array) -> Array:
        return np.asarray(self._left.T @ columns)

    def rule_and_gate(self, cells: CellColumns) -> Array:
        """A row (q, z) for each cell, with q in the problem's own basis."""
        return np.column_stack([cells.q[:-2].T @ self.rotation, cells.z])

    def cell(self, problem: Problem) -> CellColumns:
        z, q = np.array([problem.start.z]), self.of_rules(problem.start.q)
        return CellColumns(*_settings([problem]), z, self.theta, self.y, q, self.m)

    @np.errstate(all="ignore")
    def cells(self, runs: Sequence[Run]) -> CellColumns:
        """Runs on the task of this problem, whose target has scale 1."""
        z, scale, q = np.array([(run.z0, run.target_scale, run.q0) for run in runs], dtype=float).T
        ones = self.of_rules(np.ones(len(self.rotation)))
        return CellColumns(*_settings(runs), z, self.theta * scale, self.y * scale, ones * q, 0 * ones * z)


class Slope:
    """The residual and the gradient at each cell's (q, m, z)."""

    def __init__(self, singular: Array, cells: CellColumns) -> None:
        p, beta, mu, _, lambda_q, lambda_m, lambda_z, z, _, y, q, m = cells
        s, rest = 1 / (1 + np.exp(-beta * z)), 1 / (1 + np.exp(beta * z))
        g, self.b = s**p, np.sqrt(mu)
        self.slope = p * beta * g * rest
        self.bend = self.slope * beta * (p * rest - s)
        self.by_q, self.by_m, self.u = g * singular, (1 - g) * self.b, singular * q - self.b * m
        r = self.residual = self.by_m * m + self.by_q * q - y
        self.ur = (self.u * r).sum(axis=0)
        by_z = self.slope * self.ur + lambda_z * z
        self.gradient = self.by_q * r + lambda_q * q, self.by_m * r + lambda_m * m, by_z


class Local(Slope):
    """And the Hessian, with its part Dr'Dr taken `gauss_newton` times."""

    def __init__(self, singular: Array, cells: CellColumns, gauss_newton: float = 1.0) -> None:
        super().__init__(singular, cells)
        by_q, by_m, by_z = gauss_newton * self.by_q, gauss_newton * self.by_m, self.slope * self.u
        self.qq, self.qm = by_q * self.by_q + cells.lambda_q, by_q * self.by_m
        self.mm = by_m * self.by_m + cells.lambda_m
        self.qz = by_q * by_z + self.slope * singular * self.residual
        self.mz = by_m * by_z - self.slope * self.b * self.residual
        self.zz = gauss_newton * (by_z * by_z).sum(axis=0) + self.bend * self.ur + cells.lambda_z


class Factors:
    """The L D L' factors of shift I + sign H, eliminating m, then q, then z."""

    def __init__(self, local: Local, shift: Array, sign: int) -> None:
        self.m = shift + sign * local.mm
        self.qm, self.zm = sign * local.qm / self.m, sign * local.mz / self.m
        self.q = shift + sign * (local.qq - local.qm * self.qm)
        border = sign * (local.qz - local.qm * self.zm)
        self.zq = border / self.q
        self.z = shift + sign * local.zz - (sign * local.mz * self.zm + border * self.zq).sum(axis=0)
        self.positive: Mask = (self.m > 0) & (self.q > 0).all(axis=0) & (self.z > 0)

    def solve(self, q: Array, m: Array, z: Array) -> tuple[Array, Array, Array]:
        q = q - self.qm * m
        z = (z - (self.zm * m + self.zq * q).sum(axis=0)) / self.z
        q = q / self.q - self.zq * z
        return q, m / self.m - self.qm * q - self.zm * z, z


def _settings(
    sources: Sequence[Problem] | Sequence[Run],
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    rows = [(s.p, s.beta, s.mu, s.eta, s.lambda_q, s.lambda_m, s.lambda_z) for s in sources]
    p, beta, mu, eta, lambda_q, lambda_m, lambda_z = np.array(rows, dtype=float).T.copy()
    return p, beta, mu, eta, lambda_q, lambda_m, lambda_z


def _relative(miss: Array, size: Any) -> float:
    if not miss.any():
        return 0.0
    return float(np.linalg.norm(miss / size))
