"""A failure is shrunk, and says what is wrong."""

from dataclasses import replace

import pytest
from catalogue import FAULTY
from catalogue.edits import scores
from catalogue.plain import train

import gateclock
from gateclock.properties.gated.model import MODEL

CAUSES = {
    "lambda_q_ignored": "the decay of q is missing",
    "q_decay_without_learning_rate": "the decay of q is multiplied by 1/eta",
    "data_gradient_doubled": "every data gradient is multiplied by 2",
    "z_gradient_summed": "the data gradient of z is multiplied by n",
    "z_gradient_sign_as_printed": "the data gradient of z has the wrong sign",
    "m_gradient_off_by_1e_11": "the data gradient of m is multiplied by 1 + 1e-11",
    "train_risk_halved": "the train risk is multiplied by 0.5",
    "lambda_m_and_lambda_z_swapped": "lambda_m and lambda_z are swapped",
    "z_sees_new_q_and_m": "see the new q and m",
    "eta_in_float32": "eta is rounded to float32",
    "whole_run_in_float32": "--precision float32",
    "both_curves_one_step_late": "one step late",
    "final_state_one_step_ahead": "one update too many",
    "sigmoid_overflows_when_open": "overflow",
    "sigmoid_through_tanh": "the sigmoid loses its tail",
    "mu_ignored": "mu is ignored",
    "start_memory_ignored": "start.m is ignored",
    "slope_wrong_at_p_2_only": "only at some p, such as 2",
    "remainder_of_8_rows_dropped": "only at some sizes",
    "normalised_before_splitting": "training depends on the held-out rows",
    "residual_broadcast": "the train risk",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CAUSES)
def test_the_likely_cause_is_named(one_property, name):
    assert CAUSES[name] in one_property(FAULTY[name](), "single-step").failure.cause


@pytest.mark.slow
def test_a_step_that_is_skipped_is_not_blamed_on_the_sigmoid(one_property):
    engine = scores(
        "if beta * z < -100: train_risk[:], heldout_risk[:] = train_risk[0], heldout_risk[0]; break"
    )
    assert "made no update" in one_property(engine(), "single-step").failure.cause


@pytest.mark.slow
def test_an_exception_names_the_engines_line_and_another_model(one_property):
    def resumes(problem, steps):
        return replace(problem, start=replace(problem.start, z=float("nan")))

    assert "(test_diagnosis.py, line" in one_property(resumes, "span").failure.message
    assert "--model" in one_property(lambda problem, steps: problem.start.weights, "span").failure.message


@pytest.mark.slow
def test_a_failure_is_shrunk_refereed_and_replays(one_property):
    failure = one_property(FAULTY["lambda_q_ignored"](), "single-step").failure
    assert (failure.case.steps, failure.case.problem["phi_train"]["values"]) == (1, [[1.0]])
    assert (failure.gap.quantity, failure.gap.step) == ("final.q", 1)
    assert float(failure.referee) == pytest.approx(float(failure.gap.expected), rel=1e-14)
    assert gateclock.replay(failure.case, FAULTY["lambda_q_ignored"]()).verdict == "fail"
    assert gateclock.replay(failure.case, train).verdict == "pass"


@pytest.mark.slow
def test_a_fault_at_a_tile_edge_shrinks_to_that_edge(one_property):
    failure = one_property(FAULTY["rules_past_32_not_decayed"](), "single-step").failure
    assert failure.case.problem["start"]["q"]["shape"] == [33]


@pytest.mark.slow
def test_a_late_fault_is_told_from_a_wrong_step(one_property):
    failure = one_property(FAULTY["step_lost_at_each_256th"](), "whole-run").failure
    assert "a single step is right" in failure.cause


def test_a_failure_that_does_not_recur_is_still_a_failure(one_property):
    failure = one_property(FAULTY["every_50th_call_is_wrong"](), "single-step").failure
    assert not failure.recurs
    assert "did not recur" in failure.cause


@pytest.mark.slow
def test_the_referee_clears_an_engine_when_the_reference_is_wrong():
    single_step = [prop for prop in MODEL.properties if prop.name == "single-step"]
    model = replace(MODEL, properties=single_step, references=[FAULTY["m_decay_doubled"]()], proofs=None)
    report = gateclock.check(train, model=model)
    assert report.verdict == "inconclusive"
    assert report.failures[0].kind == "reference at fault"


@pytest.mark.slow
def test_a_lost_tail_of_the_size_of_float32_rounding_is_not_put_down_to_float32():
    case = gateclock.Case(gateclock.problem("p1", beta=1, z0=-20), 1)
    prop = replace(MODEL.properties[0], planned=lambda random: [case])
    model = replace(MODEL, properties=[prop], proofs=None)
    cause = gateclock.check(FAULTY["sigmoid_through_tanh"](), model=model).failures[0].cause
    assert "loses its tail" in cause
    assert "float32" not in cause
