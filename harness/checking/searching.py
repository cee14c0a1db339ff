"""Trying one property on case after case, until one fails."""

import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy
from threadpoolctl import threadpool_limits

from gateclock.checking.attempts import Attempt, Tally, attempt
from gateclock.checking.shrinking import Budget
from gateclock.models.errors import InputError
from gateclock.properties.model import Case


class _Stop(BaseException):
    """Leaves Hypothesis at once. It would rerun a failure, and lose one that does not recur."""


class _Failed(Exception):
    """Asks Hypothesis to shrink."""


# The matrices here are small: a second BLAS thread only spins, and takes the core from the engine's worker.
_one_blas_thread = partial(threadpool_limits, 1, "blas")


@contextmanager
def _no_hypothesis_folder() -> Iterator[None]:
    """Even with no database, Hypothesis would leave caches in the user's working folder."""
    usual = storage_directory(intent_to_write=False)
    set_hypothesis_home_dir(os.devnull)  # it does without caches that it cannot write
    try:
        yield
    finally:
        set_hypothesis_home_dir(usual if isinstance(usual, Path) else usual.path)  # by its version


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
    shrinks = tally.subject.model.simpler is None

    # Every setting is given, since a user's profile, or CI being set, changes the defaults.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=max(count, 1),
        phases=[Phase.generate, *[Phase.target] * steer, *[Phase.shrink] * shrinks],
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(cases)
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
        with _one_blas_thread(), _no_hypothesis_folder(), suppress(_Stop, _Failed, Flaky):
            search()
    if errors:
        raise errors[0]
    return failures[-1] if failures else None
