from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy as sp
import torch

from gate.references import random_problem
from gateclock.certificates.gated import objective, symbolic
from gateclock.certificates.gated.hessian import Data, start_point


def test_every_identity_is_proved_and_states_its_scope():
    identities = symbolic.prove_identities()
    assert {"stationarity", "block form of the Hessian", "closure in span", "update rules"} < {
        identity.name for identity in identities
    }
    assert all(identity.proved and "every gate power" in identity.scope for identity in identities)


def the_papers_scalar_vector(d):
    """It leaves out sqrt(mu)."""
    y = symbolic.gamma * d.phi * d.q
    jacobian = sp.Matrix.hstack(
        symbolic.gamma * d.phi, (1 - symbolic.gamma) * sp.eye(d.n), objective.p * objective.beta / 2 * y
    )
    return d.at_zero_risk(d.hessian - jacobian.T * jacobian / d.n - d.decays)


def true_of_one_rule_only(d):
    return symbolic.update_rules(d) + sp.ones(d.n + d.k + 1, 1) * (d.k - 1) / 10**30


@pytest.mark.parametrize("difference", [the_papers_scalar_vector, true_of_one_rule_only])
def test_a_wrong_identity_is_found_unproved(difference):
    assert not symbolic.prove("wrong", "", difference).proved


def test_each_identity_fails_for_an_objective_with_one_wrong_term(monkeypatch):
    def tilted(phi, y, q, m, g):
        return objective.objective(phi, y, q, m, g) + q[0] ** 2 / 1000

    monkeypatch.setattr(symbolic, "objective", tilted)
    monkeypatch.setattr(symbolic, "derived", symbolic.Derived)
    monkeypatch.setattr(symbolic, "gate", lambda: objective.gate().subs(objective.beta, 2 * objective.beta))
    assert not any(identity.proved for identity in symbolic.prove_identities())


def torch_hessian(problem):
    phi, y, n, k = torch.tensor(problem.phi_train), torch.tensor(problem.y_train), problem.n, problem.k

    def value(x):
        q, m, z = x[:k], x[k:-1], x[-1]
        g = torch.sigmoid(problem.beta * z) ** problem.p
        r = (1 - g) * (problem.mu * n) ** 0.5 * m + g * phi @ q - y
        return (
            r @ r / n + problem.lambda_q * q @ q + problem.lambda_m * m @ m + problem.lambda_z * z * z
        ) / 2

    start = torch.tensor(np.concatenate([problem.start.q, problem.start.m, [problem.start.z]]))
    return torch.autograd.functional.hessian(value, start).numpy()


def test_the_derived_hessian_is_torchs():
    problems = (random_problem(seed, in_span=False, lambda_q=0.3) for seed in range(150))
    matching = [problem for problem in problems if (problem.n, problem.k) in symbolic.SIZES][:8]
    assert {(problem.n, problem.k) for problem in matching} == set(symbolic.SIZES)
    for problem in matching:
        d, start = symbolic.derived(problem.n, problem.k), problem.start
        names = "p", "beta", "lambda_q", "lambda_m", "lambda_z"
        values = {getattr(objective, name): getattr(problem, name) for name in names}
        values |= {objective.z: start.z, objective.b: (problem.mu * problem.n) ** 0.5}
        for order, symbol in enumerate((symbolic.g, symbolic.slope, symbolic.bend)):
            values[symbol] = objective.gate().diff(objective.z, order).subs(values)
        there = d.at(d.hessian, phi=problem.phi_train.ravel(), y=problem.y_train, q=start.q, m=start.m)
        assert np.array(there.xreplace(values), float) == pytest.approx(
            torch_hessian(problem), rel=1e-11, abs=1e-13
        )


@pytest.mark.parametrize("seed", range(12))
def test_the_provers_pencil_is_the_schur_complement_of_torchs_hessian(seed):
    problem = random_problem(seed, in_span=seed % 2, lambda_q=0.3)
    point, _ = start_point(problem, Data(problem))
    shifted, k = 50 * np.eye(problem.n + problem.k + 1) - torch_hessian(problem), problem.k
    kept = [*range(k), -1]
    expected = shifted[k, k] * shifted[np.ix_(kept, kept)] - shifted[kept, k:-1] @ shifted[k:-1, kept]
    numerators, denominator = point.pencil(Fraction(50)).whole()
    assert (numerators / denominator).astype(float) == pytest.approx(expected, rel=1e-11, abs=1e-11)


def test_the_typeset_hessian_is_a_three_by_three_table():
    math = ElementTree.fromstring(symbolic.hessian_mathml().replace("&InvisibleTimes;", ""))
    assert [len(row) for row in math.iter("mtr")] == [3, 3, 3]
    assert "\N{GREEK SMALL LETTER MU}" in "".join(math.itertext())
