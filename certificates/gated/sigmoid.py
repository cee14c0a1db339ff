"""The gate and its first two derivatives, enclosed by mpmath's interval + - * / alone.

mpmath's interval `exp` can miss the true value, so the series is summed here, with its remainder.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

lazy from mpmath.ctx_iv import MPIntervalContext
lazy from mpmath.libmp import to_rational


class GateValues(NamedTuple):
    """g, g' and g''. With c = p beta, they are at most 1, c and c**2, and off by `error` times those."""

    g: Fraction
    slope: Fraction
    bend: Fraction
    error: Fraction


@lru_cache(maxsize=256)
def gate_values(p: int, beta: float, z: Fraction, bits: int) -> GateValues:
    """At z, to about `bits` binary places; exactly, at z = 0."""
    c = p * Fraction(beta)
    if z == 0:
        g, slope, bend = _shapes(Fraction(1, 2), p)
        return GateValues(g, c * slope, c * c * bend, Fraction(0))
    shapes = _shapes(_sigmoid(Fraction(beta) * z, bits + 16), p)
    # Where gmpy2 is installed, mpmath's integers are its own type, which a Fraction must not hold.
    ends = [[Fraction(*map(int, to_rational(end))) for end in (shape + 2)._mpi_] for shape in shapes]
    # Adding 2 above drops the digits below the working precision, however small g is.
    grid = 2 ** (bits + 8)
    g, slope, bend = (Fraction(math.trunc((low - 2) * grid), grid) for low, _ in ends)
    error = max(high - low for low, high in ends) + Fraction(1, grid)
    return GateValues(g, c * slope, c * c * bend, error)


def _shapes(s: Any, p: int) -> tuple[Any, Any, Any]:
    """g, g' / c and g'' / c**2 as polynomials in the sigmoid s."""
    g = s**p
    return g, g * (1 - s), g * (1 - s) * (1 - s - s / p)


def _sigmoid(x: Fraction, bits: int) -> Any:
    halvings = bits.bit_length() + math.isqrt(bits)
    iv = _intervals(bits + halvings + 16)
    if abs(x) > bits:
        tail = iv.mpf([0, 1]) / 2**bits
    else:
        t = iv.mpf(abs(x.numerator)) / (x.denominator << halvings)  # at most 2**-isqrt(bits)
        series = iv.mpf([1, 2])  # holds the sum of the terms left out, over the first of them
        for order in range(math.isqrt(bits) + 4, 0, -1):
            series = 1 + series * t / order
        tail = 1 / series ** (2**halvings)
    return (1 if x > 0 else tail) / (1 + tail)


@lru_cache(maxsize=16)
def _intervals(bits: int) -> Any:
    """A context of our own, which leaves the precision of the user's `mpmath.iv` alone."""
    context = MPIntervalContext()
    context.prec = bits
    return context
