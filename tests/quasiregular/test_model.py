"""Problems, experiments and the depth."""

from dataclasses import replace

import numpy as np
import pytest

from gateclock import InputError
from gateclock.models.quasiregular.problem import read_trace
from gateclock.quasiregular import Experiment, Problem, Trace, depth, depth_interval, seed_depths
from gateclock.support.trees import first_difference, from_plain, to_plain

SMALL = Experiment(n=6, h=50, widths=(2, 3)).problem()


@pytest.mark.parametrize(
    ("name", "at_a_quarter"), [("main", 1), ("f1", 0.7), ("f2", 1 + 0.6 * np.exp(-1 / 8)), ("f3", -1 / 16)]
)
def test_regularities(name, at_a_quarter):
    assert Experiment(regularity=name, h=101).problem().f_heldout[25] == pytest.approx(at_a_quarter)


def test_the_papers_setting():
    problem = Experiment().problem()
    assert (problem.n, problem.h, problem.widths) == (256, 2000, (128, 128))
    assert (problem.exceptional.sum(), problem.interior.sum()) == (300, 180)
    assert problem.y_heldout - problem.f_heldout == pytest.approx(0.8 * problem.exceptional)
    reach = [np.abs(layer).max() for layer in problem.start.weights[:5]]
    assert reach == pytest.approx([1, 1, *[128**-0.5] * 3], rel=0.1)


@pytest.mark.parametrize(("share", "count"), [(0, 0), (0.025, 6), (0.15, 38), (0.4, 102), (1, 256)])
def test_a_counted_prevalence_is_exact_and_the_rest_is_uniform(share, count):
    problem = Experiment(regularity=np.zeros_like, prevalence=share, draw="count").problem(3)
    x, exceptional = problem.x_train, problem.y_train == 0.8
    assert exceptional.sum() == count
    assert (exceptional == ((x > 0.55) & (x < 0.7))).all() and 0 <= x.min() <= x.max() <= 1
    assert (x > 0.7).sum() == pytest.approx((256 - count) * 0.3 / 0.85, abs=25)


def test_a_prevalence_is_each_points_probability():
    def counts(share, seeds):
        experiment = Experiment(regularity=np.zeros_like, prevalence=share, h=50, widths=(1, 1))
        return np.array([(experiment.problem(seed).y_train == 0.8).sum() for seed in range(seeds)])

    # The count is binomial. Each tolerance is four standard errors of 400 draws.
    drawn, spread = counts(0.1, 400), (256 * 0.1 * 0.9) ** 0.5
    assert drawn.mean() == pytest.approx(25.6, abs=4 * spread / 400**0.5)
    assert drawn.std() == pytest.approx(spread, abs=4 * spread / 800**0.5)
    assert set(counts(0, 3)) == {0} and set(counts(1, 3)) == {256}


def test_seeds_are_fresh_and_the_control_is_paired():
    main, control = Experiment().problem(1), Experiment(c=0).problem(1)
    assert first_difference(main, Experiment().problem(1)) is None
    assert (
        first_difference(main, control) == "y_train" and first_difference(main.start, control.start) is None
    )
    other = Experiment().problem(2)
    assert first_difference(main, other) == "x_train" and first_difference(main.start, other.start)


def test_a_problem_is_plain_data():
    assert first_difference(from_plain(Problem, to_plain(SMALL), "problem"), SMALL) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"regularity": "f4"}, "unknown regularity"),
        ({"regularity": lambda x: 1.0}, r"regularity\(x\) has shape"),
        ({"draw": "counts"}, "unknown draw 'counts'; did you mean 'count'"),
        ({"prevalence": 15}, "at most 1"),
        ({"region": (0.7, 0.55)}, "region must be"),
        ({"region": (0.1, 0.2)}, "interior must be"),
        ({"h": 3}, "no held-out point is marked in exceptional"),
        ({"widths": (128, 10**6)}, "above the limit"),
        ({"n": 10**9}, "above the limit"),
    ],
)
def test_bad_experiments(settings, message):
    with pytest.raises(InputError, match=message):
        Experiment(**settings).problem()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beta2": 1.0}, "beta2 must be below 1"),
        ({"epsilon": 0}, "epsilon must be above 0"),
        ({"y_train": np.zeros((6, 1))}, "y_train has shape"),
        ({"interior": np.arange(50)}, "True or False"),
        ({"exceptional": np.ones(50, bool)}, "no regular risk"),
        ({"start": replace(SMALL.start, count=-1)}, "start.count"),
        ({"start": replace(SMALL.start, m=SMALL.start.m[:5])}, "start.m must be six arrays"),
        ({"start": replace(SMALL.start, v=SMALL.start.weights)}, "cannot be negative"),
        (
            {"start": replace(SMALL.start, m=SMALL.start.m._replace(w2=np.zeros((2, 3))))},
            r"start.m.w2 has shape",
        ),
    ],
)
def test_bad_problems(changes, message):
    with pytest.raises(InputError, match=message):
        replace(SMALL, **changes)


def test_a_malformed_result_is_named():
    one, two = np.zeros(1), np.zeros(2)
    trace = Trace(train_risk=two, regular_risk=two, exceptional_risk=two, offset=one, final=SMALL.start)
    with pytest.raises(InputError, match="offset has shape"):
        read_trace(trace, SMALL, 1)
    with pytest.raises(InputError, match="the result is dict"):
        read_trace({}, SMALL, 1)


def plateaus(*levels):
    return np.repeat(levels, 100)


def test_depth_is_the_largest_fall_and_the_earliest_on_ties():
    found = depth(plateaus(0.25, 0.75, 0.25, 1.0, 0.5, 0.625))
    assert (found.depth, found.peak, found.trough) == (0.5, 0.75, 0.25)
    assert (found.peak_epoch, found.trough_epoch) == (110, 210)
    assert depth(np.linspace(0, 1, 300)).depth == 0


def test_depth_skips_the_burn_in_smooths_spikes_and_averages_seeds_first():
    curve = plateaus(0.5, 0.5)
    curve[49], curve[150] = 9, 0.5 - 0.21
    assert depth(curve).depth == pytest.approx(0.01)
    assert depth([plateaus(1, 0, 1), plateaus(0, 1, 0)]).depth == 0


def test_seed_depths_keep_the_falls_that_the_mean_curve_hides():
    curves = [plateaus(1, 0, 1), plateaus(0, 1, 0.5)]
    assert list(seed_depths(curves)) == [1, 0.5] and depth(curves).depth == 0
    noisy = np.random.default_rng(0).random((3, 99))
    options = {"burn_in": 10, "window": 3}
    assert seed_depths(noisy, **options) == pytest.approx([depth(row, **options).depth for row in noisy])


def test_the_interval_is_that_of_a_mean_when_seeds_share_a_shape():
    falls = np.random.default_rng(0).normal(0.3, 0.05, 50)
    low, high = depth_interval([plateaus(fall, 0) for fall in falls])
    error = 1.96 * falls.std() / 50**0.5
    assert (low, high) == pytest.approx((falls.mean() - error, falls.mean() + error), abs=error / 8)
    assert depth_interval(plateaus(1, 0)) is None


@pytest.mark.parametrize(
    ("offsets", "options", "message"),
    [
        (np.zeros(60), {}, "at least 71 epochs"),
        (np.zeros(99), {"window": 4}, "odd"),
        ([np.nan] * 99, {}, "not a finite"),
        ([[0] * 99, [0] * 98], {}, "not an array of numbers"),
    ],
)
def test_bad_curves(offsets, options, message):
    with pytest.raises(InputError, match=message):
        depth(offsets, **options)
