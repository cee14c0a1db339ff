"""The fixed-tolerance tests that a careful person writes by hand, to score beside the harness."""

from dataclasses import replace
from functools import cache

import numpy as np
from catalogue.plain import train as reference

from gateclock import Problem, State
from gateclock.models.gated.runs import PROFILES
from gateclock.models.gated.tasks import dense
from gateclock.support.trees import leaves


def random_problem(random):
    """Gaussian data and start, every hyperparameter drawn, and a step small enough to be stable."""
    n, k, h = random.integers(2, 65), random.integers(1, 13), random.integers(2, 65)
    phi, phi_h, theta = random.normal(size=(n, k)), random.normal(size=(h, k)), random.normal(size=k) / k**0.5
    lambda_q, lambda_m, lambda_z = random.uniform(0, 0.1, 3)
    return Problem(
        phi_train=phi,
        y_train=phi @ theta,
        phi_heldout=phi_h,
        y_heldout=phi_h @ theta,
        theta=theta,
        p=random.integers(1, 4),
        beta=random.uniform(1, 8),
        mu=random.uniform(0.5, 2),
        eta=random.uniform(0.002, 0.02),
        lambda_q=lambda_q,
        lambda_m=lambda_m,
        lambda_z=lambda_z,
        start=State(q=random.normal(size=k) / k**0.5, m=random.normal(size=n) / n**0.5, z=random.normal()),
    )


@cache
def random_trials(count):
    random = np.random.default_rng(0)
    return with_answers([random_problem(random) for _ in range(count)], steps=50)


@cache
def registered_trials():
    return with_answers([run.problem(dense(126, 10, 0)) for run in PROFILES.values()], steps=200)


def with_answers(problems, steps):
    return [(problem, steps, dict(leaves(reference(problem, steps)))) for problem in problems]


def agrees(engine, trials, tolerance):
    """`assert_allclose` on both curves and the final state, each trial on its own copy of the problem."""
    try:
        for problem, steps, expected in trials:
            for name, got in leaves(engine(replace(problem), steps)):
                assert np.shape(got) == np.shape(expected[name])
                assert np.allclose(got, expected[name], rtol=tolerance, atol=tolerance)
    except Exception:
        return False
    return True


RULES = {
    "5 random trials at 1e-4": lambda engine: agrees(engine, random_trials(5), 1e-4),
    "registered start at 2e-10": lambda engine: agrees(engine, registered_trials(), 2e-10),
    "100 random trials at 2e-10": lambda engine: agrees(engine, random_trials(100), 2e-10),
}
