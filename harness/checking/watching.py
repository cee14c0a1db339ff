"""Calling an engine, and watching what it does to its inputs and to its earlier results.

This runs beside the engine, in its process: once results are copied out, aliasing can no longer be seen.
"""

import copy
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from gateclock.engines.adapter import Claims, Engine, Unsupported, batch_of, claims_of
from gateclock.loading import source_hash
from gateclock.models.errors import InputError
from gateclock.models.trees import first_difference
from gateclock.properties.trial import Fault

Reader = Callable[[Any, Any, int], Any]
# Enough to see a buffer reused, or two or three taken in turn.
_REMEMBERED = 3
_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class Description:
    claims: Claims
    batches: bool
    source_sha256: str | None


@dataclass(frozen=True)
class _Returned:
    result: Any
    problem: Any
    steps: int
    copy: Any


class Watched:
    def __init__(self, engine: Engine, read: Reader) -> None:
        self._engine, self._read = engine, read
        self._earlier: deque[_Returned] = deque(maxlen=_REMEMBERED)
        self.description = Description(claims_of(engine), batch_of(engine) is not None, source_hash(engine))

    def call(self, problems: Sequence[Any], steps: int, batched: bool) -> tuple[list[Any], float]:
        """NumPy copies of the results and the seconds of work that they took; or Unsupported, or a Fault."""
        # The engine gets copies, so that it cannot change what it is compared against.
        handed = [copy.deepcopy(problem) for problem in problems]
        wall, cpu = time.perf_counter(), time.process_time()
        results = self._results(handed, steps, batched)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        for problem, used in zip(problems, handed, strict=True):
            if changed := first_difference(problem, used):
                raise Fault("input changed", f"the call wrote to problem.{changed}")
        self._require_earlier_results_intact()
        if len(results) != len(problems):
            raise Fault("malformed result", f"a batch of {len(problems)} returned {len(results)} results")
        copies = []
        for result, problem in zip(results, problems, strict=True):
            copies.append(self._copy(result, problem, steps))
            self._earlier.append(_Returned(result, problem, steps, copies[-1]))
        # CPU time, so that a busy machine changes no coverage; but an engine may work outside its process.
        return copies, max(min(cpu, wall), wall / 8)

    def _results(self, problems: list[Any], steps: int, batched: bool) -> list[Any]:
        batch = batch_of(self._engine)
        try:
            # Some cases overflow on purpose.
            with np.errstate(all="ignore"):
                return (
                    list(batch(list(problems), steps))
                    if batch and batched
                    else [self._engine(problems[0], steps)]
                )
        except Unsupported as declined:
            raise Unsupported(str(declined)[:_MESSAGE_LENGTH] or "no reason given") from None
        except (Exception, SystemExit) as error:
            raise Fault("exception", f"the engine raised {_describe(error)}") from error

    def _copy(self, result: Any, problem: Any, steps: int) -> Any:
        try:
            return self._read(result, problem, steps)
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else _describe(error)
            raise Fault("malformed result", reason[:_MESSAGE_LENGTH]) from None

    def _require_earlier_results_intact(self) -> None:
        for earlier in self._earlier:
            try:
                changed = first_difference(
                    earlier.copy, self._copy(earlier.result, earlier.problem, earlier.steps)
                )
            except Fault as unreadable:
                changed = f"arrays ({unreadable.message})"
            if changed is not None:
                self._earlier.clear()
                raise Fault(
                    "result aliased", f"this call changed the {changed} that an earlier call returned"
                )


def _describe(error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    # The innermost frame in the user's own code, rather than in a library that it called.
    own = [(frame, line) for frame, line in frames if not _is_library(frame)]
    where = "".join(
        f" ({Path(at.f_code.co_filename).name}, line {line})" for at, line in (own or frames)[-1:]
    )
    text = " ".join(str(error).split())[:_MESSAGE_LENGTH]
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("gateclock."):
        text += "; an engine of another model needs --model"
    return f"{type(error).__name__}: {text}{where}"


def _is_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return "site-packages" in frame.f_code.co_filename or package in ("gateclock", *sys.stdlib_module_names)
