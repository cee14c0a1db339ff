"""The tally of two whole curves, from the few rows at which anything happens.

Nothing here defines a time. NumPy only cuts the curves wherever a watch could open, close or confirm a
stretch. Between two cuts no condition changes, so one row with the greatest risks stands for them all.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gateclock.models.gated.endpoint_tally import (
    MEMORY,
    Levels,
    Steps,
    Tally,
    Watch,
    new_tallies,
    observe_each,
    progress,
)
from gateclock.support.arrays import Array
lazy from gateclock.models.gated.endpoint_kernels import observe_rows

Rows = NDArray[np.intp]
_MOST_INTERPRETED = 20_000  # pieces; only a long and noisy log has more, and is worth numba's start-up


@np.errstate(all="ignore")
def tally_curves(levels: Levels, steps: Steps, train: Array, heldout: Array) -> Tally:
    window, memorised, reference, *shares = levels
    finite = np.isfinite(train) & np.isfinite(heldout)
    if not finite.all():
        train, heldout = (np.where(np.isfinite(risks), risks, np.inf) for risks in (train, heldout))
    # The first and last rows stand alone, as does each candidate for t_mem, whose held-out risk is E_mem.
    turns = _cuts(train <= memorised, steps, window)
    cuts = [np.array([0, 1, len(steps) - 1, finite.argmin()]), turns, turns + 1]
    # E_mem does not depend on the levels of progress, so a first tally finds it without their cuts.
    e_mem = _tally_pieces(levels, steps, train, heldout, cuts)[MEMORY]["e_mem"]
    gained = np.atleast_1d(progress(e_mem, reference, heldout))
    cuts += [_cuts(gained >= share, steps, window) for share in shares]
    return _tally_pieces(levels, steps, train, heldout, cuts)


def _cuts(holds: NDArray[np.bool_], steps: Steps, window: int) -> Rows:
    """The rows at which a condition changes, and those at which a stretch of it fills a window."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    begins, ends = edges[::2], edges[1::2]
    ripe = steps[begins] + window - 1
    return np.append(edges, np.searchsorted(steps, ripe[ripe <= steps[ends - 1]]))


def _tally_pieces(levels: Levels, steps: Steps, train: Array, heldout: Array, cuts: Sequence[Rows]) -> Tally:
    is_start = np.zeros(len(steps) + 2, bool)
    is_start[np.concatenate(cuts)] = True
    starts = np.flatnonzero(is_start[: len(steps)])
    rows = steps[starts], np.maximum.reduceat(train, starts), np.maximum.reduceat(heldout, starts)
    tally: Tally = new_tallies(1)[0]
    if len(starts) > _MOST_INTERPRETED:
        observe_rows(tally, levels, *rows)
    else:
        watches = [Watch()._asdict() for _ in range(len(tally))]
        observe_each(watches, levels, *(column.tolist() for column in rows))
        tally[:] = [tuple(watch.values()) for watch in watches]
    return tally
