"""The sizes and curvature along a reference run, which the error bound is made from.

With A = Phi / sqrt(n), the residual is r = (1 - g) sqrt(mu) m + g A q - y / sqrt(n), and
d = A q - sqrt(mu) m is its derivative by g. In the singular basis of A, the Hessian is
a row of 2 x 2 blocks (one mode of q with one of m) and a border that joins them to z.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gateclock.engines.gated.reduced import ReducedPath
from gateclock.models.gated.problem import Problem
from gateclock.properties.trial import norm
from gateclock.support.arrays import Array

# Growth below this, per step, is charged in full rather than resolved.
_LEAST_GROWTH = 1e-7


@dataclass(frozen=True)
class HessianAlongRun:
    """The Hessian's entries at each step (rows) and mode (columns)."""

    qq: Array
    qm: Array
    mm: Array
    qz: Array
    mz: Array
    zz: Array

    def amplification(self, eta: float) -> Array:
        """A bound of the 2-norm of the step's Jacobian I - eta H, and at least 1."""
        border = np.hypot(norm(self.qz, 1), norm(self.mz, 1))
        # The least shift that makes H definite, by bisection of its logarithm. Weyl's inequality starts it.
        low = np.full_like(border, _LEAST_GROWTH / eta)
        high = np.maximum(-self.zz, 0) + border + low
        is_definite = self._test(1)
        for _ in range(11):
            middle = np.sqrt(low * high)
            enough = is_definite(middle)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        top = np.maximum((self.qq + self.mm).max(axis=1), self.zz) + border
        overshoot = np.where(self._test(-1)(np.full_like(top, 2 / eta)), 0, eta * top - 1)
        return np.asarray(np.maximum(1 + eta * high, overshoot))

    def _test(self, sign: int) -> Callable[[Array], NDArray[np.bool_]]:
        """Whether shift I + sign H is positive definite: each block is, and so is the Schur complement."""
        # A row for each mode, since NumPy sums long rows far more quickly than many short ones.
        qq, qm, mm, qz, mz = (block.T.copy() for block in (self.qq, self.qm, self.mm, self.qz, self.mz))
        qq, mm, zz, cross = sign * qq, sign * mm, sign * self.zz, 2 * sign * qm * qz * mz
        qm_squared, qz_squared, mz_squared = qm**2, qz**2, mz**2

        def is_definite(shift: Array) -> NDArray[np.bool_]:
            a, c = shift + qq, shift + mm
            determinant = a * c - qm_squared
            pull = ((c * qz_squared - cross + a * mz_squared) / determinant).sum(axis=0)
            return np.asarray(((a > 0) & (determinant > 0)).all(axis=0) & (shift + zz > pull))

        return is_definite


class Geometry:
    """Arrays have one entry a step. A "size" adds its terms' magnitudes, so nothing in it cancels."""

    def __init__(self, problem: Problem, path: ReducedPath) -> None:
        k, p, beta, root_mu = problem.k, problem.p, problem.beta, math.sqrt(problem.mu)
        left, sigma, right = np.linalg.svd(problem.phi_train / math.sqrt(problem.n), full_matrices=False)
        self.top_sigma, self.feature_size = float(sigma[0]), norm(sigma)

        # The memory basis and the target, as coordinates: first along the modes, then across them.
        columns = np.column_stack([path.memory_basis.T, problem.y_train / math.sqrt(problem.n)])
        along = left.T @ columns
        rest = np.asarray(np.linalg.qr(columns[:, k:] - left @ along[:, k:], mode="r"))
        coordinates = np.block([[along], [np.zeros((len(rest), k)), rest]])

        # An engine may hold a vector as its least-squares coefficients on Phi, whose terms can be larger.
        kept = sigma > sigma[0] * max(problem.n, k) * np.finfo(float).eps
        as_coefficients = self.feature_size * norm(along[kept, k:] / sigma[kept, None], 0)
        sizes = np.maximum(norm(columns[:, k:], 0), as_coefficients)
        self.theta_size = 0.0 if problem.theta is None else norm(problem.theta)
        self.target_size = max(float(sizes[-1]), self.feature_size * self.theta_size)
        self.q_size = norm(path.q, 1)
        self.m_size = (
            self.feature_size / root_mu * norm(path.a[:, :k], 1) + np.abs(path.a[:, k:]) @ sizes[:-1]
        )

        self.logit = beta * path.z
        self.s, self.one_minus_s = np.exp(-np.logaddexp(0, -self.logit)), np.exp(-np.logaddexp(0, self.logit))
        self.g = self.s**p
        self.slope = p * beta * self.g * self.one_minus_s
        bend = self.slope * beta * (p * self.one_minus_s - self.s)

        g, slope = self.g[:, None], self.slope[:, None]
        rule = path.q @ np.vstack([sigma[:, None] * right, np.zeros((len(rest), k))]).T
        sigma = np.append(sigma, np.zeros(len(rest)))
        memory = root_mu * path.a @ coordinates[:, :-1].T
        residual, by_gate = (1 - g) * memory + g * rule - coordinates[:, -1], rule - memory
        self.residual, self.by_gate = norm(residual, 1), norm(by_gate, 1)
        self.hessian = HessianAlongRun(
            qq=(g * sigma) ** 2 + problem.lambda_q,
            qm=g * (1 - g) * root_mu * sigma,
            mm=problem.mu * (1 - g) ** 2 + problem.lambda_m,
            qz=slope * sigma * (g * by_gate + residual),
            mz=slope * root_mu * ((1 - g) * by_gate - residual),
            zz=(self.slope * self.by_gate) ** 2 + bend * (by_gate * residual).sum(axis=1) + problem.lambda_z,
        )
