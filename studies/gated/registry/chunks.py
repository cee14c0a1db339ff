"""The trainer: a worker takes some cells one chunk further. It is given problems and nothing else."""

from dataclasses import dataclass

from gateclock.engines.adapter import Engine
from gateclock.models.gated.problem import Problem, Trace
from gateclock.studies.gated.chunked_training import ChunkedTrainer
from gateclock.studies.gated.registry.fingerprints import array_hashes, module_hashes
from gateclock.studies.gated.registry.records import Hashes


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
    problems, size = list(order.problems.values()), order.until - order.done
    trainer = ChunkedTrainer(order.engine)
    ((reached, traces),) = trainer.chunks(problems, order.until, size, done=order.done)
    # Hashed after the engine has returned, so that one which rewrites its input is found out.
    arrays = dict(zip(order.problems, map(array_hashes, trainer.handed), strict=True))
    by_cell = dict(zip(order.problems, traces, strict=True))
    return Chunk(order.batch, reached, by_cell, arrays, module_hashes(order.engine))
