"""The gate's third criterion, beside a simulation; and forged paths, which the checker must catch."""

from dataclasses import replace

import numpy as np
import pytest

import gateclock
from gate.references import random_problem
from gate.simulation import first_unstable
from gate.survey import findings, random_run
from gateclock.certificates.gated.checker.claims import check
from gateclock.certificates.gated.clock.path import PathWatch
from gateclock.certificates.gated.records import StepSizeCertificate
from gateclock.certificates.gated.step_search import largest_passing
from gateclock.certificates.gated.step_size import certify_problem

SPIKE = {"q0": 5, "lambda_m": 0.2, "steps": 3000}  # it passes at both points, and passes 2 on its way
TWO_MINIMA = {"lambda_q": 0.003, "eta": 0.9}
RULE_WINS = {"q0": 1, "z0": 1}


def certificate(**keys):
    return gateclock.certify("p1", **keys).certificate


def failing(honest, **changes):
    forged = StepSizeCertificate(**honest.model_dump() | changes)
    return {claim.field for claim in check(forged) if not claim.holds}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "step"),
    [
        ({"q0": 3, "steps": 14_000}, 13_357),
        ({"q0": 100, "z0": 0.5, "mu": 300, "eta": 0.01, "steps": 600}, 1),
        (SPIKE, 2310),
    ],
)
def test_a_run_that_passes_2_on_its_way_is_refused_with_the_step(keys, step):
    found, problem = certificate(**keys), gateclock.problem("p1", **keys)
    assert (found.verdict, found.paper_criterion, found.start_criterion) == ("refused", True, True)
    assert found.path_proof.first_unstable == (step, step) == (first_unstable(problem, keys["steps"]),) * 2
    assert f"step {step:,}" in found.reason and failing(found) == set()
    assert certificate(**keys | {"eta": found.eta_max}).verdict == "certified"
    assert first_unstable(replace(problem, eta=found.eta_max), keys["steps"]) is None


def test_the_verdict_is_of_the_horizon_to_the_step():
    verdicts = [certificate(**SPIKE | {"steps": steps}).verdict for steps in (2309, 2310)]
    assert verdicts == ["certified", "refused"]


@pytest.mark.slow
def test_every_verb_gives_the_paths_verdict():
    assert gateclock.predict("p1", **SPIKE).gate_verdict == "refused"
    result = gateclock.run("p1", "reduced", **SPIKE)
    assert result.verdict == "not-trained" and "step 2,310" in result.notes[0]
    cells = gateclock.sweep("p1", {"eta": [0.01, 0.02, 0.03]}, **SPIKE).cells
    assert cells["gate_verdict"].to_list() == ["seems-stable", "seems-unstable", "refused"]


@pytest.mark.slow
def test_a_registry_does_not_train_a_cell_that_passes_2_on_its_way(tmp_path):
    keys = "\n".join(f"{key} = {value}" for key, value in SPIKE.items())
    (tmp_path / "plan.toml").write_text(f"[tasks.scalar]\n[profiles.p1]\n{keys}\n")
    [cell] = gateclock.seal(tmp_path / "registry", tmp_path / "plan.toml", prove=False).cells
    assert cell.failure.cause == "gate" and "step 2,310" in cell.failure.detail


def test_a_path_whose_bound_gives_out_is_undecided():
    found = certificate(z0=-1e16, steps=10)  # one rounding of z could move the gate's logit by 16
    assert (found.verdict, found.path_criterion, found.paper_criterion) == ("undecided", None, True)
    assert "gave out" in found.reason and failing(found) == set()


def test_a_proof_of_the_clock_changes_nothing_else():
    for keys in SPIKE, TWO_MINIMA | {"steps": 20_000}:
        alone, both = (certificate(**keys, prove=prove).model_dump() for prove in (False, True))
        assert {name for name in alone if alone[name] != both[name]} == {"clock", "inputs", "inputs_sha256"}


def test_a_run_that_is_proved_to_converge_is_followed_no_further():
    watch = PathWatch(gateclock.problem("p1", **TWO_MINIMA), 10**8)
    assert watch.finish().trap and next(watch.legs).first < 50_000
    found = certificate(**TWO_MINIMA, steps=10**8)
    assert (found.verdict, found.converges, found.notes, failing(found)) == ("certified", True, [], set())


def test_a_trap_holds_its_own_fixed_point_and_no_point_beside_it():
    box = certificate(**TWO_MINIMA).fixed_point
    trap = PathWatch(gateclock.problem("p1", **TWO_MINIMA), 250_000).finish().trap
    point, far = np.array([*box.q, *box.memory, box.z], float), 3 * trap.ball.radius

    def holds(x, radius=0.0):
        return trap.holds(x[:1], (x[1], x[2]), x[3], radius)

    assert holds(point) and not holds(point, far)
    assert not any(holds(point + far * step) for step in np.diag([1, 1, 1 / abs(point[0]), 1]))


def test_long_steps_that_leave_the_flows_basin_are_judged_where_they_end():
    keys = {"lambda_q": 0.003, "lambda_z": 0.002, "q0": 3, "z0": -0.4, "beta": 8, "mu": 2, "eta": 0.8}
    by_flow, by_run = certificate(**keys, steps=0), certificate(**keys, steps=20_000)
    assert float(by_run.fixed_point.z) * float(by_flow.fixed_point.z) < 0
    assert (by_flow.verdict, by_run.verdict, by_run.converges) == ("certified", "refused", True)
    assert failing(by_flow) == failing(by_run) == set()
    assert gateclock.predict("p1", **keys, steps=20_000).gate_verdict == "refused"
    cells = gateclock.sweep("p1", {"steps": [20_000]}, **keys).cells
    assert cells["gate_verdict"].to_list() == ["refused"]


@pytest.mark.slow
@pytest.mark.parametrize("steps", [0, 30, 250_000])
def test_a_refusal_with_another_starts_ball_pasted_in_is_caught(steps):
    refused, other = (
        certificate(**TWO_MINIMA | RULE_WINS, steps=steps),
        certificate(**TWO_MINIMA, steps=steps),
    )
    assert (refused.verdict, other.verdict) == ("refused", "certified")
    pasted = ("fixed_point", "lambda_max", "paper_criterion", "unstable", "verdict", "path_criterion")
    story = other.model_dump(include=set(pasted)) | {"eta_max": None, "eta_max_fixed_point": None}
    story["path_proof"] = {"steps": steps, "sharpness": (0, 2.22)}
    assert failing(refused, **story) >= {"path_proof" if steps > 68 else "fixed_point"}
    assert "converges" in failing(refused, **story, converges=True)
    as_version_1 = story | {"version": 1, "path_proof": None, "path_criterion": None}
    assert failing(refused, **as_version_1) == {"fixed_point"}


def test_verify_says_where_the_choice_of_minimum_is_only_estimated_or_not_even_that(tmp_path):
    for lambda_q, words in (1e-3, "beyond the estimate"), (1.7e308, "not even an estimate"):
        path = gateclock.certify("p1", lambda_q=lambda_q, steps=10, out=tmp_path / words).path
        assert any(words in item for item in gateclock.verify(path).not_rechecked)


@pytest.mark.parametrize(
    "keys",
    [
        {"p": 2, "target_scale": 1.4e16, "mu": 1e-11, "lambda_q": 1e-3, "eta": 0.004},
        {"task": "dense", "n": 4, "k": 1, "p": 40, "mu": 273, "lambda_z": 0.84},
        {"task": "dense", "n": 3, "k": 3, "beta": 1.3e-7, "mu": 2.3e7, "target_scale": 6.6e-4},
    ],
)
def test_a_run_whose_state_grows_by_many_orders_is_confirmed(keys):
    assert failing(certificate(**keys, steps=700, prove=True)) == set()


@pytest.mark.slow
def test_each_forged_claim_of_a_path_is_caught():
    refused, stable = certificate(**SPIKE), certificate(**SPIKE | {"eta": 0.01})
    story = {"verdict": "certified", "path_criterion": True}
    assert failing(refused, **story) == {"path_criterion"}
    assert failing(refused, **story, path_proof={"steps": 2310, "sharpness": (0, 99.99999)}) >= {"path_proof"}
    for steps in (2309, 2309), (2311, 2311), (0, 0), (2311, 2309):
        assert failing(refused, path_proof={"steps": 3000, "first_unstable": steps}) == {"path_proof"}
    assert failing(refused, path_proof={"steps": 3000, "first_unstable": (2000, 2500)}) == set()
    assert failing(refused, eta_max=0.02) == {"eta_max"}
    assert failing(refused, converges=True) == {"converges"}

    low, high = stable.path_proof.sharpness
    for bounds in (high, 2 * high), (low / 2, low):
        assert "path_proof" in failing(stable, path_proof={"steps": 3000, "sharpness": bounds})
    assert "path_proof" in failing(stable, path_proof={"steps": 9000, "sharpness": (low, high)})
    assert failing(stable, verdict="refused", path_criterion=False) == {"path_criterion"}
    assert failing(stable, path_criterion=None) == {"verdict"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_random_runs_agree_with_a_simulation_and_verify(seed):
    assert not [
        words
        for words in findings(random_run(seed, 1500), verify=True)
        if "FAULT" in words or "sweep" in words
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_runs_from_any_state_agree_with_a_simulation_and_verify(seed):
    problem = random_problem(seed, in_span=seed % 2, lambda_q=0.01 * (seed % 3), eta=0.02 * (1 + seed))
    found = certify_problem(problem, label="", steps=700, prove=True)
    step = first_unstable(problem, 700)
    assert found.path_proof.first_unstable == (None if step is None else (step, step))
    assert found.path_criterion is (step is None) and failing(found) == set()


@pytest.mark.parametrize("edge", [1.0, 0.995, 0.7, 0.011, 1e-6])
def test_the_search_ends_within_2_percent_of_the_edge(edge):
    assert edge / 1.02 <= largest_passing(lambda eta: eta <= edge, 1.0) <= edge


def test_the_search_recommends_nothing_that_it_has_not_seen_pass():
    assert largest_passing(lambda eta: False, 1.0) is None
