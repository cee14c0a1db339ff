"""Proving the clock of a run, and rechecking a stored proof."""

from gateclock.certificates.gated.clock.records import ClockProof
from gateclock.models.gated.problem import Problem


def prove_clock(problem: Problem, steps: int) -> ClockProof:
    """The times, category and sharpness of the run in exact real arithmetic, as far as they can be proved."""
    if problem.gate != "learned":
        return ClockProof(
            verdict="not-applicable", steps=steps, reason="a gate ablation is not gradient descent"
        )
    return ClockProof(verdict="undecided", steps=steps, gave_out_at=0, reason="no step was followed")


def recheck_clock(problem: Problem, claimed: ClockProof) -> list[str]:
    """Run the proof again, and name the fields of `claimed` that it does not confirm. This is what `verify` calls."""
    return prove_clock(problem, claimed.steps).unsupported(claimed)
