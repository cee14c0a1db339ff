"""`sweep`: what `predict` says of every cell of a grid."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl
lazy from matplotlib.figure import Figure

from gateclock.models.gated.endpoint import CATEGORIES, scales_of
from gateclock.models.gated.runs import Run
from gateclock.studies.gated.run_files import RunSource, load_task
from gateclock.studies.gated.run_keys import KEYS, with_keys
from gateclock.studies.gated.sweeps.batches import PART, RESULTS, batches, compute, least_batch_seconds
from gateclock.studies.gated.sweeps.folder import CELLS, PICTURE, Folder
from gateclock.studies.gated.sweeps.grid import Grid, Vary, make_grid
from gateclock.studies.gated.sweeps.verdicts import MEANINGS, CellVerdict
from gateclock.support import pool, terminal
from gateclock.support.files import locked, output_path
from gateclock.support.pages import PICTURE_MARK, write_picture
lazy from gateclock.studies.gated.sweeps.picture import sweep_figure  # matplotlib is slow to load

_NUMBERS: dict[Any, Any] = {int: pl.Int64, float: pl.Float64}
# Threads start at once. But Ctrl-C must wait for their batch, and each cell's Python holds the GIL.
_THREAD_SECONDS, _THREAD_CELLS = 3.0, 50_000


@dataclass(frozen=True, eq=False)
class Sweep(terminal.Printable):
    """`cells` is the table of cells.csv. `resumed` counts those that were found already done."""

    label: str
    grid: Grid = field(repr=False)
    cells: pl.DataFrame = field(repr=False)
    resumed: int
    folder: Path | None

    def plot(self) -> Figure:
        """The categories, T90 and the boundary of stable step sizes."""
        return sweep_figure(self.label, self.grid, self.cells)

    def counts(self) -> dict[str, dict[str, int]]:
        """The number of cells of each category that occurs, by the verdict on their step size."""
        found = {(c, v): n for c, v, n in self.cells.group_by("category", "gate_verdict").len().iter_rows()}
        counts = {c: {v: found[c, v] for v in get_args(CellVerdict) if (c, v) in found} for c in CATEGORIES}
        return {category: verdicts for category, verdicts in counts.items() if verdicts}

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "sweep",
            "version": 2,
            "run": self.label,
            "vary": self.grid.axes,
            "cells": self.grid.size,
            "resumed": self.resumed,
            "counts": self.counts(),
            "table": self.folder and str(self.folder / CELLS),
            "picture": self.folder and str(self.folder / PICTURE),
        }

    def __str__(self) -> str:
        axes = " x ".join(f"{len(values):,} {key}" for key, values in self.grid.axes.items())
        done = f", of which {self.resumed:,} were done already" if self.resumed else ""
        counts = self.counts()
        verdicts = [v for v in get_args(CellVerdict) if any(v in found for found in counts.values())]
        rows = [
            (category, *(f"{n:,}" for n in [sum(found.values()), *(found.get(v, 0) for v in verdicts)]))
            for category, found in counts.items()
        ]
        lines = [f"{self.label} over {axes}: {self.grid.size:,} cell{'s' * (self.grid.size > 1)}{done}", ""]
        lines.append(terminal.table(["category", "cells", *(f"step size\n{v}" for v in verdicts)], rows))
        if meanings := [f"{verdict}: {MEANINGS[verdict]}." for verdict in verdicts if verdict in MEANINGS]:
            lines += ["", *meanings, "`gateclock certify` proves the whole path of one cell."]
        if self.folder:
            lines += ["", f"table    {self.folder / CELLS}", f"picture  {self.folder / PICTURE}"]
        return "\n".join(lines)


def sweep(
    run: RunSource = "p1",
    /,
    vary: Vary = (),
    *,
    out: Path | str | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **overrides: Any,
) -> Sweep:
    """Predict every cell of a grid: `sweep("p1", {"beta": "8:24:64", "p": [1, 2]}, eta=0.01)`.

    Args:
        run, overrides: As for `problem`. They set what the cells share.
        vary: The values of each varied key, as a list or as "low:high:count".
        out: A folder for the table and its picture. After a kill, the same call resumes there.
        scheduler: The address of a Dask cluster to use instead of this machine's cores.
        progress: Shows a bar on stderr.

    Returns:
        The sweep, whose `cells` has a row for each cell.
    """
    grid = make_grid(run, vary, overrides)
    # These two meet a bad .npz and a bad address, before a folder is claimed.
    longest, workers = _longest_batch_seconds(grid), pool.worker_count(scheduler)
    threads = longest < _THREAD_SECONDS and grid.size < _THREAD_CELLS
    name = "a run" if isinstance(run, Run) else str(run)
    label = " ".join([name, *(f"{key}={value}" for key, value in overrides.items())])

    def complete(done: pl.DataFrame, keep: Callable[[pl.DataFrame], None]) -> pl.DataFrame:
        parts, waiting = [done], np.ones(grid.size, bool)
        waiting[done["cell"].to_numpy()] = False
        work = batches(grid, waiting, workers)
        with terminal.progress("sweeping", grid.size - done.height, shown=progress) as advance:
            for _, part in pool.completed(compute, work, scheduler=scheduler, threads=threads):
                keep(part)
                parts.append(part)
                advance(part.height)
        return _table(grid, pl.concat(parts))

    if out is None:
        return Sweep(label, grid, complete(pl.DataFrame(schema=PART), lambda _: None), 0, None)
    with locked(Path(out)):
        folder = Folder(Path(out), grid)
        cells, resumed = folder.finished(_key_types(grid) | RESULTS), grid.size
        if cells is None:
            output_path(out, PICTURE, PICTURE_MARK)
            done = folder.parts()
            cells, resumed = complete(done, folder.add), done.height
            folder.finish(cells)
        result = Sweep(label, grid, cells, resumed, folder.path)
        if not (folder.path / PICTURE).exists():  # a finished sweep keeps the picture that it has
            write_picture(folder.path / PICTURE, result.plot())
    return result


def _key_types(grid: Grid) -> dict[str, Any]:
    return {key: _NUMBERS.get(KEYS[key], pl.String) for key in grid.axes}


def _table(grid: Grid, parts: pl.DataFrame) -> pl.DataFrame:
    """The cells in order, with the varied keys in place of their numbers."""
    places = zip(_key_types(grid).items(), np.unravel_index(np.arange(grid.size), grid.shape), strict=True)
    varied = [pl.Series(key, grid.axes[key], kind)[at] for (key, kind), at in places]
    return parts.sort("cell").select(*varied, *RESULTS)


def _longest_batch_seconds(grid: Grid) -> float:
    """It tries each task at its largest, and so refuses one that a batch would."""
    keys = "k", "steps", "target_scale"
    largest = {key: max(grid.axes[key], key=abs) for key in keys if key in grid.axes}
    seconds = []
    for task in grid.axes.get("task", [grid.run.task]):
        run = with_keys(grid.run, largest | {"task": task})
        problem = run.problem(load_task(run))
        scales_of(problem)
        seconds.append(least_batch_seconds(problem.k, run.steps))
    return max(seconds)
