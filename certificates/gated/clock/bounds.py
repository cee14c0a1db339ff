"""Running error analysis: each computed quantity carries a bound on its size and one on its error.

A quantity is a number, a vector (Euclidean norm) or a matrix (spectral norm). The rules hold in any order of
summation, with or without fused multiply-add. A bound that overflows is inf or NaN, and proves nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gateclock.support.arrays import Array
from gateclock.support.jit import allow_in_kernels

# k roundings in a row change a value by at most k * UNIT of it, for any k below 10**12.
UNIT = 1.001 * 2.0**-53
# Above all that underflow can lose in one operation on up to 2**60 numbers, even under a square root.
TINY = 2.0**-480
_SLACK = 2.0**-40  # room for thousands of roundings


def jitable[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Leave a function as plain Python, and let kernels call it too."""
    allow_in_kernels(function, forceinline=True)
    return function


class Bound(NamedTuple):
    size: float  # at least the norm of the computed quantity
    error: float  # at least the norm of the exact quantity less the computed one


@jitable
def up[Reals: (float, Array)](x: Reals) -> Reals:
    """At least the exact value of the formula that gave x >= 0, if it has no cancellation and is short."""
    return x * (1 + _SLACK) + TINY


@jitable
def down[Reals: (float, Array)](x: Reals) -> Reals:
    """At most the exact value of such a formula."""
    return x * (1 - _SLACK) - TINY


@jitable
def outward(value: float, error: float) -> tuple[float, float]:
    """An interval that holds every number within `error` of `value`."""
    pad = up(error + 2 * UNIT * abs(value))
    return value - pad, value + pad


@jitable
def exact(x: float) -> Bound:
    return Bound(abs(x), 0.0)


@jitable
def plus(a: Bound, b: Bound) -> Bound:
    """A sum or difference, each entry rounded once."""
    size = a.size + b.size
    return Bound(up(size), up(a.error + b.error + UNIT * size))


@jitable
def dot(a: Bound, b: Bound, terms: float) -> Bound:
    """An inner product of `terms` terms. With 0 terms, any product formed without rounding."""
    size = a.size * b.size
    rounding = terms * UNIT * size
    return Bound(up(size + rounding), up(a.size * b.error + a.error * (b.size + b.error) + rounding))


@jitable
def times(a: Bound, b: Bound) -> Bound:
    """A product in which one factor is a number or a diagonal matrix, each entry rounded once."""
    return dot(a, b, 1.0)


@jitable
def length(squares: float, terms: float) -> float:
    """At least the norm of a vector whose `terms` squares were summed in floating point."""
    return up(math.sqrt(squares) * (1 + terms * UNIT))
