"""Comparing two traces of one run, and a trace with itself."""

from dataclasses import replace

import numpy as np

from gateclock.models.quasiregular.problem import CURVES, PARTS, Problem, Trace, Weights
from gateclock.properties.anatomy import Anatomy, Bounds
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.quasiregular import slips
from gateclock.properties.quasiregular.balls import ErrorBall
from gateclock.properties.quasiregular.bounds import RUNS, DriftAllowance, allowance
from gateclock.properties.trial import Trial, infinite_if_nan
from gateclock.support.arrays import Array

_IN_ORDER_OF_CAUSE = "m", "v", "weights"
_AXES = dict(zip(Weights._fields, ["a in", "a", "b a", "b", "out b", "out"], strict=True))
_LAYERS = {f"{part}.{layer}": axes for part in PARTS[::-1] for layer, axes in _AXES.items()}


def _layer_bounds(problem: Problem, part: str, flat: Array) -> dict[str, Array]:
    layers = slips.unpacked(problem, infinite_if_nan(flat))
    return {f"final.{part}.{name}": bound for name, bound in layers._asdict().items()}


def _bounds_of(problem: Problem, allowed: DriftAllowance) -> Bounds:
    bounds = {"final.count": np.array(0.0)}
    for part in _IN_ORDER_OF_CAUSE:
        bounds |= _layer_bounds(problem, part, allowed.final[PARTS.index(part)])
    return bounds | dict(
        zip(CURVES, infinite_if_nan(allowed.curves[:, : allowed.decided_steps + 1]), strict=True)
    )


ANATOMY = Anatomy(
    arrays={f"start.{path}": axes for path, axes in _LAYERS.items()}
    | dict.fromkeys(["x_train", "y_train"], "rows")
    | dict.fromkeys(["x_heldout", "y_heldout", "f_heldout", "exceptional", "interior"], "heldout"),
    settings={"start.count": 0, "eta": 1e-3, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
    state={f"start.{path}": f"final.{path}" for path in [*_LAYERS, "count"]},
    outputs=dict.fromkeys(CURVES, "steps"),
    heldout_outputs=CURVES[1:],
    bounds=lambda trial, problem, steps, _: _bounds_of(problem, allowance(problem, steps, trial.rounding)),
)


def against_reference(
    trial: Trial, problem: Problem, steps: int, note: str = ""
) -> tuple[Trace, Trace, DriftAllowance]:
    """Compare the engine's run with the reference's, and with itself. Returns both, and the allowance."""
    got, expected = trial.run(problem, steps), trial.reference(problem, steps)
    allowed = allowance(problem, steps, trial.rounding)
    ANATOMY.compare(trial, got, expected, _bounds_of(problem, allowed), steps, note)
    if steps > 1:
        whole = allowed.decided_steps == steps
        trial.regimes.add("compared to its end" if whole else "rounding amplified: compared in part")
    if np.isfinite(final := slips.packed(got.final)).all():
        _last_scores(trial, problem, got, final[0], note)
        if steps == 1:
            _own_update(trial, problem, got, note)
    elif np.abs(slips.packed(expected.final)).max() < trial.rounding.huge**0.25:
        raise Fault(FailureKind.NONFINITE, f"the state is not finite after {steps} steps")
    return got, expected, allowed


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
def _own_update(trial: Trial, problem: Problem, got: Trace, note: str) -> None:
    """The step must follow from the moments returned. The gradient's rounding does not blur this."""
    start, count = slips.packed(problem.start)[0], problem.start.count + 1.0
    m, v = (ErrorBall.given(moment, trial.rounding) for moment in slips.packed(got.final)[1:])
    weights = slips.unpacked(problem, start - slips.update(problem, m.value, v.value, count))
    expected = replace(got, final=replace(got.final, weights=weights))
    bounds = _layer_bounds(problem, "weights", RUNS * slips.weight_slips(problem, start, m, v, count))
    ANATOMY.compare(trial, got, expected, bounds, 1, f", against its own moments{note}")
