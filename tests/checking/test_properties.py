"""Each property fails on a fault of its own, and its bound holds for correct engines."""

from dataclasses import replace

import numpy as np
import pytest
from catalogue import CORRECT, FAULTY
from catalogue.plain import train

import gateclock
from gateclock.engines.gated.exact import exact
from gateclock.engines.gated.reduced import path, reduced
from gateclock.properties.gated import cases, geometry, named_runs, terms
from gateclock.properties.gated.bounds import allowance
from gateclock.properties.gated.model import MODEL
from gateclock.properties.trial import Rounding, norm
from gateclock.support.trees import first_difference

FLOAT64 = Rounding.of("float64")
PLAINLY = {"target_scale": [1.0], "feature_scale": [1.0], "start": ["random"], "settings": ["balanced"]}


def memory_drifts(problem, steps):
    trace = train(problem, steps)
    return replace(trace, final=replace(trace.final, m=trace.final.m + 1e-9 * norm(trace.final.m)))


PLANTED = {
    "single-step": FAULTY["lambda_q_ignored"],
    "whole-run": FAULTY["step_lost_at_each_256th"],
    "named-runs": FAULTY["learning_rate_drifts_after_2000"],
    "referee": FAULTY["z_sees_new_q_and_m"],
    "divergence": FAULTY["nonfinite_risks_zeroed"],
    "decay-only-gate": FAULTY["decay_only_gate_is_frozen"],
    "frozen-gate": FAULTY["frozen_gate_still_decays"],
    "heldout-invariance": FAULTY["normalised_before_splitting"],
    "span": lambda: memory_drifts,
    "fixed-point": FAULTY["target_off_by_1e_11"],
    "resuming": FAULTY["start_memory_ignored"],
    "row-order": FAULTY["last_of_odd_n_not_updated"],
    "rule-basis": FAULTY["remainder_of_4_rules_dropped"],
    "repeated-calls": FAULTY["eta_cached_on_six_digits"],
    "untouched": FAULTY["start_updated_in_place"],
    "batch": FAULTY["batch_shares_lambda_q"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [prop.name for prop in MODEL.properties])
def test_a_planted_fault_fails_the_property(one_property, name):
    assert one_property(PLANTED[name](), name, explain=False).status == "fail"


def test_a_claim_of_determinism_is_held_to_the_bit(one_property):
    assert one_property(CORRECT["last_bit_noise"](), "heldout-invariance").status == "pass"
    claimed = FAULTY["deterministic_with_last_bit_noise"]()
    assert one_property(claimed, "heldout-invariance", explain=False).status == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_the_reported_sensitivity_is_what_planted_errors_show(one_property, sign):
    sensitivity = one_property(train, "single-step").sensitivity
    assert set(sensitivity) == set(terms.TERMS)
    for term, least in sensitivity.items():
        assert least < 1e-11

        def engine(problem, steps, dials={term: 1 + sign * least}):  # noqa: B006
            return terms.one_step(problem, dials) if steps else train(problem, steps)

        assert one_property(engine, "single-step", explain=False).status == "fail", term


@pytest.mark.slow
def test_the_cases_reach_every_phase(one_property):
    regimes = one_property(reduced, "single-step").regimes
    for phase in (*cases.PHASES, "fixed point"):
        assert regimes[f"phase: {phase}"] >= 10


def test_a_property_that_met_no_case_is_no_pass(one_property):
    def declines(problem, steps):
        raise gateclock.Unsupported("not today")

    result = one_property(declines, "span")
    assert (result.status, result.cases, list(result.declined)) == ("undecided", 0, ["not today"])


def test_a_run_that_is_not_certified_is_not_trained(one_property, monkeypatch):
    monkeypatch.setattr(named_runs, "is_certified", lambda label: False)
    assert one_property(lambda problem, steps: 1 / 0, "named-runs").status == "undecided"


def test_the_quick_run_groks_genuinely():
    assert gateclock.predict(named_runs.RUNS[named_runs.QUICK]).to_json()["category"] == "genuine"


@pytest.mark.parametrize("gate", ["learned", "decay-only", "frozen"])
def test_the_reference_is_within_half_the_bound_of_the_referee(gate):
    sizes = [((5, 3, 4), 20), ((4, 7, 1), 8), ((1, 1, 1), 60)]
    decided = 0
    for case in cases.runs(sizes, gate=[gate]).planned(np.random.default_rng(5), 30):
        true, allowed = exact(case.problem, case.steps), allowance(case.problem, case.steps, FLOAT64)
        count, ours = allowed.decided_steps, allowed.path.trace
        assert (np.abs(ours.train_risk - true.train_risk)[:count] <= allowed.train_risk[:count] / 2).all()
        if count > case.steps:
            decided += 1
            for name in "qmz":
                assert (
                    norm(getattr(ours.final, name) - getattr(true.final, name)) <= getattr(allowed, name) / 2
                )
    assert decided > 20


def test_the_amplification_bounds_the_norm_of_the_real_jacobian():
    for case in cases.runs(
        [((5, 3, 4), 2), ((4, 7, 1), 2)], phase=["takeover", "ignition"], **PLAINLY
    ).planned(np.random.default_rng(2), 40):
        problem, k = case.problem, case.problem.k

        def step(x, problem=problem, k=k):
            final = train(replace(problem, start=gateclock.State(q=x[:k], m=x[k:-1], z=x[-1])), 1).final
            return np.concatenate([final.q, final.m, [final.z]])

        x = np.concatenate([problem.start.q, problem.start.m, [problem.start.z]])
        jacobian = np.array([(step(x + 1e-6 * e) - step(x - 1e-6 * e)) / 2e-6 for e in np.eye(len(x))])
        true = np.linalg.norm(jacobian, 2)
        run = geometry.geometry_of(problem, path(problem, 0))
        hessian = np.empty((6, len(run.sigma)))
        bound = geometry.amplification(hessian, geometry.point_at(run, 0, hessian), problem.eta)
        assert bound >= true - 1e-7
        assert true > 1.001 or bound < 1.01 or np.linalg.eigvalsh(jacobian).min() < -1


def test_a_tiny_rule_is_checked_to_most_of_its_digits():
    allowed = allowance(gateclock.problem("p1"), 200, FLOAT64)
    q = allowed.path.trace.final.q[0]
    assert q < 1e-12
    assert allowed.q < 1e-8 * q


def test_the_bound_gives_out_where_the_development_point_turns_chaotic():
    allowed = allowance(gateclock.problem("dev"), 19_000, FLOAT64)
    assert 13_000 < allowed.decided_steps < 17_500
    assert allowed.q == np.inf


@pytest.mark.parametrize(("task", "numbers"), [("dense", 2 * 10 + 1), ("sign", 2 * 10 + 2)])
def test_the_closure_has_the_papers_size(task, numbers):
    run = path(gateclock.problem("p1", task=task), 1)
    assert run.q.shape[1] + run.a.shape[1] + 1 == numbers


@pytest.mark.parametrize("gate", ["learned", "decay-only", "frozen"])
def test_the_reference_gives_the_same_bits_however_its_steps_are_cut_into_calls(gate, monkeypatch):
    (case,) = cases.runs([((5, 3, 4), 20)], gate=[gate]).planned(np.random.default_rng(0), 1)
    whole = reduced(case.problem, 20)
    monkeypatch.setattr("gateclock.engines.gated.reduced._WORK_PER_CALL", 3 * 4**2)
    assert first_difference(whole, reduced(case.problem, 20)) is None
    assert first_difference(whole, path(case.problem, 20).trace) is None
