"""The bounds hold for the worst that they promise to cover, and stop where they cannot."""

from dataclasses import replace

import numpy as np
import pytest

from gateclock.engines.quasiregular.exact import exact
from gateclock.properties.quasiregular import cases, slips
from gateclock.properties.quasiregular.bounds import RUNS, allowance
from gateclock.properties.trial import Rounding

from .trainers import OTHER_FORMULAS, Trainer

DOUBLE = Rounding.of("float64")


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_one_engines_share_covers_its_distance_from_the_referee(precision):
    engine = replace(OTHER_FORMULAS, dtype=np.dtype(precision).type).engine()
    for case in cases.runs([(cases.LEAST, 1)]).planned(np.random.default_rng(1), 60):
        gaps = np.abs(
            slips.packed(engine(case.problem, 1).final) - slips.packed(exact(case.problem, 1).final)
        )
        assert (gaps <= allowance(case.problem, 1, Rounding.of(precision)).final / RUNS).all()


def test_growth_covers_every_slip_pulling_the_worst_way():
    steps, rounding = 12, replace(DOUBLE, unit=1e-12)  # coarse, so that differences resolve it
    for case in cases.runs([(cases.TINY, steps)], **cases.CALM).planned(np.random.default_rng(0), 4):
        problem, state = case.problem, slips.packed(case.problem.start)
        pushed = np.empty((0, *state.shape))
        for count in problem.start.count + np.arange(1.0, steps + 1):
            each_slip = np.diag(slips.step_slips(problem, state, count, rounding).ravel())
            earlier = slips.step(problem, pushed, count) if len(pushed) else pushed
            state = slips.step(problem, state, count)
            pushed = np.concatenate([earlier, state + each_slip.reshape(-1, *state.shape)])
        worst = np.abs(pushed - state).sum(axis=0)
        allowed = allowance(problem, steps, rounding).final / RUNS
        assert (worst <= allowed).all() and np.median(allowed / worst) < 100


def test_a_chaotic_run_is_decided_only_in_part():
    (case,) = cases.runs([((40, 4, 6, 6), 400)], eta=[1.0], beta2=[0.5], beta1=[0.3]).planned(
        np.random.default_rng(0), 1
    )
    allowed = allowance(case.problem, case.steps, DOUBLE)
    assert 0 < allowed.decided_steps < 400 and np.isinf(allowed.final).all()


def test_no_false_alarm_where_adam_blows_rounding_up_at_a_minimum():
    # From an exact fit, rounding grows ten-thousandfold a step, until the weights jitter by eta.
    pinned = {"weights": ["fitted"], "target_scale": [0.0], "moments": ["zero"], "count": [5000]}
    drawn = cases.runs([(cases.SQUARE, 12)], **pinned, epsilon=[1e-8], eta=[1e-3, 1e-5])
    for case in drawn.planned(np.random.default_rng(0), 12):
        one, other = (
            trainer.engine()(case.problem, 12).train_risk for trainer in (Trainer(), OTHER_FORMULAS)
        )
        allowed = allowance(case.problem, 12, DOUBLE)
        assert (np.abs(one - other) <= allowed.curves[0]).all() and allowed.decided_steps < 12
