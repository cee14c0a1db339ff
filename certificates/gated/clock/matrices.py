"""Matrices with proved errors. BLAS is trusted to add products in some order, and LAPACK not at all."""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock.bounds import UNIT, Bound, dot, length, up
from gateclock.support.arrays import Array


class Matrix(NamedTuple):
    """Doubles that stand for an exact matrix."""

    value: Array
    bound: Bound


def frobenius(x: Array) -> float:
    flat = x.ravel(order="K")
    return length(float(flat @ flat), x.size)


def spectral(x: Array, squarings: int = 3) -> float:
    """At least the spectral norm, from |x|**2 = |x'x|. Three squarings come within a factor rank**(1/16)."""
    plain = frobenius(x)
    if squarings == 0:
        return plain
    tall = x if x.shape[0] >= x.shape[1] else x.T
    finer = up(math.sqrt(spectral(tall.T @ tall, squarings - 1) + len(tall) * UNIT * plain * plain))
    return finer if finer < plain else plain


def given(x: Array, error: float = 0.0) -> Matrix:
    return Matrix(x, Bound(spectral(x), error))


def over_root(x: Matrix, rows: int) -> Matrix:
    """x / sqrt(rows), which turns sums of squares into means."""
    root = math.sqrt(rows)
    value = x.value / root
    rounding = 2 * UNIT * frobenius(value)
    return Matrix(value, Bound(up(x.bound.size / root + rounding), up(x.bound.error / root + rounding)))


def product(x: Matrix, y: Matrix) -> Matrix:
    """x y, with an error of about one rounding however long the inner products are."""
    value, rounding = _accurate_product(x.value, y.value)
    unrounded = dot(x.bound, y.bound, 0)
    return Matrix(value, Bound(up(unrounded.size + rounding), up(unrounded.error + rounding)))


def orthonormal(basis: Array) -> Matrix:
    """Nearly orthonormal columns, standing for the nearest exactly orthonormal ones (their polar factor)."""
    gram, rounding = _accurate_product(basis.T, basis)
    # The distance is the largest |s - 1| over the singular values s, and |s - 1| <= |s**2 - 1|.
    drift = up(distance(gram, np.eye(len(gram))) + rounding)
    return Matrix(basis, Bound(up(1 + drift), drift))


def in_basis(basis: Matrix, x: Matrix, coordinates: Array | None = None) -> Matrix:
    """The coordinates of x, found unless given. The error covers the part of x that the basis misses."""
    found = given(basis.value.T @ x.value if coordinates is None else coordinates)
    rebuilt = product(basis, found)
    error = up(distance(rebuilt.value, x.value) + rebuilt.bound.error + x.bound.error)
    return Matrix(found.value, Bound(found.bound.size, error))


def with_alternative(x: Matrix, other: Matrix) -> Matrix:
    """x, with an error wide enough that it stands for the exact matrix of `other` as well."""
    error = up(x.bound.error + distance(x.value, other.value) + other.bound.error)
    return Matrix(x.value, Bound(x.bound.size, error))


def distance(x: Array, y: Array) -> float:
    gap = x - y
    return up(spectral(gap) + UNIT * frobenius(gap))


def _accurate_product(x: Array, y: Array) -> tuple[Array, float]:
    """x y and a bound on its error. The leading bits are multiplied apart, so few that nothing is rounded."""
    terms = x.shape[1]
    bits = (53 - terms.bit_length()) // 2
    x_lead, y_lead = _leading(x, bits), _leading(y, bits)
    x_rest, y_rest = x - x_lead, y - y_lead
    value = x_lead @ y_lead + (x_lead @ y_rest + x_rest @ y)
    small_terms = frobenius(x_lead) * frobenius(y_rest) + frobenius(x_rest) * frobenius(y)
    return value, up(UNIT * frobenius(value) + (terms + 1) * UNIT * small_terms)


def _leading(x: Array, bits: int) -> Array:
    """x rounded to a grid of one power of two, on which each entry is a whole number of at most 2**bits."""
    grid = math.ldexp(1.0, max(math.frexp(float(np.abs(x).max()))[1] - bits, -500))
    return np.asarray(np.rint(x / grid) * grid)
