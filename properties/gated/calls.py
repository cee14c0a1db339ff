"""Calls do not affect each other: not one after another, and not side by side in a batch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gateclock.models.gated.problem import Problem
from gateclock.properties.common import common_property
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import ANATOMY, against_reference
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial

_LARGEST_BATCH = 67


def _batch(trial: Trial, case: Case) -> None:
    """The case's seed gives the batch's size, and whether its members are near neighbours or strangers."""
    problem: Problem = case.problem
    random, size = np.random.default_rng(case.seed), case.seed % _LARGEST_BATCH + 1
    if case.seed // _LARGEST_BATCH % 2:
        others = [neighbour for _, neighbour in ANATOMY.neighbours(problem)]
    else:
        claims = trial.engine.claims
        in_span = {"target": ["in span"]} if "out-of-span" in claims.excludes else {}
        gates = ["learned", *sorted(claims.supports)]
        strangers = cases.runs([((problem.n, problem.k, problem.h), case.steps)], gate=gates, **in_span)
        others = [other.problem for other in strangers.planned(random, size)]
    batch = [problem, *(others[i] for i in random.permutation(len(others))[: size - 1])]
    if len(batch) > 2:
        # A member that overflows must not take the others with it.
        batch[1] = replace(problem, lambda_m=trial.rounding.huge**0.5, lambda_q=trial.rounding.huge**0.5)
    for i, got in enumerate(trial.engine.run_batch(batch, case.steps)):
        against_reference(trial, batch[i], case.steps, got, f" (member {i} of a batch of {len(batch)})")


def _planned_batches(random: np.random.Generator) -> Iterator[Case]:
    """A batch is a second kernel, so it meets the sizes, gates and lengths that single calls do."""
    tiny, tiled = (5, 3, 4), (33, 17, 129)
    neighbours = [((tiny, 2), size) for size in (3, 1, 2, 9, 27, 27)] + [((tiled, 7), 17), ((tiled, 7), 5)]
    strangers = [((tiny, 1), _LARGEST_BATCH)] * 3 + [
        ((tiny, 2), 9),
        (((4, 7, 1), 3), 9),
        (((9, 5, 33), 1031), 5),
    ]
    strangers += [(((129, 41, 65), 1), 9), (((515, 21, 513), 1), 5), (((17, 9, 1031), 1), 5)]
    for near, plan in enumerate([strangers, neighbours]):
        for i, (run, size) in enumerate(plan):
            target = {"target": [("in span", "out of span")[i % 2]]}
            (case,) = cases.runs([run], **cases.LIVELY | target).planned(random, 1)
            yield replace(case, seed=(case.seed // 256 * 2 + near) * _LARGEST_BATCH + size - 1)


_TWO_SIZES = [((5, 3, 4), 2), ((33, 17, 129), 1)]
_REPEATED = cases.runs(_TWO_SIZES, **cases.LIVELY)
_BATCHED = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 7), ((7, 2, 7), 33)], **cases.LIVELY)

PROPERTIES = [
    common_property("repeated-calls", ANATOMY, **_REPEATED.plan(5, fuzz_weight=0.1)),
    common_property("untouched", ANATOMY, **cases.runs(_TWO_SIZES).plan(0, 12, fuzz_weight=0.2)),
    Property(
        name="batch",
        claim="Each member of a batch gets the result that it would get alone.",
        test=_batch,
        needs="batch",
        cases=_BATCHED.strategy(),
        examples=0,
        planned=_planned_batches,
        fuzz_weight=0.2,
    ),
]
