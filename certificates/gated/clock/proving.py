"""Proving the clock of a run, and rechecking a stored proof. docs/clock-proof.md has the argument."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from gateclock.certificates.gated.clock import risks
from gateclock.certificates.gated.clock.bounds import down, up
from gateclock.certificates.gated.clock.following import Block, follow
from gateclock.certificates.gated.clock.modes import diagonalise
from gateclock.certificates.gated.clock.reading import Reader
from gateclock.certificates.gated.clock.records import ClockProof, Event, Steps
from gateclock.models import limits
from gateclock.models.arrays import whole_number
from gateclock.models.gated.endpoint import PAPER, Thresholds
from gateclock.models.gated.problem import Problem

# Once eta times the Hessian's error is this large, the radius feeds its own growth and soon explodes.
# Stopping here leaves a recheck room to reach the same step on a machine whose radius is larger.
BLUR_LIMIT = 2.0**-10

_TOO_LARGE = "the bound gave out at step 0: the data, the start or the settings are too large"


def prove_clock(problem: Problem, steps: int, thresholds: Thresholds = PAPER) -> ClockProof:
    """The times, category and sharpness of the run in exact real arithmetic, as far as they can be proved."""
    steps = whole_number("steps", steps, least=0)
    limits.within("steps", steps, limits.MAX_STEPS)
    proof = _prove(problem, steps, thresholds, steps, BLUR_LIMIT)
    return proof.model_copy(update={"sharpness": proof.sharpness and _with_room(*proof.sharpness)})


def recheck_clock(problem: Problem, claimed: ClockProof) -> list[str]:
    """Run the proof again, and name the fields of `claimed` that it does not confirm: none, if all hold."""
    return _prove(problem, claimed.steps, claimed.thresholds, claimed.followed, math.inf).unsupported(claimed)


class _Extremes:
    """The largest sharpness and radius so far, and the first steps that may be, and must be, unstable."""

    def __init__(self, eta: float) -> None:
        self._limit = 2 / eta
        self.last, self.radius = -1, 0.0
        self.sharpness = -math.inf, -math.inf
        self.possibly: int | None = None
        self.surely: int | None = None

    def observe(self, block: Block) -> None:
        low, high = block.sharpness
        self.last, self.radius = block.first + len(low) - 1, max(self.radius, float(block.radius.max()))
        self.sharpness = max(self.sharpness[0], float(low.max())), max(self.sharpness[1], float(high.max()))
        if self.possibly is None and (above := high > down(self._limit)).any():
            self.possibly = block.first + int(above.argmax())
        if self.surely is None and (above := low > up(self._limit)).any():
            self.surely = block.first + int(above.argmax())

    @property
    def first_unstable(self) -> Steps | None:
        return None if self.possibly is None or self.surely is None else (self.possibly, self.surely)


@np.errstate(all="ignore")
def _prove(problem: Problem, steps: int, thresholds: Thresholds, last: int, blur_limit: float) -> ClockProof:
    blank = ClockProof(verdict="undecided", steps=steps, thresholds=thresholds)
    if problem.gate != "learned":
        reason = f"the {problem.gate} gate is not gradient descent on the objective"
        return blank.model_copy(update={"verdict": "not-applicable", "reason": reason})
    too_large = blank.model_copy(update={"gave_out_at": 0, "reason": _TOO_LARGE})
    try:
        modes = diagonalise(problem)
        heldout = risks.compress_heldout(problem, modes.rule_basis)
        y_power, reference = risks.y_power(modes), risks.reference_risk(problem, heldout)
    except np.linalg.LinAlgError:
        return too_large
    if not math.isfinite(sum(y_power + reference)):
        return too_large

    reader, extremes = Reader(thresholds, y_power, reference), _Extremes(problem.eta)
    for block in follow(modes, heldout, last, blur_limit):
        reader.observe(block.first, block.train, block.heldout)
        extremes.observe(block)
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
            "radius": _rounded(extremes.radius, 2, ROUND_CEILING),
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


def _with_room(low: float, high: float) -> tuple[float, float]:
    """A wider, shorter interval, which another machine's slightly different proof will still imply."""
    room = 2 * (high - low) + 1e-6 * abs(high)
    return _rounded(low - room, 7, ROUND_FLOOR), _rounded(high + room, 7, ROUND_CEILING)


def _rounded(x: float, digits: int, direction: str) -> float:
    """Rounding the decimal back to a double cannot cross x, which is a double itself."""
    return float(Context(prec=digits, rounding=direction).create_decimal_from_float(x))
