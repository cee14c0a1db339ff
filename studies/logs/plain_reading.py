"""What a researcher would say of two curves. It forgives spikes, and has no constant counted in steps."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gateclock.studies.logs.curves import Curve

Outcome = Literal["grokked", "generalised at once", "generalised gradually", "improved", "never generalised"]
MEMORISED, LOW, HIGH = 0.01, 0.1, 0.25  # levels of error, as shares of its scale


@dataclass(frozen=True)
class PlainReading:
    outcome: Outcome
    t_mem: int | None
    t90: int | None
    spikes: tuple[int, ...]  # the step at which each begins
    ends_in_spike: bool
    diverged: bool

    def __str__(self) -> str:
        text = "improved, but never generalised" if self.outcome == "improved" else str(self.outcome)
        if self.t90 is not None:
            text += f" at {self.t90:,}" if self.outcome == "grokked" else f", by {self.t90:,}"
        if self.outcome != "generalised at once":
            text += ", and never memorised" if self.t_mem is None else f", after memorising at {self.t_mem:,}"
        text += f"; {len(self.spikes):,} later spike{'s' * (len(self.spikes) > 1)}" * bool(self.spikes)
        return text + ("; diverged" if self.diverged else ", and no recovery by the end" * self.ends_in_spike)


@np.errstate(all="ignore")
def plain_reading(train: Curve, heldout: Curve, y_power: float | None, floor: float) -> PlainReading:
    """`y_power`, if given, is the scale of a loss, and `floor` is the held-out error of a perfect model."""
    train, heldout = _as_shares(train, y_power, 0), _as_shares(heldout, y_power, floor)
    t_mem, t90 = _reached(train, MEMORISED), _reached(heldout, LOW)
    outcome: Outcome = "generalised at once"
    if t90 is None:
        outcome = "never generalised" if _reached(heldout, heldout.first() / 2) is None else "improved"
    # Dropout or decay keeps some train errors above 1% for long after the training set is fitted.
    elif (start := t_mem if t_mem is not None and t_mem < t90 else _reached(train, LOW)) is not None:
        waiting = np.flatnonzero((start <= heldout.steps) & (heldout.steps < t90))
        is_high = len(waiting) and heldout.values[waiting[0]] > HIGH
        if is_high or (len(waiting) and start == t_mem):
            is_long = heldout.steps[waiting[-1]] - start >= start - train.steps[0]
            outcome, t_mem = "grokked" if is_high and is_long else "generalised gradually", start
    steps = train.steps_with(heldout)
    is_calm = (train.at(steps) <= LOW) & (heldout.at(steps) <= HIGH)
    begins = map(int, steps[1:][is_calm[:-1] & ~is_calm[1:]])
    spikes = tuple(step for step in begins if t90 is not None and step > t90)
    diverged = bool(np.isinf(train.values[-1] + heldout.values[-1]))
    return PlainReading(outcome, t_mem, t90, spikes, bool(spikes) and not is_calm[-1], diverged)


def _as_shares(curve: Curve, y_power: float | None, floor: float) -> Curve:
    scale = max((1 if curve.is_accuracy else y_power or curve.first()) - floor, 1e-300)
    return replace(curve, values=np.where(np.isfinite(curve.values), (curve.values - floor) / scale, np.inf))


def _reached(curve: Curve, level: float) -> int | None:
    """The first step at the level, if most of the rows in a stretch from there are too."""
    holds, stretch = curve.values <= level, max(3, len(curve.values) // 100)
    rows, held = np.flatnonzero(np.diff(holds, prepend=False))[::2], np.cumsum(holds, dtype=np.int32)
    last = np.minimum(rows + stretch, len(holds)) - 1
    return next(map(int, curve.steps[rows[2 * (held[last] - held[rows] + 1) > last - rows + 1]]), None)
