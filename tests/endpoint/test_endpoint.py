"""The endpoint against a naive reading of its definition, and each category and boundary by hand."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from gateclock import InputError, Trace
from gateclock.engines.gated.modal import modal
from gateclock.models.gated import tasks
from gateclock.models.gated.endpoint import (
    CATEGORIES,
    PAPER,
    Thresholds,
    endpoint,
    endpoint_of,
    read_tally,
    scales_of,
)
from gateclock.models.gated.endpoint_kernels import observe_block, observe_rows
from gateclock.models.gated.endpoint_tally import new_tallies
from gateclock.models.gated.runs import Run
from gateclock.support.lanes import width


def naive(steps, train, heldout, reference, limits):
    """Section 6 word for word, in quadratic time, with Y_T = 1."""
    end, window = steps[-1], limits.window

    def first_start(holds, earliest):
        for start in steps:
            inside = [ok for step, ok in zip(steps, holds, strict=True) if start <= step < start + window]
            if earliest <= start and start + window - 1 <= end and all(inside):
                return start
        return None

    def lapse(holds, time):
        return next((step for step, ok in zip(steps, holds, strict=True) if step >= time and not ok), None)

    found = dict.fromkeys(["t10", "t50", "t90", "d", "w", "train_relapse", "test_relapse"])
    found["nonfinite"] = lapse([math.isfinite(a + b) for a, b in zip(train, heldout, strict=True)], 0)
    memorized = [math.isfinite(risk) and risk <= limits.memorization for risk in train]
    t_mem = found["t_mem"] = first_start(memorized, 0)
    if t_mem is not None:
        found["train_relapse"] = lapse(memorized, t_mem)
        e_mem = heldout[steps.index(t_mem)]
        if math.isfinite(e_mem) and e_mem > reference:
            for name, level in zip(["t10", "t50", "t90"], limits.progress, strict=True):
                holds = [math.isfinite(r) and (e_mem - r) / (e_mem - reference) >= level for r in heldout]
                found[name] = first_start(holds, t_mem)
    t90 = found["t90"]
    if t90 is not None:
        found |= {"test_relapse": lapse(holds, t90), "d": t90 - t_mem}
        found["w"] = (t90 - found["t10"]) / found["d"]

    def category():
        if found["nonfinite"] is not None:
            return "nonfinite"
        if t_mem is None:
            return "no-stable-memorization"
        if found["train_relapse"] is not None:
            return "train-relapse"
        if t90 is None:
            return "no-stable-t90"
        if end - t90 < max(limits.min_tail, math.ceil(0.25 * t90)):
            return "insufficient-tail"
        if found["test_relapse"] is not None:
            return "test-relapse"
        if found["d"] < max(limits.min_delay, t_mem):
            return "not-delayed"
        return "not-sudden" if found["w"] > limits.max_width else "genuine"

    return found | {"category": category()}


@st.composite
def logs(draw, sparse=True):
    """Grokking curves in miniature, with values on the thresholds and a few stretches spoilt."""
    lengths = [draw(st.integers(0, most)) for most in (5, 20, 4, 4, 25)]
    train = [1.0] * lengths[0] + [0.005] * (sum(lengths[1:]) + 1)
    heldout = [risk for risk, rows in zip([1, 1, 0.8, 0.4, 0.05], lengths, strict=True) for _ in range(rows)]
    heldout.append(0.05)
    odd = [0, 0.01, 0.02, 0.1, 0.11, 0.5, 0.9, 1, 2, -1e-18, math.nan, math.inf, -math.inf]
    for _ in range(draw(st.integers(0, 3))):
        curve, start = draw(st.sampled_from([train, heldout])), draw(st.integers(0, len(train) - 1))
        stop = min(start + draw(st.sampled_from([1, 2, 6, 60])), len(train))
        curve[start:stop] = [draw(st.sampled_from(odd))] * (stop - start)
    gaps = st.sampled_from([1, 1, 2, 7]) if sparse and draw(st.booleans()) else st.just(1)
    steps = (np.cumsum(draw(st.lists(gaps, min_size=len(train), max_size=len(train)))) - 1).tolist()
    limits = Thresholds(window=draw(st.integers(1, 6)), min_delay=5, min_tail=4)
    return steps, train, heldout, draw(st.sampled_from([0.0, 0.0, 0.0, 0.05, 1.0])), limits


def ours(steps, train, heldout, reference, limits):
    return endpoint(train, heldout, y_power=1, reference_risk=reference, steps=steps, thresholds=limits)


@pytest.mark.slow
@settings(max_examples=600)
@given(logs())
def test_the_endpoint_is_the_naive_reading(log):
    found, expected = ours(*log), naive(*log)
    assert {key: getattr(found, key) for key in expected} == expected
    json.dumps(found.to_json(), allow_nan=False)
    holds = {criterion.name: criterion.holds for criterion in found.criteria}
    assert holds["memorized"] == (found.t_mem is not None)
    assert holds["generalized"] == (None if found.t_mem is None else found.t90 is not None)
    assert holds["no_train_relapse"] == (None if found.t_mem is None else found.train_relapse is None)
    assert holds["no_test_relapse"] == (None if found.t90 is None else found.test_relapse is None)


@pytest.mark.parametrize("category", CATEGORIES[1:])
def test_the_drawn_logs_reach_every_category(category):
    search = settings(max_examples=1000, phases=["generate"])
    assert ours(*find(logs(), lambda log: naive(*log)["category"] == category, settings=search)).criteria


def row_by_row(steps, train, heldout, reference, limits):
    tally, levels = new_tallies(1)[0], limits.levels(1.0, reference)
    observe_rows(tally, levels, np.array(steps), np.array(train, float), np.array(heldout, float))
    return read_tally(tally, levels, int(steps[-1]), limits)


@settings(max_examples=400)
@given(logs(), st.integers(0, 2**32), st.sampled_from([0, 0.3]))
def test_skipping_rows_changes_no_margin(log, seed, noise):
    steps, train, heldout, *scales = log
    curves = np.array([train, heldout]) * (
        1 + noise * np.random.default_rng(seed).uniform(-1, 1, (2, len(steps)))
    )
    assert ours(steps, *curves, *scales) == row_by_row(steps, *curves, *scales)


def test_a_long_noisy_log_gives_what_its_rows_give():
    steps = np.arange(200_000) * 3
    noise = np.random.default_rng(0).uniform(0.5, 1.5, (2, len(steps)))
    train, heldout = noise * [np.where(steps < 300_000, 0.01, 0.001), np.interp(steps, [4e5, 5e5], [1, 0.01])]
    log = steps, train, heldout, 0.0, Thresholds()
    assert ours(*log).t90 is not None
    assert ours(*log) == row_by_row(*log)


def test_the_endpoint_of_a_smooth_log_needs_no_compiler(python):
    script = """
import sys, numpy as np, gateclock
step = np.arange(300_000)
found = gateclock.classify({"step": step, "train_loss": 0.9**step, "val_loss": 1.0 * (step < 5000)})
print(found.category, found.t90, "numba" in sys.modules)
"""
    assert python("-c", script).out == "genuine 5000 False\n"


@pytest.mark.slow
@settings(max_examples=400)
@given(logs(sparse=False), st.integers(1, 12))
def test_blocks_give_what_rows_give(log, rows):
    steps, train, heldout, reference, limits = log
    tallies, levels = new_tallies(1), limits.levels(1.0, reference)
    for first in range(0, len(steps), rows):
        block = [np.array(curve[first : first + rows], float) for curve in (train, heldout)]
        observe_block(tallies, levels, first, len(block[0]), *block, width(1))
    assert read_tally(tallies[0], levels, steps[-1], limits) == ours(*log)


def shaped(t_mem=100, t10=3900, t90=4100, steps=6000, train=(), heldout=()):
    """A genuine curve under the paper's thresholds, with some entries then replaced."""
    t = np.arange(steps + 1)
    curves = np.where(t < t_mem, 1.0, 0.001), np.select([t < t10, t < t90], [1.0, 0.7], 0.01)
    for curve, changes in zip(curves, (train, heldout), strict=True):
        for step, risk in dict(changes).items():
            curve[step] = risk
    return endpoint(*curves, y_power=1)


ABOVE = np.nextafter(0.01, 1)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (
            {},
            {
                "category": "genuine",
                "t_mem": 100,
                "t10": 3900,
                "t50": 4100,
                "t90": 4100,
                "d": 4000,
                "w": 0.05,
            },
        ),
        ({"heldout": {6000: math.nan}}, {"category": "nonfinite", "nonfinite": 6000, "t90": 4100}),
        ({"train": {0: math.inf}}, {"category": "nonfinite", "nonfinite": 0, "t_mem": 100}),
        ({"steps": 598}, {"category": "no-stable-memorization", "t_mem": None}),
        ({"steps": 599}, {"category": "no-stable-t90", "t_mem": 100, "t10": None}),
        ({"train": {599: ABOVE}}, {"category": "genuine", "t_mem": 600}),
        ({"train": {600: ABOVE}}, {"category": "train-relapse", "train_relapse": 600, "t90": 4100}),
        ({"train": {600: 0.01}}, {"category": "genuine", "t_mem": 100}),
        ({"steps": 4598}, {"category": "no-stable-t90", "t10": 3900, "t90": None, "w": None}),
        ({"steps": 4599}, {"category": "insufficient-tail", "t90": 4100}),
        ({"heldout": {100: 0.0}}, {"category": "no-stable-t90", "t10": None}),
        ({"t90": 4101, "steps": 4101 + 1025}, {"category": "insufficient-tail"}),
        ({"t90": 4101, "steps": 4101 + 1026}, {"category": "genuine"}),
        ({"t10": 1200, "t90": 1200, "steps": 1699}, {"category": "insufficient-tail"}),
        ({"t10": 1200, "t90": 1200, "steps": 1700}, {"category": "genuine", "w": 0}),
        ({"heldout": {4599: 0.11}}, {"category": "genuine", "t90": 4600}),
        ({"heldout": {4600: 0.11}}, {"category": "test-relapse", "test_relapse": 4600, "t90": 4100}),
        ({"heldout": {4600: 0.1}}, {"category": "genuine"}),
        ({"t10": 1099, "t90": 1099}, {"category": "not-delayed", "d": 999}),
        ({"t10": 1100, "t90": 1100}, {"category": "genuine", "d": 1000}),
        ({"t_mem": 2051}, {"category": "not-delayed", "d": 2049}),
        ({"t_mem": 2050}, {"category": "genuine", "d": 2050}),
        ({"t10": 3099}, {"category": "not-sudden"}),
        ({"t10": 3100}, {"category": "genuine", "w": 0.25}),
    ],
)
def test_each_boundary(shape, expected):
    found = shaped(**shape)
    assert {key: getattr(found, key) for key in expected} == expected


def test_every_criterion_has_its_margin_whatever_the_category():
    found = shaped(t10=2100, train={5000: 0.03}, heldout={5500: 0.04})
    assert found.category == "train-relapse"
    assert {criterion.name: criterion.margin for criterion in found.criteria} == pytest.approx(
        {
            "finite": 0,
            "memorized": 4900 - 500,
            "no_train_relapse": -0.02,
            "generalized": 1901 - 500,
            "tail": 1900 - 1025,
            "no_test_relapse": 0.06,
            "delayed": 3000,
            "sudden": -0.25,
        }
    )
    assert str(found).count("FAILS") == 2


def test_a_window_is_steps_and_not_rows():
    def t_mem(steps):
        return endpoint([1, 0, 0, 1], [1] * 4, y_power=1, steps=steps).t_mem

    assert (t_mem([0, 100, 200, 599]), t_mem([0, 100, 200, 600])) == (None, 100)


def test_a_trace_of_the_wrong_shape_is_invalid():
    problem = Run().problem(tasks.scalar())
    trace = modal(problem, 700)
    assert endpoint_of(problem, trace).t_mem == 118
    empty = Trace(train_risk=[], heldout_risk=[], final=trace.final)
    for broken in (None, empty, replace(trace, heldout_risk=trace.heldout_risk[1:])):
        assert endpoint_of(problem, broken).category == "invalid"


def test_the_reference_risk_is_the_floor_of_every_rule_vector():
    assert scales_of(Run().problem(tasks.dense(30, 4, 0)))[1] == 0
    line = replace(tasks.sign(3, 1, 0), phi_heldout=np.ones((3, 1)), y_heldout=np.array([1.0, 1.0, -1.0]))
    problem = Run().problem(line)
    assert scales_of(problem) == pytest.approx((1, 8 / 9))
    assert modal(problem, 100_000).heldout_risk.min() >= 8 / 9 - 1e-15


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"train_risk": [], "heldout_risk": []}, "no rows"),
        ({"heldout_risk": [1.0]}, "heldout_risk has shape"),
        ({"steps": [3, 3]}, "must rise"),
        ({"steps": [0, 0.5]}, "whole numbers"),
        ({"steps": [-1, 0]}, "whole numbers"),
        ({"y_power": math.nan}, "y_power"),
    ],
)
def test_bad_curves_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        endpoint(**{"train_risk": [1, 1], "heldout_risk": [1, 1], "y_power": 1} | arguments)


@pytest.mark.parametrize("change", [{"window": 0}, {"window": 10**30}, {"progress": (0.5, 0.1, 0.9)}])
def test_bad_thresholds_are_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(PAPER, **change)
