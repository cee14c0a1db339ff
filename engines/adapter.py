"""The adapter: an engine is a function `(problem, steps) -> trace`, and may say what it covers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from gateclock.support.errors import unknown

Precision = Literal["float64", "float32", "tfloat32", "float16", "bfloat16"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
Engine = Callable[[Any, int], Any]
Batch = Callable[[Sequence[Any], int], Sequence[Any]]
Condition = Callable[..., bool]


class Unsupported(Exception):
    """Raised by an engine for a problem that it does not cover. The report gives the message."""


@dataclass(frozen=True)
class Claims:
    """What an engine says of itself. The defaults are what a plain function claims."""

    precision: Precision = "float64"
    supports: frozenset[str] = frozenset()
    excludes: frozenset[str] = frozenset()
    deterministic: bool = False


def declare[EngineT: Callable[..., Any]](
    *,
    precision: Precision = "float64",
    supports: Iterable[str] = (),
    excludes: Iterable[str] = (),
    only: Mapping[str, Condition] | None = None,
    deterministic: bool = False,
    batch: Batch | None = None,
) -> Callable[[EngineT], EngineT]:
    """Decorate an engine that covers more, or less, than a plain function claims. Claims get tested.

    Args:
        precision: The format that it computes in. The bounds scale to it.
        supports: The model's optional features that it opts in to, such as "decay-only" and "frozen".
        excludes: The model's standard features that it opts out of, such as "out-of-span".
        only: Conditions that a call must meet, each under the words that the report gives for it. A
            condition takes the same arguments as the engine. The engine is not sent other calls.
        deterministic: Whether one training problem always gives the same bits.
        batch: A function `(problems, steps)` that returns a result for each of several problems of one shape.

    Returns:
        The decorator, which returns the engine itself.
    """
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    claims = Claims(precision, _names(supports), _names(excludes), deterministic)

    def attach(engine: EngineT) -> EngineT:
        vars(engine).update(gateclock_claims=claims, gateclock_batch=batch, gateclock_only=dict(only or {}))
        return engine

    return attach


def claims_of(engine: Engine) -> Claims:
    return getattr(engine, "gateclock_claims", Claims())


def batch_of(engine: Engine) -> Batch | None:
    return getattr(engine, "gateclock_batch", None)


def conditions_of(engine: Engine) -> Mapping[str, Condition]:
    return getattr(engine, "gateclock_only", {})


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)
