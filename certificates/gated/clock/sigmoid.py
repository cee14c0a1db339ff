"""The sigmoid from + - * / alone, so that its error is proved and no library's exp is trusted."""

import math

import numpy as np

from gateclock.certificates.gated.clock.bounds import TINY, UNIT, Bound, jitable, up

# Relative errors, derived under "The exponential" in docs/reference/clock-proof.md.
EXP_ERROR = 8 * UNIT
SIGMOID_ERROR = 12 * UNIT
CUTOFF = 400.0  # exp(-400) is below TINY

# LN2_HIGH has 32 bits, so its multiples here are exact. The two sum to ln 2 within 2**-85.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_TAYLOR = np.array([1 / math.factorial(j) for j in range(13, -1, -1)])
_HALVINGS = np.array([1 / 2**k for k in range(580)])


@jitable
def exp_minus(x: float) -> float:
    """exp(-x) for x >= 0: within EXP_ERROR of it, or 0 from CUTOFF on."""
    if not x < CUTOFF:
        return 0.0
    k = int(x * (1 / LN2_HIGH) + 0.5)
    t = (k * LN2_HIGH - x) + k * LN2_LOW
    total = 0.0
    for coefficient in _TAYLOR:
        total = total * t + coefficient
    return float(total * _HALVINGS[k])


@jitable
def sigmoids(w: float) -> tuple[float, float]:
    """sigmoid(w) and 1 - sigmoid(w), each to full relative accuracy."""
    tail = exp_minus(abs(w))
    large, small = 1 / (1 + tail), tail / (1 + tail)
    return (large, small) if w >= 0 else (small, large)


@jitable
def sigmoid_bounds(s: float, rest: float, shift: float) -> tuple[Bound, Bound]:
    """Bounds for the results of `sigmoids`, when the exact argument is within `shift` of the one it got."""
    s_error, rest_error = SIGMOID_ERROR * s + TINY, SIGMOID_ERROR * rest + TINY
    # The slope s (1 - s) grows at most exp(d)-fold over a distance d, and exp(d) - 1 <= d + d**2 for d <= 1.
    moved = (s + s_error) * (rest + rest_error) * (shift + shift * shift) if shift <= 1 else math.inf
    return Bound(s, up(s_error + moved)), Bound(rest, up(rest_error + moved))
