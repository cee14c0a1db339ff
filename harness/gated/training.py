"""Training with anyone's engine: chunk by chunk, each resumed from the last `final`, and validated."""

import inspect
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gateclock.engines.adapter import Engine, Unsupported, batch_of, claims_of
from gateclock.engines.gated import BUILT_IN
from gateclock.loading import load_engine
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Problem, State, Trace, read_trace


class EngineError(InputError):
    """The engine raised, declined the problem, or returned something other than its trace."""

    def __init__(self, message: str, step: int = 0) -> None:
        super().__init__(message)
        self.step = step  # where the call that raised began


class Trainer:
    """An engine, given as a function or as ENGINE, whose every failure is an EngineError of one line."""

    def __init__(self, engine: Engine | str) -> None:
        if not isinstance(engine, str) and not callable(engine):
            raise InputError(f"an engine is a function or its name, not {type(engine).__name__}")
        self.engine = load_engine(engine, BUILT_IN) if isinstance(engine, str) else engine
        self.name = engine if isinstance(engine, str) else getattr(engine, "__name__", type(engine).__name__)
        self.claims = claims_of(self.engine)

    def require_claims(self, problem: Problem) -> None:
        """Refuse a problem that the engine does not claim: it might silently train another."""
        if problem.gate != "learned" and problem.gate not in self.claims.supports:
            remedy = f"if it has one, say so with @gateclock.declare(supports=[{problem.gate!r}])"
            raise EngineError(f"engine {self.name!r} does not claim the {problem.gate} gate; {remedy}")
        if problem.theta is None and "out-of-span" in self.claims.excludes:
            raise EngineError(f"engine {self.name!r} declares that it excludes out-of-span targets")

    def chunks(
        self, problems: Sequence[Problem], steps: int, size: int, *, done: int = 0
    ) -> Iterator[tuple[int, list[Trace]]]:
        """Take problems of one shape from step `done` (their `start`) to `steps`, `size` updates a call.

        Yields the step reached, and each problem's trace of that chunk, whose entry 0 repeats the last one
        of the chunk before. The engine's batch is used if it has one. A run whose state has become
        nonfinite cannot be resumed, and is NaN from there on.
        """
        for problem in problems:
            self.require_claims(problem)
        states = [problem.start for problem in problems]
        for first in range(done, max(steps, done + 1), size):
            length = min(size, steps - first)
            # `replace` copies the arrays too, so an engine that writes to them spoils nothing.
            live = {i: replace(problems[i], start=state) for i, state in enumerate(states) if _finite(state)}
            found = dict(zip(live, self._call(list(live.values()), length, first), strict=True))
            traces = [found.get(i) or _lost(state, length) for i, state in enumerate(states)]
            states = [trace.final for trace in traces]
            yield first + length, traces

    def _call(self, problems: list[Problem], steps: int, first: int) -> list[Trace]:
        batch = batch_of(self.engine) if len(problems) > 1 else None
        if batch is None:
            return [self._call_one(problem, steps, first) for problem in problems]
        with self._blamed(first):
            results = list(batch(problems, steps))
        if len(results) != len(problems):
            counts = f"{len(results)} traces for a batch of {len(problems)}"
            raise EngineError(f"engine {self.name!r} returned {counts}")
        return [self._read(*pair, steps) for pair in zip(results, problems, strict=True)]

    def _call_one(self, problem: Problem, steps: int, first: int) -> Trace:
        with self._blamed(first):
            result = self.engine(problem, steps)
        return self._read(result, problem, steps)

    def _read(self, result: object, problem: Problem, steps: int) -> Trace:
        try:
            return read_trace(result, problem, steps)
        except InputError as error:
            raise EngineError(f"engine {self.name!r}, asked for {steps:,} steps: {error}") from None

    @contextmanager
    def _blamed(self, first: int) -> Iterator[None]:
        when = f" on resuming at step {first:,}" if first else ""
        try:
            yield
        except Unsupported as error:
            message = f"engine {self.name!r} does not support this problem{when}: {error}"
            raise EngineError(message, first) from error
        except (Exception, SystemExit) as error:
            # The engine's own last line says more than one deep in a library.
            frames = traceback.extract_tb(error.__traceback__)
            code = getattr(inspect.unwrap(self.engine), "__code__", None)
            frame = ([f for f in frames if code and f.filename == code.co_filename] or frames)[-1]
            cause = f"{type(error).__name__}{when} ({frame.filename}:{frame.lineno})"
            raise EngineError(f"engine {self.name!r} raised {cause}: {error}", first) from error


def _finite(state: State) -> bool:
    return all(np.isfinite(part).all() for part in (state.q, state.m, state.z))


def _lost(state: State, steps: int) -> Trace:
    return Trace(train_risk=np.full(steps + 1, np.nan), heldout_risk=np.full(steps + 1, np.nan), final=state)
