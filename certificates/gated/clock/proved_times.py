"""From bounds on the curves to proved times, by running the endpoint's own definition on each side."""

from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock.bounds import TINY, down, up
from gateclock.certificates.gated.clock.records import TIMES, Steps, Time
from gateclock.certificates.gated.clock.risks import Envelope
from gateclock.models.gated.endpoint import Category, Endpoint, Thresholds, read_tally
from gateclock.models.gated.endpoint_kernels import observe_rows
from gateclock.models.gated.endpoint_tally import EARLY, MEMORY, NEVER, Levels, new_tallies
from gateclock.support.arrays import Array


class Reading(NamedTuple):
    """A time that is neither found nor absent is undecided, as is a category of None."""

    found: dict[Time, Steps]
    absent: tuple[Time, ...]
    category: Category | None


class _Side:
    """The endpoint of the curves at one extreme."""

    def __init__(self, levels: Levels) -> None:
        self.levels, self.tally = levels, new_tallies(1)[0]

    def observe(self, first: int, train: Array, heldout: Array, opposite: Array) -> None:
        """A high E_mem eases progress, so at t_mem the held-out risk is that of the `opposite` extreme."""
        steps = np.arange(first, first + len(train), dtype=np.int64)
        if self.tally[MEMORY]["time"] == NEVER:
            trial = self.tally.copy()
            observe_rows(trial, self.levels, steps, train, heldout)
            memory = trial[MEMORY]
            candidate = memory["since"] if memory["time"] == NEVER else memory["time"]
            heldout = np.where(steps == candidate, opposite, heldout)
        observe_rows(self.tally, self.levels, steps, train, heldout)


class Reader:
    """At each step, a level met on the strict side is met by the exact run, and then on the lenient side."""

    def __init__(
        self, thresholds: Thresholds, y_power: tuple[float, float], reference: tuple[float, float]
    ) -> None:
        self._thresholds, self._highest_reference = thresholds, reference[1]
        # The levels move outward too, by more than the rounding of the comparisons made with them.
        window, memorised, low, early, half, late = thresholds.levels(y_power[0], reference[0])
        self._strict = _Side((window, down(memorised), low, up(early), up(half), up(late)))
        window, memorised, high, *progress = thresholds.levels(y_power[1], reference[1])
        # They stay above 0, which t_mem itself would meet. Any progress at all is computed as far more.
        early, half, late = (max(down(level), TINY) for level in progress)
        self._lenient = _Side((window, up(memorised), high, early, half, late))

    def observe(self, first: int, train: Envelope, heldout: Envelope) -> None:
        self._lenient.observe(first, train.low, heldout.low, heldout.high)
        self._strict.observe(first, train.high, heldout.high, heldout.low)

    def read(self, last: int, *, whole: bool) -> Reading:
        """What holds of every run inside the envelopes through step `last`; `whole` if that ends the run."""
        lowest_e_mem = self._strict.tally[MEMORY]["e_mem"]
        lenient, strict = (self._endpoint(side, side, last) for side in (self._lenient, self._strict))
        # Progress is comparable between the sides only from one t_mem, and where it is defined on both.
        same_start = lenient.t_mem == strict.t_mem
        comparable = same_start and (lenient.t_mem is None or lowest_e_mem > self._highest_reference)
        found: dict[Time, Steps] = {}
        absent: list[Time] = []
        for time in TIMES if comparable else TIMES[:1]:
            low, high = getattr(lenient, time), getattr(strict, time)
            if high is not None:
                found[time] = low, high
            elif low is None and whole:
                absent.append(time)

        # W falls as T10 rises, so its extremes pair each side's T90 with the other's T10.
        kindest = self._endpoint(self._lenient, self._strict, last).category
        harshest = self._endpoint(self._strict, self._lenient, last).category
        # Two values of T90 less than a window apart see the same relapses.
        low, high = found.get("t90", (0, 0))
        narrow = high - low < self._thresholds.window
        # A train relapse is the one verdict after t_mem that needs no progress.
        decided = (comparable and narrow) or (same_start and kindest == "train-relapse")
        return Reading(found, tuple(absent), kindest if whole and decided and kindest == harshest else None)

    def _endpoint(self, side: _Side, t10_from: _Side, last: int) -> Endpoint:
        tally = side.tally.copy()
        tally[EARLY] = t10_from.tally[EARLY]
        return read_tally(tally, side.levels, last, self._thresholds)
