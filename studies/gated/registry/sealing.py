"""`registry seal`: certify and predict every cell, and fix it all by hashes before anything is trained."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from gateclock.models.gated.endpoint import Thresholds
from gateclock.models.gated.families import FAMILIES, RankFailure, family
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.registry import folder as stored
from gateclock.studies.gated.registry.fingerprints import array_hashes, source_hashes
from gateclock.studies.gated.registry.outcomes import outcome_of
from gateclock.studies.gated.registry.plans import PAPER_PLAN, RegistryPlan, read_plan
from gateclock.studies.gated.registry.records import (
    CellFailure,
    Predictions,
    Seal,
    SealedCell,
    SealedPrediction,
    SealedTask,
)
from gateclock.studies.gated.registry.results import RegistryResult
from gateclock.studies.gated.registry.rules import Cell, before_observing, out_of_reach
from gateclock.studies.gated.run_files import load_task
from gateclock.studies.gated.run_keys import is_archive
from gateclock.support import terminal
from gateclock.support.errors import InputError
from gateclock.support.files import format_of, locked, read_json, write_json
from gateclock.support.hashing import json_sha256, source_sha256
from gateclock.support.pool import completed
lazy from gateclock.certificates.gated.clock.proving import prove_clock
lazy from gateclock.certificates.gated.step_size import certify_problem
lazy from gateclock.engines.gated.modal import modal

# A kill loses at most one chunk: a quarter of a short run, or some seconds of a long one.
_CHUNK_STEPS, _LEAST_CHUNKS = 5000, 4


def seal(
    folder: str | Path, plan: str | Path | None = None, *, prove: bool = True, progress: bool = False
) -> RegistryResult:
    """Predict every cell of a registry, and store that with its hashes, whatever is predicted.

    Args:
        folder: Where the registry goes.
        plan: A TOML file of tasks, profiles and a rule. By default it is the paper's.
        prove: Adds the proof of each cell's clock.
        progress: Shows a bar on stderr.

    Returns:
        A success if the cells may be observed, and some observation of them could meet the rule.
    """
    folder, planned = Path(folder), read_plan(PAPER_PLAN if plan is None else Path(plan))
    sources = source_hashes()
    tasks: dict[str, Task | RankFailure] = {}
    described: dict[str, SealedTask] = {}
    for name, run in {task: run for (task, _), run in planned.runs.items()}.items():
        try:
            tasks[name], described[name] = _task(run)
        except RankFailure as failure:
            tasks[name], described[name] = failure, SealedTask()

    with locked(folder):
        _require_unused(folder)
        cells = _predicted_cells(planned, tasks, prove, progress)
        requirements = before_observing(cells, planned.rule)
        predicted = {cell.name: cell.prediction for cell in cells if cell.prediction}
        predictions = Predictions(cells=predicted).model_dump(mode="json")
        longest = max(run.steps for run in planned.runs.values())
        manifest = Seal(
            name=planned.name,
            gateclock=version("gateclock"),
            authorised=all(requirement.holds for requirement in requirements),
            chunk_steps=min(_CHUNK_STEPS, -(-longest // _LEAST_CHUNKS)),
            thresholds=asdict(planned.thresholds),
            rule=planned.rule,
            tasks=described,
            cells={cell.name: _sealed(cell, planned.runs[cell.task, cell.profile], folder) for cell in cells},
            sources=sources,
            predictions=stored.part_hashes(predictions),
        )
        write_json(folder / stored.PREDICTIONS, predictions, replace=False)
        try:
            digest = stored.write_stamped(folder / stored.SEAL, manifest)
        except BaseException:
            (folder / stored.PREDICTIONS).unlink()
            raise
    return RegistryResult(
        stage="seal",
        name=planned.name,
        cells=cells,
        requirements=requirements + (out_of_reach(cells, planned.rule) if manifest.authorised else []),
        digests={"seal": digest},
        observable=manifest.authorised,
    )


def _require_unused(folder: Path) -> None:
    taken = [folder / name for name in stored.NAMES if stored.present(folder, name)]
    if taken == [folder / stored.PREDICTIONS] and _holds_predictions(taken[0]):
        # A kill between the two writes leaves these alone. So does moving a seal away, so they are kept.
        taken[0].rename(folder / f"unsealed-predictions-{source_sha256(taken[0])[:12]}.json")
    elif taken:
        raise InputError(f"{taken[0]} exists already, and sealing never overwrites; name another DIR")


def _holds_predictions(path: Path) -> bool:
    try:
        return bool(read_json(path, format_of(Predictions)))
    except InputError:
        return False


def _task(run: Run) -> tuple[Task, SealedTask]:
    task = load_task(run)
    problem = run.problem(task)
    if (rank := np.linalg.matrix_rank(problem.phi_train)) < problem.k:
        raise RankFailure(f"the training rows have rank {rank}, and there are {problem.k} rules")
    described = SealedTask(arrays=array_hashes(problem), shape=(problem.n, problem.h, problem.k))
    if run.task not in FAMILIES:
        return task, described
    built = family(run.task)
    split = json_sha256({"train": built.train, "heldout": built.heldout})
    return task, described.model_copy(
        update={"split": split, "dropped": built.dropped, "target": built.target}
    )


def _predicted_cells(
    plan: RegistryPlan, tasks: Mapping[str, Task | RankFailure], prove: bool, shown: bool
) -> list[Cell]:
    cells, sound = {}, []
    for (name, profile), run in plan.runs.items():
        if isinstance(task := tasks[name], RankFailure):
            cells[name, profile] = Cell(name, profile, CellFailure(cause="rank", detail=str(task)))
        else:
            sound.append(((name, profile), run, task))
    orders = ((run.problem(task), run.steps) for _, run, task in sound)
    with terminal.progress("sealing", len(sound), shown=shown) as advance:
        for index, prediction in completed(partial(_predict, plan.thresholds, prove), orders):
            place = sound[index][0]
            cells[place] = Cell(*place, _failure(prediction, plan.rule.certified_only), prediction)
            advance(1)
    return [cells[place] for place in plan.runs]


def _predict(thresholds: Thresholds, prove: bool, order: tuple[Problem, int]) -> SealedPrediction:
    problem, steps = order
    certificate = certify_problem(problem, label="the cell", steps=steps, recommend=False)
    if certificate.verdict != "certified":  # then its reason should name a step that passes
        certificate = certify_problem(problem, label="the cell", steps=steps)
    return SealedPrediction(
        gate_verdict=certificate.verdict,
        gate_reason=certificate.reason,
        gate_covers_path=True,
        lambda_max=certificate.lambda_max,
        proof=prove_clock(problem, steps, thresholds) if prove else None,
        outcome=outcome_of(problem, modal(problem, steps), thresholds),
    )


def _failure(prediction: SealedPrediction, certified_only: bool) -> CellFailure | None:
    if certified_only and prediction.gate_verdict != "certified":
        return CellFailure(cause="gate", detail=f"{prediction.gate_verdict}: {prediction.gate_reason}")
    if prediction.outcome.category == "nonfinite":
        return CellFailure(cause="nonfinite", detail="the predicted run has a nonfinite risk")
    return None


def _sealed(cell: Cell, run: Run, folder: Path) -> SealedCell:
    """An .npz is named from the folder, so that the two can move together."""
    keys = asdict(run)
    if is_archive(run.task):
        keys["task"] = Path(os.path.relpath(Path(run.task).resolve(), folder.resolve())).as_posix()
    return SealedCell(task=cell.task, profile=cell.profile, run=keys, failure=cell.failure)
