"""The parts of a quasiregular problem and its trace, and how a run is compared with the reference's."""

from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.quasiregular.problem import CURVES, PARTS, Problem, Trace, Weights
from gateclock.properties.anatomy import Anatomy, Bounds
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.model import Case
from gateclock.properties.quasiregular.packing import packed
from gateclock.properties.trial import Trial
lazy from gateclock.properties.quasiregular import formulas

_AXES = dict(zip(Weights._fields, ["a in", "a", "b a", "b", "out b", "out"], strict=True))
_LAYERS = {f"{part}.{layer}": axes for part in PARTS[::-1] for layer, axes in _AXES.items()}


def _in_torch(problem: Problem, steps: int) -> Trace:
    """Torch loads only here, so an engine's own process need not wait for it."""
    return formulas.run(problem, steps)


ANATOMY = Anatomy(
    arrays={f"start.{path}": axes for path, axes in _LAYERS.items()}
    | dict.fromkeys(["x_train", "y_train"], "rows")
    | dict.fromkeys(["x_heldout", "y_heldout", "f_heldout", "exceptional", "interior"], "heldout"),
    settings={"start.count": 0, "eta": 1e-3, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
    state={f"start.{path}": f"final.{path}" for path in [*_LAYERS, "count"]},
    outputs=dict.fromkeys(CURVES, "steps"),
    heldout_outputs=CURVES[1:],
    in_torch=_in_torch,
)


def against_reference(
    trial: Trial, problem: Problem, steps: int, note: str = "", *, measure: bool = False
) -> tuple[Trace, Trace, Bounds]:
    """Compare the engine's run with the reference's, and with itself.

    Args:
        trial: Runs both sides, and records the comparisons.
        problem, steps: The problem, and how many updates of it to make.
        note: Follows each quantity's name in a message.
        measure: Whether to find the sensitivity too.

    Returns:
        The engine's trace, the reference's, and the gaps allowed between them.
    """
    got, expected = trial.run(problem, steps), trial.reference(problem, steps)
    bounds = ANATOMY.allowed(trial, Case(problem, steps), measure=measure)(got, expected)
    # The first mismatch of a step is the one reported, so the moments go before what is made from them.
    ANATOMY.compare(trial, got, expected, dict(reversed([*bounds.items()])), steps, note)
    ours, theirs = (np.abs(packed(trace.final)).max() for trace in (got, expected))
    far_from_overflow = trial.rounding.huge**0.25
    if not np.isfinite(ours) and theirs < far_from_overflow:
        raise Fault(FailureKind.NONFINITE, f"the state is not finite after {steps} steps")
    if np.isfinite(ours) and not trial.first_mismatch():
        if steps == 1:
            _own_update(trial, problem, got, note)
        if not is_decided(bounds) and np.abs(packed(got.final)[0]).max() < far_from_overflow:
            _last_scores(trial, problem, got, note)
    if steps > 1:
        whole = is_decided(bounds)
        trial.regimes.add("compared to its end" if whole else "rounding amplified: compared in part")
    return got, expected, bounds


def is_decided(bounds: Bounds) -> bool:
    """Whether these `bounds` decide every entry of a trace."""
    return all(np.isfinite(bound).all() for bound in bounds.values())


def _last_scores(trial: Trial, problem: Problem, got: Trace, note: str) -> None:
    """However far rounding has grown, the curves must end at the scores of the weights returned."""
    ended = replace(problem, start=replace(problem.start, weights=got.final.weights))
    expected, steps = trial.reference(ended, 0), len(got.offset) - 1
    last = replace(expected, **{name: getattr(got, name)[-1:] for name in CURVES})
    bounds = ANATOMY.allowed(trial, Case(ended, 0))(last, expected)
    for name in CURVES:
        scores = getattr(last, name), getattr(expected, name), bounds[name]
        trial.compare(name, *scores, step=steps, note=f", against the final weights{note}")


def _own_update(trial: Trial, problem: Problem, got: Trace, note: str) -> None:
    """The step must follow from the moments returned. The gradient's rounding does not blur this."""

    def run() -> Any:
        return {"final.weights": formulas.updated(problem, got.final)}

    ours, expected = {"final.weights": got.final.weights}, run()
    ANATOMY.compare(
        trial, ours, expected, trial.allowances(ours, expected, run), 1, f", against its own moments{note}"
    )
