"""Comparing two traces of one run, and a trace with itself."""

from collections.abc import Sequence

import numpy as np

from gateclock.models.arrays import Array
from gateclock.models.quasiregular.problem import CURVES, PARTS, Problem, State, Trace, Weights
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.quasiregular import slips
from gateclock.properties.quasiregular.balls import Ball
from gateclock.properties.quasiregular.bounds import RUNS, Allowance, allowance
from gateclock.properties.trial import Trial, infinite_if_nan

_IN_ORDER_OF_CAUSE = "m", "v", "weights"


def against_reference(
    trial: Trial, problem: Problem, steps: int, note: str = ""
) -> tuple[Trace, Trace, Allowance]:
    """Compare the engine's run with the reference's, and with itself. Returns both, and the allowance."""
    got, expected = trial.run(problem, steps), trial.reference(problem, steps)
    allowed = allowance(problem, steps, trial.rounding)
    compare_traces(trial, problem, got, expected, allowed, note=note)
    if np.isfinite(final := slips.packed(got.final)).all():
        _last_scores(trial, problem, got, final[0], note)
        if steps == 1:
            _own_update(trial, problem, got.final, note)
    elif np.abs(slips.packed(expected.final)).max() < trial.rounding.huge**0.25:
        raise Fault(FailureKind.NONFINITE, f"the state is not finite after {steps} steps")
    return got, expected, allowed


def compare_traces(
    trial: Trial,
    problem: Problem,
    got: Trace,
    expected: Trace,
    allowed: Allowance,
    curves: Sequence[str] = CURVES,
    note: str = "",
) -> None:
    steps = len(got.offset) - 1
    counts = got.final.count, expected.final.count
    if counts[0] != counts[1]:  # agreement on the count alone must not make a case look decided
        trial.compare("final.count", *counts, 0.0, step=steps, note=note)
    for part in _IN_ORDER_OF_CAUSE:
        bounds = slips.unpacked(problem, allowed.final[PARTS.index(part)])
        _compare_layers(trial, got.final, part, getattr(expected.final, part), bounds, steps, note)
    end = allowed.decided_steps + 1
    for name in curves:
        bounds = infinite_if_nan(allowed.curves[CURVES.index(name)])
        trial.compare_curve(
            name, getattr(got, name)[:end], getattr(expected, name)[:end], bounds[:end], note=note
        )
    if steps > 1:
        trial.regimes.add("compared to its end" if end > steps else "rounding amplified: compared in part")


def _compare_layers(
    trial: Trial, got: State, part: str, expected: Weights, bounds: Weights, step: int, note: str
) -> None:
    layers = zip(Weights._fields, getattr(got, part), expected, bounds, strict=True)
    for name, ours, theirs, allowed in layers:
        trial.compare(f"final.{part}.{name}", ours, theirs, infinite_if_nan(allowed), step=step, note=note)


@np.errstate(all="ignore")
def _last_scores(trial: Trial, problem: Problem, got: Trace, weights: Array, note: str) -> None:
    """However far rounding has grown, the curves must end at the scores of the weights returned."""
    if np.abs(weights).max() > trial.rounding.huge**0.25:
        return
    expected, bounds = (
        slips.scores(problem, weights),
        RUNS * slips.score_slips(problem, weights, trial.rounding),
    )
    note = f", against the final weights{note}"
    for name, score, allowed in zip(CURVES, expected, infinite_if_nan(bounds), strict=True):
        curve = getattr(got, name)
        trial.compare(name, curve[-1], score, allowed, step=len(curve) - 1, note=note)


@np.errstate(all="ignore")
def _own_update(trial: Trial, problem: Problem, final: State, note: str) -> None:
    """The step must follow from the moments returned. The gradient's rounding does not blur this."""
    start, count = slips.packed(problem.start)[0], problem.start.count + 1.0
    m, v = (Ball.given(moment, trial.rounding) for moment in slips.packed(final)[1:])
    expected = slips.unpacked(problem, start - slips.update(problem, m.value, v.value, count))
    bounds = slips.unpacked(problem, RUNS * slips.weight_slips(problem, start, m, v, count))
    _compare_layers(trial, final, "weights", expected, bounds, 1, f", against its own moments{note}")
