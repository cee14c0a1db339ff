"""Calls do not affect each other: not one after another, and not side by side in a batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem
from gateclock.properties.common import repeated_calls, untouched
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import against_reference
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial, norm

_NUMBERS = ("beta", "mu", "eta", "lambda_q", "lambda_m", "lambda_z")
_LARGEST_BATCH = 67


def _neighbours(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """The problem with one thing changed: what a cache with a careless key takes for the same problem."""

    def nudged(array: Array) -> Array:
        # An entry in the middle, since a key is often made from the first or last few.
        other = array.copy()
        other.flat[array.size // 2] += 0.5 * norm(array) / array.size**0.5 or 0.5
        return other

    for name in _NUMBERS:
        value = getattr(problem, name)
        other: Any = 0.75 * value or 0.25 / problem.eta
        yield name, replace(problem, **{name: other})
        # Far less than a printed or float32 key would tell apart.
        yield f"the last digits of {name}", replace(problem, **{name: (1 + 2**-27) * value})
    yield "p", replace(problem, p=problem.p + 1)
    yield (
        "start.z",
        replace(problem, start=replace(problem.start, z=0.75 * problem.start.z + 0.25 / problem.beta)),
    )
    yield "start.q", replace(problem, start=replace(problem.start, q=nudged(problem.start.q)))
    yield "start.m", replace(problem, start=replace(problem.start, m=nudged(problem.start.m)))
    targets = ("y_train", "y_heldout") if problem.theta is None else ("theta",)
    for name in ("phi_train", "phi_heldout", *targets):
        yield name, cases.with_arrays(problem, **{name: nudged(getattr(problem, name))})


def _repeated_calls(trial: Trial, case: Case) -> None:
    for name, neighbour in _neighbours(case.problem):
        against_reference(trial, case.problem, case.steps)
        against_reference(trial, neighbour, case.steps, note=f" (called again with {name} changed)")
        if trial.first_mismatch():
            return


def _batch(trial: Trial, case: Case) -> None:
    """The case's seed gives the batch's size, and whether its members are near neighbours or strangers."""
    problem: Problem = case.problem
    random, size = np.random.default_rng(case.seed), case.seed % _LARGEST_BATCH + 1
    if case.seed // _LARGEST_BATCH % 2:
        others = [neighbour for _, neighbour in _neighbours(problem)]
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


_REPEATED = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 1)], **cases.LIVELY)
_BATCHED = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 7), ((7, 2, 7), 33)], **cases.LIVELY)

PROPERTIES = [
    repeated_calls(_repeated_calls, _REPEATED.strategy(), lambda random: _REPEATED.planned(random, 5)),
    untouched(cases.runs([((5, 3, 4), 2), ((33, 17, 129), 1)]).strategy()),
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
