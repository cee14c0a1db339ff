"""The checker's own run, beside python-flint's run of the full model and the endpoint's own code."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from clock_proof.exact_run import Exact, precise
from flint import arb, ctx

import gateclock
from gate.references import random_problem
from gateclock.certificates.gated.checker import axes, orbit
from gateclock.certificates.gated.checker.claims import check
from gateclock.certificates.gated.checker.landscape import ExactInputs
from gateclock.certificates.gated.checker.recurrence import falling_exp
from gateclock.certificates.gated.checker.times import Clock
from gateclock.certificates.gated.records import Inputs
from gateclock.models.gated.endpoint import Thresholds, endpoint, scales_of


def models(problem):
    rows = replace(problem, phi_train=problem.phi_heldout, y_train=problem.y_heldout, theta=None)
    return [ExactInputs(Inputs.of(one, heldout=False)) for one in (problem, rows)]


@pytest.mark.parametrize("bits", [150, 210, 900])
def test_the_exponential_is_within_its_stated_error(bits):
    random, falling = np.random.default_rng(bits), falling_exp(bits)
    places = [
        int.from_bytes(random.bytes(200)) % (1 << bits + size) for size in range(-40, 12) for _ in range(3)
    ]
    with ctx.workprec(2 * bits):
        for x in [0, 1, (1 << bits - 15) - 1, bits << bits, (bits << bits) + 1, *places]:
            assert abs(falling(x) - (-arb(x) / 2**bits).exp() * 2**bits) < 10


@pytest.mark.parametrize("seed", range(8))
def test_the_exact_run_is_inside_the_bounds_and_they_are_narrow(seed):
    problem = random_problem(seed, in_span=seed % 2, lambda_q=0.01 * (seed % 3), eta=0.02)
    with precise(), np.errstate(all="ignore"):
        exact = Exact(problem)
        run, seen = exact.run(100), 0
        for _, states, own in orbit.Orbits(*models(problem)).legs(problem.eta, 100):
            for bounds in np.transpose([*states.train_risk(), *states.heldout_risk(own.floats(own.heldout))]):
                point, seen = next(run), seen + 1
                assert bounds[0] <= point.train <= bounds[1] and bounds[2] <= point.heldout <= bounds[3]
                assert bounds[1] - bounds[0] < 1e-11 and bounds[3] - bounds[2] < 1e-11
            last, sharpness = states[-1:], exact.sharpness(point)
            assert last.below(sharpness * (1 + 1e-8)) and last.exceeds(sharpness * (1 - 1e-8))
            assert not last.below(sharpness * (1 - 1e-14)) and not last.exceeds(sharpness * (1 + 1e-14))
    assert seen == 101


@pytest.mark.parametrize("seed", range(4))
def test_a_poor_basis_is_measured_and_proves_nothing(seed, monkeypatch):
    problem = random_problem(seed + 4, in_span=seed % 2, eta=0.02)
    honest = axes._eigenvectors
    monkeypatch.setattr(
        axes,
        "_eigenvectors",
        lambda m, bits, negligible: honest(m, bits, 1 << bits - 130) + (1 << bits - 140),
    )
    monkeypatch.setattr(orbit, "_GROWTHS", (64,))
    model, heldout = models(problem)
    assert model.k > 1
    spoiled = axes.Axes(model, heldout, 180)
    assert spoiled.error > 2 ** (180 - 140 / 2)
    assert list(orbit.Orbits(model, heldout).legs(problem.eta, 10)) == []


def test_a_chaotic_run_is_followed_only_while_it_is_known(monkeypatch):
    problem, ends = gateclock.problem("p1", q0=2, z0=0.01, eta=0.1), []
    for growths in (64,), (64, 192):
        monkeypatch.setattr(orbit, "_GROWTHS", growths)
        with np.errstate(all="ignore"):
            legs = list(orbit.Orbits(*models(problem)).legs(problem.eta, 5000))
        ends.append(np.concatenate([leg.states.z for leg in legs]))
    short, long = ends
    assert 20 < len(short) < len(long) < 5000
    with ctx.workprec(1000):
        assert long == pytest.approx(
            [float(point.z) for point in Exact(problem).run(len(long) - 1)], abs=1e-15
        )


@pytest.mark.parametrize("seed", range(8))
def test_the_least_risk_is_bounded_and_narrowly_where_the_rules_are_independent(seed):
    problem = random_problem(seed, in_span=False)
    (low, high), least = axes.least_risk(models(problem)[1]), scales_of(problem)[1]
    assert low - 1e-14 <= least <= high + 1e-14
    assert high - low < 1e-14 or np.linalg.matrix_rank(problem.phi_heldout) < problem.k


def test_no_curve_between_the_bounds_contradicts_the_checkers_clock():
    random, decided = np.random.default_rng(0), set()
    limits = Thresholds(window=4, min_delay=12, min_tail=5, max_width=0.6)
    for _ in range(500):
        t, blur = np.arange(60.0), random.choice([0, 1e-4, 0.03])
        train = 0.02 / (1 + np.exp(t - random.uniform(0, 70) * random.random())) + 0.02 * (
            random.random(60) < 0.005
        )
        heldout = 0.1 + 1 / (1 + np.exp((t - random.uniform(5, 60)) / random.uniform(0.5, 6)))
        heldout += random.random(60) < 0.01
        curves = np.array([train, heldout])
        clock, cuts = Clock(limits, (1, 1), (0.1, 0.1)), [0, *sorted(random.choice(59, 9, False) + 1), 60]
        for first, end in pairwise(cuts):
            clock.observe(
                first, *((curve[first:end] * (1 - blur), curve[first:end] * (1 + blur)) for curve in curves)
            )
        truth = endpoint(
            *curves * random.uniform(1 - blur, 1 + blur, (2, 60)),
            y_power=1,
            reference_risk=0.1,
            thresholds=limits,
        )
        assert clock.category(59) in (
            [truth.category] if blur == 0 and "t90" in clock.events else [truth.category, None]
        )
        decided.add(clock.category(59))
        for time in "t_mem", "t10", "t50", "t90":
            steps = clock.events[time].steps if time in clock.events else None
            assert steps is None or steps[0] <= getattr(truth, time) <= steps[1]
            assert not clock.is_absent(time) or getattr(truth, time) is None
    assert len(decided) == 9  # each category of a finite run, and None


@pytest.fixture(scope="module")
def development_point():
    return gateclock.certify("dev", prove=True, steps=18_000).certificate.model_copy(update={"eta_max": None})


def test_the_clock_of_a_run_that_turns_unstable_is_confirmed_and_each_false_claim_named(development_point):
    def clock_claim(**changes):
        forged = development_point.model_copy(
            update={"clock": development_point.clock.model_copy(update=changes)}
        )
        return next(claim for claim in check(forged) if claim.field == "clock")

    assert development_point.clock.gave_out_at and clock_claim().holds
    false = {"t_mem": (24, 30), "t10": (10088, 10088), "t50": (12683, 12682), "t90": (12986, 13000)}
    false |= {"first_unstable": (17162, 17162), "category": "genuine", "sharpness": (1.0, 20.0)}
    claim = clock_claim(**false, absent=("t90",))
    assert not claim.holds
    assert set(claim.statement.partition("not confirmed: ")[2].split(", ")) == {
        *false,
        "absent t90",
        "verdict",
    }
