"""Calling an engine, and watching what it does to its inputs and to its earlier results.

This runs beside the engine, in its process: once results are copied out, aliasing can no longer be seen.
"""

import math
import sys
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from gateclock.engines.adapter import Claims, Engine, Unsupported, batch_of, claims_of, conditions_of
from gateclock.properties.findings import FailureKind, Fault
from gateclock.support.errors import InputError
from gateclock.support.loading import source_hash
from gateclock.support.trees import copied, first_difference, shapes

Reader = Callable[[Any, Any, int], Any]
# Enough to see a buffer reused, or two or three taken in turn.
_REMEMBERED, _LARGE_ENTRIES = 3, 10_000_000
_MESSAGE_LENGTH = 500


class Declined(Unsupported):
    """The engine under test did not answer a call. It is `declared` if the engine never claimed that call."""

    def __init__(self, reason: str, declared: bool) -> None:
        super().__init__(reason, declared)
        self.reason, self.declared = reason, declared
        self.features: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Description:
    claims: Claims
    batches: bool
    source_sha256: str | None
    address: str | None


@dataclass(frozen=True)
class _Returned:
    result: Any
    problem: Any
    steps: int
    copy: Any


class Watched:
    """The one place where an engine under test, or in training, is called."""

    def __init__(self, engine: Engine, read: Reader, adapt: Callable[[Any], Engine] | None = None) -> None:
        self._engine, self._read = engine, read
        self._adapted = adapt(engine) if adapt else engine
        # The conditions that an engine declares take the arguments that it takes itself.
        self._arguments = getattr(self._adapted, "own_arguments", lambda *call: call)
        self._earlier: deque[_Returned] = deque(maxlen=_REMEMBERED)
        self.description = Description(
            claims_of(engine), batch_of(engine) is not None, source_hash(engine), address_of(engine)
        )

    def call(self, problems: Sequence[Any], steps: int, batched: bool) -> list[Any]:
        """A copy of the result of `steps` updates for each of `problems`. Raises Declined or a Fault."""
        # The engine gets copies, so that it cannot change what it is compared against.
        handed = [copied(problem) for problem in problems]
        results = self._results(handed, steps, batched)
        for problem, used in zip(problems, handed, strict=True):
            if changed := first_difference(problem, used, "problem"):
                raise Fault(FailureKind.INPUT_CHANGED, f"the call wrote to {changed}")
        self._require_earlier_results_intact()
        copies = self._copies(results, problems, steps)
        for result, problem, copy in zip(results, problems, copies, strict=True):
            self._earlier.append(_Returned(result, problem, steps, copy))
        # Of large results, only the first is kept.
        if len(self._earlier) > 1 and sum(map(math.prod, shapes(copies).values())) > _LARGE_ENTRIES:
            self._earlier.pop()
        return copies

    def call_unwatched(self, problems: list[Any], steps: int, batched: bool) -> list[Any]:
        """As `call`, but the engine gets `problems` themselves, and may change them or reuse a buffer."""
        return self._copies(self._results(problems, steps, batched), problems, steps)

    def _results(self, problems: list[Any], steps: int, batched: bool) -> list[Any]:
        batch = batch_of(self._engine)
        try:
            conditions = conditions_of(self._engine).items()
            unmet = [
                words
                for words, holds in conditions
                if not all(holds(*self._arguments(one, steps)) for one in problems)
            ]
            if not unmet:
                # Some cases overflow on purpose.
                with np.errstate(all="ignore"):
                    if batch and batched:
                        return list(batch(list(problems), steps))
                    return [self._adapted(problems[0], steps)]
        except Unsupported as declined:
            raise Declined(str(declined)[:_MESSAGE_LENGTH] or "no reason given", declared=False) from None
        except (Exception, SystemExit) as error:
            message = f"the engine raised {describe_error(error)}"
            raise Fault(FailureKind.EXCEPTION, message, type(error).__name__ + _place(error)) from error
        raise Declined(f"the engine claims only {unmet[0]}", declared=True)

    def _copies(self, results: list[Any], problems: Sequence[Any], steps: int) -> list[Any]:
        if len(results) != len(problems):
            raise Fault(FailureKind.MALFORMED, f"a batch of {len(problems)} returned {len(results)} results")
        return [self._copy(result, problem, steps) for result, problem in zip(results, problems, strict=True)]

    def _copy(self, result: Any, problem: Any, steps: int) -> Any:
        try:
            return self._read(result, problem, steps)
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else describe_error(error)
            raise Fault(FailureKind.MALFORMED, reason[:_MESSAGE_LENGTH]) from None

    def _require_earlier_results_intact(self) -> None:
        for earlier in self._earlier:
            if first_difference(earlier.copy, earlier.result) is None:
                continue  # a result in float64 NumPy need not be read again to be compared
            try:
                changed = first_difference(
                    earlier.copy, self._copy(earlier.result, earlier.problem, earlier.steps)
                )
            except Fault as unreadable:
                changed = f"arrays ({unreadable.message})"
            if changed is not None:
                self._earlier.clear()
                raise Fault(
                    FailureKind.ALIASED,
                    f"this call changed the {changed or 'result'} that an earlier call returned",
                )


def bare(engine: Engine) -> Engine:
    """`engine` without any `functools.partial` that binds nothing."""
    while isinstance(engine, partial) and not (engine.args or engine.keywords):
        engine = engine.func
    return engine


def address_of(engine: Engine) -> str | None:
    """The file and name of `engine`, by which any process knows it; or None if no name finds it."""
    engine = bare(engine)
    module, name = sys.modules.get(getattr(engine, "__module__", "")), getattr(engine, "__name__", "")
    file = getattr(module, "__file__", None)
    # A lambda or a callable object has no name of its own, so any global that holds it will do.
    names = (
        [name]
        if getattr(module, name, None) is engine
        else [key for key, value in getattr(module, "__dict__", {}).items() if value is engine]
    )
    return f"{Path(file).resolve()}:{names[0]}" if file and names else None


def describe_error(error: BaseException) -> str:
    """`error` in one line, with the place in the user's code that raised it."""
    text = " ".join(str(error).split())[:_MESSAGE_LENGTH]
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("gateclock."):
        text += "; an engine of another model needs --model"
    return f"{type(error).__name__}: {text}{_place(error)}"


def _place(error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    # The innermost frame in the user's own code, rather than in a library that it called.
    own = [(frame, line) for frame, line in frames if not _is_library(frame)]
    return "".join(f" ({Path(at.f_code.co_filename).name}, line {line})" for at, line in (own or frames)[-1:])


def _is_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return "site-packages" in frame.f_code.co_filename or package in ("gateclock", *sys.stdlib_module_names)
