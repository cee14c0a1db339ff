from fractions import Fraction
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest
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
    assert all("every n and K" in identity.scope for identity in identities[1:])


def the_papers_scalar_vector(d):
    """It leaves out sqrt(mu)."""
    gamma, y = symbolic.gamma, symbolic.gamma * d.phi * d.q
    jacobian = gamma * d.phi, (1 - gamma) * d.identities[1], objective.p * objective.beta / 2 * y
    rest = symbolic.beyond_gauss_newton(d, jacobian)
    return [symbolic.at_zero_risk(d, block) for line in rest for block in line]


def true_of_one_rule_only(d):
    return [symbolic.update_rules(d)[0] + (d.k - 1) * d.q / 10**30]


def true_of_the_small_sizes_only(d):
    return [symbolic.update_rules(d)[0] + (d.k - 1) * (d.k - 2) * d.q / 10**30]


def true_of_numbers_only(d):
    return [d.theta * d.q.T - d.q * d.theta.T]


def vanishes(differences):
    return not any(difference.terms for difference in differences)


@pytest.mark.parametrize(
    "difference",
    [the_papers_scalar_vector, true_of_one_rule_only, true_of_the_small_sizes_only, true_of_numbers_only],
)
def test_a_wrong_identity_is_found_unproved_by_the_lifting_alone(difference):
    assert not symbolic.prove("wrong", "", difference).proved
    assert not vanishes(difference(symbolic.derived(None)))


@pytest.mark.parametrize("size", [None, (3, 2)])
def test_matrices_whose_shapes_do_not_fit_are_refused(size):
    d = symbolic.derived(size)
    with pytest.raises(ValueError, match="cannot multiply"):
        d.phi * d.y
    with pytest.raises(ValueError, match="cannot add"):
        d.q - d.m


def test_the_small_sizes_catch_a_lifting_that_agrees_with_a_wrong_formula(monkeypatch):
    honest = objective.objective
    monkeypatch.setattr(objective, "objective", lambda phi, y, q, m, g: honest(phi, y, q, m, g) + q[0] ** 2)
    monkeypatch.setattr(symbolic, "derived", cache(symbolic.derived.__wrapped__))
    assert vanishes(symbolic.update_rules(symbolic.derived(None)))
    assert not symbolic.prove("", "", symbolic.update_rules).proved


def test_each_identity_fails_at_every_size_for_a_loss_with_one_wrong_term(monkeypatch):
    honest = objective.row_loss
    monkeypatch.setattr(objective, "row_loss", lambda rule, *rest: honest(rule, *rest) + rule**2 / 1000)
    monkeypatch.setattr(symbolic, "derived", cache(symbolic.derived.__wrapped__))
    monkeypatch.setattr(symbolic, "SIZES", ())
    monkeypatch.setattr(symbolic, "gate", lambda: objective.gate().subs(objective.beta, 2 * objective.beta))
    assert not any(identity.proved for identity in symbolic.prove_identities())


def test_a_loss_that_the_lifting_does_not_cover_is_refused(monkeypatch):
    honest = objective.row_loss
    monkeypatch.setattr(objective, "row_loss", lambda rule, *rest: honest(rule, *rest) + rule**3)
    with pytest.raises(ValueError, match="cannot be lifted"):
        symbolic.derived.__wrapped__(None)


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


@pytest.mark.parametrize("seed", range(4))
def test_the_lifted_hessian_is_torchs_at_any_size(seed):
    problem, d = random_problem(seed, in_span=False, lambda_q=0.3), symbolic.derived(None)
    start, names = problem.start, ("p", "beta", "lambda_q", "lambda_m", "lambda_z")
    values = {getattr(objective, name): getattr(problem, name) for name in names}
    values |= {objective.z: start.z, objective.b: (problem.mu * problem.n) ** 0.5}
    for order, symbol in enumerate((symbolic.g, symbolic.slope, symbolic.bend)):
        values[symbol] = objective.gate().diff(objective.z, order).subs(values)
    values[d.n] = problem.n
    arrays = {"phi": problem.phi_train, "y": problem.y_train, "q": start.q, "m": start.m}

    def value_of(block):
        rows, columns = ({d.n: problem.n, d.k: problem.k, 1: 1}[size] for size in block.shape)
        total = np.zeros((rows, columns))
        for word, coefficient in block.terms.items():
            term = float(coefficient.as_expr().subs(values)) * np.eye(rows)
            for name, transposed in word:
                matrix = arrays[name].reshape(len(arrays[name]), -1)
                term = term @ (matrix.T if transposed else matrix)
            total += term
        return total

    blocks = [list(map(value_of, line)) for line in d.hessian]
    assert np.block(blocks) == pytest.approx(torch_hessian(problem), rel=1e-11, abs=1e-13)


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
