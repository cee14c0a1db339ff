"""The approximate clock: its compiled flow against sympy's, and its times against scipy's."""

from dataclasses import replace
from functools import cache

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import gateclock
from gateclock.certificates.gated import objective as model
from gateclock.certificates.gated import slow_flow as derivation
from gateclock.studies.gated.slow_clock import SlowMode, flow


@cache
def derived(module):
    """sympy's (dq, dz, g q), as a function of a Mode's fields, q and z."""
    rates = model.p, model.beta, derivation.mu, model.lambda_q, model.lambda_m, model.lambda_z
    arguments = derivation.gram, derivation.theta, *rates, derivation.q, model.z
    _, dq, dz = derivation.slow_flow()
    in_z = {derivation.g: model.gate(), derivation.slope: model.gate().diff(model.z)}
    return sp.lambdify(arguments, [x.subs(in_z) for x in (dq, dz, derivation.g * derivation.q)], module)


def between(low, high):
    return st.floats(low, high, allow_subnormal=False)


modes = st.builds(
    SlowMode,
    gram=between(0.1, 10),
    theta=between(-3, 3),
    p=st.integers(1, 4),
    beta=between(1, 20),
    mu=between(0.1, 10),
    lambda_q=between(0, 0.1),
    lambda_m=between(1e-3, 0.1),
    lambda_z=between(0, 0.1),
    sign=st.just(1.0),
)


@given(modes, between(-4, 4), between(-2, 0.3))
def test_the_compiled_flow_is_the_one_that_sympy_derives(mode, q, z):
    with mpmath.workdps(50):
        exact = [float(x) for x in derived("mpmath")(*map(mpmath.mpf, (*mode[:-1], q, z)))]
    assert flow(mode, q, z) == pytest.approx(exact, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(("name", "feature", "theta"), [("dev", 1, 1), ("p2", 1, 1), ("p3", 1.5, -0.7)])
def test_the_times_are_those_of_the_derived_flow(name, feature, theta):
    phi, phi_h, y_h = (
        np.array([[feature], [-feature]]),
        np.array([[1.0], [2.0]]),
        theta * np.array([1.0, 2.0]),
    )
    start = gateclock.State(q=[0.0], m=[0.0, 0.0], z=-2.0)
    data = {"phi_train": phi, "y_train": phi[:, 0] * theta, "phi_heldout": phi_h, "y_heldout": y_h}
    problem = replace(gateclock.problem(name, mu=1.5), **data, theta=[theta], start=start)
    mode = feature**2, theta, problem.p, problem.beta, problem.mu, 0, problem.lambda_m, problem.lambda_z

    def rates(_, state):
        return derived("math")(*mode, *state)[:2]

    def reaching(level):
        return lambda _, state: 1 - (1 - derived("math")(*mode, *state)[2] / theta) ** 2 - level

    events = [reaching(level) for level in (0.1, 0.5, 0.9)]
    events[-1].terminal = True
    solution = solve_ivp(rates, (0, 1e4), [0, -2], "LSODA", events=events, rtol=1e-11, atol=1e-13)
    clock = gateclock.predict(problem).approximate
    assert [clock.t10, clock.t50, clock.t90] == [round(t[0] / problem.eta) for t in solution.t_events]


def test_it_is_shown_beside_the_exact_clock_with_its_error(cli):
    assert "T90 = 12,803 (-182, -1.4%)" in cli("predict", "dev").out
    assert cli("predict", "dev", "--json").json["approximate"] == {
        "t10": 10098,
        "t50": 12671,
        "t90": 12803,
        "errors": {"t10": 9, "t50": -11, "t90": -182},
        "not_applicable": None,
    }


def test_a_time_past_the_horizon_is_missing_and_has_no_error():
    clock = gateclock.predict("dev", steps=12_750).approximate
    assert (clock.t10, clock.t50, clock.t90, clock.errors) == (10098, 12671, None, (9, None, None))
    assert str(clock).endswith("T50 = 12,671 (no exact time), T90 = -")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"gate": "decay-only"}, "learned gate"),
        ({"task": "sign", "k": 1}, "out of span"),
        ({"task": "dense"}, "has 10"),
        ({"z0": -0.01}, "start shut"),
        ({"eta": 30}, "diverges"),
        ({"steps": 100}, "no t_mem"),
        ({"eta": 1, "beta": 1000, "lambda_z": 0.5}, "not slow"),
    ],
)
def test_where_it_does_not_apply_it_says_why(keys, reason):
    prediction = gateclock.predict("p1", **keys)
    assert reason in prediction.approximate.not_applicable
    assert prediction.approximate.t90 is None
    assert "approximate  not applicable" in str(prediction)
