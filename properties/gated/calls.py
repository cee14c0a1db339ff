"""Calls do not affect each other: not one after another, and not side by side in a batch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem
from gateclock.properties.common import untouched
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import against_reference
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial, norm

_NUMBERS = ("beta", "mu", "eta", "lambda_q", "lambda_m", "lambda_z")
_BATCH_SIZES = (3, 1, 2, 9, 17)


def _neighbours(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """The problem with one thing changed: what a cache with a careless key takes for the same problem."""

    def nudged(array: Array) -> Array:
        # An entry in the middle, since a key is often made from the first or last few.
        other = array.copy()
        other.flat[array.size // 2] += 0.5 * norm(array) / array.size**0.5 or 0.5
        return other

    for name in _NUMBERS:
        yield name, replace(problem, **{name: 0.75 * getattr(problem, name) or 0.25 / problem.eta})
        # Far less than a printed or float32 key would tell apart.
        yield f"the last digits of {name}", replace(problem, **{name: (1 + 2**-27) * getattr(problem, name)})
    yield "p", replace(problem, p=problem.p + 1)
    yield (
        "start.z",
        replace(problem, start=replace(problem.start, z=0.75 * problem.start.z + 0.25 / problem.beta)),
    )
    yield "start.q", replace(problem, start=replace(problem.start, q=nudged(problem.start.q)))
    yield "start.m", replace(problem, start=replace(problem.start, m=nudged(problem.start.m)))
    phi, phi_heldout, theta = nudged(problem.phi_train), nudged(problem.phi_heldout), problem.theta
    if theta is None:
        yield "phi_train", replace(problem, phi_train=phi)
        yield "phi_heldout", replace(problem, phi_heldout=phi_heldout)
        yield "y_train", replace(problem, y_train=nudged(problem.y_train))
        yield "y_heldout", replace(problem, y_heldout=nudged(problem.y_heldout))
    else:
        yield "phi_train", replace(problem, phi_train=phi, y_train=phi @ theta)
        yield "phi_heldout", replace(problem, phi_heldout=phi_heldout, y_heldout=phi_heldout @ theta)
        theta = nudged(theta)
        y_train, y_heldout = problem.phi_train @ theta, problem.phi_heldout @ theta
        yield "theta", replace(problem, theta=theta, y_train=y_train, y_heldout=y_heldout)


def _repeated_calls(trial: Trial, case: Case) -> None:
    for name, neighbour in _neighbours(case.problem):
        against_reference(trial, case.problem, case.steps)
        against_reference(trial, neighbour, case.steps, note=f", called again with {name} changed")
        if trial.first_mismatch():
            return


def _batch(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    random = np.random.default_rng(case.seed)
    members = [problem, *(neighbour for _, neighbour in _neighbours(problem))]
    size = _BATCH_SIZES[case.seed % len(_BATCH_SIZES)]
    batch = [members[i] for i in random.permutation(len(members))[:size]]
    if size > 2:
        # A member that overflows must not take the others with it.
        batch[1] = replace(problem, lambda_m=trial.rounding.huge**0.5, lambda_q=trial.rounding.huge**0.5)
    for i, got in enumerate(trial.engine.run_batch(batch, case.steps)):
        against_reference(trial, batch[i], case.steps, got, f", in member {i} of a batch of {size}")


_LIVELY = {
    "phase": ["takeover"],
    "start": ["random"],
    "target": ["in span", "out of span"],
    "settings": ["balanced"],
    "features": ["normal"],
}
_REPEATED = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 1)], **_LIVELY)
_BATCHED = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 7), ((7, 2, 7), 33)], **_LIVELY)

PROPERTIES = [
    Property(
        name="repeated-calls",
        claim="A call at a shape already seen uses its own values, whichever one has changed.",
        test=_repeated_calls,
        cases=_REPEATED.strategy(),
        examples=0,
        planned=lambda random: _REPEATED.planned(random, 5),
        fuzz_weight=0.1,
    ),
    untouched(cases.runs([((5, 3, 4), 2), ((33, 17, 129), 1)]).strategy()),
    Property(
        name="batch",
        claim="Each member of a batch gets the result that it would get alone.",
        test=_batch,
        needs="batch",
        cases=_BATCHED.strategy(),
        examples=0,
        planned=lambda random: (
            replace(case, seed=case.seed // 5 * 5 + i % 5)
            for i, case in enumerate(_BATCHED.planned(random, 15))
        ),
        fuzz_weight=0.2,
    ),
]
