"""The one table of (run, step, metric, value) to which every sheet is brought, kept as a curve a metric."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gateclock.models.gated.endpoint import LAST_STEP
from gateclock.studies.logs.curves import Curve
from gateclock.studies.logs.names import KIND_WORD, SIDE_WORD, listed, meaning, ranked, run_and_metric
from gateclock.studies.logs.options import Options
from gateclock.studies.logs.sheet import Cells, Sheet
from gateclock.support.errors import InputError, blaming

_STEP_REMEDY = "name the column of steps with --step, or give the steps between rows with --every"


def long_table(sheets: Sequence[tuple[Path | None, Sheet]], options: Options) -> dict[str, list[Curve]]:
    """Each file is a run, unless it holds only one side of one: then its path names the side and the run."""
    paths = [os.path.normpath(Path(source or "").absolute()) for source, _ in sheets]
    root, runs = os.path.commonpath(paths), dict[str, list[Curve]]()
    for (source, sheet), path in zip(sheets, paths, strict=True):
        with blaming(source):
            found = list(_melted(sheet, options))
        label, side, kind = os.path.relpath(path, root) if path != root else "", "", ""
        said = list(SIDE_WORD.finditer(label))
        if said and len({meaning(curve.name).side for _, curve in found} - {""}) < 2:
            side, kind = said[-1][1], "".join(KIND_WORD.findall(Path(label).name)[-1:])
            label = KIND_WORD.sub("", label[: said[-1].start()] + label[said[-1].end() :]).strip("-_/ ")
        for run, curve in found:
            name = "" if options.one_run else ", ".join(filter(None, [label, *run]))
            runs.setdefault(name, []).append(replace(curve, name=_sided(curve.name, side, kind)))
    return runs


def _sided(metric: str, side: str, kind: str = "") -> str:
    """The name of a bare `loss`, `acc` or `value`, once a path or a split column has said more."""
    if not side or meaning(metric).names_side:
        return metric
    return f"{side}/{kind if ranked('value', [metric]) else metric}".rstrip("/")


def _melted(sheet: Sheet, options: Options) -> Iterator[tuple[list[str], Curve]]:
    named = {part.lower() for name in options.metrics.values() for part in (name, name.split("/")[-1])}
    free = [name for name in sheet.names if name.lower() not in named]
    ranks = {} if options.every else {sheet.find(options.step): 0} if options.step else ranked("step", free)
    if not (ranks or options.every):
        raise InputError(f"no column has a usual name for the step; {_STEP_REMEDY}. Columns: {listed(free)}")
    best = min(ranks.values(), default=0)  # a plain `step` may count the logger's calls, so `iter` rivals it
    counters = [name for name, rank in ranks.items() if rank == best or (best, rank) == (1, 2)]
    runs = [sheet.find(name) for name in options.run] or list(ranked("run", free))
    value, free = list(ranked("value", sheet.names))[:1], [n for n in free if n not in (*counters, *runs)]
    tags, splits = list(ranked("metric", free))[: len(value)], list(ranked("split", free))

    def is_sought(name: str) -> bool:
        short = run_and_metric(name)[1]
        return bool(name in value or meaning(short).side or named & {name.lower(), short.lower()})

    if not (metrics := [name for name in sheet.names if is_sought(name) and name not in (*counters, *runs)]):
        raise InputError(f"name its losses with --train and --heldout. Columns: {listed(sheet.names)}")
    numeric = [*counters, *metrics]
    cells = sheet.read(numeric, [name for name in (*runs, *tags, *splits) if name not in numeric])
    height = max(len(cells[name]) for name in numeric)
    if any(len(cells[name]) != height and (len(cells[name]) > 1 or name in counters) for name in numeric):
        lengths = ", ".join(f"{name!r} {len(cells[name]):,}" for name in numeric)
        raise InputError(f"its columns differ in length: {lengths}; save rows of step, metric and value")
    metrics = [name for name in metrics if len(cells[name]) == height]  # a lone value is a summary
    numbers, texts = sheet.as_numbers({name: cells[name] for name in (*counters, *metrics)})
    step = _checked_step(counters, numbers, texts, sheet) if counters else None
    keys = {n: cells[n].fill_null("").str.normalize("NFKC").str.strip_chars() for n in cells.keys() - numeric}
    split = next((n for n in splits if n in keys and any(map(SIDE_WORD.fullmatch, keys[n].unique()))), "")
    filled = {name: numbers[name].is_not_null().to_numpy() for name in metrics}
    values, every_line = {name: column.to_numpy() for name, column in numbers.items()}, np.arange(height)
    for key, rows in _groups({n: keys[n] for n in (*runs, *tags, split) if len(keys.get(n, ())) == height}):
        tag, side = (key.get(name, "").lower().rstrip(".") for name in ("".join(tags), split))
        lines = every_line[rows]
        is_row = reduce(np.logical_or, (filled[name][rows] for name in metrics), np.zeros(len(lines), bool))
        steps = values[step][rows] if step else (np.cumsum(is_row) - 1.0) * (options.every or 1)
        stepped = ~np.isnan(steps) & (is_row | bool(step))
        run = [f"{name}={key[name]}" for name in runs if key.get(name)]
        if tag and not is_sought(tag) and stepped.any():  # it is kept only so that a message can list it
            yield run, Curve(tag, *np.empty((2, 0)))
            continue
        notes = sheet.notes + _stray_rows(lines[is_row & ~stepped], lines[stepped], step or "", texts, sheet)
        if stepped.any() and not is_row[stepped][-1]:
            notes += (f"nothing is logged in its last rows, which go on to step {steps[stepped][-1]:,.0f}",)
        for name in metrics if stepped.any() else ():
            if name in texts and (numbers[name].count() or texts[name].str.starts_with("[").any()):
                _refuse_text(name, lines[stepped], texts, sheet)
            kept, column = stepped & filled[name][rows], tag if tag and name in value else name
            prefix, metric = run_and_metric(column)
            is_open = sheet.open_ended in (name, step or name) and height - 1 in lines[-1:][kept[-1:]]
            part = slice(None) if kept.all() else kept  # which saves a copy
            curve = Curve(metric, steps[part], values[name][rows][part], column, step, notes, is_open, free)
            yield [*run, prefix], replace(curve, name=_sided(metric, side))


def _groups(keys: Cells) -> list[tuple[dict[str, str], Any]]:
    if not (keys and all(map(len, keys.values()))):
        return [({}, slice(None))]
    frame = pl.DataFrame({f"c{name}": cells for name, cells in keys.items()})
    groups = frame.with_row_index().group_by(frame.columns, maintain_order=True).agg("index")
    found = zip(groups.drop("index").iter_rows(), groups["index"], strict=True)
    return [(dict(zip(keys, key, strict=True)), rows.to_numpy().astype(int)) for key, rows in found]


def _checked_step(counters: list[str], numbers: Cells, texts: Cells, sheet: Sheet) -> str:
    step, *rivals = sorted(counters, key=lambda name: numbers[name].count() < 2)
    steps = numbers[step].to_numpy()
    for rival in rivals:
        both = np.isfinite(steps) & np.isfinite(other := numbers[rival].to_numpy())
        ours, theirs = np.diff(steps[both]), np.diff(other[both])
        if theirs.any() and (theirs[ours > 0] >= 0).all() and (theirs != ours).any():
            raise InputError(f"the step could be {step!r} or {rival!r}, which differ; choose one with --step")
    if step in texts and not numbers[step].count():
        _refuse_text(step, np.arange(len(steps)), texts, sheet)
    for row in np.flatnonzero((steps < 0) | (steps >= LAST_STEP) | (steps > np.floor(steps)))[:1].tolist():
        raise InputError(f"{step!r} is {steps[row]:g} at {sheet.place(row)}, not a count; {_STEP_REMEDY}")
    return step


def _stray_rows(stray: Any, stepped: Any, step: str, texts: Cells, sheet: Sheet) -> tuple[str, ...]:
    """A few rows with no step may stand above and below a log, as its summary, but not within it."""
    for row in stray[:9].tolist():
        cell = (texts[step][row] if step in texts else None) or ""
        if len(stray) > 8 or cell[:1].isdigit() or (len(stepped) and stepped[0] < row < stepped[-1]):
            raise InputError(f"{sheet.place(row)} has a value, but its step is {cell!r}; give it a step")
    return tuple(f"{sheet.place(row)} has no step, and was left out" for row in stray.tolist())


def _refuse_text(name: str, rows: Any, texts: Cells, sheet: Sheet) -> None:
    for row in rows[texts[name].gather(rows).is_not_null().to_numpy()][:1].tolist():
        if (cell := texts[name][row]).startswith("["):
            raise InputError(f"{name!r} holds a list at {sheet.place(row)}; give each step a row of its own")
        raise InputError(f"{name!r} is {cell[:60]!r} at {sheet.place(row)}, not a number; mend or empty it")
