"""The endpoint's times, found in one pass with no curve kept. This is their one definition.

A tally is a row of watches. Each follows one condition along the run, and notes the first stretch of
steps that holds it for a whole window. A stretch runs from a row that qualifies up to the step before
the next row that does not, so sparse logs and whole curves are read alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.models.arrays import Array
from gateclock.models.jit import kernel
from gateclock.models.lanes import Lanes, Width, at_least, at_most, count, full, lane, load

Tally = NDArray[np.void]
Steps = NDArray[np.int64]
# The window, the train risk that counts as memorised, R_ref, and the three levels of progress.
Levels = tuple[int, float, float, float, float, float]

MEMORY, EARLY, HALF, LATE, FINITE = range(5)
NEVER = -1


class Watch(NamedTuple):
    since: int = NEVER  # where the stretch now open began
    time: int = NEVER  # where the first stretch of a whole window began
    longest: int = 0
    lapse: int = NEVER  # the first step after `time` that fails; for FINITE, the first at all
    worst: float = -math.inf  # the largest value from the last step of that window on
    e_mem: float = math.nan  # MEMORY alone: the held-out risk at t_mem, or at its candidate


def new_tallies(cells: int) -> Tally:
    fields = [(name, "i8" if kind is int else "f8") for name, kind in Watch.__annotations__.items()]
    return np.full((cells, FINITE + 1), np.array(tuple(Watch()), np.dtype(fields, align=True)))


@kernel
def observe_rows(tally: Tally, levels: Levels, steps: Steps, train: Array, heldout: Array) -> None:
    for row in range(len(steps)):
        _observe(tally, levels, steps[row], train[row], heldout[row])


@kernel(_nrt=False)
def observe_block(
    tallies: Tally, levels: Levels, first: int, rows: int, train: Array, heldout: Array, lanes: Width
) -> None:
    """Take in steps `first` onwards of several cells. The risks are flat, by step and then by cell.
    The cells are read a width of `lanes` at a time, which must divide their number.

    Each condition is monotone in its risk, in floating point too. So where a cell's least and greatest
    risks would both change no stretch, one row with the greatest stands for the whole block.
    """
    size = len(tallies)
    for start in range(0, size, count(lanes)):
        train_low, train_high = _extremes(train, start, rows, size, lanes)
        heldout_low, heldout_high = _extremes(heldout, start, rows, size, lanes)
        for at in range(count(lanes)):
            tally, low = tallies[start + at], (lane(train_low, at), lane(heldout_low, at))
            high = _or_inf(lane(train_high, at)), _or_inf(lane(heldout_high, at))
            if _is_uneventful(tally, levels, low[0], low[1]) and _is_uneventful(
                tally, levels, high[0], high[1]
            ):
                _observe(tally, levels, first + rows - 1, high[0], high[1])
            else:
                for row in range(rows):
                    entry = row * size + start + at
                    _observe(tally, levels, first + row, train[entry], heldout[entry])


@kernel(inline="always")
def _extremes(risks: Array, start: int, rows: int, size: int, lanes: Width) -> tuple[Lanes, Lanes]:
    """The least that is a number, and the greatest, which is NaN if any is not finite."""
    low, high, nothing = full(math.inf, lanes), full(-math.inf, lanes), full(0.0, lanes)
    for row in range(rows):
        risk = load(risks, row * size + start, lanes)
        low, high, nothing = at_most(low, risk), at_least(high, risk), nothing + (risk - risk)
    return low, high + nothing


@kernel(inline="always")
def _or_inf(risk: float) -> float:
    return risk if math.isfinite(risk) else math.inf


@kernel(_nrt=False)
def _observe(tally: Tally, levels: Levels, step: int, train: float, heldout: float) -> None:
    """Take in one row. A risk that is not finite meets no level."""
    window, memory = levels[0], tally[MEMORY]
    if not (math.isfinite(train) and math.isfinite(heldout)):
        train, heldout = _or_inf(train), _or_inf(heldout)
        if tally[FINITE]["lapse"] == NEVER:
            tally[FINITE]["lapse"] = step
    if memory["time"] == NEVER and memory["since"] == NEVER:
        # Progress is measured from t_mem, which is known only a window later: start anew at each candidate.
        memory["e_mem"] = heldout if train <= levels[1] else math.nan
        for index in range(EARLY, FINITE):
            watch = tally[index]
            watch["since"], watch["time"], watch["lapse"] = NEVER, NEVER, NEVER
            watch["longest"], watch["worst"] = 0, -math.inf
    _follow(memory, window, step, train, levels[1])
    shortfall = -_progress(memory["e_mem"], levels[2], heldout)
    _follow(tally[EARLY], window, step, shortfall, -levels[3])
    _follow(tally[HALF], window, step, shortfall, -levels[4])
    _follow(tally[LATE], window, step, shortfall, -levels[5])


@kernel(_nrt=False, forceinline=True)
def _is_uneventful(tally: Tally, levels: Levels, train: float, heldout: float) -> bool:
    """Whether a row with these risks would open, close and confirm no stretch."""
    progress = _progress(tally[MEMORY]["e_mem"], levels[2], heldout)
    return bool(
        (tally[FINITE]["lapse"] != NEVER or (math.isfinite(train) and math.isfinite(heldout)))
        and _is_settled(tally[MEMORY], train <= levels[1])
        and _is_settled(tally[EARLY], progress >= levels[3])
        and _is_settled(tally[HALF], progress >= levels[4])
        and _is_settled(tally[LATE], progress >= levels[5])
    )


@kernel(inline="always")
def _is_settled(watch: Any, holds: bool) -> Any:
    return (holds == (watch["since"] != NEVER)) & ((not holds) | (watch["time"] != NEVER))


@kernel(inline="always")
def _progress(e_mem: float, reference: float, heldout: float) -> float:
    return (e_mem - heldout) / (e_mem - reference) if reference < e_mem < math.inf else -math.inf


@kernel(forceinline=True)
def _follow(watch: Any, window: int, step: int, value: float, most: float) -> None:
    holds = value <= most
    if holds and watch["since"] == NEVER:
        watch["since"] = step
    if watch["since"] != NEVER:
        length = step - watch["since"] + holds
        watch["longest"] = max(watch["longest"], length)
        if watch["time"] == NEVER and length >= window:
            watch["time"] = watch["since"]
    if watch["time"] != NEVER:
        watch["worst"] = max(watch["worst"], value)
        if not holds and watch["lapse"] == NEVER:
            watch["lapse"] = step
    if not holds:
        watch["since"] = NEVER
