"""`registry observe`: train every sealed cell, without sight of the predictions."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from gateclock.engines.adapter import Engine, batch_of
from gateclock.engines.gated import BUILT_IN
from gateclock.engines.gated.modal import modal
from gateclock.models.gated.endpoint import Thresholds
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.chunked_training import ChunkedTrainer
from gateclock.studies.gated.registry import folder as stored
from gateclock.studies.gated.registry.batches import Order, RegistryBatch, train_chunk
from gateclock.studies.gated.registry.checkpoints import Checkpoints, discard_checkpoints
from gateclock.studies.gated.registry.fingerprints import array_hashes, module_hashes, source_hashes
from gateclock.studies.gated.registry.records import Hashes, Observation, Observations, Observer, Seal
from gateclock.studies.gated.registry.results import RegistryResult
from gateclock.studies.gated.registry.rules import Requirement, observed_cell
from gateclock.studies.gated.run_files import load_run, load_task
from gateclock.studies.gated.run_keys import is_archive
from gateclock.support import terminal
from gateclock.support.errors import InputError
from gateclock.support.files import locked
from gateclock.support.loading import source_hash
from gateclock.support.pool import apart, completed
from gateclock.support.trees import from_plain


def observe(
    folder: str | Path, engine: Engine | str = "autograd", *, progress: bool = False
) -> RegistryResult:
    """Train the sealed cells, and store what was seen. After a kill, call it again to resume.

    Args:
        folder: The folder that `seal` wrote.
        engine: A function or its name. `modal` is refused, since it made the predictions.
        progress: Shows a bar on stderr.

    Returns:
        What was observed of each cell. It is a success if no cell has a recorded failure.
    """
    folder = Path(folder)
    stamp = stored.read_seal(folder)
    seal = stamp.record
    with locked(folder):
        if stored.present(folder, stored.OBSERVATIONS):
            discard_checkpoints(folder)
            raise InputError(f"{folder} is observed already, and results are never overwritten; judge it")
        _require_unchanged(
            [f"{part} in {stored.SEAL}" for part in stamp.changed]
            + [f"{part} in {stored.PREDICTIONS}" for part in stored.changed_predictions(folder, seal)]
            + [f"the source file {name}" for name in stored.differing(seal.sources, source_hashes())]
        )
        if not seal.authorised:
            raise InputError(
                f"the predictions in {folder} fail the rule for observing, so the claim has failed"
            )
        runs = {name: _run(cell.run, folder) for name, cell in seal.cells.items() if not cell.failure}
        tasks, thresholds = _sealed_tasks(seal, runs), from_plain(Thresholds, seal.thresholds, "thresholds")

        meet = partial(_meet, engine, [(run, tasks[seal.cells[name].task]) for name, run in runs.items()])
        # Importing a user's file runs it, and it may exit, or start processes that would keep ours alive.
        observer, modules, together = (
            apart(meet) if isinstance(engine, str) and engine not in BUILT_IN else meet()
        )
        checkpoints = Checkpoints(folder, Observations(seal=stamp.digest, engine=observer, cells={}), modules)
        batches = _batches(seal, runs, tasks, together=together)
        _train(batches, engine, checkpoints, progress)

        seen: dict[str, Observation] = {}
        for batch in batches:
            arrays = seal.tasks[seal.cells[next(iter(batch.runs))].task].arrays
            seen |= batch.observations(checkpoints, arrays, thresholds)
        observer = observer.model_copy(update={"modules": checkpoints.modules})
        observations = Observations(
            seal=stamp.digest, engine=observer, cells={name: seen[name] for name in runs}
        )
        digest = stored.write_stamped(folder / stored.OBSERVATIONS, observations)
        discard_checkpoints(folder)

    cells = [observed_cell(seal, name, seen.get(name)) for name in seal.cells]
    sound = sum(cell.failure is None for cell in cells)
    return RegistryResult(
        stage="observe",
        name=seal.name,
        cells=cells,
        requirements=[Requirement("observed with no recorded failure", len(cells), sound, len(cells))],
        digests={"seal": stamp.digest, "observations": digest},
        engine=observer,
    )


def _require_unchanged(changed: Sequence[str]) -> None:
    if changed:
        raise InputError(f"changed since the seal: {'; '.join(changed)}")


def _run(keys: dict[str, object], folder: Path) -> Run:
    task = keys.get("task")
    return load_run(Run(), keys | {"task": folder.resolve() / str(task) if is_archive(task) else task})


def _sealed_tasks(seal: Seal, runs: dict[str, Run]) -> dict[str, Task]:
    """The data of each task, made or read afresh, and refused unless it has its sealed hashes."""
    tasks, changed = {}, []
    for name, run in {seal.cells[cell].task: run for cell, run in runs.items()}.items():
        tasks[name] = load_task(run)
        arrays = stored.differing(seal.tasks[name].arrays, array_hashes(run.problem(tasks[name])))
        changed += [f"the array {array} of task {name}" for array in arrays]
    _require_unchanged(changed)
    return tasks


def _meet(engine: Engine | str, cells: Sequence[tuple[Run, Task]]) -> tuple[Observer, Hashes, bool]:
    """Load an engine that can observe these cells. Returns its record, its modules and whether it batches."""
    trainer = ChunkedTrainer(engine)
    if trainer.engine is modal:
        raise InputError("the modal engine made the predictions, so it cannot test them; name another engine")
    for run, task in cells:
        trainer.require_claims(run.problem(task))
    observer = Observer(
        name=trainer.name.encode(errors="replace").decode(),
        source_sha256=source_hash(trainer.engine),
        precision=trainer.claims.precision,
        libraries={name: version(name) for name in ("numpy", "numba", "torch")},
    )
    return observer, module_hashes(engine), batch_of(trainer.engine) is not None


def _batches(
    seal: Seal, runs: dict[str, Run], tasks: dict[str, Task], *, together: bool
) -> list[RegistryBatch]:
    groups: dict[tuple[str, object], dict[str, Run]] = {}
    for name, run in runs.items():
        groups.setdefault((seal.cells[name].task, run.steps if together else name), {})[name] = run
    return [
        RegistryBatch(number, tasks[task], group, seal.chunk_steps)
        for number, ((task, _), group) in enumerate(groups.items())
    ]


class _Orders(Iterator[Order]):
    """The next chunk of each waiting batch. Unlike a generator, it goes on when a batch joins the queue."""

    def __init__(self, waiting: deque[RegistryBatch], engine: Engine | str) -> None:
        self._waiting, self._engine = waiting, engine

    def __next__(self) -> Order:
        if not self._waiting:
            raise StopIteration
        return self._waiting.popleft().next_order(self._engine)


def _train(
    batches: Sequence[RegistryBatch], engine: Engine | str, checkpoints: Checkpoints, shown: bool
) -> None:
    """The batches take turns, a chunk at a time, which keeps every core busy to the end."""
    for batch in batches:
        for chunk in batch.stored(checkpoints):
            batch.take(chunk)
    waiting = deque(batch for batch in batches if not batch.finished)
    label = "resuming" if any(batch.done for batch in batches) else "observing"
    left = sum((batch.steps - batch.done) * len(batch.runs) for batch in batches)
    with terminal.progress(label, left, shown=shown) as advance:
        while waiting:
            for _, chunk in completed(train_chunk, _Orders(waiting, engine)):
                checkpoints.save(chunk)
                batch = batches[chunk.batch]
                before = batch.done
                batch.take(chunk)
                advance((batch.done - before) * len(batch.runs))
                if not batch.finished:
                    waiting.append(batch)
