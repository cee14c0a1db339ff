"""Training many seeds, each kept in a file of its own, so that a stopped command goes on from there."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat
lazy from threadpoolctl import threadpool_limits

from gateclock.models.quasiregular.experiments import Experiment
from gateclock.models.quasiregular.problem import CURVES
from gateclock.support import pool
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError
from gateclock.support.files import read_record, write_text
from gateclock.support.store import Store
from gateclock.support.terminal import progress as progress_bar
from gateclock.support.trees import to_plain
lazy from gateclock.engines.quasiregular.backprop import backprop_float32

# For each condition and each of CURVES, an array (seeds, epochs + 1).
Curves = dict[str, dict[str, Array]]


class RunRecord(BaseModel):
    kind: Literal["gateclock.quasiregular-run"] = "gateclock.quasiregular-run"
    version: int = 2
    settings: dict[str, Any]
    train_risk: list[FiniteFloat]
    regular_risk: list[FiniteFloat]
    exceptional_risk: list[FiniteFloat]
    offset: list[FiniteFloat]


@dataclass(frozen=True)
class SeedJob:
    experiment: Experiment
    seed: int
    epochs: int

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **to_plain(asdict(self.experiment)),
            "draw": None if self.experiment.prevalence is None else self.experiment.draw,
            "seed": self.seed,
            "epochs": self.epochs,
            "precision": "float32",
        }

    def file_name(self, condition: str) -> str:
        """Each way of drawing a prevalence has names of its own, so one folder can keep both."""
        mark = "-probability" if self.settings["draw"] == "probability" else ""
        return f"{condition}{mark}-seed{self.seed}.json"


def read_run(path: Path | str) -> RunRecord:
    """Open one stored run, of any released version.

    Args:
        path: A file in a reproduction's `quasiregular-runs` folder.

    Returns:
        The run's four curves and its settings, among which is the `draw` that it was trained with.
    """
    record = read_record(Path(path), RunRecord)
    if record.version == 1:  # It has no `draw`, and met every prevalence by an exact count.
        record.settings["draw"] = None if record.settings.get("prevalence") is None else "count"
    return record


def train(job: SeedJob) -> RunRecord:
    with threadpool_limits(1):  # so that the bits do not depend on how a worker was started
        trace = backprop_float32(job.experiment.problem(job.seed), job.epochs)
    # Nine digits hold all of a float32.
    curves: dict[str, Any] = {name: [float(f"{x:.9g}") for x in getattr(trace, name)] for name in CURVES}
    return RunRecord(settings=job.settings, **curves)


def curves_of(
    experiments: Mapping[str, Experiment],
    seeds: Sequence[int],
    epochs: int,
    folder: Path,
    *,
    scheduler: str | None = None,
    progress: bool = False,
) -> tuple[Curves, int]:
    """Every run's curves, and how many had to be trained because `folder` did not hold them."""
    found = {name: {key: np.empty((len(seeds), epochs + 1)) for key in CURVES} for name in experiments}

    def keep(name: str, row: int, record: RunRecord) -> None:
        for key in CURVES:
            found[name][key][row] = getattr(record, key)

    store, missing = Store(folder, "use another --out"), []
    for row, seed in enumerate(seeds):
        for name, experiment in experiments.items():
            job = SeedJob(experiment, seed, epochs)
            if record := _stored(store, job.file_name(name), job):
                keep(name, row, record)
            else:
                missing.append((job, name, row))
    if missing:
        with progress_bar(f"training {len(missing)} runs", len(missing), shown=progress) as advance:
            for index, record in pool.completed(train, [job for job, *_ in missing], scheduler=scheduler):
                job, name, row = missing[index]
                write_text(folder / job.file_name(name), record.model_dump_json() + "\n", replace=False)
                keep(name, row, record)
                advance(1)
    return found, len(missing)


def _stored(store: Store, name: str, job: SeedJob) -> RunRecord | None:
    if record := store.read(name, read_run):
        store.require_same(name, record.settings, job.settings)
        for key in CURVES:
            if (length := len(getattr(record, key))) != job.epochs + 1:
                raise InputError(f"{store.folder / name} has {length} values of {key}, not {job.epochs + 1}")
    return record
