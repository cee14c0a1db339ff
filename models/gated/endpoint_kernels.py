"""The endpoint's tally, compiled: row by row, and a block of steps at a time."""

import math
from typing import Any

from gateclock.models.gated.endpoint_tally import (
    EARLY,
    FINITE,
    HALF,
    LATE,
    MEMORY,
    NEVER,
    Levels,
    Tally,
    follow,
    observe_each,
    observe_row,
    or_inf,
    progress,
)
from gateclock.support.arrays import Array
from gateclock.support.jit import allow_in_kernels, kernel
from gateclock.support.lanes import Lanes, Width, at_least, at_most, count, fma, full, lane, load

allow_in_kernels(observe_row)
allow_in_kernels(follow, progress, or_inf, forceinline=True)
observe_rows = kernel(observe_each)


@kernel(_nrt=False)
def observe_block(
    tallies: Tally, levels: Levels, first: int, rows: int, train: Array, heldout: Array, lanes: Width
) -> None:
    """Take in steps `first` onwards of several cells. The risks are flat, by step and then by cell.
    The cells are read a width of `lanes` at a time, which must divide their number.

    Each condition is monotone in its risk, in floating point too. So where a cell's least and greatest
    risks would both change no stretch, one row with the greatest stands for the whole block.
    """
    size, last = len(tallies), first + rows - 1
    for start in range(0, size, count(lanes)):
        train_low, train_high = _extremes(train, start, rows, size, lanes)
        heldout_low, heldout_high = _extremes(heldout, start, rows, size, lanes)
        for at in range(count(lanes)):
            tally, low = tallies[start + at], (lane(train_low, at), lane(heldout_low, at))
            high = or_inf(lane(train_high, at)), or_inf(lane(heldout_high, at))
            if _is_uneventful(tally, levels, last, low) and _is_uneventful(tally, levels, last, high):
                observe_row(tally, levels, last, high[0], high[1])
            else:
                for row in range(rows):
                    entry = row * size + start + at
                    observe_row(tally, levels, first + row, train[entry], heldout[entry])


@kernel(inline="always")
def _extremes(risks: Array, start: int, rows: int, size: int, lanes: Width) -> tuple[Lanes, Lanes]:
    """The least that is a number, and the greatest, which is NaN if any is not finite."""
    low, high, nothing = full(math.inf, lanes), full(-math.inf, lanes), full(0.0, lanes)
    for row in range(rows):
        risk = load(risks, row * size + start, lanes)
        low, high, nothing = at_most(low, risk), at_least(high, risk), fma(risk, 0.0, nothing)
    return low, high + nothing


@kernel(_nrt=False, forceinline=True)
def _is_uneventful(tally: Tally, levels: Levels, last: int, risks: tuple[float, float]) -> bool:
    """Whether rows with these risks, up to step `last`, would open, close and confirm no stretch."""
    (train, heldout), ripe = risks, last + 1 - levels[0]
    gained = progress(tally[MEMORY]["e_mem"], levels[2], heldout)
    return bool(
        (tally[FINITE]["lapse"] != NEVER or (math.isfinite(train) and math.isfinite(heldout)))
        and _is_settled(tally[MEMORY], train <= levels[1], ripe)
        and _is_settled(tally[EARLY], gained >= levels[3], ripe)
        and _is_settled(tally[HALF], gained >= levels[4], ripe)
        and _is_settled(tally[LATE], gained >= levels[5], ripe)
    )


@kernel(_nrt=False, forceinline=True)
def _is_settled(watch: Any, holds: bool, ripe: int) -> Any:
    """A stretch that began by step `ripe` would fill its window."""
    since = watch["since"]
    return (holds == (since != NEVER)) & ((not holds) | (watch["time"] != NEVER) | (since > ripe))
