"""Corners: an ordinary problem with one thing made special, nearly special or extreme.

Engines take shortcuts on `isclose`, on thresholds and on structure. One corner at a time, nothing hides them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gateclock.models.gated.problem import Problem, State
from gateclock.properties.gated import cases
from gateclock.properties.model import Case
from gateclock.support.arrays import Array

Corner = Callable[[Problem], Problem]

LARGEST_POWER = 33
LEAST_SCALE, LARGEST_SCALE = 1e-13, 1e12
_NEARLY = 1e-6  # within the default tolerance of `isclose`, and far above rounding
_SHAPES = (5, 3, 4), (3, 3, 3), cases.LARGE_SHAPE
_ORDINARY: dict[str, Sequence[Any]] = {
    **cases.LIVELY,
    **{name: [1.0] for name in ("feature_scale", "target_scale")},
    **{name: ["some"] for name in ("lambda_q", "lambda_m", "lambda_z")},
    "p": [2, 1],
    "decays": ["apart"],
    "pace": [0.75],
}


def _setting(name: str, value: Any, problem: Problem) -> Problem:
    return replace(problem, **{name: value})


def _power(p: int, problem: Problem) -> Problem:
    """With the gate open far enough for g to matter."""
    return replace(problem, p=p, start=replace(problem.start, z=math.log(p) / problem.beta))


def _features(change: Callable[[Array], Array], problem: Problem, q_scale: float = 1.0) -> Problem:
    return cases.with_arrays(
        problem,
        phi_train=change(problem.phi_train),
        phi_heldout=problem.phi_heldout / q_scale,
        theta=None if problem.theta is None else q_scale * problem.theta,
        start=replace(problem.start, q=q_scale * problem.start.q),
    )


def _feature_scale(scale: float, problem: Problem) -> Problem:
    return _features(lambda phi: scale * phi, problem, 1 / scale)


def _target_scale(scale: float, problem: Problem) -> Problem:
    return replace(
        problem,
        y_train=scale * problem.y_train,
        y_heldout=scale * problem.y_heldout,
        theta=None if problem.theta is None else scale * problem.theta,
        start=State(q=scale * problem.start.q, m=scale * problem.start.m, z=problem.start.z),
    )


def _spectrum(last: float, phi: Array) -> Array:
    """Orthonormal columns, but for the last singular value."""
    u, sigma, vt = np.linalg.svd(phi, full_matrices=False)
    return np.asarray(math.sqrt(len(phi)) * u * np.append(np.ones(len(sigma) - 1), last) @ vt)


def _nearly_singular(last: float, problem: Problem) -> Problem:
    """With no memory, whose least-squares terms on such features would swell the bound."""
    return _features(
        partial(_spectrum, last), replace(problem, start=replace(problem.start, m=0 * problem.start.m))
    )


def _nearly_symmetric(phi: Array) -> Array:
    return (phi + phi.T) * (1 + _NEARLY * np.tri(len(phi))) if phi.shape == phi.T.shape else phi


_STRUCTURES: list[Callable[[Array], Array]] = [
    lambda phi: np.round(4 * phi),
    lambda phi: np.round(1000 * phi),  # past eight bits
    np.sign,
    lambda phi: 0.37 * np.sign(phi),
    *(partial(_spectrum, last) for last in (1.0, 1 + _NEARLY / 100)),
]
_NEARLY_SYMMETRIC = partial(_features, _nearly_symmetric)
_CORNERS: list[Corner] = [
    *(
        partial(_setting, name, value)
        for name, value in product(("beta", "mu", "eta"), (1 + _NEARLY, 1 - _NEARLY / 1e4, 1e-9))
    ),
    *(partial(_setting, f"lambda_{name}", value) for name, value in product("qmz", (1e-9, 1e-12))),
    *(partial(_power, p) for p in (16, LARGEST_POWER)),
    *(partial(_nearly_singular, last) for last in (9e-9, 9e-11, 9e-13)),  # just under the usual cut-offs
    *(partial(_features, change) for change in _STRUCTURES),
    *(
        partial(scaled, by)
        for scaled, by in product((_feature_scale, _target_scale), (LEAST_SCALE, LARGEST_SCALE))
    ),
]


def _at(corner: Corner, case: Case) -> Case:
    return replace(case, problem=corner(case.problem))


def planned_steps(random: np.random.Generator) -> Iterator[Case]:
    """Each corner, in span and out of it."""
    for target in _ORDINARY["target"]:
        pinned = _ORDINARY | {"target": [target]}
        small, square, large = (cases.single_steps([shape], **pinned) for shape in _SHAPES)
        yield from map(_at, _CORNERS, small.planned(random, len(_CORNERS)), strict=False)
        yield from map(_at, [_NEARLY_SYMMETRIC], square.planned(random, 1), strict=False)
        yield from large.planned(random, 1)


def drawn_steps() -> st.SearchStrategy[Case]:
    """The corners at every shape, for fuzzing."""
    corners = st.sampled_from([*_CORNERS, _NEARLY_SYMMETRIC])
    return st.builds(_at, corners, cases.single_steps(**_ORDINARY).strategy())


def plateau(random: np.random.Generator) -> Case:
    """The long wait before grokking: both risks stand still to the last bit, while z decays."""
    (case,) = cases.runs([cases.LONGEST_RUN], **_ORDINARY).planned(random, 1)
    problem: Problem = case.problem
    eta, start = 0.5 / problem.mu, State(q=0 * problem.start.q, m=0 * problem.start.m, z=-75 / problem.beta)
    decays: dict[str, Any] = {
        "lambda_q": 0.0,
        "lambda_m": 0.05 * problem.mu,
        "lambda_z": 0.5 / (eta * case.steps),
    }
    return replace(case, problem=replace(problem, eta=eta, start=start, **decays))
