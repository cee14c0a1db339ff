"""Matrices that are always fully expanded, so that a difference is zero only if it has no terms.

A matrix is a sum of terms. Each is one of sympy's polynomials times a basic matrix, which its key names.
"""

from collections.abc import Iterable
from itertools import product
from typing import Any, Self

import sympy as sp


class Expanded:
    """A matrix of `shape` over `ring`, the sum of `terms`. `*` takes a matrix or a sympy expression."""

    def __init__(self, ring: Any, shape: tuple[Any, Any], terms: Iterable[tuple[Any, Any]]) -> None:
        sums: dict[Any, Any] = {}
        for key, coefficient in terms:
            # A number equals its transpose.
            key = min(key, self._transposed(key)) if shape == (1, 1) else key
            sums[key] = sums[key] + coefficient if key in sums else coefficient
        self.ring, self.shape, self.terms = ring, shape, {key: total for key, total in sums.items() if total}

    @property
    def T(self) -> Self:
        terms = ((self._transposed(key), coefficient) for key, coefficient in self.terms.items())
        return type(self)(self.ring, self.shape[::-1], terms)

    def __add__(self, other: Self) -> Self:
        if self.shape != other.shape:
            raise ValueError(f"cannot add matrices of shapes {self.shape} and {other.shape}")
        return type(self)(self.ring, self.shape, [*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Self) -> Self:
        return self + -1 * other

    def __mul__(self, other: Any) -> Self:
        if not isinstance(other, Expanded):
            factor = self.ring(other)
            return type(self)(self.ring, self.shape, ((key, c * factor) for key, c in self.terms.items()))
        if self.shape[1] != other.shape[0]:
            raise ValueError(f"cannot multiply matrices of shapes {self.shape} and {other.shape}")
        pairs = product(self.terms.items(), other.terms.items())
        terms = ((key, c * d) for (left, c), (right, d) in pairs for key in self._product(left, right))
        return type(self)(self.ring, (self.shape[0], other.shape[1]), terms)

    __rmul__ = __mul__  # the left side is then a number

    def __truediv__(self, divisor: Any) -> Self:
        return self.__mul__(sp.S.One / divisor)

    def with_values(self, values: dict[Any, Any]) -> Self:
        """This matrix with each symbol in `values` replaced by its polynomial, all at once."""
        pairs = [(self.ring(symbol), self.ring(value)) for symbol, value in values.items()]
        return type(self)(self.ring, self.shape, ((key, c.compose(pairs)) for key, c in self.terms.items()))

    def _transposed(self, key: Any) -> Any:
        raise NotImplementedError

    def _product(self, left: Any, right: Any) -> list[Any]:
        """The key of the product of two basic matrices, or no key if that is zero."""
        raise NotImplementedError


class Entries(Expanded):
    """A matrix of a fixed size. A key is a row and a column."""

    def _transposed(self, key: Any) -> Any:
        return key[::-1]

    def _product(self, left: Any, right: Any) -> list[Any]:
        return [(left[0], right[1])] if left[1] == right[0] else []


class Words(Expanded):
    """A matrix of any size. A key is a product of named matrices, each with whether it is transposed.

    It uses only the laws that hold at every size: no two named matrices commute.
    """

    def _transposed(self, key: Any) -> Any:
        return tuple((name, not transposed) for name, transposed in reversed(key))

    def _product(self, left: Any, right: Any) -> list[Any]:
        return [left + right]
