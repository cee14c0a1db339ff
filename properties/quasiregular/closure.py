"""The properties of the quasiregular model, and the cases that each is tried on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis import strategies as st

from gateclock.models.quasiregular.problem import CURVES
from gateclock.properties.common import common_property, reordered
from gateclock.properties.model import Case, Property
from gateclock.properties.quasiregular import cases
from gateclock.properties.quasiregular.agreement import ANATOMY, against_reference, is_decided
from gateclock.properties.quasiregular.cases import CALM, LEAST, PAPER, RAGGED, SQUARE, TALL, TINY
from gateclock.properties.trial import Curves, Trial

PAPER_STEPS, LONGEST = 8, 1200
# The sensitivity takes every noisy run, so it is measured on one case, which has this seed.
_MEASURED = 0


def _agrees(trial: Trial, case: Case) -> None:
    against_reference(trial, case.problem, case.steps, measure=case.seed == _MEASURED)


def _whole_run(trial: Trial, case: Case) -> None:
    got, expected, bounds = against_reference(trial, case.problem, case.steps)
    if not is_decided(bounds):
        trial.not_checked.add(
            "runs past where they amplify rounding, but for their last scores and one more step"
        )
        against_reference(trial, replace(case.problem, start=expected.final), 1, ", going on from the end")
    elif case.steps == LONGEST:
        trial.exhibits[f"{LONGEST:,} epochs on a tiny network"] = [
            Curves(name, getattr(got, name), getattr(expected, name), bounds[name])
            for name in CURVES
            if name.endswith("risk")
        ]


def _against_referee(trial: Trial, case: Case) -> None:
    assert trial.referee
    trial.reference = trial.referee
    against_reference(trial, case.problem, case.steps)
    # With beta1 = 0, the first moment that comes back is the gradient itself.
    against_reference(trial, replace(case.problem, beta1=0.0), 1, ", with beta1 = 0")


_SMALL_STEPS = cases.runs([(TINY, 1), (LEAST, 1), (SQUARE, 1)])
_LARGE_STEPS = cases.runs([(RAGGED, 1), (TALL, 1)])
_SHORT = cases.runs([(TINY, 2), (SQUARE, 7)])
_CALM = cases.runs([(TINY, 2), (SQUARE, 7), (RAGGED, 7), (TINY, 67)], **CALM)
_LONGEST = cases.runs([(TINY, LONGEST)], weights=["initial"], eta=[1e-4], count=[0], moments=["zero"])
_REFEREED = cases.runs([(TINY, 1), (LEAST, 1), (TINY, 2)])
_REPEATED = cases.runs([(TINY, 1), (TINY, 2)], **CALM)
_FEW = cases.runs([(TINY, 2), (RAGGED, 1), (TINY, 2)], **CALM)
_SPLIT = cases.runs([(TINY, 2), (TINY, 4)], **CALM)


def _planned_steps(random: np.random.Generator) -> Iterator[Case]:
    small = _SMALL_STEPS.planned(random, 91)
    yield replace(next(small), seed=_MEASURED)
    yield from small
    yield from _LARGE_STEPS.planned(random, 12)
    yield from cases.runs([(TINY, 0)]).planned(random, 3)
    yield from cases.runs([(PAPER, 1)]).planned(random, 1)
    for shape in cases.WIDE:
        yield from cases.runs([(shape, 1)]).planned(random, 1)
    for name, values in cases.EXTREMES.items():
        for value in values:
            yield from cases.runs([(TINY, 1)], **{name: [value]}).planned(random, 3)


def _planned_runs(random: np.random.Generator) -> Iterator[Case]:
    yield from _CALM.planned(random, 9)
    yield from _SHORT.planned(random, 16)
    yield cases.paper_run(int(random.integers(2**31)), PAPER_STEPS)
    yield from _LONGEST.planned(random, 1)


PROPERTIES = [
    Property(
        name="single-step",
        claim="From any weights, moments and count, one step gives the reference's state and scores.",
        test=_agrees,
        cases=_SMALL_STEPS.strategy(),
        examples=10,
        planned=_planned_steps,
        fuzz_cases=_SMALL_STEPS.strategy() | cases.runs(cases.any_size(1)).strategy(),
        fuzz_weight=6,
    ),
    Property(
        name="whole-run",
        claim="Whole runs give the reference's curves and last state.",
        test=_whole_run,
        cases=_SHORT.strategy(),
        examples=4,
        planned=_planned_runs,
        fuzz_cases=st.one_of(
            _SHORT.strategy(), _CALM.strategy(), cases.runs(cases.any_size(300), **CALM).strategy()
        ),
        fuzz_weight=3,
    ),
    Property(
        name="referee",
        claim="On a tiny network, gradients and steps agree with 200-bit differentiation of the risk.",
        test=_against_referee,
        **_REFEREED.plan(7, fuzz_weight=1),
    ),
    common_property("repeated-calls", ANATOMY, **_REPEATED.plan(1, fuzz_weight=0.1)),
    common_property("untouched", ANATOMY, **_REPEATED.plan(0, 4, fuzz_weight=0.2)),
    common_property("heldout-invariance", ANATOMY, **_FEW.plan(4)),
    common_property("resuming", ANATOMY, **_SPLIT.plan(4)),
    Property(
        name="unit-order",
        claim="Permuting the hidden units only permutes the state.",
        test=partial(reordered, ("a", "b"), ANATOMY),
        **_FEW.plan(4),
    ),
    common_property("row-order", ANATOMY, **_FEW.plan(4)),
]
