"""Following a run as it goes: its endpoint and an outline to plot, in memory that does not grow with it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gateclock.engines.gated.modal import stretches
from gateclock.models.gated.endpoint import PAPER, Endpoint, read_tally, scales_of
from gateclock.models.gated.endpoint_kernels import observe_block
from gateclock.models.gated.endpoint_tally import Steps, new_tallies
from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array
from gateclock.support.lanes import width

_BINS = 25_000  # in geometric progression: each is under 0.1% of its step, so a sudden transition shows


@dataclass(frozen=True, eq=False)
class Outline:
    """Train risk, held-out risk and the gate g, a row each. A column is the bin that starts at its step."""

    steps: Steps
    low: Array
    high: Array


class Follower:
    """Takes in the curves of one run, in order, a stretch at a time."""

    def __init__(self, problem: Problem, steps: int) -> None:
        self._levels = PAPER.levels(*scales_of(problem))
        self._tallies = new_tallies(1)
        self._next = 0
        starts = np.unique(np.geomspace(1, steps + 1, _BINS).astype(np.int64)) - 1
        self.outline = Outline(starts, *np.full((2, 3, len(starts)), np.nan))

    def add(self, *curves: Array) -> None:
        """The next entries of the train risk, the held-out risk and, if it is known, the gate."""
        first, rows, outline = self._next, len(curves[0]), self.outline
        observe_block(self._tallies, self._levels, first, rows, curves[0], curves[1], width(1))
        self._next += rows
        low, high = np.searchsorted(outline.steps, [first, self._next - 1], side="right")
        bins = slice(low - 1, high)
        starts = np.maximum(outline.steps[bins] - first, 0)
        for index, curve in enumerate(curves):
            for extreme, kept in ((np.fmin, outline.low[index, bins]), (np.fmax, outline.high[index, bins])):
                extreme(kept, extreme.reduceat(curve, starts), out=kept)

    def endpoint(self) -> Endpoint:
        return read_tally(self._tallies[0], self._levels, self._next - 1, PAPER)


@np.errstate(all="ignore")
def follow_modal(problem: Problem, steps: int, advance: Callable[[float], None] = lambda _: None) -> Follower:
    """The `modal` engine's run, bit for bit, a block at a time. `advance` is told each block's length."""
    follower = Follower(problem, steps)
    for curves in stretches(problem, steps):
        follower.add(*curves)
        advance(curves.shape[1])
    return follower
