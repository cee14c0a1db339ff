"""The check catches every faulty engine, for its own defect, and passes every correct one."""

from dataclasses import replace

import pytest
from sampling import one_in

import gateclock
from catalogue import CORRECT, FAULTY, false_claims, kernel_faults
from gateclock.properties.gated.model import MODEL

pytestmark = pytest.mark.slow

# Where a fault is expected to show. That property goes first, which changes the time and not the cases:
# each property draws from a stream of its own. `make mutation` keeps the default order.
LOOK_FIRST = {
    "whole-run": {*kernel_faults.TIME, "gradients_never_cleared", "rare_race_loses_an_update"},
    "single-step": {"no_steps_means_one", "large_risk_called_divergence"},
    "named-runs": {"step_counter_wraps_at_16_bits"},
    "divergence": {*kernel_faults.DIVERGENCE, "raises_on_divergence"},
    "heldout-invariance": {"heldout_overflow_poisons_training", "deterministic_with_last_bit_noise"},
    "row-order": {"features_cached_on_their_gram_matrix"},
    "repeated-calls": {*kernel_faults.CALLS},
    "batch": {*false_claims.FALSE_BATCHES},
    "decay-only-gate": {*false_claims.FALSE_ABLATIONS},
    "frozen-gate": {*false_claims.FALSE_ABLATIONS},
}


def checked(name, *, explain=False):
    properties = sorted(MODEL.properties, key=lambda prop: name not in LOOK_FIRST.get(prop.name, ()))
    model = replace(MODEL, properties=properties)
    return gateclock.check(FAULTY[name](), model=model, fail_fast=True, explain=explain)


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_engine_fails(name):
    report = checked(name)
    assert report.verdict == "fail"
    # An engine that only raised would be a slip in the catalogue, not a fault that was caught.
    assert (report.failures[0].kind == "exception") == name.startswith("raises_"), report.failures[0].message


@pytest.mark.parametrize("name", ["remainder_of_8_rows_dropped", "heldout_rows_past_1024_dropped"])
def test_a_lost_tile_is_not_blamed_on_float32(name):
    assert "float32" not in (checked(name, explain=True).failures[0].cause or "")


@pytest.mark.parametrize("name", one_in(4, CORRECT))
def test_a_correct_engine_passes(name):
    report = gateclock.check(CORRECT[name]())
    assert report.verdict == "pass", report
