"""Proving the clock of a run, and rechecking a stored proof, by docs/reference/clock-proof.md."""

import math
from decimal import ROUND_CEILING

import numpy as np

from gateclock.certificates.gated.clock import risks
from gateclock.certificates.gated.clock.legs import BLUR_LIMIT, follow, legs
from gateclock.certificates.gated.clock.modes import diagonalise
from gateclock.certificates.gated.clock.path import PathWatch
from gateclock.certificates.gated.clock.peaks import Peaks, rounded, with_room
from gateclock.certificates.gated.clock.proved_times import Reader
from gateclock.certificates.gated.clock.records import ClockProof, Event
from gateclock.models.gated.endpoint import PAPER, Thresholds
from gateclock.models.gated.problem import Problem
from gateclock.support import limits
from gateclock.support.arrays import whole_number

_TOO_LARGE = "the bound gave out at step 0: the data, the start or the settings are too large"


def prove_clock(
    problem: Problem, steps: int, thresholds: Thresholds = PAPER, *, watch: PathWatch | None = None
) -> ClockProof:
    """Prove a run's times, category and sharpness in exact real arithmetic, as far as that can be done.

    Args:
        problem: The data, the settings and the start.
        steps: The horizon.
        thresholds: The endpoint's thresholds.
        watch: A new watch on the same problem and horizon, if the step-size proof needs this run's path too.

    Returns:
        What was proved, and why anything else was not.
    """
    steps = whole_number("steps", steps, least=0)
    limits.within("steps", steps, limits.MAX_STEPS)
    proof = _prove(problem, steps, thresholds, steps, BLUR_LIMIT, watch)
    return proof.model_copy(update={"sharpness": proof.sharpness and with_room(*proof.sharpness)})


def recheck_clock(problem: Problem, claimed: ClockProof) -> list[str]:
    """Run the prover again. This is quick, but unlike `verify` it is no independent check.

    Args:
        problem: The problem that the proof is of.
        claimed: The stored proof.

    Returns:
        The fields of `claimed` that the new proof does not confirm: none, if all hold.
    """
    return _prove(problem, claimed.steps, claimed.thresholds, claimed.followed, math.inf).unsupported(claimed)


@np.errstate(all="ignore")
def _prove(
    problem: Problem,
    steps: int,
    thresholds: Thresholds,
    last: int,
    blur_limit: float,
    watch: PathWatch | None = None,
) -> ClockProof:
    blank = ClockProof(verdict="undecided", steps=steps, thresholds=thresholds)
    if problem.gate != "learned":
        reason = f"the {problem.gate} gate is not gradient descent on the objective"
        return blank.model_copy(update={"verdict": "not-applicable", "reason": reason})
    too_large = blank.model_copy(update={"gave_out_at": 0, "reason": _TOO_LARGE})
    try:
        modes = watch.modes if watch and watch.modes else diagonalise(problem)
        heldout = risks.compress_heldout(problem, modes.rule_basis)
        y_power, reference = risks.y_power(modes), risks.reference_risk(problem, heldout)
    except np.linalg.LinAlgError:
        return too_large
    if not math.isfinite(sum(y_power + reference)):
        return too_large

    reader, extremes, radius = Reader(thresholds, y_power, reference), Peaks(problem.eta), 0.0
    for block in follow(watch.legs if watch else legs(modes, last, blur_limit), heldout):
        reader.observe(block.first, block.train, block.heldout)
        extremes.observe(block.first, block.sharpness)
        radius = max(radius, float(block.radius.max()))
    if extremes.last < 0:
        return too_large

    whole = extremes.last == steps
    reading = reader.read(extremes.last, whole=whole)
    stable: tuple[Event, ...] = ("first_unstable",) if whole and extremes.possibly is None else ()
    proof = blank.model_copy(
        update={
            **{str(time): interval for time, interval in reading.found.items()},
            "category": reading.category,
            "first_unstable": extremes.first_unstable,
            "absent": reading.absent + stable,
            "gave_out_at": None if whole else extremes.last + 1,
            "sharpness": extremes.sharpness,
            "radius": rounded(radius, 2, ROUND_CEILING),
        }
    )
    reason = "" if proof.earned == "proved" else _why_undecided(proof, reference)
    return proof.model_copy(update={"verdict": proof.earned, "reason": reason})


def _why_undecided(proof: ClockProof, reference: tuple[float, float]) -> str:
    if proof.gave_out_at is not None:
        gave_out = f"the bound gave out at step {proof.gave_out_at:,}"
        if proof.first_unstable is None:
            return gave_out
        return (
            f"{gave_out}, after eta times the sharpness passed 2 at step {proof.describe('first_unstable')}"
        )
    if reference[0] == 0 and reference[1] > 2.0**-40:
        return "the held-out rules are not shown to be independent, so R_ref has no useful lower bound"
    return "a threshold lies within the proved bounds of a risk"
