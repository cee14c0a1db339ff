"""Enclosures of the largest eigenvalue, and their export as decimals."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import NamedTuple

from gateclock.certificates.gated.definite import examine
from gateclock.certificates.gated.hessian import Point
from gateclock.certificates.gated.integers import log2

WIDTH = Fraction(1, 2**84)  # relative, on each side: 5e-26
DIGITS = 28


class Enclosure(NamedTuple):
    low: Fraction
    high: Fraction

    def decimals(self) -> tuple[str, str]:
        return decimal(self.low, DIGITS), decimal(self.high, DIGITS, ROUND_CEILING)


def decimal(value: Fraction, digits: int, rounding: str = ROUND_FLOOR) -> str:
    return str(Context(digits, rounding).divide(value.numerator, value.denominator))


def enclose(point: Point, error: Fraction = Fraction(0)) -> Enclosure | None:
    """lambda_max of every symmetric matrix within `error` of the Hessian at `point`.

    Try to prove a bound just above the best Ritz value. A failure yields a direction with a better one, and
    convergence is quadratic. Both ends are left loose by WIDTH, so that a checker can confirm them quickly.
    """
    low = point.d
    for _ in range(100):
        margin = low * WIDTH + error
        finding = examine(point.pencil(low + margin).whole()[0])
        if finding.definite:
            ends = Enclosure(max(low - margin - error, Fraction(0)), low + margin + error)
            return Enclosure(*map(Fraction, ends.decimals()))
        better = low if finding.direction is None else _short(point.ritz_value(finding.direction, 128))
        if better <= low:
            break
        low = better
    return None


def _short(value: Fraction) -> Fraction:
    unit = Fraction(2) ** (log2(value) - 128)
    return value // unit * unit
