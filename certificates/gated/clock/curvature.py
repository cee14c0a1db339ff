"""The extreme eigenvalues of the Hessian in mode coordinates: 2 x 2 blocks with one border, so O(K)."""

import math
from typing import NamedTuple

from gateclock.certificates.gated.clock.bounds import UNIT, jitable, up
from gateclock.support.arrays import Array

TOLERANCE = 2.0**-26  # how near the search gets, as a share of the Hessian's size


class Hessian(NamedTuple):
    """Mode i has the block [[qq[i], qm[i]], [qm[i], mm]], and meets z in (qz[i], mz[i])."""

    qq: Array
    qm: Array
    qz: Array
    mz: Array
    mm: float
    zz: float


@jitable
def lowest(h: Hessian, sign: float, guess: float, size: float) -> tuple[float, float, float]:
    """A lower bound, an upper bound and an estimate of the lowest eigenvalue of sign * h, for sign 1 or -1.

    The search only chooses where `eliminate` is tried: a poor `guess`, or a `size` below the norm of h,
    costs time or tightness, never truth. Along a smooth path the first try is usually enough.
    """
    low, high = -math.inf, math.inf
    below, estimate, tolerance = -2 * size, size, TOLERANCE * size
    trial = guess - tolerance
    for attempt in range(1, 80):
        floor, ceiling, error, quotient = eliminate(h, sign, trial)
        if error < math.inf:
            low, high, below = max(low, floor - error), min(high, ceiling + error), max(below, floor)
        if quotient < estimate:
            estimate = quotient
        if estimate - below <= 2 * tolerance:
            break
        # Rayleigh quotients crawl near a block's own eigenvalue, so bisection takes every other turn.
        trial = estimate - tolerance if attempt < 3 or attempt % 2 == 0 else (below + estimate) / 2
    return low, high, estimate


@jitable
def eliminate(h: Hessian, sign: float, shift: float) -> tuple[float, float, float, float]:
    """Factor sign * h - shift as L D L'.

    The lowest eigenvalue of sign * h is between the first two results, to within the third. The fourth is a
    Rayleigh quotient, which guides the search and proves nothing.
    """
    modes = len(h.qq)
    diagonal = sign * h.mm - shift
    least_first, least_second, its_multiplier = math.inf, math.inf, 0.0
    pull, trace, stretch = 0.0, modes * diagonal, 1.0
    for i in range(modes):
        qm, qz = sign * h.qm[i], sign * h.qz[i]
        first = sign * h.qq[i] - shift
        multiplier, q_part = qm / first, qz / first
        second = diagonal - multiplier * qm
        mz = sign * h.mz[i] - multiplier * qz
        m_part = mz / second
        pull += q_part * qz + m_part * mz
        trace += first
        stretch += (q_part - multiplier * m_part) ** 2 + m_part**2
        if first < least_first:
            least_first = first
        if second < least_second:
            least_second, its_multiplier = second, multiplier
    last = (sign * h.zz - shift) - pull
    quotient = shift + min(least_first, least_second / (1 + its_multiplier**2), last / stretch)
    if not (least_first > 0 and least_second > 0):
        return -math.inf, math.inf, math.inf, quotient
    # A NaN that slipped past the comparisons is in `pull` or `trace`, and so makes the error NaN.
    error = up(2 * (modes + 8) * UNIT * (trace + pull + abs(last) + abs(shift)))
    return shift + min(last, 0.0), shift + max(min(least_first, least_second, last), 0.0), error, quotient
