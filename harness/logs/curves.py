"""From rows as they were logged to one curve for each loss, with rising steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gateclock.logs.cells import Column, Mask
from gateclock.models.arrays import Array
from gateclock.models.errors import InputError
from gateclock.models.gated.endpoint import LAST_STEP

Rows = NDArray[np.intp]
Place = Callable[[int], str]
NanMeaning = Literal["divergence", "gap"]

_SUMMARY_ROWS = 8  # more rows than this are part of the log, not a summary of it


@dataclass(frozen=True)
class Curve:
    steps: Array
    values: Array
    notes: tuple[str, ...] = ()

    def at(self, steps: Array) -> Array:
        """The latest value logged by each of `steps`; before any, the first."""
        return self.values[np.maximum(np.searchsorted(self.steps, steps, side="right") - 1, 0)]

    def step_before(self, step: int) -> int | None:
        row = np.searchsorted(self.steps, float(step))
        return int(self.steps[row - 1]) if row else None


def stepless_rows(name: str, step: Column, losses: list[Column], place: Place) -> list[str]:
    """Check the steps. Rows without one may stand above and below the log, and are returned as notes."""
    if not step.is_number.any():
        text = step.first_text(~step.is_number)
        raise InputError(f"{name!r} holds no steps" + (f": {text[1]!r} at {place(text[0])}" if text else ""))
    whole = (step.values >= 0) & (step.values < LAST_STEP) & (step.values == np.floor(step.values))
    for row in np.flatnonzero(step.is_number & ~whole)[:1].tolist():
        raise InputError(f"{name!r} is {step.values[row]:g} at {place(row)}, not a whole number of steps")
    stray = np.flatnonzero(~step.is_number & (losses[0].is_number | losses[1].is_number))
    if not len(stray):
        return []
    first, last = np.flatnonzero(step.is_number)[[0, -1]]
    for row in stray[: _SUMMARY_ROWS + 1].tolist():
        cell = None if step.text is None else step.text[row]
        if first < row < last or len(stray) > _SUMMARY_ROWS or (cell or "")[:1].isdigit():
            raise InputError(
                f"{place(row)} has a loss, but {name!r} is {repr(cell) if cell else 'empty'} there"
            )
    return [f"{_count(len(stray), 'row')} with a loss but no step left out, from {place(stray[0])}"]


def curve(name: str, loss: Column, step: Column, place: Place, nan: NanMeaning | None) -> Curve:
    if text := loss.first_text(step.is_number):
        raise InputError(f"{name!r} is {text[1]!r} at {place(text[0])}, not a number")
    logged = step.is_number & loss.is_number
    if nan == "gap":
        logged &= ~np.isnan(loss.values)
    elif nan is None:
        _require_plain_nan(name, loss, logged, place)
    if not logged.any():
        raise InputError(f"{name!r} has no value in any row that has a step")
    steps, values = (step.values, loss.values) if logged.all() else (step.values[logged], loss.values[logged])
    if (steps[1:] > steps[:-1]).all():
        return Curve(steps, values)
    rows = np.flatnonzero(logged)
    kept, notes = _in_order(steps, values, name, lambda index: place(rows[index]))
    return Curve(steps[kept], values[kept], tuple(notes))


def _require_plain_nan(name: str, loss: Column, logged: Mask, place: Place) -> None:
    """NaN is divergence, unless it comes and goes as the filler of pandas or numpy.savetxt would."""
    if not np.isnan(loss.values).any():
        return
    is_nan = np.isnan(loss.values[logged])
    recoveries = np.count_nonzero(is_nan[:-1] & ~is_nan[1:])
    if recoveries >= 3:
        row = int(np.flatnonzero(logged)[is_nan.argmax()])
        raise InputError(
            f"{name!r} is NaN and then a number again {recoveries:,} times, from {place(row)}; "
            "say what NaN means with --nan gap (not logged) or --nan divergence"
        )


def _in_order(
    steps: Array, values: Array, name: str, place: Place, *, may_end_in_summary: bool = True
) -> tuple[Rows, list[str]]:
    """The rows to keep, in order of step, and notes of what was done."""
    order = np.argsort(steps, kind="stable")
    repeated = steps[order][1:] == steps[order][:-1]
    ranked = values[order]
    differs = repeated & (ranked[1:] != ranked[:-1]) & ~(np.isnan(ranked[1:]) & np.isnan(ranked[:-1]))
    latest = order[np.append(~repeated, True)]
    falls = np.flatnonzero(steps[1:] < steps[:-1]) + 1
    if not len(falls):
        if 2 * np.count_nonzero(differs) > len(latest):
            row = order[differs.argmax() + 1]
            raise InputError(
                f"{name!r} has several values at most steps, as at {place(row)}; "
                "keep one run in the log, or name a finer --step"
            )
        repeats = f"{name!r} repeats {_count(len(steps) - len(latest), 'step')}; the later value stands"
        return latest, [repeats] if repeated.any() else []

    # After a restart, whatever was logged at or past the step it resumed from never happened.
    survives = np.append(steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:], True)
    enough_survive = 2 * np.count_nonzero(survives) >= len(latest)
    # A restart off the logging grid repeats no step, but threads its rows between those it abandoned.
    threaded = not repeated.any() and np.count_nonzero(np.diff(survives[order])) > 3 * len(falls)
    if not (differs.any() or (threaded and enough_survive)):
        return latest, [f"{name!r} is out of order from {place(falls[0])}; its rows were sorted by step"]
    if may_end_in_summary and (end := _summary_start(steps, falls)):
        kept, notes = _in_order(steps[:end], values[:end], name, place, may_end_in_summary=False)
        left_out = f"{_count(len(steps) - end, 'value')} of {name!r} left out, as a summary"
        return kept, [*notes, f"the last rows go back to step {steps[end]:.0f} at {place(end)}; {left_out}"]
    for row in falls[steps[falls] <= steps[0]][:1] if enough_survive else falls[:1]:
        raise InputError(
            f"the step goes back from {steps[row - 1]:.0f} to {steps[row]:.0f} at {place(row)}, with other "
            f"values of {name!r}, too far for a resumed run; keep one run in the log, in order"
        )
    return np.flatnonzero(survives), [
        f"the run resumes from step {steps[falls[0]]:.0f} at {place(falls[0])}; "
        f"{_count(np.count_nonzero(~survives), 'abandoned value')} of {name!r} left out"
    ]


def _summary_start(steps: Array, falls: Rows) -> int | None:
    """Where a few last rows look back, as at the best step. A resumed run would have gone on for longer."""
    for row in falls[falls >= len(steps) - _SUMMARY_ROWS].tolist():
        last, passed = steps[row:], np.count_nonzero(steps[:row] >= steps[row])
        if steps[0] < last.min() and last.max() <= steps[:row].max() and len(last) < passed:
            return int(row)
    return None


def _count(number: int | np.integer, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (int(number) != 1)}"
