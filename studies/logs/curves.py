"""One metric of one run: whether its values can be what its name says, and which of its rows count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gateclock.studies.logs.names import LOGARITHM
from gateclock.studies.logs.options import Options
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError

OVERLAP_REMEDY = "tell runs apart with --run, or give --overlap last (if it resumed), first or sort"


@dataclass(frozen=True, eq=False)
class Curve:
    """As logged, until `as_error` makes it a loss or 1 - accuracy, in order of step."""

    name: str
    steps: Array
    values: Array
    column: str = ""  # its name in the file
    step_column: str | None = None
    notes: tuple[str, ...] = ()
    open_ended: bool = False  # its last row may be cut short
    neighbours: Sequence[str] = ()  # the other columns, for a message to offer
    is_accuracy: bool = False
    doubt: str | None = None  # where its rows overlap

    def at(self, steps: Array) -> Array:
        """The latest value logged by each of `steps`; before any, the first."""
        if np.array_equal(steps, self.steps):
            return self.values
        return self.values[np.maximum(np.searchsorted(self.steps, steps, side="right") - 1, 0)]

    def steps_with(self, other: Curve) -> Array:
        return self.steps if np.array_equal(self.steps, other.steps) else np.union1d(self.steps, other.steps)

    def bracket(self, step: int | None) -> tuple[int | None, int] | None:
        """The step logged before `step`, and `step` itself."""
        row = np.searchsorted(self.steps, step or 0)
        return None if step is None else (int(self.steps[row - 1]) if row else None, step)

    def first(self) -> float:
        """The first finite value. A curve without any is nonfinite at every scale."""
        return float(self.values[finite.argmax()]) if (finite := np.isfinite(self.values)).any() else 1.0


@np.errstate(all="ignore")
def as_error(curve: Curve, options: Options, full_marks: int | None) -> Curve:
    """`full_marks` is 1 or 100 for an accuracy, and None for a loss."""
    name, steps, values, is_nan = curve.name, curve.steps, curve.values, np.isnan(curve.values)
    if options.nan == "gap":
        steps, values = steps[~is_nan], values[~is_nan]
    elif options.nan is None and (recoveries := np.count_nonzero(is_nan[:-1] & ~is_nan[1:])) >= 3:
        remedy = "say what NaN means with --nan gap (not logged) or --nan divergence"
        raise InputError(f"{name!r} is NaN and then a number again {recoveries:,} times; {remedy}")
    if len(values) < 2:
        raise InputError(f"{name!r} has fewer than two values; name a metric that was logged all along")
    if full_marks:
        values = np.round(1 - values / full_marks, 7)  # so that 0.99 is an error of just 0.01
    elif options.log_base:
        values = (np.e if options.log_base == "e" else float(options.log_base)) ** values
    elif LOGARITHM.match(name) or ((values < -1e-6) & (values > -np.inf)).any():
        remedy = "if it is a logarithm give --log-base e, 2 or 10, and otherwise shift it to a floor of 0"
        raise InputError(f"{name!r} goes below zero or is named as a logarithm, so it is no loss; {remedy}")
    curve = replace(curve, steps=steps, values=values, is_accuracy=bool(full_marks))
    return curve if (steps[1:] > steps[:-1]).all() else _in_order(curve, options.overlap)


def _in_order(curve: Curve, overlap: str | None) -> Curve:
    """Rows that are only unsorted, or repeated alike, are sorted. Others overlap, and leave a doubt."""
    steps, values, order = curve.steps, curve.values, np.argsort(curve.steps, kind="stable")
    repeated, ranked, moves = np.diff(steps[order]) == 0, values[order], np.diff(steps)
    differs = repeated & (ranked[1:] != ranked[:-1]) & ~(np.isnan(ranked[1:]) & np.isnan(ranked[:-1]))
    kept = {
        "sort": order[np.append(~repeated, True)],
        "first": np.flatnonzero(np.append(True, steps[1:] > np.maximum.accumulate(steps)[:-1])),
        "last": np.flatnonzero(np.append(steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:], True)),
    }
    # A restart off the logging grid repeats no step, but threads its rows between those it abandoned.
    threads = 0 if repeated.any() else np.count_nonzero(np.diff(np.isin(order, kept["last"])))
    rows, doubt, note = kept["sort"], None, f"{curve.name!r} was sorted by step"
    if differs.any() or threads > 3 * np.count_nonzero(moves < 0):
        row = order[differs.argmax() + 1] if differs.any() else np.argmax(moves < 0) + 1
        doubt = f"{curve.name!r} is logged anew at step {steps[row]:,.0f}"
        # A restart overlaps here and there. Two runs overlap throughout, or side by side again and again.
        side_by_side = np.count_nonzero(differs & (np.diff(order) == 1))
        if not overlap and (max(differs.sum(), threads) > len(rows) / 2 or side_by_side > 3 + len(rows) / 20):
            raise InputError(f"{doubt}, as at many others; name a finer --step, {OVERLAP_REMEDY}")
        rows, note = kept[overlap or "last"], f"{doubt}, and was read as by --overlap {overlap or 'last'}"
    return replace(curve, steps=steps[rows], values=values[rows], doubt=doubt, notes=(*curve.notes, note))
