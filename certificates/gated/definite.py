"""Whether a symmetric matrix of integers is positive definite. Floats suggest; only integers decide."""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.integers import Integers, bit_length, product
from gateclock.certificates.gated.sizes import can_eliminate
from gateclock.support.arrays import Array

_BITS = 256
_BITS_A_ROUND = 40  # of the 53 that a float eigenbasis resolves


class Definiteness(NamedTuple):
    """`direction`, found in place of a proof, is one along which the matrix seems to be negative."""

    definite: bool
    direction: Integers | None = None


def examine(matrix: Integers) -> Definiteness:
    """Change basis until the diagonal dominates, which proves the matrix definite by Gershgorin's theorem.

    Each round takes a float eigenbasis, applies it exactly, and magnifies the directions that were too small
    for floats to resolve. If X' M X is definite, so is M, however poor the square matrix X.
    """
    sizes = [bit_length(row) for row in matrix]
    lifts = (max(sizes) - np.array(sizes, dtype=object)) // 2  # or small rows would be rounded away
    matrix = matrix << np.add.outer(lifts, lifts)
    bases: list[Integers] = []
    for bits in range(_BITS, 0, -_BITS_A_ROUND):
        matrix = _shortened(matrix, bits + _BITS_A_ROUND)
        if (2 * matrix.diagonal() > np.abs(matrix).sum(axis=1)).all():
            return Definiteness(True)
        values, vectors = np.linalg.eigh(matrix.astype(float))
        direction = _whole(vectors[:, 0])
        if direction @ matrix @ direction <= 0:
            for basis in reversed(bases):
                direction = basis @ direction
            return Definiteness(False, direction << lifts)
        largest = np.abs(values).max()
        basis = _whole(vectors * np.sqrt(largest / np.maximum(values, largest / 2**_BITS_A_ROUND)))
        bases.append(basis)
        matrix = product(product(matrix, basis).T, basis)
    return Definiteness(False)


def least_sign(matrix: Integers) -> int | None:
    """The sign of the least eigenvalue, zero included; None for a large matrix that is not definite."""
    if examine(matrix).definite:
        return 1
    matrix = matrix // (math.gcd(*matrix.flat) or 1)
    if not can_eliminate(len(matrix), bit_length(matrix)):
        return None
    previous = 1
    while len(matrix):  # Bareiss's elimination, in which each division is exact
        at = int(np.argmax(matrix.diagonal()))
        pivot = matrix[at, at]
        if pivot <= 0:
            return -1 if np.count_nonzero(matrix) else 0
        rest = np.arange(len(matrix)) != at
        column = matrix[rest, at]
        matrix, previous = (pivot * matrix[np.ix_(rest, rest)] - np.outer(column, column)) // previous, pivot
    return 1


def _shortened(matrix: Integers, bits: int) -> Integers:
    """A matrix of shorter numbers that lies below a multiple of this one, so its proof carries over."""
    excess = bit_length(matrix) - bits
    if excess <= 0:
        return matrix
    shorter = matrix >> excess  # each entry moves by less than 1, so each eigenvalue by less than the size
    shorter[np.diag_indices(len(matrix))] -= len(matrix)
    return shorter


def _whole(values: Array) -> Integers:
    return np.asarray(np.frompyfunc(int, 1, 1)(np.ldexp(values, 54)))
