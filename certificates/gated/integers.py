"""Exact products of large integers at the speed of BLAS.

Each number is cut into limbs so short that every partial sum of their products is a whole number below
2**53. float64 then makes no rounding error, in whatever order it adds them.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.support.arrays import Array

Integers = NDArray[Any]  # of Python's int
Rationals = NDArray[Any]  # of Fraction

_LIMB_BITS = 20
_ROWS = 2 ** (53 - 2 * _LIMB_BITS)


def rationals(values: Iterable[Any]) -> Rationals:
    return np.array([Fraction(value) for value in values], dtype=object)


def cleared(values: Rationals) -> tuple[Integers, int]:
    """Numerators over one common denominator."""
    denominator = math.lcm(*(value.denominator for value in values))
    return np.array([v.numerator * (denominator // v.denominator) for v in values], dtype=object), denominator


def log2(value: Fraction) -> int:
    """The binary logarithm of a positive number, to within one."""
    return value.numerator.bit_length() - value.denominator.bit_length()


def root_below(value: Fraction, bits: int) -> Fraction:
    """The square root, too small by less than 2**-bits of itself."""
    scale = Fraction(2) ** (bits + 2 - log2(value) // 2)
    return math.isqrt(math.floor(value * scale * scale)) / scale


def gram(columns: Array) -> tuple[Integers, Fraction]:
    """`columns.T @ columns` without rounding, as integers and the unit that they count."""
    sizes = np.frexp(np.abs(columns[columns != 0]).min(initial=1.0))
    lowest = int(sizes[1]) - 53 - _LIMB_BITS  # no limb lies below this power of two
    total = np.zeros((columns.shape[1],) * 2, dtype=object)
    for first in range(0, len(columns), _ROWS):
        limbs = list(_float_limbs(columns[first : first + _ROWS]))
        for index, (left, high) in enumerate(limbs):
            for right, low in limbs[index:]:
                part = (left.T @ right).astype(np.int64)
                total += (part if right is left else part + part.T).astype(object) << high + low - 2 * lowest
    return total, Fraction(4) ** lowest


def product(left: Integers, right: Integers) -> Integers:
    """`left @ right` without rounding, for matrices of up to 2**13 columns."""
    if len(right) <= 16:  # cutting into limbs costs more than it saves
        return np.asarray(left @ right)
    lefts, rights = _integer_limbs(left), _integer_limbs(right)
    digits = np.zeros((len(lefts) + len(rights) + 2, len(left), right.shape[1]), dtype=np.int64)
    for place, limb in enumerate(rights):
        digits[place : place + len(lefts)] += (lefts @ limb).astype(np.int64)
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> 16
    data, width = np.moveaxis(digits, 0, -1).astype("<u2").tobytes(), 2 * len(digits)
    values = [
        int.from_bytes(data[at : at + width], "little", signed=True) for at in range(0, len(data), width)
    ]
    return np.array(values, dtype=object).reshape(digits.shape[1:])


def bit_length(matrix: Integers) -> int:
    return int(max(matrix.max(), -matrix.min())).bit_length()


def _float_limbs(rest: Array) -> Iterator[tuple[Array, int]]:
    """Whole numbers below 2**20, each with its power of two, that add up to `rest`."""
    while largest := np.abs(rest).max():
        power = math.frexp(largest)[1] - _LIMB_BITS
        limb = np.trunc(np.ldexp(rest, -power))
        yield limb, power
        rest = rest - np.ldexp(limb, power)


def _integer_limbs(matrix: Integers) -> Array:
    """Digits in base 2**16, the lowest first; the last carries the sign."""
    count = bit_length(matrix) // 16 + 1
    data = b"".join([value.to_bytes(2 * count, "little", signed=True) for value in matrix.flat])
    limbs = (
        np.frombuffer(data, "<u2").reshape(*matrix.shape, count).transpose(2, 0, 1).astype(float, order="C")
    )
    limbs[-1] -= 2**16 * (limbs[-1] >= 2**15)
    return limbs
