"""The fast engine's shortcuts, against what they stand for."""

from dataclasses import replace
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

from gateclock import Unsupported
from gateclock.engines.quasiregular import heldout_scores, kernels
from gateclock.engines.quasiregular.backprop import backprop
from gateclock.engines.quasiregular.exact import exact
from gateclock.engines.quasiregular.network import Flat
from gateclock.models.quasiregular.problem import read_trace
from gateclock.properties.quasiregular.agreement import against_reference, is_decided
from gateclock.properties.trial import Rounding, Trial
from gateclock.quasiregular import Experiment, Weights

from .trainers import Trainer

PRECISIONS = ["float64", "float32"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_tanh_is_within_six_units_relatively(precision):
    x = np.concatenate([np.linspace(-25, 25, 2000), np.logspace(-30, 30, 200)]).astype(precision)
    got = x[None].copy()
    kernels.activate(got)
    with mpmath.workprec(100):
        worst = max(abs(float(ours) / mpmath.tanh(float(at)) - 1) for ours, at in zip(got[0], x, strict=True))
    assert worst <= 6 * Rounding.of(precision).unit
    special = np.array([[np.nan, -np.inf, 0]], precision)
    kernels.activate(special)
    np.testing.assert_allclose(special, [[np.nan, -1, 0]], rtol=4 * Rounding.of(precision).unit)


def scored(problem, precision="float64"):
    scorer = heldout_scores.Scorer(
        problem, Flat(np.concatenate(problem.start.weights, axis=None, dtype=precision), problem.widths)
    )
    scorer()
    return scorer


def direct(problem):
    return Trainer().forward(problem.start.weights, problem.x_heldout)[2][:, 0]


@pytest.fixture(scope="module")
def trained():
    problem = Experiment(regularity="f2").problem()
    return replace(problem, start=backprop(problem, 1200, precision="float32").final)


@pytest.mark.slow
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_trained_network_is_interpolated_to_rounding_from_few_points(trained, precision):
    scorer, weights = scored(trained, precision), trained.start.weights
    assert len(scorer.passes.x) < trained.h / 4
    assert (
        np.abs(scorer.output - direct(trained)).max()
        < 32 * Rounding.of(precision).unit * abs(weights.w3).sum()
    )


def test_without_its_check_the_interpolant_would_be_wrong(trained, monkeypatch):
    monkeypatch.setattr(heldout_scores, "_limits", lambda *_: (np.inf, np.inf))
    assert np.abs(scored(trained).output - direct(trained)).max() > 1e-3


def test_a_spike_between_the_nodes_is_found():
    problem = Experiment(widths=(2, 1)).problem()
    at, steep = problem.x_heldout[1001], 1e6
    spike = Weights([[steep], [steep]], [20 - steep * at, -20 - steep * at], [[1, -1]], [0], [[1]], [0])
    problem = replace(problem, start=replace(problem.start, weights=spike))
    assert np.flatnonzero(direct(problem) > 1e-9).tolist() == [1001]
    assert scored(problem).output == pytest.approx(direct(problem), abs=1e-9)


def test_a_run_that_overflows_ends_and_is_not_finite():
    problem = replace(Experiment(n=5, h=200, widths=(2, 3)).problem(), eta=1e300)
    with np.errstate(all="ignore"):
        assert not np.isfinite(backprop(problem, 5).regular_risk[-1])


@pytest.mark.slow
def test_the_papers_task_agrees_with_direct_scoring_to_epoch_300():
    problem = Experiment(h=200, widths=(24, 24)).problem()

    def direct_scoring(problem, steps):
        return read_trace(Trainer().engine()(problem, steps), problem, steps)

    trial = Trial(SimpleNamespace(run=backprop), direct_scoring, Rounding.of("float64"), estimated=True)
    _, _, bounds = against_reference(trial, problem, 300)
    assert is_decided(bounds) and trial.comparisons and not trial.first_mismatch()


def test_the_referee_declines_large_work():
    with pytest.raises(Unsupported):
        exact(Experiment().problem(), 1)
