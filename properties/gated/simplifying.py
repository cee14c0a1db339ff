"""Simpler problems for the shrinker to try, boldest first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.gated.problem import Problem, State
from gateclock.properties.gated.cases import with_arrays

_ALL = slice(None)


def simpler(problem: Problem) -> Iterator[Problem]:
    for size in (1, 2):
        if max(problem.n, problem.k, problem.h) > size:
            yield _cut(problem, *[slice(size)] * 3)
    yield from (_cut(problem, heldout=part) for part in _parts(problem.h))
    yield from (_cut(problem, rules=part) for part in _parts(problem.k))
    yield from (_cut(problem, rows=part) for part in _parts(problem.n))
    yield from (replace(problem, p=p) for p in range(1, min(problem.p, 4)))

    numbers = {"lambda_q": 0.0, "lambda_m": 0.0, "lambda_z": 0.0, "mu": 1.0, "eta": 1.0}
    for name, plainest in numbers.items():
        yield from (replace(problem, **{name: value}) for value in _plainer(getattr(problem, name), plainest))
    start = problem.start
    for beta in _plainer(problem.beta, 1.0):
        yield replace(problem, beta=beta, start=replace(start, z=problem.beta * start.z / beta))
    for name in ("z", "m", "q"):
        for value in _plainer(getattr(start, name), 0.0):
            yield replace(problem, start=replace(start, **{name: value}))
    if abs(problem.beta * start.z) > 8:
        yield from (replace(problem, start=replace(start, z=share * start.z)) for share in (0.5, 0.8))
    targets = ("y_train", "y_heldout") if problem.theta is None else ("theta",)
    for name in ("phi_train", "phi_heldout", *targets):
        yield from (with_arrays(problem, **{name: value}) for value in _plainer(getattr(problem, name), 1.0))


def _parts(size: int) -> Iterator[slice]:
    lengths = sorted({1, size // 2, size - 8, size - 2, size - 1} & set(range(1, size)))
    yield from (slice(length) for length in lengths)
    if size > 1:
        yield slice(size // 2, None)


def _plainer(value: Any, plainest: float) -> Iterator[Any]:
    """The plainest value, then the value to one digit; neither if it is that already."""
    if np.all(value == plainest):
        return
    yield np.full_like(value, plainest)[()]
    rounded = np.vectorize(lambda number: float(f"{number:.0e}"))(value)[()]
    if np.any(rounded != value):
        yield rounded


def _cut(problem: Problem, rows: slice = _ALL, rules: slice = _ALL, heldout: slice = _ALL) -> Problem:
    return with_arrays(
        problem,
        phi_train=problem.phi_train[rows, rules],
        y_train=problem.y_train[rows],
        phi_heldout=problem.phi_heldout[heldout, rules],
        y_heldout=problem.y_heldout[heldout],
        theta=None if problem.theta is None else problem.theta[rules],
        start=State(q=problem.start.q[rules], m=problem.start.m[rows], z=problem.start.z),
    )
