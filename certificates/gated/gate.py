"""The pre-run gate: a certificate that a step size is safe at a problem's start and fixed point."""

from typing import Any

from gateclock.certificates.gated.criteria import verdict
from gateclock.certificates.gated.records import Box, GateCertificate, Inputs
from gateclock.certificates.gated.sharpness import Sharpness
from gateclock.certificates.gated.sizes import require_certifiable, require_storable
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Problem


def certify_problem(
    problem: Problem, *, label: str, steps: int | None = None, prove: bool = False
) -> GateCertificate:
    """The gate's verdict on the doubles given. `prove` adds the proof of the clock over `steps` steps."""
    require_storable(problem.n + problem.h * prove, problem.k)
    require_certifiable(problem.phi_train)
    clock = None
    if prove:
        from gateclock.certificates.gated.clock.proving import prove_clock

        if steps is None:
            raise InputError("a proof of the clock needs the number of steps")
        clock = prove_clock(problem, steps)
    inputs = Inputs.of(problem, heldout=prove)
    claims = _claims(problem) if problem.gate == "learned" else {"verdict": "not-applicable"}
    return GateCertificate(label=label, clock=clock, inputs_sha256=inputs.sha256(), inputs=inputs, **claims)


def _claims(problem: Problem) -> dict[str, Any]:
    sharpness, eta = Sharpness(problem), problem.eta
    fixed, start, ball = sharpness.at_fixed_point, sharpness.at_start, sharpness.ball
    paper_criterion, start_criterion = sharpness.paper_criterion(eta), sharpness.start_criterion(eta)
    obstacle = sharpness.obstacle
    if obstacle is None and paper_criterion is None:
        obstacle = "eta lambda_max is too near 1.5 to decide" if fixed else "lambda_max could not be enclosed"
    box = ball and Box(
        q=ball.centre.q,
        memory=ball.centre.memory,
        z=ball.centre.z,
        radius=ball.radius,
        curvature=ball.curvature,
    )
    return {
        "verdict": verdict(paper_criterion, start_criterion),
        "fixed_point": "zero-risk" if sharpness.zero_risk else box,
        "lambda_max": fixed and fixed.decimals(),
        "start_lambda_max": start and start.decimals(),
        "paper_criterion": paper_criterion,
        "start_criterion": start_criterion,
        "unstable": sharpness.unstable(eta),
        "definite": sharpness.definite,
        "eta_max": sharpness.eta_max(),
        "obstacle": obstacle,
    }
