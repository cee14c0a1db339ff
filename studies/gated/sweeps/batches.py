"""A sweep's work: batches of cells that share their data, and the table that each gives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gateclock.engines.gated.modal_basis import decompose
from gateclock.engines.gated.modal_cells import WIDEST, step_nanoseconds, tally_cells
from gateclock.models.gated.endpoint import CRITERIA, PAPER, read_tally, scales_of
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.run_files import load_task
from gateclock.studies.gated.sweeps.grid import Grid, Indices
from gateclock.studies.gated.sweeps.verdicts import cell_verdicts

_TASK_KEYS = "task", "n", "k", "task_seed"
_SHARED_KEYS = (*_TASK_KEYS, "target_scale", "p", "steps")  # cells that differ in any other go side by side
_BATCH_SECONDS = 0.25  # about what a kill loses of each worker's time
_MOST_CELLS = 2048
_TIMES = "t_mem", "t10", "t50", "t90", "d"
_EVENTS = "train_relapse", "test_relapse", "nonfinite"
RESULTS: dict[str, Any] = {
    "category": pl.String,
    **dict.fromkeys(_TIMES, pl.Int64),
    "w": pl.Float64,
    "gate_verdict": pl.String,
    **dict.fromkeys(_EVENTS, pl.Int64),
    "e_mem": pl.Float64,
    **{f"margin_{name}": pl.Float64 for name in CRITERIA},
}
PART = {"cell": pl.Int64} | RESULTS


class SweepBatch(NamedTuple):
    """It carries its data, so a worker needs no file."""

    task: Task
    cells: Indices
    runs: list[Run]


def batches(grid: Grid, waiting: NDArray[np.bool_], workers: int) -> Iterator[SweepBatch]:
    """The cells that are still waiting. How they are split changes no result."""
    share = -(-int(waiting.sum()) // workers)
    task_of = lru_cache(maxsize=1)(load_task)
    for group in grid.groups(_SHARED_KEYS):
        cells = group[waiting[group]]
        if len(cells):
            run = grid.runs(cells[:1])[0]
            task = task_of(replace(Run(), **{key: getattr(run, key) for key in _TASK_KEYS}))
            rounds = max(1, int(_BATCH_SECONDS / least_batch_seconds(task.phi_train.shape[1], run.steps)))
            size = min(rounds * WIDEST, _MOST_CELLS, share)
            for first in range(0, len(cells), size):
                yield SweepBatch(task, cells[first : first + size], grid.runs(cells[first : first + size]))


def least_batch_seconds(rules: int, steps: int) -> float:
    return WIDEST * (steps + 1) * step_nanoseconds(rules) * 1e-9


@np.errstate(all="ignore")
def compute(batch: SweepBatch) -> pl.DataFrame:
    """A row for each cell, with the columns of PART."""
    problem = batch.runs[0].problem(batch.task)
    levels = PAPER.levels(*scales_of(problem))
    basis, to_examples = decompose(problem)
    tallied = tally_cells(basis, batch.runs, levels)
    tallies, verdicts = tallied.tallies, cell_verdicts(batch.task, batch.runs, basis, to_examples, tallied)
    rows = []
    for cell, run, tally, verdict in zip(batch.cells.tolist(), batch.runs, tallies, verdicts, strict=True):
        clock = read_tally(tally, levels, run.steps, PAPER)
        margins = {f"margin_{criterion.name}": criterion.margin for criterion in clock.criteria}
        row = vars(clock) | margins | {"cell": cell, "gate_verdict": verdict}
        rows.append([row[name] for name in PART])
    table = pl.DataFrame(rows, schema=PART, orient="row")
    return table.with_columns(pl.col(pl.Float64).replace([np.inf, -np.inf], None))  # as in `predict`'s JSON
