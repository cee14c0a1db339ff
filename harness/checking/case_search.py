"""Trying one property on case after case, until one fails."""

import math
import sys
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache

import hypothesis
from hypothesis import Phase
from hypothesis.errors import Flaky, InvalidArgument, Unsatisfiable
from hypothesis.strategies import SearchStrategy
from threadpoolctl import ThreadpoolController

from gateclock.checking.attempts import Attempt, Tally, attempt
from gateclock.checking.shrinking import Budget
from gateclock.properties.hypothesis_runs import for_each_draw, start_hypothesis
from gateclock.properties.model import Case
from gateclock.support.errors import InputError


class _Stop(BaseException):
    """Leaves Hypothesis at once. It would rerun a failure, and lose one that does not recur."""


class _Failed(Exception):
    """Asks Hypothesis to shrink."""


@lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import brings a new one."""
    return ThreadpoolController()


def _one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small: a second BLAS thread only spins, and takes the core of the engine's worker."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


def try_each(tally: Tally, cases: Iterable[Case]) -> Attempt | None:
    with _one_blas_thread():
        for case in cases:
            tally.add(tried := attempt(tally.subject, tally.prop, case))
            if tried.fault:
                return tried
    return None


def try_drawn(
    tally: Tally,
    cases: SearchStrategy[Case],
    count: int,
    seed: int,
    *,
    until: float = math.inf,
    steer: bool = False,
) -> Attempt | None:
    """Draw up to `count` cases before the time `until`. `steer` climbs the gap-to-bound ratio."""
    failures: list[Attempt] = []
    errors: list[InputError] = []
    budget = Budget()
    shrinks = not (tally.subject.model.simpler or tally.subject.model.narrow)

    def search(case: Case) -> None:
        if not budget.allows(case) if failures else time.monotonic() > until:
            raise _Stop
        try:
            tried = attempt(tally.subject, tally.prop, case)
        except InputError as error:
            if failures:
                return  # the finding matters more than the model's error on a simpler case
            errors.append(error)
            raise _Stop from None
        if not failures:
            tally.add(tried)
        if tried.fault and (not failures or tried.kind == failures[0].kind):
            failures.append(tried)
            raise _Failed if shrinks and not tally.subject.hung else _Stop
        if tally.subject.hung:
            raise _Stop
        if steer and not tried.fault and (worst := tried.trial.worst()):
            hypothesis.target(worst.ratio)

    if count:
        start_hypothesis()
        phases = [*[Phase.target] * steer, *[Phase.shrink] * shrinks]
        try:
            with _one_blas_thread(), suppress(_Stop, _Failed, Flaky):
                for_each_draw(cases, search, count, seed, phases)
        except (Unsatisfiable, InvalidArgument) as error:
            raise InputError(f"the property {tally.prop.name!r} has no cases to draw: {error}") from error
    if errors:
        raise errors[0]
    return failures[-1] if failures else None
