"""The objective at many states at once, in float64, with margins that rounding cannot overturn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.certificates.gated.records import Inputs
from gateclock.support.arrays import Array

Flags = NDArray[np.bool_]
U = 2.0**-53


class Diagonal(NamedTuple):
    """A problem in its modes. `sigma` and `y` are columns, and only the first `k` modes have a rule."""

    inputs: Inputs
    k: int
    sigma: Array
    y: Array


class States:
    """A state in each column of `rows`, as (g, 1 - g, 1 - s, z, q, a), each entry rounded once.

    `slop` bounds all that separates the Hessian, or a residual, at these states from the exact run's, apart
    from the roundings made here. It covers underflow too.
    """

    def __init__(self, problem: Diagonal, rows: Array, slop: float = 0.0) -> None:
        self.problem, self.rows, self.slop = problem, rows, slop
        x, sigma, modes = problem.inputs, problem.sigma, len(problem.sigma)
        self.g, self.shut, self.rest, self.z = g, shut, rest, _ = rows[:4]
        self.q, self.a = rows[4 : 4 + modes], rows[4 + modes :]
        self.root_mu, self.slope = x.mu**0.5, x.p * x.beta * g * rest
        self.d = d = sigma * self.q - self.a
        self.r = r = self.a - problem.y + g * d

        by_q, by_m, bend = g * sigma, shut * self.root_mu, x.beta * self.slope * ((x.p + 1) * rest - 1)
        self.qq, self.qm, self.mm = by_q * by_q + x.lambda_q, by_q * by_m, by_m * by_m + x.lambda_m
        self.qq[problem.k :] = self.mm  # where there is no rule, repeat an entry that adds no extreme
        self.qz, self.mz = self.slope * sigma * (g * d + r), self.slope * self.root_mu * (shut * d - r)
        self.zz = (self.slope * norms(d)) ** 2 + bend * (d * r).sum(axis=0) + x.lambda_z

        # The same formulas with every cancellation undone, which is what their roundings scale with.
        top = sigma.max()
        apart = top * norms(self.q) + norms(self.a)
        self.outputs = apart + norms(problem.y)
        on_residual = self.slope * (top + self.root_mu + x.beta * (x.p + 1) * apart) * self.outputs
        decays = x.lambda_q + x.lambda_m + x.lambda_z + 2.0**-960  # so that the size can be divided by
        self.size = (g * top + by_m + self.slope * apart) ** 2 + on_residual + decays
        self._rounding = 16 * (modes + 8) ** 2 * U

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, chosen: Any) -> States:
        return States(self.problem, self.rows[:, chosen], self.slop)

    def below(self, value: Array | float) -> Flags:
        """Where every eigenvalue is surely below `value`."""
        return self._definite(-1, value - self._margin(value))

    def above(self, value: Array | float) -> Flags:
        """Where every eigenvalue is surely above `value`."""
        return self._definite(1, self._margin(value) + value)

    def seems_above(self, value: float) -> Flags:
        """The same without a margin, for an estimate."""
        return self._definite(1, np.asarray(value))

    def exceeds(self, value: float) -> Flags:
        """Where some eigenvalue is surely above `value`."""
        shift = value + self._margin(value)
        return np.asarray(np.isfinite(shift) & ~self._definite(-1, shift))

    def train_risk(self) -> tuple[Array, Array]:
        """Lower and upper bounds."""
        return self._squared(self.r, self.outputs)

    def heldout_risk(self, triangle: Array) -> tuple[Array, Array]:
        """The same, for a triangle whose last column stands for the held-out labels."""
        rules, labels, v = triangle[:, :-1], triangle[:, -1:], self.g * self.q[: self.problem.k]
        return self._squared(rules @ v - labels, np.linalg.norm(rules) * norms(v) + norms(labels))

    def _squared(self, misses: Array, scale: Array) -> tuple[Array, Array]:
        length, error = norms(misses), (2 * len(misses) + 16) * U * scale + self.slop
        return np.maximum(length - error, 0) ** 2, (length + error) ** 2

    def _margin(self, value: Array | float) -> Array:
        return np.asarray(self._rounding * (self.size + np.abs(value)) + self.slop)

    def _definite(self, side: int, value: Array) -> Flags:
        """Whether side (H - value I) has positive pivots, taking m first, then q, then z."""
        unit = side * self.size
        shift = np.clip(value / unit, -4, 4)  # the Hessian's norm is below twice its size
        first, qm, mz = self.mm / unit - shift, self.qm / unit, self.mz / unit
        ratio = qm / first
        second, border = self.qq / unit - shift - ratio * qm, self.qz / unit - ratio * mz
        third = self.zz / unit - shift - (mz * (mz / first) + border * (border / second)).sum(axis=0)
        return np.asarray((first > 0) & (second > 0).all(axis=0) & (third > 0))


def norms(columns: Array) -> Array:
    return np.asarray(np.sqrt((columns * columns).sum(axis=0)))
