"""The claims about a run's path and its clock, decided by the checker's own run."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.checker.axes import least_risk
from gateclock.certificates.gated.checker.basin import flows_to, is_trapped, place
from gateclock.certificates.gated.checker.landscape import ExactInputs, mean
from gateclock.certificates.gated.checker.orbit import ExactLeg, Orbits
from gateclock.certificates.gated.checker.times import Bounds, Clock
from gateclock.certificates.gated.clock.records import ClockProof
from gateclock.certificates.gated.records import FixedPoint, StepSizeCertificate

_RUN_ON = 2**16  # steps past twice the horizon, for the checker's own bounds to find a trap in


class Sharpest:
    """What the sharpness does at steps 0 to `last`, beside 2 / eta and beside claimed bounds on its peak."""

    def __init__(self, eta: float, last: int, peak: Bounds | None) -> None:
        self.last, self.peak = last, peak
        self._limits = nextafter(2 / eta, 0), nextafter(2 / eta, inf)
        self.seen, self._under, self._reached = -1, True, peak is None
        self.end: ExactLeg | None = None
        self.possibly: int | None = None  # the first step that may be unstable
        self.surely: int | None = None

    def observe(self, leg: ExactLeg) -> None:
        if self.seen >= self.last:
            return
        count = min(len(leg.states), self.last + 1 - leg.first)
        states = leg.states if count == len(leg.states) else leg.states[:count]
        self.seen, self.end = leg.first + count - 1, ExactLeg(leg.first + count - 1, states[-1:], leg.axes)
        if self.possibly is None and not (stable := states.below(self._limits[0])).all():
            self.possibly = leg.first + int(stable.argmin())
        if (
            self.possibly is not None
            and self.surely is None
            and (over := states.exceeds(self._limits[1])).any()
        ):
            self.surely = leg.first + int(over.argmax())
        if self.peak:
            self._under &= bool(states.below(self.peak[1]).all())
            self._reached = self._reached or self.peak[0] <= 0 or bool(states.exceeds(self.peak[0]).any())

    def close_if_trapped(self, leg: ExactLeg, fixed_point: FixedPoint) -> bool:
        """Whether the run converges to the fixed point. Later steps are done if that settles them too."""
        with suppress(OverflowError):
            state, fixed = leg.states[-1:], place(fixed_point, leg)
            if is_trapped(state, fixed, self._limits[0]):
                if self._reached and (not self.peak or is_trapped(state, fixed, self.peak[1])):
                    self.seen = self.last
                return True
        return False

    @property
    def stable(self) -> bool:
        return self.seen == self.last and self.possibly is None

    @property
    def peak_holds(self) -> bool:
        return self.seen == self.last >= 0 and self._under and self._reached

    def first_unstable_within(self, steps: tuple[int, int]) -> bool:
        return (
            self.possibly is not None
            and self.surely is not None
            and steps[0] <= self.possibly
            and self.surely <= steps[1]
        )


class Followed(NamedTuple):
    """What the checker's run showed. `wrong_clock` names the claims of a clock that it did not confirm."""

    path: Sharpest
    converges: bool
    wrong_clock: list[str]


class Runs:
    """Follows a certificate's run, as far as its claims need."""

    def __init__(self, model: ExactInputs, certificate: StepSizeCertificate) -> None:
        inputs, self._heldout = certificate.inputs, None
        if (
            certificate.clock
            and inputs.phi_heldout
            and len(inputs.phi_heldout) == len(inputs.y_heldout or [])
        ):
            rows = {"phi_train": inputs.phi_heldout, "y_train": inputs.y_heldout, "theta": None}
            self._heldout = ExactInputs(inputs.model_copy(update=rows))
        self._model, self._orbits = model, Orbits(model, self._heldout)

    @np.errstate(all="ignore")
    def follow(
        self,
        eta: float,
        last: int,
        fixed_point: FixedPoint | None,
        *,
        peak: Bounds | None = None,
        seek_trap: bool = False,
        clock: ClockProof | None = None,
    ) -> Followed:
        """One pass over steps 0 to `last` and a clock's steps. `fixed_point` must have been confirmed."""
        path, converges = Sharpest(eta, last, peak), False
        timed = _Timed(self._model, self._heldout, clock) if clock else None
        seek_trap = seek_trap and fixed_point is not None
        furthest = max(2 * last + _RUN_ON if seek_trap else last, timed.sharpest.last if timed else -1)
        for leg in self._orbits.legs(eta, furthest) if furthest >= 0 else ():
            path.observe(leg)
            if timed:
                timed.observe(leg)
            if fixed_point is not None:
                converges |= path.close_if_trapped(leg, fixed_point)
            decided = path.surely is not None or (path.seen == last and (converges or not seek_trap))
            if decided and not (timed and timed.sharpest.seen < timed.sharpest.last):
                break
        return Followed(path, converges, list(timed.unconfirmed()) if timed else [])

    @np.errstate(all="ignore")
    def flows_to(self, fixed_point: FixedPoint, end: ExactLeg | None) -> bool | None:
        """Whether the gradient flow from `end`, or else from the start, seems to lead there."""
        with suppress(OverflowError):
            if leg := end or self._orbits.start():
                return flows_to(leg.states, place(fixed_point, leg))
        return None


class _Timed:
    """A claimed clock, beside the checker's own."""

    def __init__(self, model: ExactInputs, heldout: ExactInputs | None, claimed: ClockProof) -> None:
        self._claimed, self._clock = claimed, None
        self.sharpest = Sharpest(model.inputs.eta, claimed.followed if heldout else -1, claimed.sharpness)
        if heldout and claimed.followed >= 0:
            with suppress(OverflowError):
                power, reference = mean(model.y, model.y), (Fraction(0), Fraction(0))
                if model.inputs.theta is None:
                    reference = least_risk(heldout)
                self._clock = Clock(claimed.thresholds, _outward(power, power), _outward(*reference))

    def observe(self, leg: ExactLeg) -> None:
        count = self.sharpest.last + 1 - leg.first
        self.sharpest.observe(leg)
        if self._clock and count > 0:
            states = leg.states if count >= len(leg.states) else leg.states[:count]
            triangle = leg.axes.floats(leg.axes.heldout)
            self._clock.observe(leg.first, states.train_risk(), states.heldout_risk(triangle))

    def unconfirmed(self) -> Iterator[str]:
        claimed, clock, sharpest = self._claimed, self._clock, self.sharpest
        whole = clock if sharpest.seen == claimed.steps else None
        for time in "t_mem", "t10", "t50", "t90":
            if (steps := getattr(claimed, time)) is not None:
                found = clock.events[time].steps if clock and time in clock.events else None
                if found is None or not steps[0] <= found[0] <= found[1] <= steps[1]:
                    yield time
        if claimed.first_unstable and not sharpest.first_unstable_within(claimed.first_unstable):
            yield "first_unstable"
        for event in claimed.absent:
            if not (whole and (sharpest.stable if event == "first_unstable" else whole.is_absent(event))):
                yield f"absent {event}"
        if claimed.category and not (whole and whole.category(claimed.steps) == claimed.category):
            yield "category"
        if claimed.sharpness and not sharpest.peak_holds:
            yield "sharpness"
        if claimed.verdict != claimed.earned:
            yield "verdict"


def _outward(low: Fraction, high: Fraction) -> Bounds:
    return max(nextafter(float(low), 0), 0), nextafter(float(high), inf)
