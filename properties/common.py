"""Properties that hold for any model."""

from collections.abc import Callable, Iterable

import numpy as np
from hypothesis.strategies import SearchStrategy

from gateclock.models.trees import shapes
from gateclock.properties.findings import FailureKind
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial


def repeated_calls(
    test: Callable[[Trial, Case], None],
    cases: SearchStrategy[Case],
    planned: Callable[[np.random.Generator], Iterable[Case]],
) -> Property:
    """`test` changes each part of the problem in turn, so a few planned cases are enough for a check."""
    return Property(
        name="repeated-calls",
        claim="A call at a shape already seen uses its own values, whichever one has changed.",
        test=test,
        cases=cases,
        examples=0,
        planned=planned,
        fuzz_weight=0.1,
    )


def untouched(cases: SearchStrategy[Case], examples: int = 12) -> Property:
    """Every call of every property is watched for this; here it has calls of its own."""
    return Property(
        name="untouched",
        claim="A call changes neither its inputs nor what earlier calls returned.",
        test=_untouched,
        cases=cases,
        examples=examples,
        fuzz_weight=0.2,
    )


def _untouched(trial: Trial, case: Case) -> None:
    # The runner raises a Fault if any of these calls writes to its problem or to an earlier result.
    # The call of no steps leaves other values in any buffer that the engine reuses.
    first, _, again = (trial.run(case.problem, steps) for steps in (case.steps, 0, case.steps))
    trial.require(
        shapes(first) == shapes(again),
        FailureKind.MALFORMED,
        "two like calls differ in shape",
        step=case.steps,
    )
