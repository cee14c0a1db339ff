"""The differences between the paper and the mathematics, as listed in docs/papers/gate-clock-paper.md."""

from decimal import Decimal

import numpy as np
import pytest
import sympy as sp

import gateclock
from gateclock.certificates.gated import objective as model
from gateclock.certificates.gated.slow_flow import sign_of_loss_term
from gateclock.engines.gated.modal import modal
from gateclock.engines.gated.reduced import reduced
from gateclock.studies.gated.slow_clock import approximate_clock


def times(clock):
    return clock.t10, clock.t50, clock.t90


def test_1_the_slow_equation_for_z_has_the_other_sign():
    exact = gateclock.predict("dev")
    assert sign_of_loss_term() == 1
    assert times(exact.approximate) == (10098, 12671, 12803)
    assert times(approximate_clock(gateclock.problem("dev"), exact.steps, exact, sign=-1.0)) == (
        606,
        609,
        617,
    )


def test_2_the_scalar_v_needs_the_root_of_mu():
    q, m, mu = sp.symbols("q m mu", positive=True)
    one, gamma = sp.ones(1), 2**-model.p
    objective = model.objective(one, one, sp.Matrix([q]), sp.Matrix([m]), model.gate())
    fixed_point = {q: 1 / gamma, m: 0, model.z: 0, model.b: sp.sqrt(mu)}
    hessian = sp.hessian(objective, (q, m, model.z)).subs(fixed_point)

    def error(middle):
        v = sp.Matrix([gamma, middle, model.p * model.beta / 2])
        return (hessian - v * v.T - sp.diag(model.lambda_q, model.lambda_m, model.lambda_z)).expand()

    assert error((1 - gamma) * sp.sqrt(mu)).is_zero_matrix
    assert error(1 - gamma).subs(mu, 1).is_zero_matrix
    assert error(1 - gamma).subs({mu: 4, model.p: 1})[1, 1] == sp.Rational(3, 4)


@pytest.mark.slow
def test_3_the_development_point_fails_the_gate_and_correct_engines_part_there():
    gate = gateclock.certify("dev", prove=True, steps=17_300).certificate
    assert (gate.verdict, gate.paper_criterion) == ("refused", False)
    assert round(Decimal(gate.lambda_max[1]), 16) == Decimal("64.5397288311777575")
    assert gate.clock.first_unstable == (17161, 17161)

    def gaps(name, steps):
        problem = gateclock.problem(name)
        return np.abs(modal(problem, steps).heldout_risk - reduced(problem, steps).heldout_risk)

    unstable = gaps("dev", 20_000)
    assert unstable[:17_161].max() < 1e-12 and unstable.max() > 1e-5
    assert gaps("p1", 100_000).max() < 1e-12


@pytest.mark.parametrize(
    ("keys", "printed", "defined"), [({"gate": "decay-only"}, 0.691, 0.696), ({"q0": 0.1}, 0.263, 0.264)]
)
def test_4_two_widths_were_divided_by_t90(keys, printed, defined):
    clock = gateclock.predict("dev", **keys)
    assert round((clock.t90 - clock.t10) / clock.t90, 3) == printed
    assert round(clock.w, 3) == defined


def test_5_a_negative_start_only_delays_the_takeover():
    assert gateclock.predict("dev", q0=-2, steps=80_000).t10 is None
    assert gateclock.predict("dev", q0=-2).t90 == 83172


def test_6_the_flat_tolerance_passes_a_rule_that_never_moves():
    q = reduced(gateclock.problem("p1"), 200).final.q
    assert f"{q[0]:.0e}" == "9e-14"
    assert np.allclose(0, q, atol=2e-10, rtol=2e-10)


def test_7_the_papers_gate_passes_a_run_that_blows_up():
    keys = {"mu": 200, "eta": 0.013}
    gate = gateclock.certify("p1", **keys).certificate
    assert (gate.paper_criterion, round(gate.eta_lambda_max, 3)) == (True, 1.486)
    assert f"{reduced(gateclock.problem('p1', **keys), 1000).train_risk.max():.1e}" == "7.6e+13"
    assert (gate.start_criterion, gate.verdict) == (False, "refused")
