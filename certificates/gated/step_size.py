"""A certificate that a step size is safe along a run's whole path, and where it leads."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gateclock.certificates.gated.clock.path import FollowedPath, PathWatch
from gateclock.certificates.gated.clock.records import PathProof
from gateclock.certificates.gated.criteria import Verdict, verdict
from gateclock.certificates.gated.records import Box, FixedPoint, Inputs, StepSizeCertificate
from gateclock.certificates.gated.sharpness import Minima, Sharpness
from gateclock.certificates.gated.sizes import require_certifiable, require_storable
from gateclock.certificates.gated.step_search import largest_passing
from gateclock.models.gated.problem import Problem
from gateclock.support import limits
from gateclock.support.arrays import whole_number
lazy from gateclock.certificates.gated.clock.proving import prove_clock


class _Trial(NamedTuple):
    """The criteria at one step size. `sharpness` is of the minimum that this step leads to."""

    eta: float
    path: FollowedPath
    sharpness: Sharpness

    @property
    def criteria(self) -> tuple[bool | None, bool | None, bool | None]:
        eta, sharpness = self.eta, self.sharpness
        return sharpness.paper_criterion(eta), sharpness.start_criterion(eta), self.path.proof.criterion(eta)

    @property
    def verdict(self) -> Verdict:
        return verdict(*self.criteria)


def certify_problem(
    problem: Problem, *, label: str, steps: int, prove: bool = False, recommend: bool = True
) -> StepSizeCertificate:
    """The step-size verdict on the doubles given.

    Args:
        problem: The data, the settings and the start.
        label: The run's name in the certificate.
        steps: The horizon, through which the path is proved.
        prove: Whether to add the proof of the clock.
        recommend: Whether to seek `eta_max`, which takes at least one more proof of a path.

    Returns:
        The certificate, whatever its verdict.
    """
    steps = whole_number("steps", steps, least=0)
    limits.within("steps", steps, limits.MAX_STEPS)
    require_storable(problem.n + problem.h * prove, problem.k)
    require_certifiable(problem.phi_train)
    watch = PathWatch(problem, steps) if prove and problem.gate == "learned" else None
    clock = prove_clock(problem, steps, watch=watch) if prove else None
    claims: dict[str, Any] = {"verdict": "not-applicable"}
    if problem.gate == "learned":
        minima = Minima(problem)
        own = _try(minima, problem, steps, watch)
        claims = _claims(own) | (_recommendation(minima, problem, own) if recommend else {})
    inputs = Inputs.of(problem, heldout=prove)
    return StepSizeCertificate(
        version=2, label=label, clock=clock, inputs_sha256=inputs.sha256(), inputs=inputs, **claims
    )


def _try(minima: Minima, problem: Problem, steps: int, watch: PathWatch | None = None) -> _Trial:
    if minima.first.start_criterion(problem.eta) is False:
        path = FollowedPath(PathProof(steps=steps, first_unstable=(0, 0)))
    else:
        path = (watch or PathWatch(problem, steps)).finish()
    return _Trial(problem.eta, path, minima.reached_from(path.end or problem.start))


def _claims(trial: _Trial) -> dict[str, Any]:
    sharpness, (paper_criterion, start_criterion, path_criterion) = trial.sharpness, trial.criteria
    fixed, start, obstacle = sharpness.at_fixed_point, sharpness.at_start, sharpness.obstacle
    if obstacle is None and paper_criterion is None:
        obstacle = "eta lambda_max is too near 1.5 to decide" if fixed else "lambda_max could not be enclosed"
    return {
        "verdict": trial.verdict,
        "fixed_point": _fixed_point(sharpness),
        "lambda_max": fixed and fixed.decimals(),
        "start_lambda_max": start and start.decimals(),
        "paper_criterion": paper_criterion,
        "start_criterion": start_criterion,
        "path_criterion": path_criterion,
        "path_proof": trial.path.proof,
        "converges": _converges(trial) or None,
        "unstable": sharpness.unstable(trial.eta),
        "definite": sharpness.definite,
        "obstacle": obstacle,
    }


def _fixed_point(sharpness: Sharpness) -> FixedPoint | None:
    if (ball := sharpness.ball) is None:
        return "zero-risk" if sharpness.zero_risk else None
    centre = ball.centre
    return Box(q=centre.q, memory=centre.memory, z=centre.z, radius=ball.radius, curvature=ball.curvature)


@np.errstate(all="ignore")
def _converges(trial: _Trial) -> bool:
    """A trap holds only one fixed point, so the run converges to any that is found in it."""
    trap, problem, ball = trial.path.trap, trial.sharpness.problem, trial.sharpness.ball
    if trap and ball:
        centre = ball.centre
        memory = float(centre.memory[0]), float(centre.memory[1])
        return trap.holds(np.array([*map(float, centre.q)]), memory, float(centre.z), float(ball.radius))
    if trap and trial.sharpness.zero_risk and problem.theta is not None:
        return trap.holds(np.ldexp(problem.theta, problem.p), (0.0, 0.0), 0.0, 0.0)
    return False


def _recommendation(minima: Minima, problem: Problem, own: _Trial) -> dict[str, Any]:
    """A step size that has met every criterion, with its fixed point if that is not the run's own."""
    trials = {own.eta: own}

    def passes(eta: float) -> bool:
        if eta not in trials:
            trials[eta] = _try(minima, replace(problem, eta=eta), own.path.proof.steps)
        return trials[eta].verdict == "certified"

    if (ceiling := own.sharpness.eta_max()) is None:
        return {}
    found = [eta for eta in (largest_passing(passes, ceiling), own.eta) if eta and passes(eta)]
    if not found:
        return {}
    best = trials[max(found)]
    elsewhere = None if best.sharpness is own.sharpness else _fixed_point(best.sharpness)
    return {"eta_max": best.eta, "eta_max_fixed_point": elsewhere}
