"""The largest sharpness along a run, and the first step at which the step size is too long for it."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from gateclock.certificates.gated.clock.bounds import down, up
from gateclock.certificates.gated.clock.records import Steps
from gateclock.certificates.gated.clock.risks import Envelope


class Peaks:
    """Bounds on the largest sharpness so far, and the first steps that may be, and must be, unstable."""

    def __init__(self, eta: float) -> None:
        self._limit = 2 / eta
        self.last = -1
        self.sharpness = -math.inf, -math.inf
        self.possibly: int | None = None
        self.surely: int | None = None

    def observe(self, first: int, sharpness: Envelope) -> None:
        low, high = sharpness
        self.last = first + len(low) - 1
        self.sharpness = max(self.sharpness[0], float(low.max())), max(self.sharpness[1], float(high.max()))
        if self.possibly is None and (above := high > down(self._limit)).any():
            self.possibly = first + int(above.argmax())
        if self.surely is None and (above := low > up(self._limit)).any():
            self.surely = first + int(above.argmax())

    @property
    def first_unstable(self) -> Steps | None:
        return None if self.possibly is None or self.surely is None else (self.possibly, self.surely)


def with_room(low: float, high: float) -> tuple[float, float]:
    """A wider, shorter interval, which a proof with other roundings will still imply."""
    room = 2 * (high - low) + 1e-6 * abs(high)
    return rounded(low - room, 7, ROUND_FLOOR), rounded(high + room, 7, ROUND_CEILING)


def rounded(x: float, digits: int, direction: str) -> float:
    """Rounding the decimal back to a double cannot cross x, which is a double itself."""
    return float(Context(prec=digits, rounding=direction).create_decimal_from_float(x))
