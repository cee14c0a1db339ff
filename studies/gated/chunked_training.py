"""Training with anyone's engine: chunk by chunk, each resumed from the last `final`, and validated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gateclock.engines.adapter import Engine
from gateclock.engines.gated import BUILT_IN
from gateclock.models.gated.problem import Problem, State, Trace, read_trace
from gateclock.properties.findings import Fault
from gateclock.properties.watched_engine import Declined, Watched
from gateclock.support.errors import InputError
from gateclock.support.loading import load_engine


class EngineError(InputError):
    """The engine raised, declined the problem, or returned something other than its trace."""

    def __init__(self, message: str, step: int = 0) -> None:
        super().__init__(message)
        self.step = step  # where the call that raised began


class ChunkedTrainer:
    """Has an engine, given as a function or as ENGINE, train one chunk of a run. It raises EngineError.

    `Watched` makes the calls. `handed` holds the problems of the latest chunk, as the engine left them.
    """

    def __init__(self, engine: Engine | str) -> None:
        if not isinstance(engine, str) and not callable(engine):
            raise InputError(f"an engine is a function or its name, not {type(engine).__name__}")
        self.engine = load_engine(engine, BUILT_IN) if isinstance(engine, str) else engine
        self.name = engine if isinstance(engine, str) else getattr(engine, "__name__", type(engine).__name__)
        self._watched = Watched(self.engine, read_trace)
        self.claims = self._watched.description.claims
        self.handed: list[Problem] = []

    def require_claims(self, problem: Problem) -> None:
        """Refuse a problem that the engine does not claim: it might silently train another."""
        if problem.gate != "learned" and problem.gate not in self.claims.supports:
            remedy = f"if it has one, say so with @gateclock.declare(supports=[{problem.gate!r}])"
            raise EngineError(f"engine {self.name!r} does not claim the {problem.gate} gate; {remedy}")
        if problem.theta is None and "out-of-span" in self.claims.excludes:
            raise EngineError(f"engine {self.name!r} declares that it excludes out-of-span targets")

    def train(self, problems: Sequence[Problem], steps: int, first: int) -> list[Trace]:
        """Take problems of one shape `steps` updates on from their `start`, which is step `first` of the run.

        The engine's batch is used if it has one. A trace's entry 0 repeats the last one of the chunk before.
        """
        # Writing to an input and reusing a buffer are for `check` to report. On copies, they spoil no run.
        self.handed = [replace(problem) for problem in problems]  # which copies the arrays too
        batched = len(problems) > 1 and self._watched.description.batches
        calls = [self.handed] if batched else [[problem] for problem in self.handed]
        when = f" on resuming at step {first:,}" if first else ""
        try:
            return [trace for some in calls for trace in self._watched.call_unwatched(some, steps, batched)]
        except Declined as declined:
            message = f"engine {self.name!r} does not support this problem{when}: {declined}"
            raise EngineError(message, first) from (declined if declined.declared else declined.__context__)
        except Fault as fault:
            message = f"engine {self.name!r}, asked for {steps:,} steps{when}: {fault.message}"
            raise EngineError(message, first) from fault.__cause__


def can_resume(state: State) -> bool:
    """Whether a run may go on from `state`. One that is no longer finite is trained no further."""
    return all(np.isfinite(part).all() for part in (state.q, state.m, state.z))
