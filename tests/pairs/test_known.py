"""A sample of the scored pairs, as a guard. `make mutation` scores them all."""

import pytest
from sampling import one_in

import gateclock
from pairs.known import ENTRIES

# Each once blamed a correct candidate, or needs a rule of its own.
CORRECT = [
    "causal-attention-fused-float32",
    "cross-entropy-logsumexp-bfloat16",
    "dropout-scaled-last-float32",
    "lstm-unrolled-float32",
    "adamw-by-hand-bfloat16",
    "rotary-complex-product-float32",
]
SAMPLE = [
    one
    for one in ENTRIES
    if one.name in CORRECT or not (one.correct or one.slow or "transformer" in one.name)
]


@pytest.mark.slow
@pytest.mark.parametrize("entry", one_in(4, SAMPLE), ids=lambda entry: entry.name)
def test_the_verdict_is_right(entry):
    sides = {"reference": entry.reference, "inputs": entry.inputs, "precision": entry.precision}
    report = gateclock.check(entry.candidate, **sides, seed=1, fail_fast=True, explain=False)
    assert report.verdict == ("pass" if entry.correct else "fail"), str(report)


def test_the_sample_is_whole():
    assert set(CORRECT) <= {entry.name for entry in SAMPLE}
