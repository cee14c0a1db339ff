"""The adapter: an engine is a function `(problem, steps) -> trace`, and may say what it covers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from gateclock.models.errors import unknown

Precision = Literal["float64", "float32"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
Engine = Callable[[Any, int], Any]
Batch = Callable[[Sequence[Any], int], Sequence[Any]]
EngineT = TypeVar("EngineT", bound=Engine)


class Unsupported(Exception):
    """Raised by an engine for a problem that it does not cover. The report gives the message."""


@dataclass(frozen=True)
class Claims:
    """What an engine says of itself. The defaults are what a plain function claims."""

    precision: Precision = "float64"
    supports: frozenset[str] = frozenset()
    excludes: frozenset[str] = frozenset()
    deterministic: bool = False


def declare(
    *,
    precision: Precision = "float64",
    supports: Iterable[str] = (),
    excludes: Iterable[str] = (),
    deterministic: bool = False,
    batch: Batch | None = None,
) -> Callable[[EngineT], EngineT]:
    """Decorate an engine that covers more, or less, than a plain function claims. Claims get tested.

    `supports` opts in to a model's optional features ("decay-only", "frozen"), and `excludes` opts out
    of standard ones ("out-of-span"). `deterministic` promises that one training problem always gives
    the same bits. `batch(problems, steps)` returns a trace for each of several problems of one shape.
    """
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    claims = Claims(precision, _names(supports), _names(excludes), deterministic)

    def attach(engine: EngineT) -> EngineT:
        vars(engine).update(gateclock_claims=claims, gateclock_batch=batch)
        return engine

    return attach


def claims_of(engine: Engine) -> Claims:
    return getattr(engine, "gateclock_claims", Claims())


def batch_of(engine: Engine) -> Batch | None:
    return getattr(engine, "gateclock_batch", None)


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)
