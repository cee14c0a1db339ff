"""Arrays that carry how far a correct engine's copy of each entry may be from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gateclock.properties.trial import Rounding
from gateclock.support.arrays import Array

# An operation rounds once. The second unit pays for a rounded constant, or for the same product regrouped.
OPERATION_UNITS = 2
# Absolute, since 2 sigmoid(2x) - 1 is a correct tanh. XLA's, the loosest in use, is good to 7 ulps, 14 units.
TANH_UNITS = 16


@dataclass(frozen=True)
class ErrorBall:
    """A value and a radius. Each operation passes on its operands' radii, and adds its own rounding."""

    value: Array
    radius: Array
    rounding: Rounding
    __array_ufunc__ = None  # so that `array - ball` comes here

    @classmethod
    def given(cls, value: Any, rounding: Rounding, units: float = 1) -> "ErrorBall":
        """An input, which an engine rounds to its own precision."""
        return cls(value, units * rounding.unit * np.abs(value) + rounding.flush, rounding)

    @property
    def reach(self) -> Array:
        return np.abs(self.value) + self.radius

    @property
    def mT(self) -> "ErrorBall":
        return ErrorBall(self.value.mT, self.radius.mT, self.rounding)

    def __add__(self, other: Any) -> "ErrorBall":
        other = self._ball(other)
        slip = OPERATION_UNITS * self.rounding.unit * (self.reach + other.reach)
        return self._result(self.value + other.value, self.radius + other.radius + slip)

    def __neg__(self) -> "ErrorBall":
        return ErrorBall(-self.value, self.radius, self.rounding)

    def __sub__(self, other: Any) -> "ErrorBall":
        return self + -self._ball(other)

    def __rsub__(self, other: Any) -> "ErrorBall":
        return -self + self._ball(other)

    def __mul__(self, other: Any) -> "ErrorBall":
        return self._product(np.multiply, self._ball(other), 0)

    def __matmul__(self, other: Any) -> "ErrorBall":
        """In any order, a term of the sum meets at most as many roundings as there are terms."""
        return self._product(np.matmul, self._ball(other), self.value.shape[-1])

    def tanh(self) -> "ErrorBall":
        nearest_zero = np.maximum(np.abs(self.value) - self.radius, 0)
        steepest = np.minimum(4 * np.exp(-2 * np.minimum(nearest_zero, 40)), 1)  # at least sech^2
        return self._result(np.tanh(self.value), steepest * self.radius + TANH_UNITS * self.rounding.unit)

    def _product(self, times: Any, other: "ErrorBall", terms: int) -> "ErrorBall":
        slip = (terms + OPERATION_UNITS) * self.rounding.unit * self.reach
        radius = times(self.radius + slip, other.reach) + times(np.abs(self.value), other.radius)
        return self._result(times(self.value, other.value), radius)

    def _ball(self, other: Any) -> "ErrorBall":
        return other if isinstance(other, ErrorBall) else ErrorBall.given(other, self.rounding)

    def _result(self, value: Array, radius: Array) -> "ErrorBall":
        return ErrorBall(value, radius + self.rounding.flush, self.rounding)
