"""Cells that are trained side by side: where they stand, their next chunk, and what they came to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gateclock.engines.adapter import Engine
from gateclock.models.gated.endpoint import Thresholds
from gateclock.models.gated.problem import State, Trace
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.registry.checkpoints import Checkpoints
from gateclock.studies.gated.registry.chunks import Chunk, Order
from gateclock.studies.gated.registry.outcomes import outcome_of
from gateclock.studies.gated.registry.records import Hashes, Observation
from gateclock.support.errors import InputError
from gateclock.support.trees import leaves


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
        return Order(
            engine, self.number, resumed, self.done, next(end for end in self._ends if end > self.done)
        )

    def take(self, chunk: Chunk) -> None:
        """Move on to the end of `chunk`. A cell whose state is no longer finite is trained no further."""
        finals = {cell: trace.final for cell, trace in chunk.traces.items()}
        self._live = {
            cell: state
            for cell, state in finals.items()
            if all(np.isfinite(x).all() for _, x in leaves(state))
        }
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
        return {
            cell: Observation(
                arrays=arrays[cell],
                outcome=outcome_of(
                    self.runs[cell].problem(self.task),
                    Trace(train_risk=train, heldout_risk=heldout, final=finals[cell]),
                    thresholds,
                ),
            )
            for cell, (train, heldout) in risks.items()
        }
