"""Cells that are trained side by side: where they stand, their next chunk, and what they came to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gateclock.engines.adapter import Engine
from gateclock.models.gated.endpoint import Thresholds
from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.chunked_training import ChunkedTrainer, can_resume
from gateclock.studies.gated.registry.checkpoints import Checkpoints, Chunk
from gateclock.studies.gated.registry.fingerprints import array_hashes, module_hashes
from gateclock.studies.gated.registry.outcomes import outcome_of
from gateclock.studies.gated.registry.records import Hashes, Observation
from gateclock.support.errors import InputError


@dataclass(frozen=True)
class Order:
    """Take cells of one shape from step `done`, where their problems start, to step `until`."""

    engine: Engine | str
    batch: int
    problems: dict[str, Problem]
    done: int
    until: int


def train_chunk(order: Order) -> Chunk:
    """The work of a worker, which is given problems and nothing else."""
    trainer, cells = ChunkedTrainer(order.engine), order.problems
    traces = trainer.train(list(cells.values()), order.until - order.done, order.done)
    # Hashed after the engine has returned, so that one which rewrites its input is found out.
    arrays = dict(zip(cells, map(array_hashes, trainer.handed), strict=True))
    by_cell = dict(zip(cells, traces, strict=True))
    return Chunk(order.batch, order.until, by_cell, arrays, module_hashes(order.engine))


class RegistryBatch:
    """Runs of one task and horizon. Chunks end at fixed steps, so a resumed run makes the same calls."""

    def __init__(self, number: int, task: Task, runs: dict[str, Run], chunk_steps: int) -> None:
        self.number, self.task, self.runs = number, task, runs
        (self.steps,) = {run.steps for run in runs.values()}
        self.done = 0
        self._ends = [*range(chunk_steps, self.steps, chunk_steps), self.steps]
        self._live: dict[str, State | None] = dict.fromkeys(runs)  # None is the run's own start

    @property
    def finished(self) -> bool:
        return self.done == self.steps

    def next_order(self, engine: Engine | str) -> Order:
        problems = {cell: self.runs[cell].problem(self.task) for cell in self._live}
        resumed = {cell: replace(p, start=self._live[cell] or p.start) for cell, p in problems.items()}
        until = next(end for end in self._ends if end > self.done)
        return Order(engine, self.number, resumed, self.done, until)

    def take(self, chunk: Chunk) -> None:
        """Move on to the end of `chunk`. A cell whose state is no longer finite is trained no further."""
        self._live = {cell: trace.final for cell, trace in chunk.traces.items() if can_resume(trace.final)}
        self.done = chunk.reached if self._live else self.steps

    def stored(self, checkpoints: Checkpoints) -> Iterator[Chunk]:
        """The chunks saved so far, up to the first that is missing."""
        for end in self._ends:
            if (chunk := checkpoints.load(self.number, end)) is None:
                return
            yield chunk

    def observations(
        self, checkpoints: Checkpoints, sealed: Hashes, thresholds: Thresholds
    ) -> dict[str, Observation]:
        risks = {cell: np.full((2, self.steps + 1), np.nan) for cell in self.runs}
        finals: dict[str, State] = {}
        arrays: dict[str, Hashes] = {}
        first = 0
        for chunk in self.stored(checkpoints):
            for cell, trace in chunk.traces.items():
                risks[cell][:, first : chunk.reached + 1] = trace.train_risk, trace.heldout_risk
                finals[cell] = trace.final
                if arrays.get(cell, sealed) == sealed:  # a mismatch in any one chunk stands
                    arrays[cell] = chunk.arrays[cell]
            first = chunk.reached
        if first < self.steps and self._live:
            raise InputError(
                "checkpoints were removed during the observation; observe again to make them anew"
            )
        seen = {}
        for cell, (train, heldout) in risks.items():
            whole = Trace(train_risk=train, heldout_risk=heldout, final=finals[cell])
            outcome = outcome_of(self.runs[cell].problem(self.task), whole, thresholds)
            seen[cell] = Observation(arrays=arrays[cell], outcome=outcome)
        return seen
