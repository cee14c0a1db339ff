"""The endpoint's times, found in one pass with no curve kept. This is their one definition.

A tally is a row of watches. Each follows one condition along the run, and notes the first stretch of
steps that holds it for a whole window. A stretch runs from a row that qualifies up to the step before
the next row that does not, so sparse logs and whole curves are read alike.

This is plain Python, so reading a log needs no compiler. `endpoint_kernels` compiles the same functions.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def observe_each(tally: Any, levels: Levels, steps: Any, train: Any, heldout: Any) -> None:
    """Compiled, it takes a `Tally` and arrays. Python is quicker with a list of dicts and with lists."""
    for row in range(len(steps)):
        observe_row(tally, levels, steps[row], train[row], heldout[row])


def observe_row(tally: Any, levels: Levels, step: int, train: float, heldout: float) -> None:
    """Take in one row. A risk that is not finite meets no level."""
    window, memory = levels[0], tally[MEMORY]
    if not (math.isfinite(train) and math.isfinite(heldout)):
        train, heldout = or_inf(train), or_inf(heldout)
        if tally[FINITE]["lapse"] == NEVER:
            tally[FINITE]["lapse"] = step
    if memory["time"] == NEVER and memory["since"] == NEVER:
        # Progress is measured from t_mem, which is known only a window later: start anew at each candidate.
        memory["e_mem"] = heldout if train <= levels[1] else math.nan
        for index in range(EARLY, FINITE):
            watch = tally[index]
            watch["since"], watch["time"], watch["lapse"] = NEVER, NEVER, NEVER
            watch["longest"], watch["worst"] = 0, -math.inf
    follow(memory, window, step, train, levels[1])
    shortfall = -progress(memory["e_mem"], levels[2], heldout)
    follow(tally[EARLY], window, step, shortfall, -levels[3])
    follow(tally[HALF], window, step, shortfall, -levels[4])
    follow(tally[LATE], window, step, shortfall, -levels[5])


def follow(watch: Any, window: int, step: int, value: float, most: float) -> None:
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


def progress(e_mem: float, reference: float, heldout: Any) -> Any:
    return (e_mem - heldout) / (e_mem - reference) if reference < e_mem < math.inf else -math.inf


def or_inf(risk: float) -> float:
    return risk if math.isfinite(risk) else math.inf
