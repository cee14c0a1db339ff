"""The estimated allowances cover correct engines, stop where they cannot, and see what they claim to."""

from dataclasses import replace

import numpy as np
import pytest

import gateclock
from gateclock.engines.quasiregular.backprop import backprop_float32
from gateclock.engines.quasiregular.exact import exact
from gateclock.properties.gated.model import MODEL as GATED
from gateclock.properties.quasiregular import cases, formulas
from gateclock.properties.quasiregular.packing import packed
from gateclock.report.text import report_text

from .test_checks import check, first_cases, only
from .trainers import CORRECT, FAULTS, Trainer

AMPLIFIED = "rounding amplified: compared in part"


def checked(engine, drawn, count, name="whole-run"):
    (result,) = check(engine, [replace(only(name)[0], **drawn.plan(count))]).results
    return result


def test_the_formulas_that_get_the_noise_are_the_models():
    problem = next(cases.runs([(cases.TINY, 2)]).planned(np.random.default_rng(0), 1)).problem
    got, expected = formulas.run(problem, 2), exact(problem, 2)
    np.testing.assert_allclose(packed(got.final), packed(expected.final), rtol=1e-11)
    for name in ("train_risk", "regular_risk", "exceptional_risk", "offset"):
        np.testing.assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-11)


@pytest.mark.slow
def test_no_false_alarm_where_rounding_cancels_adams_divisor():
    # An engine that interpolates rounds v to exactly 0 here, and then its step is m / epsilon.
    drawn = cases.runs([(cases.TINY, 2), (cases.SQUARE, 1)], beta2=[0.0], epsilon=[1e-12])
    result = checked(CORRECT["other formulas, float32"], drawn, 150)
    assert not result.failure and result.cases == 150


def test_where_the_divisor_is_swamped_the_step_must_still_follow_from_the_moments():
    pinned = {"beta2": [0.0], "epsilon": [1e-12], "moments": ["large"], "weights": ["fitted"]}
    drawn = cases.runs([(cases.TINY, 1)], **pinned, target_scale=[0.0])
    failure = checked(FAULTS["epsilon inside the root"].engine(), drawn, 1, "single-step").failure
    assert "against its own moments" in failure.message


def test_a_layer_that_is_wholly_saturated_still_rounds():
    # Every activation is -1 in float64, but a correct tanh may be a unit short, and then has a slope.
    def saturated(case):
        start = case.problem.start
        weights = start.weights._replace(w1=0 * start.weights.w1, b1=np.linspace(-19.2, -21, 4))
        zero = [0 * layer for layer in weights]
        return replace(case, problem=replace(case.problem, start=replace(start, weights=weights, m=zero)))

    drawn = cases.runs([(cases.SQUARE, 1)]).map(saturated)
    assert checked(backprop_float32, drawn, 3, "single-step").status == "pass"


def test_a_chaotic_run_is_decided_only_in_part():
    drawn = cases.runs([((40, 4, 6, 6), 400)], eta=[1.0], beta2=[0.5], beta1=[0.3])
    result = checked(CORRECT["other formulas"], drawn, 1)
    assert not result.failure and result.regimes[AMPLIFIED] == 1


def test_no_false_alarm_where_adam_blows_rounding_up_at_a_minimum():
    # From an exact fit, rounding grows ten-thousandfold a step, until the weights jitter by eta.
    pinned = {"weights": ["fitted"], "target_scale": [0.0], "moments": ["zero"], "count": [5000]}
    drawn = cases.runs([(cases.SQUARE, 12)], **pinned, epsilon=[1e-8], eta=[1e-3, 1e-5])
    result = checked(CORRECT["other formulas"], drawn, 12)
    assert not result.failure and result.regimes[AMPLIFIED] > 6


@pytest.mark.parametrize(("factor", "verdict"), [(1, "fail"), (-1, "fail"), (0.1, "pass")])
def test_the_sensitivity_reported_is_seen_and_a_tenth_of_it_is_not(factor, verdict):
    properties = first_cases(1, "single-step")
    (result,) = check(Trainer().engine(), properties).results
    assert len(result.sensitivity) == 22 and max(result.sensitivity.values()) < 1e-10
    error = factor * result.sensitivity["offset"]
    planted = Trainer(after=lambda p, trace: replace(trace, offset=(1 + error) * trace.offset))
    assert check(planted.engine(), [replace(properties[0], examples=0)]).verdict == verdict


def test_a_report_of_both_models_says_whose_allowances_are_estimates():
    ours = check(Trainer().engine(), first_cases(1, "single-step"))
    single_step = [prop for prop in GATED.properties if prop.name == "single-step"]
    gated = gateclock.check("reduced", model=replace(GATED, properties=single_step, proofs=None))
    both = {name: getattr(gated, name) + getattr(ours, name) for name in ("engines", "results")}
    text = report_text(ours.model_copy(update=both))
    assert "in any one term of the gated update" in text and "seen in the quasiregular model" in text
    assert "of the quasiregular model are estimates" in text and "of the gated model are derived" in text
