"""Running Hypothesis with settings of our own, and without leaving files behind."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import HypothesisWarning
from hypothesis.strategies import SearchStrategy, integers, lists

from gateclock.support.collector import collector_paused


def for_each_draw[ValueT](
    strategy: SearchStrategy[ValueT],
    visit: Callable[[ValueT], None],
    count: int,
    seed: int,
    later_phases: Sequence[Phase] = (),
) -> None:
    """Call `visit` on up to `count` draws from `strategy`, fixed by `seed`, and then run `later_phases`."""

    # Every setting is given, since a user's profile, or CI being set, changes the defaults.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate, *later_phases],
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(strategy)
    def search(value: ValueT) -> None:
        visit(value)

    with _no_hypothesis_folder():
        search()


def drawn(strategy: SearchStrategy[Any], count: int) -> list[Any]:
    """Up to `count` values of `strategy`, the same ones each time."""
    values: list[Any] = []
    start_hypothesis()
    for_each_draw(strategy, values.append, count, 0)
    return values


@cache
@collector_paused()
def start_hypothesis() -> None:
    """Its first draws in a process parse the local modules and collect garbage, scanning sympy and torch."""
    # It would warn that nothing holds its own random generator, since it cannot see a frozen holder.
    with warnings.catch_warnings(action="ignore", category=HypothesisWarning):
        for_each_draw(lists(integers(), min_size=100), lambda _: None, 2, 0)


@contextmanager
def _no_hypothesis_folder() -> Iterator[None]:
    """Even with no database, Hypothesis would leave caches in the user's working folder."""
    usual = storage_directory(intent_to_write=False).path
    set_hypothesis_home_dir(os.devnull)  # it does without caches that it cannot write
    try:
        yield
    finally:
        set_hypothesis_home_dir(usual)
