"""The sign of the least eigenvalue of a symmetric matrix of integers."""

from collections.abc import Callable, Iterable
from math import gcd, isqrt
from operator import mul

from gateclock.certificates.gated.sizes import can_eliminate

Matrix = list[list[int]]

_HALF_BITS = 352


def least_eigenvalue_sign(rows: Callable[[], Iterable[list[int]]]) -> int | None:
    """1, 0 or -1; None for a large matrix that is singular to a hundred digits.

    `rows` makes the matrix a row at a time, since its entries may be too long to hold all at once.
    """
    # Row and column i are divided by about the root of the row's largest entry, which changes no sign.
    halves = [(_bits([row]) + 1) // 2 for row in rows()]
    scaled = [
        [entry << 2 * _HALF_BITS >> down + across for entry, across in zip(row, halves, strict=True)]
        for row, down in zip(rows(), halves, strict=True)
    ]
    # Scaling moves an entry by less than 1, and factoring by at most twice a diagonal entry of L, which is
    # below 2**(_HALF_BITS + 1). So together they move an eigenvalue by less than this.
    slack = len(scaled) << _HALF_BITS + 3
    if _has_cholesky(scaled, -slack):
        return 1
    if not _has_cholesky(scaled, slack):
        return -1
    if not can_eliminate(len(scaled)):
        return None
    common = gcd(*(entry for row in rows() for entry in row)) or 1
    matrix = [[entry // common for entry in row] for row in rows()]
    return _by_elimination(matrix) if can_eliminate(len(matrix), _bits(matrix)) else None


def _bits(rows: Iterable[list[int]]) -> int:
    return max(entry.bit_length() for row in rows for entry in row)


def _has_cholesky(matrix: Matrix, shift: int) -> bool:
    """Whether matrix + shift I has a factor L L' with positive pivots, each entry of L rounded down."""
    factor: Matrix = []
    for i, entries in enumerate(matrix):
        row: list[int] = []
        for entry, earlier in zip(entries, factor, strict=False):
            row.append((entry - sum(map(mul, row, earlier, strict=False))) // earlier[-1])
        pivot = entries[i] + shift - sum(map(mul, row, row, strict=True))
        if pivot <= 0:
            return False
        factor.append([*row, isqrt(pivot)])
    return True


def _by_elimination(matrix: Matrix) -> int:
    """Without rounding. A semidefinite matrix has a whole row of zeros wherever a pivot is zero."""
    sign, divisor = 1, 1
    while matrix:
        (pivot, *top), *rest = matrix
        if pivot < 0 or (pivot == 0 and any(top)):
            return -1
        if pivot == 0:
            sign, matrix = 0, [row[1:] for row in rest]
            continue
        # Each entry is a minor of the matrix (Sylvester's identity), so the division leaves no remainder.
        matrix = [
            [(pivot * a - row[0] * b) // divisor for a, b in zip(row[1:], top, strict=True)] for row in rest
        ]
        divisor = pivot
    return sign
