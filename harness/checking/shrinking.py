"""Making a failing case smaller while it fails in the same way."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gateclock.checking.attempts import Attempt, attempt
from gateclock.checking.subject import Subject
from gateclock.models.errors import InputError
from gateclock.properties.model import Case, Property

_CLEAR_RATIO = 10.0


def shrink(
    subject: Subject, prop: Property, failing: Attempt, *, seconds: float, least_tries: int
) -> Attempt:
    """Greedy. An engine that compiles for each shape gets `least_tries`, but not ten times `seconds`."""
    started, tries, resume = time.monotonic(), 0, 0
    while True:
        # A pass goes on from the candidate that last helped; the case is minimal when a whole pass fails.
        for position, case in enumerate(_candidates(subject, failing)):
            if position < resume:
                continue
            spent = time.monotonic() - started
            if subject.hung or spent > (seconds if tries >= least_tries else 10 * seconds):
                return failing
            tries += 1
            tried = attempt(subject, prop, case)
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
    case = failing.case
    first = failing.mismatch.step if failing.mismatch else 0
    shorter = {
        0,
        1,
        first,
        *(case.steps - (case.steps >> halvings) for halvings in (1, 3, 5)),
        case.steps - 1,
    }
    yield from (replace(case, steps=steps) for steps in sorted(shorter) if 0 <= steps < case.steps)
    if subject.model.simpler:
        with suppress(InputError):
            yield from (replace(case, problem=problem) for problem in subject.model.simpler(case.problem))
