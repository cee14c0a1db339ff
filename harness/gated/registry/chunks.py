"""The trainer: a worker takes some cells one chunk further. It is given problems and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from gateclock.engines.adapter import Engine, batch_of
from gateclock.gated.registry.fingerprints import array_hashes, module_hashes
from gateclock.gated.registry.records import Hashes
from gateclock.gated.training import Trainer
from gateclock.models.gated.problem import Problem, Trace


@dataclass(frozen=True)
class Order:
    """Take cells of one shape from step `done`, where their problems start, to step `until`."""

    engine: Engine | str
    batch: int
    problems: dict[str, Problem]
    done: int
    until: int


@dataclass(frozen=True)
class Chunk:
    """Each cell's trace of the steps up to `reached`, and the hashes of the arrays and code behind it."""

    batch: int
    reached: int
    traces: dict[str, Trace]
    arrays: dict[str, Hashes]
    modules: Hashes


def train_chunk(order: Order) -> Chunk:
    given: list[Problem] = []
    problems, size = list(order.problems.values()), order.until - order.done
    trainer = Trainer(order.engine)
    trainer.engine = _watched(trainer.engine, given.extend)
    ((reached, traces),) = trainer.chunks(problems, order.until, size, done=order.done)
    # Hashed after the engine has returned, so that one which rewrites its input is found out.
    arrays = dict(zip(order.problems, map(array_hashes, given), strict=True))
    by_cell = dict(zip(order.problems, traces, strict=True))
    return Chunk(order.batch, reached, by_cell, arrays, module_hashes(order.engine))


def _watched(engine: Engine, note: Callable[[Sequence[Problem]], None]) -> Engine:
    """`engine`, telling `note` of the very objects that it is called with."""

    @wraps(engine)
    def one(problem: Problem, steps: int) -> Any:
        note([problem])
        return engine(problem, steps)

    if batch := batch_of(engine):

        def many(problems: Sequence[Problem], steps: int) -> Any:
            note(problems)
            return batch(problems, steps)

        vars(one).update(gateclock_batch=many)
    return one
