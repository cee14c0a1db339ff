"""Following a run as it goes: its endpoint and an outline to plot, in memory that does not grow with it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gateclock.engines.gated import modal_kernel
from gateclock.engines.gated.modal import DEPTH, pack
from gateclock.engines.gated.modal_basis import decompose
from gateclock.models.arrays import Array
from gateclock.models.gated.endpoint import PAPER, Endpoint, read_tally, scales_of
from gateclock.models.gated.endpoint_tally import Steps, new_tallies, observe_block
from gateclock.models.gated.problem import Problem
from gateclock.models.lanes import width

_BINS = 3000  # of each kind, even and geometric: finer than a plot's pixels on either axis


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
        edges = np.append(np.linspace(0, steps, _BINS), np.geomspace(1, steps + 1, _BINS) - 1)
        starts = np.unique(edges.astype(np.int64))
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
    follower, (basis, _) = Follower(problem, steps), decompose(problem)
    modes, scalars = pack(basis, [(problem, problem.start.q, problem.start.z)], DEPTH)
    block = min(2**30 // problem.k**2, 2**15)  # small enough for the cache, and to answer Ctrl-C
    curves = np.empty((3, block + modal_kernel.STRIP))
    for first in range(0, steps + 1, block):
        rows = min(block, steps + 1 - first)
        modal_kernel.advance(modes, scalars, basis.scorer, problem.p, curves, 0, rows, width(1), width(DEPTH))
        follower.add(*curves[:, :rows])
        advance(rows)
    return follower
