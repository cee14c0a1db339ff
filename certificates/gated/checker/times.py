"""The endpoint's times and category, read from bounds on the risks. It takes only their thresholds.

Each condition is read twice: where it may hold (`lenient`), and where it surely holds (`strict`).
"""

from fractions import Fraction
from itertools import product
from math import ceil

import numpy as np

from gateclock.certificates.gated.checker.states import Flags
from gateclock.certificates.gated.clock.records import Thresholds
from gateclock.support.arrays import Array

Bounds = tuple[float, float]

_SLACK = 2.0**-48  # covers the rounding of a level, and the difference between a threshold and its double


class _Stretch:
    """Where a condition first holds for a whole window (`time`), and whether it ever fails after that."""

    def __init__(self, window: int, first: int) -> None:
        self._window, self.since, self.lapsed = window, first, False
        self.time: int | None = None

    def observe(self, first: int, holds: Flags) -> None:
        breaks = first + np.flatnonzero(~holds)
        if self.time is None:
            starts, ends = np.append(self.since, breaks + 1), np.append(breaks, first + len(holds))
            whole = starts[ends - starts >= self._window]
            self.since, self.time = int(starts[-1]), int(whole[0]) if len(whole) else None
        if self.time is not None:
            self.lapsed |= bool((breaks > self.time).any())


class _Event:
    def __init__(self, window: int, first: int, levels: Bounds) -> None:
        self._levels, self.lenient, self.strict = levels, _Stretch(window, first), _Stretch(window, first)

    def observe(self, first: int, low: Array, high: Array) -> None:
        self.lenient.observe(first, ~(low > self._levels[1]))
        self.strict.observe(first, high <= self._levels[0])

    @property
    def steps(self) -> tuple[int, int] | None:
        low, high = self.lenient.time, self.strict.time
        return None if low is None or high is None else (low, high)

    @property
    def lapses(self) -> set[bool]:
        """Whether the condition may fail after its time. Its readings must be under a window apart."""
        return {True} if self.lenient.lapsed else {False, self.strict.lapsed}


class Clock:
    """Takes in the risks of consecutive steps, and then says what holds of every run inside their bounds."""

    def __init__(self, thresholds: Thresholds, y_power: Bounds, reference: Bounds) -> None:
        self._thresholds, self._reference = thresholds, reference
        low, high = (thresholds.memorization * power for power in y_power)
        self.events = {"t_mem": _Event(thresholds.window, 0, (low * (1 - _SLACK), high * (1 + _SLACK)))}
        self._waiting: list[tuple[int, Array, Array]] = []  # held-out risks, until t_mem is known

    def observe(self, first: int, train: tuple[Array, Array], heldout: tuple[Array, Array]) -> None:
        memory, *progress = self.events.values()
        searching = memory.lenient.time is None
        memory.observe(first, *train)
        for event in progress:
            event.observe(first, *heldout)
        if searching:
            earliest = memory.lenient.since if memory.lenient.time is None else memory.lenient.time
            self._waiting = [
                leg for leg in [*self._waiting, (first, *heldout)] if leg[0] + len(leg[1]) > earliest
            ]
            if memory.steps == (earliest, earliest):
                self._measure_from(earliest)

    def is_absent(self, time: str) -> bool:
        """Whether it surely has not come by the last step observed."""
        return self.events.get(time, self.events["t_mem"]).lenient.time is None

    def category(self, last: int) -> str | None:
        """Of a run that ended at step `last`; None if the bounds allow more than one."""
        limits, memory = self._thresholds, self.events["t_mem"]
        if memory.lenient.time is None:
            return "no-stable-memorization"
        if memory.steps is None or memory.steps[0] != memory.steps[1] or len(memory.lapses) > 1:
            return None
        if memory.lapses == {True}:
            return "train-relapse"
        if self.is_absent("t90"):
            return "no-stable-t90"
        early, late = (self.events[time].steps if time in self.events else None for time in ("t10", "t90"))
        if early is None or late is None or late[1] - late[0] >= limits.window or late[0] == memory.steps[0]:
            return None
        # Each criterion is monotone in T10 and in T90, so the corners decide all that lies between them.
        corners = product(early, late, self.events["t90"].lapses)
        found = {self._judged(memory.steps[0], t10, t90, lapsed, last) for t10, t90, lapsed in corners}
        return found.pop() if len(found) == 1 else None

    def _judged(self, t_mem: int, t10: int, t90: int, lapsed: bool, last: int) -> str:
        limits = self._thresholds
        faults = {
            "insufficient-tail": last - t90
            < max(limits.min_tail, ceil(Fraction(str(limits.tail_share)) * t90)),
            "test-relapse": lapsed,
            "not-delayed": t90 - t_mem < max(limits.min_delay, t_mem),
            "not-sudden": (t90 - t10) / (t90 - t_mem) > limits.max_width,
        }
        return next((name for name, found in faults.items() if found), "genuine")

    def _measure_from(self, t_mem: int) -> None:
        """Progress reaches c where the held-out risk is at most (1 - c) E_mem + c R_ref."""
        first, low, high = (
            self._waiting[0][0],
            *(np.concatenate([leg[i] for leg in self._waiting]) for i in (1, 2)),
        )
        low, high = low[t_mem - first :], high[t_mem - first :]
        if low[0] * (1 - _SLACK) > self._reference[1]:
            for time, c in zip(("t10", "t50", "t90"), self._thresholds.progress, strict=True):
                least = (1 - c - _SLACK) * low[0] + c * self._reference[0]
                most = (1 - c + _SLACK) * high[0] + c * self._reference[1]
                self.events[time] = _Event(self._thresholds.window, t_mem, (least, most))
                self.events[time].observe(t_mem, low, high)
