"""Coordinates in which the training rows are diagonal, in fixed-point integers with a measured error.

Matrices with nearly the same Gram matrix are nearly the same up to an isometry: if |X'X - Y'Y| <= e, then
|W X - Y| <= sqrt(e) for some isometry W. So nothing is assumed of the rotation or the factor found here.
"""

from fractions import Fraction
from itertools import combinations
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.certificates.gated.checker.inertia import least_eigenvalue_sign
from gateclock.certificates.gated.checker.landscape import ExactInputs, Vector, exact, mean
from gateclock.support.arrays import Array

Whole = NDArray[Any]  # of Python's int

_FLOAT_BITS = 500  # places kept on the way to a double, which could not hold many more
_MAX_SWEEPS = 60


class Axes:
    """The data and the start, mode by mode, in units of 2**-bits. The memory is held as a = sqrt(mu) m.

    In some exactly orthonormal coordinates, each of Phi / sqrt(n), y / sqrt(n), q, m and z, and each of the
    held-out rules and labels, is within `error` units of what is held here.
    """

    def __init__(self, model: ExactInputs, heldout: ExactInputs | None, bits: int) -> None:
        inputs, k = model.inputs, model.k
        self.bits, self.k = bits, k
        others = [model.y] * (inputs.theta is None) + [exact(inputs.start.m)] * any(inputs.start.m)
        grams = [_gram(model, others), *([_gram(heldout, [heldout.y])] if heldout else [])]
        size = 2 + isqrt(int(sum(gram.trace() for gram in grams)))  # above the norm of any of the data
        self._fine = fine = 2 * bits + 64 + 2 * size.bit_length()
        grams = [_whole(gram, fine) for gram in grams]
        self._turn = _eigenvectors(grams[0][:k, :k], fine, negligible=1 << fine - 2 * bits - 16)
        skew = _norm(self._turn.T @ self._turn - (np.eye(k, dtype=object) << 2 * fine)) >> 2 * fine - bits
        train, miss = self._factor(grams[0], diagonal=True)
        self.heldout: Whole | None = None
        if heldout:
            self.heldout, heldout_miss = self._factor(grams[1], diagonal=False)
            miss = max(miss, heldout_miss)

        spare = np.zeros(len(others), dtype=object)
        self.sigma = np.append(train.diagonal()[:k], spare)
        self.q, self.z = (
            np.append(self.turned(inputs.start.q), spare),
            _whole(exact([inputs.start.z]), bits)[0],
        )
        if inputs.theta is None:
            self.y = train[:, k]
        else:
            self.y = self.sigma * np.append(self.turned(inputs.theta), spare) >> bits
        b = isqrt(int(model.mu * model.n * 4**bits))
        self.a = train[:, -1] * b >> bits if any(inputs.start.m) else 0 * self.q

        # The turn is within `skew` of an orthogonal matrix, and each rounding above is of one unit an entry.
        data = miss + 4 * size * (skew + len(train) + 2)
        lengths = sum(map(abs, exact([*inputs.start.q, *(inputs.theta or [])]))) + model.n
        self.error = int(2 * data * (2 + lengths) * (2 + 1 / model.mu))

    def turned(self, rules: list[float] | list[str]) -> Whole:
        """A vector of rule coefficients, in these coordinates."""
        return np.asarray(self._turn.T @ _whole(exact(rules), self.bits) >> self._fine)

    def floats(self, numbers: Any) -> Array:
        """Each within one rounding, and 2**-500, of its value. Raises OverflowError if one is too large."""
        extra = max(self.bits - _FLOAT_BITS, 0)
        shortened = np.array(numbers, dtype=object) >> extra if extra else numbers
        return np.asarray(np.ldexp(np.array(shortened, dtype=float), extra - self.bits))

    def _factor(self, gram: Whole, *, diagonal: bool) -> tuple[Whole, int]:
        """A triangle that stands for the turned columns, and the distance between them in units."""
        k, fine, size = self.k, self._fine, len(gram)
        turn = np.eye(size, dtype=object) << fine
        turn[:k, :k] = self._turn
        turned = turn.T @ gram @ turn  # in units of 2**-(3 fine)
        wanted = turned >> fine
        if diagonal:
            wanted[:k, :k] *= np.eye(k, dtype=object)
        triangle = _cholesky(wanted + (np.eye(size, dtype=object) << 2 * (fine - self.bits)))
        # Rounding `gram` moved each entry by less than one unit, which the turn can magnify.
        miss = _norm((triangle.T @ triangle << fine) - turned) + size * _norm(turn) ** 2
        return triangle >> fine - self.bits, isqrt(miss >> 3 * fine - 2 * self.bits) + 1


def least_risk(heldout: ExactInputs) -> tuple[Fraction, Fraction]:
    """Bounds on the least mean squared error that any rule vector has on these rows."""
    gram = _gram(heldout, [heldout.y])
    least = min((entry for entry in gram.diagonal() if entry), default=Fraction(1))
    size, bits = len(gram), 128 + int(1 / least).bit_length()
    fine = 2 * bits + 64 + int(gram.trace()).bit_length()
    whole = _whole(gram, fine) << fine
    triangle = _cholesky(whole + (np.eye(size, dtype=object) << 2 * (fine - bits)))
    # If the triangle's Gram matrix is above the true one, then so is its least risk, which is its corner.
    excess = triangle.T @ triangle - whole - (np.eye(size, dtype=object) * size << fine)
    above = least_eigenvalue_sign(excess.tolist) == 1
    high = Fraction(triangle[-1, -1], 2**fine) ** 2 if above else gram[-1, -1]
    low = high * (1 - Fraction(1, 2**50))
    gram[-1, -1] -= low
    below = _whole(gram, fine) - np.eye(size, dtype=object) * size
    return low if least_eigenvalue_sign(below.tolist) == 1 else Fraction(0), high


def _gram(model: ExactInputs, others: list[Vector]) -> Whole:
    """The exact mean products of Phi's columns and the others."""
    k = model.k
    gram = np.zeros((k + len(others),) * 2, dtype=object)
    gram[:k, :k] = np.array(model.gram, dtype=object) * Fraction(1, model.denominator**2 * model.n)
    for at, column in enumerate(others, k):
        gram[at, :] = gram[:, at] = [*model.back(column), *(mean(column, other) for other in others)]
    return gram


def _whole(values: Any, bits: int) -> Whole:
    return np.asarray(np.array(values, dtype=object) * 2**bits // 1)


def _norm(matrix: Whole) -> int:
    return isqrt(int((matrix * matrix).sum())) + 1


def _eigenvectors(matrix: Whole, bits: int, negligible: int) -> Whole:
    """By Jacobi's rotations, until every entry off the diagonal is negligible."""
    size, one = len(matrix), 1 << bits
    rows = np.hstack([matrix, np.eye(size, dtype=object) << bits])  # the vectors turn along with the rows
    for _ in range(_MAX_SWEEPS):
        turned = False
        for i, j in combinations(range(size), 2):
            if abs(off := rows[i, j]) > negligible:
                turned, gap, first, second = True, rows[j, j] - rows[i, i], rows[i, i], rows[j, j]
                root = isqrt((gap * gap + 4 * off * off) << 2 * bits)
                tangent = (2 * off << 2 * bits) // ((gap << bits) + (root if gap >= 0 else -root))
                cosine = (one << bits) // isqrt((one << bits) + tangent * tangent)
                sine, shift = tangent * cosine >> bits, tangent * off >> bits
                top, bottom = rows[i], rows[j]
                rows[i], rows[j] = top * cosine - bottom * sine >> bits, top * sine + bottom * cosine >> bits
                rows[i, i], rows[j, j], rows[i, j], rows[j, i] = first - shift, second + shift, 0, 0
                rows[:, i], rows[:, j] = rows[i, :size], rows[j, :size]
        if not turned:
            break
    return rows[:, size:].T


def _cholesky(matrix: Whole) -> Whole:
    """An upper triangle R with R'R near `matrix`, which counts the square of R's unit."""
    triangle = np.zeros(matrix.shape, dtype=object)
    for i in range(len(matrix)):
        rest = matrix[i, i:] - triangle[:i, i] @ triangle[:i, i:]
        triangle[i, i:] = rest // isqrt(max(rest[0], 1))
    return triangle
