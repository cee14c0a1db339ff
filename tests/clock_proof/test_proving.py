"""The proof as its callers see it."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from clock_proof.exact_run import Exact, precise
from gateclock.certificates.gated.clock.proving import prove_clock, recheck_clock
from gateclock.certificates.gated.clock.records import TIMES, ClockProof
from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated import tasks
from gateclock.models.gated.endpoint import Thresholds, endpoint_of
from gateclock.models.gated.problem import State
from gateclock.models.gated.runs import NAMED, PROFILES
from gateclock.support.errors import InputError
from gateclock.support.files import read_record

DEV = NAMED["dev"].problem(tasks.scalar())
# A run that memorises, waits and takes over within 3,000 stable steps.
QUICK = replace(NAMED["p1"], beta=4.0, z0=-1.5, eta=0.1, lambda_m=0.05, lambda_z=0.1, steps=3000)
SHORT = Thresholds(window=50, min_delay=100, min_tail=50)


def times(proof):
    return [getattr(proof, time) for time in TIMES]


def single(*steps):
    return [None if step is None else (step, step) for step in steps]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p1", (118, 50448, 63405, 64919)),
        ("p2", (120, 47983, 57660, 59611)),
        ("p3", (122, 48601, 57895, 60336)),
    ],
)
def test_the_profiles_on_the_scalar_task(name, expected):
    proof = prove_clock(PROFILES[name].problem(tasks.scalar()), 250_000)
    assert (proof.verdict, proof.category, times(proof)) == ("proved", "genuine", single(*expected))
    assert proof.absent == ("first_unstable",)
    assert proof.radius < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("name", PROFILES)
def test_the_profiles_on_a_dense_teacher(name):
    from gateclock.engines.gated.modal import modal

    problem = PROFILES[name].problem(tasks.dense(472, 36, 0))
    proof, seen = prove_clock(problem, 250_000), endpoint_of(problem, modal(problem, 250_000))
    assert (proof.verdict, proof.category) == ("proved", seen.category)
    assert times(proof) == single(*times(seen))


def test_the_development_point_has_times_but_no_category():
    proof = prove_clock(DEV, 250_000)
    assert times(proof) == single(23, 10089, 12682, 12985)
    assert (proof.verdict, proof.category, proof.first_unstable) == ("undecided", None, (17161, 17161))
    assert 17161 < proof.gave_out_at < 18000
    assert proof.summary().startswith("partly proved")
    assert f"gave out at step {proof.gave_out_at:,}" in proof.summary()
    assert prove_clock(DEV, 17160).absent == ("first_unstable",)
    assert prove_clock(DEV, 17160).category == "genuine"


def with_memory(problem):
    random = np.random.default_rng(0)
    return replace(
        problem, start=State(q=random.normal(size=problem.k), m=random.normal(size=problem.n), z=-1.0)
    )


def with_repeated_rule(task):
    return replace(
        task,
        phi_train=task.phi_train[:, [0, *range(task.phi_train.shape[1])]],
        phi_heldout=task.phi_heldout[:, [0, *range(task.phi_train.shape[1])]],
        theta=None if task.theta is None else np.append(0.0, task.theta),
    )


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(replace(QUICK, lambda_q=0.002).problem(tasks.dense(30, 4, 0)), id="lambda_q"),
        pytest.param(replace(QUICK, lambda_q=0.3).problem(tasks.scalar()), id="no takeover"),
        pytest.param(replace(QUICK, lambda_m=2.0).problem(tasks.sign(30, 4, 0)), id="no memory"),
        pytest.param(replace(QUICK, lambda_m=0.02).problem(tasks.sign(30, 4, 0)), id="out of span"),
        pytest.param(QUICK.problem(with_repeated_rule(tasks.dense(30, 4, 0))), id="rank-deficient"),
        pytest.param(QUICK.problem(tasks.dense(3, 8, 0)), id="n < K"),
        pytest.param(QUICK.problem(tasks.sign(3, 8, 0)), id="n < K, out of span"),
        pytest.param(replace(QUICK, q0=-0.5).problem(tasks.dense(30, 4, 0)), id="q0"),
        pytest.param(with_memory(QUICK.problem(tasks.dense(30, 4, 0))), id="any start"),
    ],
)
def test_the_whole_domain_is_proved(problem):
    proof, seen = (
        prove_clock(problem, QUICK.steps, SHORT),
        endpoint_of(problem, reduced(problem, QUICK.steps), SHORT),
    )
    assert (proof.verdict, proof.category) == ("proved", seen.category)
    assert times(proof) == single(*times(seen))
    assert {time for time in TIMES if getattr(seen, time) is None} == set(proof.absent) - {"first_unstable"}


def test_dependent_rules_out_of_span_leave_r_ref_open_and_say_so():
    problem = replace(QUICK, lambda_m=0.02).problem(with_repeated_rule(tasks.sign(30, 4, 0)))
    proof = prove_clock(problem, QUICK.steps, replace(SHORT, progress=(0.1, 0.2, 0.3)))
    seen = endpoint_of(problem, reduced(problem, QUICK.steps), proof.thresholds)
    assert proof.t10[0] <= seen.t10 <= proof.t10[1]
    assert (proof.verdict, proof.t_mem) == ("undecided", (seen.t_mem, seen.t_mem))
    assert "R_ref" in proof.reason
    assert "its own thresholds" in proof.summary()


def test_a_threshold_inside_the_radius_never_gives_a_wrong_integer():
    problem = QUICK.problem(tasks.dense(6, 2, 0))
    plain = prove_clock(problem, QUICK.steps, SHORT)
    (t_mem, _), *later = times(plain)
    with precise():
        run = list(Exact(problem).run(later[-1][0]))
        ties = [float(1 - run[t].heldout / run[t_mem].heldout) for t, _ in later]
        share = float(run[t_mem].train / run[0].train)
    # One unit in the last place decides whether the exact time is t or t + 1: both must be allowed for.
    for nudge in (1 - 2**-52, 1, 1 + 2**-52):
        proof = prove_clock(problem, QUICK.steps, replace(SHORT, progress=[tie * nudge for tie in ties]))
        assert times(proof)[1:] == [(t, t + 1) for t, _ in later]
        proof = prove_clock(problem, QUICK.steps, replace(SHORT, memorization=share * nudge))
        assert times(proof) == [(t_mem, t_mem + 1), None, None, None]
        assert (proof.verdict, proof.category, proof.absent) == ("undecided", None, ("first_unstable",))
        assert "threshold" in proof.reason
    for nudge, late in ((1 - 1e-8, 0), (1 + 1e-8, 1)):
        proof = prove_clock(problem, QUICK.steps, replace(SHORT, progress=[tie * nudge for tie in ties]))
        assert times(proof)[1:] == single(*(t + late for t, _ in later))


@pytest.mark.parametrize("gap", [3e-6, 4e-6, 5e-6, 6e-6])
def test_a_relapse_within_one_rounding_of_progress_leaves_the_category_open(gap):
    """The rule passes its held-out label, so progress falls back a little from 1. Its bounds are finer
    than the doubles there, and only the moved level keeps the rounding of progress from deciding."""
    problem = replace(NAMED["p1"], z0=4.0, lambda_z=0.0, eta=0.25).problem(tasks.scalar())
    problem = replace(problem, y_heldout=problem.y_heldout * (1 - gap))
    with precise():
        first, *_, last = Exact(problem).run(80)
        tie = float(1 - last.heldout / first.heldout)
    loose = Thresholds(window=2, memorization=2, min_delay=0, min_tail=0, max_width=1)
    for level, category in ((tie - 3e-12, "genuine"), (tie, None), (tie + 3e-12, "test-relapse")):
        assert prove_clock(problem, 80, replace(loose, progress=(0.1, 0.5, level))).category == category


def test_the_least_level_of_progress_is_not_met_at_t_mem():
    problem, thresholds = QUICK.problem(tasks.scalar()), replace(SHORT, progress=(5e-324,) * 3)
    proof = prove_clock(problem, 200, thresholds)
    assert times(proof) == single(*times(endpoint_of(problem, reduced(problem, 200), thresholds)))


def test_a_step_size_on_the_edge_is_not_called_stable_or_unstable():
    # With the gate shut for good, the sharpness is mu + lambda_m less about 1e-14.
    problem = replace(NAMED["p1"], lambda_m=0.25, lambda_z=0.0, eta=1.6).problem(tasks.scalar())
    proof = prove_clock(problem, 5)
    assert (proof.gave_out_at, proof.describe("first_unstable")) == (None, "undecided")


@pytest.mark.parametrize(
    "change",
    [{"eta": 50.0}, {"eta": 1e300}, {"mu": 1e300}, {"beta": 1e300}, {"q0": 1e200}, {"target_scale": 1e300}],
)
def test_divergence_and_overflow_are_undecided(change):
    proof = prove_clock(replace(QUICK, **change).problem(tasks.dense(6, 2, 0)), 1000)
    assert (proof.verdict, proof.category, proof.absent, times(proof)) == ("undecided", None, (), [None] * 4)
    assert f"gave out at step {proof.gave_out_at}" in proof.reason
    assert proof.summary().startswith("no time proved")
    assert ClockProof.model_validate_json(proof.model_dump_json()) == proof


@pytest.mark.parametrize("gate", ["frozen", "decay-only"])
def test_ablations_are_not_applicable(gate):
    problem = replace(DEV, gate=gate)
    proof = prove_clock(problem, 20_000)
    assert (proof.verdict, times(proof), recheck_clock(problem, proof)) == ("not-applicable", [None] * 4, [])
    assert "t90" in recheck_clock(problem, prove_clock(DEV, 20_000))
    assert recheck_clock(DEV, proof) == ["verdict"]


@pytest.mark.parametrize("steps", [-1, 0.5, 10**9])
def test_a_bad_horizon_is_refused(steps):
    with pytest.raises(InputError, match="steps"):
        prove_clock(DEV, steps)


@pytest.mark.parametrize("name", ["dev", "p1"])
def test_a_proof_with_other_roundings_confirms_the_stored_one(name):
    """Reordering rows and rules changes every rounding and no claim, as another machine's LAPACK would."""
    task = tasks.dense(40, 5, 0)
    stored = ClockProof.model_validate_json(prove_clock(NAMED[name].problem(task), 70_000).model_dump_json())
    for seed in range(3):
        random = np.random.default_rng(seed)
        rows, rules = random.permutation(40), random.permutation(5)
        other = replace(
            task,
            phi_train=task.phi_train[rows][:, rules],
            y_train=task.y_train[rows],
            phi_heldout=task.phi_heldout[:, rules],
            theta=task.theta[rules],
        )
        assert recheck_clock(NAMED[name].problem(other), stored) == []


@pytest.mark.parametrize(
    ("field", "value", "caught"),
    [
        ("t_mem", (24, 30), "t_mem"),
        ("t90", (12984, 12984), "t90"),
        ("t90", (12986, 12984), "t90"),
        ("category", "genuine", "category"),
        ("verdict", "proved", "verdict"),
        ("absent", ("t10",), "absent"),
        ("first_unstable", (17162, 17162), "first_unstable"),
        ("sharpness", (0.0, 20.0), "sharpness"),
        ("gave_out_at", None, "sharpness"),
        ("steps", 13_000, "t90"),
        ("thresholds", Thresholds(memorization=0.02), "t_mem"),
    ],
)
def test_a_false_claim_is_caught(field, value, caught):
    assert caught in recheck_clock(DEV, prove_clock(DEV, 20_000).model_copy(update={field: value}))


def test_a_weaker_claim_is_supported_and_a_stronger_is_not():
    proof = prove_clock(DEV, 20_000)
    weaker = proof.model_copy(update={"t90": (12_000, 13_000), "t10": None, "sharpness": None})
    assert proof.unsupported(proof) == proof.unsupported(weaker) == []
    assert weaker.unsupported(proof) == ["t10", "t90", "sharpness"]


def test_memory_does_not_grow_with_the_horizon():
    problem, peaks = NAMED["p1"].problem(tasks.scalar()), []
    prove_clock(problem, 0)
    for steps in (20_000, 400_000):
        tracemalloc.start()
        prove_clock(problem, steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 400_000  # under one byte a step


def test_the_stored_sample_opens_and_is_confirmed():
    stored = read_record(Path(__file__).parents[1] / "formats" / "clock-proof-1.json", ClockProof)
    assert (stored.t90, recheck_clock(DEV, stored)) == ((12985, 12985), [])


def test_reading_a_record_needs_no_compiler(python):
    code = "import sys, gateclock.certificates.gated.clock.records; sys.exit('numba' in sys.modules)"
    assert python("-c", code).code == 0
