"""Correct engines pass, and every planted fault fails."""

from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from sampling import one_in

import gateclock
from gateclock.engines.quasiregular.autograd import autograd
from gateclock.engines.quasiregular.backprop import backprop_float32
from gateclock.properties.quasiregular.model import MODEL

from .trainers import CORRECT, FAULTS, FINE_FAULTS, Trainer

ALL_FAULTS = FAULTS | FINE_FAULTS
# No single step shows these, so the single steps are not waited for.
LATEST = "weights through float32 at step 1024"
WITHIN_A_RUN = "count stuck within a call", "moments lost after a block", LATEST


def check(engine, properties=MODEL.properties, **options):
    options = {"fail_fast": True, "explain": False} | options
    return gateclock.check(engine, model=replace(MODEL, properties=properties), **options)


def only(*names):
    return [prop for prop in MODEL.properties if prop.name in names or not names]


def properties_for(fault):
    return only("whole-run") if fault in WITHIN_A_RUN else MODEL.properties


def first_cases(count, *names):
    """The start of each plan, which leaves out the costly shapes and the longest run."""
    return [
        replace(
            prop,
            examples=min(prop.examples, 1),
            planned=lambda random, prop=prop: islice(prop.planned(random), count),
        )
        for prop in only(*names)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("engine", [*CORRECT.values(), backprop_float32], ids=[*CORRECT, "backprop-float32"])
def test_correct_variants_pass(engine):
    assert check(engine, first_cases(25), seed=1).verdict == "pass"


@pytest.mark.slow
def test_the_least_accurate_correct_variant_passes_the_whole_check():
    assert check(CORRECT["other formulas, float32"], seed=2).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["fused", "foreach"])
def test_torchs_other_paths_pass(path):
    properties = first_cases(12, "single-step", "whole-run", "resuming")
    assert check(partial(autograd, **{path: True}), properties).verdict == "pass"


@pytest.mark.slow
def test_optaxs_adam_passes_and_its_nadam_does_not():
    import optax

    from .third_party import optax_engine

    properties = first_cases(12, "single-step", "resuming")
    assert check(optax_engine(optax.adam), properties).verdict == "pass"
    assert check(optax_engine(optax.nadam), properties).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * (name == LATEST)) for name in ALL_FAULTS]
)
def test_planted_faults_fail(name):
    assert check(ALL_FAULTS[name].engine(), properties_for(name), seed=len(name)).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("name", one_in(4, FAULTS))
def test_planted_faults_fail_in_float32(name):
    engine = replace(FAULTS[name], dtype=np.float32).engine(precision="float32")
    assert check(engine, properties_for(name)).verdict == "fail"


def writes_to_its_problem(problem, trace):
    problem.start.m.w2[:] = trace.final.m[2]
    return trace


@pytest.mark.parametrize(
    ("name", "trainer"),
    [
        ("referee", FAULTS["gradient halved"]),
        ("repeated-calls", Trainer(before=lambda p, seen={}: replace(p, eta=seen.setdefault(0, p.eta)))),
        ("untouched", Trainer(after=writes_to_its_problem)),
        ("heldout-invariance", FAULTS["held-out leak"]),
        ("resuming", FAULTS["moments lost on resume"]),
        ("resuming", FAULTS["count restarts"]),
        ("unit-order", Trainer(slope=lambda h: (1 - h * h) * (np.arange(h.shape[1]) > 0))),
        ("row-order", Trainer(outer=lambda r: 2 * r / len(r) * (np.arange(len(r)) > 0)[:, None])),
    ],
)
def test_each_property_can_fail_alone(name, trainer):
    assert [failure.property for failure in check(trainer.engine(), only(name)).failures] == [name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("epsilon inside the root", "epsilon is inside the square root"),
        ("epsilon before the correction", "epsilon is added before the bias correction"),
        ("epsilon as a floor", "the moments are right, but the update made from them is not"),
        ("beta2 is 0.99", "beta2 is 0.99, whatever is asked"),
        ("count restarts", "the bias correction ignores start.count"),
        ("moments lost on resume", "the moments in start are ignored"),
        ("gradient summed", "the gradient is a sum, not a mean"),
        ("offset from the target", "the step is right, but the scoring of offset is wrong"),
        ("count stuck within a call", "one step is right, but 2 in one call are not"),
    ],
)
def test_a_failure_is_shrunk_and_explained(name, cause):
    (failure,) = check(
        FAULTS[name].engine(), first_cases(1, "single-step", "whole-run"), explain=True
    ).failures
    assert failure.cause.startswith(cause)
    assert failure.case.problem["x_train"]["shape"][0] <= 2
    # The shrinker makes few noisy runs. What is reported has had them all, as a replay has.
    assert gateclock.replay(failure.case, FAULTS[name].engine()).failure.gap == failure.gap


def test_a_saved_case_replays(tmp_path):
    faulty = FAULTS["no bias correction"].engine()
    (failure,) = check(faulty, out=tmp_path).failures
    assert gateclock.replay(failure.case, faulty).verdict == "fail"
    (path,) = (tmp_path / "cases").iterdir()
    assert gateclock.replay(path, Trainer().engine()).verdict == "pass"


def test_a_case_saved_under_the_derived_bounds_replays():
    path = Path(__file__).parents[1] / "formats" / "case-2-quasiregular.json"
    assert gateclock.replay(path, FAULTS["no bias correction"].engine()).verdict == "fail"
    assert gateclock.replay(path, Trainer().engine()).verdict == "pass"


def test_the_report_says_that_no_certificate_applies():
    report = check(Trainer().engine(), only("resuming"))
    assert "no step-size certificate applies to Adam" in str(report) and not report.certificates
