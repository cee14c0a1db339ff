"""Making a failing case smaller while it fails in the same way."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gateclock.checking.attempts import Attempt, attempt
from gateclock.checking.engine_under_test import Subject
from gateclock.properties.model import Case, Property
from gateclock.support.errors import InputError
from gateclock.support.trees import shapes

_CLEAR_RATIO = 10.0
# Work is counted, never timed, so that the case found does not depend on the machine. A try of a small case
# is one unit. A new shape costs more, since many engines compile for each.
_WORK, _LEAST_TRIES = 1500, 25
_STEPS_A_UNIT, _ENTRIES_A_UNIT, _UNITS_A_SHAPE = 20, 20_000, 20


class Budget:
    """The work that shrinking may still do. `effort` scales it."""

    def __init__(self, effort: float = 1.0) -> None:
        self._work, self._tries = _WORK * effort, _LEAST_TRIES * effort
        self._shapes: set[str] = set()

    def allows(self, case: Case) -> bool:
        """Whether `case` may be tried. If so, it is charged for."""
        if self._work <= 0 and self._tries <= 0:
            return False
        sizes = shapes(case.problem)
        entries = sum(map(math.prod, sizes.values()))
        self._work -= (1 + case.steps / _STEPS_A_UNIT) * (1 + entries / _ENTRIES_A_UNIT)
        self._work -= _UNITS_A_SHAPE * (str(sizes) not in self._shapes)
        self._tries -= 1
        self._shapes.add(str(sizes))
        return True


def shrink(subject: Subject, prop: Property, failing: Attempt, effort: float) -> Attempt:
    """The smallest attempt found that fails `prop` of `subject` as `failing` does, within `effort`."""
    small = _search(subject, prop, failing, Budget(effort))
    if small.trial.hurried and small.trial.asked_for_allowances and not subject.hung:
        small = attempt(subject, prop, small.case)
    return small if small.kind == failing.kind else failing


def _search(subject: Subject, prop: Property, failing: Attempt, budget: Budget) -> Attempt:
    resume = 0
    while True:
        # A pass goes on from the candidate that last helped; the case is minimal when a whole pass fails.
        for position, case in enumerate(_candidates(subject, failing)):
            if position < resume:
                continue
            if subject.hung or not budget.allows(case):
                return failing
            try:
                tried = attempt(subject, prop, case, replace(subject.trial(), hurried=True))
            except InputError:  # the model does not take this simpler case
                continue
            if tried.kind == failing.kind and _margin(tried) >= _margin(failing):
                failing, resume = tried, max(position - 2, 0)
                break
        else:
            if resume == 0:
                return failing
            resume = 0


def _margin(failing: Attempt) -> float:
    """A case that only just fails convinces nobody, so shrinking keeps some of the gap in hand."""
    return min(failing.mismatch.ratio, _CLEAR_RATIO) if failing.mismatch else _CLEAR_RATIO


def _candidates(subject: Subject, failing: Attempt) -> Iterator[Case]:
    case, least = failing.case, subject.model.least_steps
    if least is not None:
        first = failing.mismatch.step if failing.mismatch else least
        halves = (case.steps - (case.steps >> halvings) for halvings in (1, 3, 5))
        shorter = sorted({least, least + 1, first, *halves, case.steps - 1})
        yield from (replace(case, steps=steps) for steps in shorter if least <= steps < case.steps)
    if subject.model.simpler:
        with suppress(Exception):  # the finding matters more than its size
            yield from (replace(case, problem=problem) for problem in subject.model.simpler(case.problem))
