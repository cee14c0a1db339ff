"""`classify`: a plain reading and the paper's endpoint, for each run in anyone's training logs."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gateclock.models.gated.endpoint import PAPER, endpoint
from gateclock.studies.logs.classification import Classification, Classifications, write_plots, write_table
from gateclock.studies.logs.curves import OVERLAP_REMEDY, Curve, as_error
from gateclock.studies.logs.json_and_objects import read_object
from gateclock.studies.logs.long_table import long_table
from gateclock.studies.logs.options import Options
from gateclock.studies.logs.plain_reading import plain_reading
from gateclock.studies.logs.roles import SIDES, roles
from gateclock.studies.logs.sources import sheets
from gateclock.support.errors import InputError, blaming
from gateclock.support.files import output_path
from gateclock.support.pages import PICTURE_MARK


def classify(log: Any, *, out: Path | str | None = None, **options: Any) -> Classification | Classifications:
    """Say whether and when each run in a log grokked, and give the paper's endpoint beside that.

    Args:
        log: a path, a list of paths, a dict of columns, a data frame, a list of rows or a `Trace`.
        out: a folder for `classification.csv` and `classification.png`.
        step, train, heldout, train_accuracy, heldout_accuracy: names, where the usual ones do not serve.
        run, one_run: the columns that tell runs apart; or true, to take all that is given as one run.
        every: the steps between rows, in place of a step column.
        nan: whether NaN is "divergence" or a "gap", where it comes and goes.
        overlap: which rows stand where steps are logged again: the "first", the "last", or all by "sort".
        log_base: "e", 2 or 10, if the losses are logarithms.
        y_power, reference_risk: Y_T (by default the first train loss), and a perfect model's held-out loss.
        window, thresholds: the paper's constants. `window` overrides that of `thresholds`.

    Returns:
        A `Classification`, or for several runs `Classifications`, whose `runs` holds one for each.
    """
    said, table_file = Options(**options), output_path(out, "classification.csv", b"run,reading,")
    picture = output_path(out, "classification.png", PICTURE_MARK)
    given = log if isinstance(log, list | tuple) else [log]
    paths = [*dict.fromkeys(map(Path, given))] if all(isinstance(p, str | os.PathLike) for p in given) else []
    found = [sheet for path in paths for sheet in sheets(path, said.named)]
    runs = long_table(found or [(None, read_object(log))], said)
    # A W&B column that is named in full picks its run too.
    full = {name.lower() for name in said.named if " - " in name}
    runs = {name: run for name, run in runs.items() if full & {one.column.lower() for one in run}} or runs
    whole = {name: run for name, run in runs.items() if any(len(curve.steps) > 1 for curve in run)}
    notes = tuple(f"run {name!r} has no curve, and was left out" for name in runs if name not in whole)
    results, source = [], ", ".join(map(str, paths)) if len(paths) < 4 else f"{len(paths):,} logs"
    for name, run in (whole or runs or {"": []}).items():
        with blaming(": ".join(filter(None, [source, name and f"run {name!r}"]))):
            one = _beyond_doubt(roles(run, said), said)
        results.append(replace(one, run=name, source=source or None))
    if table_file and picture:
        write_table(table_file, results)
        write_plots(picture, results)
    if results[1:] or (notes and paths[1:]):
        return Classifications(tuple(results), notes)
    return replace(results[0], notes=results[0].notes + notes)


def _beyond_doubt(chosen: dict[str, Curve], options: Options) -> Classification:
    """The result, if it is the same however the doubtful rows are taken. Otherwise the user is asked."""
    result, doubt = _judged(chosen, options)

    def is_changed_by(curves: dict[str, Curve], overlap: str | None) -> bool:
        other = _judged(curves, replace(options, overlap=overlap))[0]
        return any(vars(other)[key] != vars(result)[key] for key in ("reading", "category", *result.brackets))

    if doubt and not options.overlap and (is_changed_by(chosen, "first") or is_changed_by(chosen, "sort")):
        raise InputError(f"{doubt}, and the result depends on which rows stand; {OVERLAP_REMEDY}")
    cut = {k: replace(c, steps=c.steps[:-1], values=c.values[:-1]) for k, c in chosen.items() if c.open_ended}
    if cut and is_changed_by(chosen | cut, options.overlap):  # "1.5e-07" cut to "1.5" is still a number
        raise InputError("its last line has no line end, and may be cut short; end that line or delete it")
    return result


def _judged(chosen: dict[str, Curve], options: Options) -> tuple[Classification, str | None]:
    """The endpoint prefers each side's loss, and the reading its accuracy."""
    # Chance may be below one per cent, so the train accuracy too can show that the unit is per cent.
    per_cent = {key for key in chosen.keys() - SIDES if (chosen[key].values > 1.001).any()}
    full_marks = {key: 100 if per_cent & {key, "train-accuracy"} else 1 for key in chosen.keys() - SIDES}
    found = {key: as_error(one, options, full_marks.get(key)) for key, one in chosen.items()}
    train, heldout = (found.get(side) or found[f"{side}-accuracy"] for side in SIDES)
    read = found.get("train-accuracy", train), found.get("heldout-accuracy", heldout)
    gap, floor = max(np.diff(one.steps).max(initial=0) for one in (train, heldout)), options.reference_risk
    if options.every and abs(train.steps[-1] - heldout.steps[-1]) > gap:
        raise InputError("--every cannot line up curves that differ in length; give each row its step")
    if (scale := options.y_power or train.first()) <= 0:
        raise InputError(f"the first train error is {scale:g}, which cannot serve as Y_T; give --y-power")
    limits, span = options.thresholds, int(np.ptp(train.steps)) + 1
    is_short = options.window is None and span < limits.window == PAPER.window
    if is_short or options.window is not None:
        limits = replace(limits, window=max(span // 20, 1) if options.window is None else options.window)
    scales: dict[str, Any] = {"y_power": scale, "reference_risk": floor, "thresholds": limits}
    paper = endpoint(train.at(steps := train.steps_with(heldout)), heldout.at(steps), steps=steps, **scales)
    # Past the end of one curve, the other can still show a failure, but cannot lengthen the tail.
    has_failed = paper.category in ("nonfinite", "train-relapse", "test-relapse")
    if (end := min(train.steps[-1], heldout.steps[-1])) < steps[-1] and not has_failed:
        paper = endpoint(train.at(steps := steps[steps <= end]), heldout.at(steps), steps=steps, **scales)
    notes = {note: True for one in found.values() for note in one.notes} | {
        "the log is shorter than the paper's window; if its steps count rows, --every scales them": is_short,
        f"Y_T is from step {train.steps[0]:,.0f}, and may be low": not options.y_power and train.steps[0] > 1,
        "E_mem is from a step near t_mem": paper.t_mem is not None and paper.t_mem not in heldout.steps,
        "a missing loss is replaced by 1 - accuracy": train.is_accuracy or heldout.is_accuracy,
        f"{gap:,.0f} steps go unlogged, so one value can fill a window": gap >= limits.window > 1,
    }
    timed_on = {"t_mem": train, "t10": heldout, "t50": heldout, "t90": heldout}
    columns = {"step": train.step_column, "train": train.column, "heldout": heldout.column}
    return Classification(
        **vars(paper),
        reading=plain_reading(*read, options.y_power, floor if read[1] is heldout else 0),
        columns={role: name for role, name in columns.items() if name},
        brackets={name: curve.bracket(getattr(paper, name)) for name, curve in timed_on.items()},
        y_power=scale,
        y_power_given=options.y_power is not None,
        reference_risk=floor,
        window=limits.window,
        rows=len(steps),
        last_step=int(steps[-1]),
        notes=tuple(note for note, holds in notes.items() if holds),
        curves=read,
    ), next((curve.doubt for curve in found.values() if curve.doubt), None)
