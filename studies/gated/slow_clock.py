"""The approximate clock (section 4): gradient flow of q and z, with the memory on its slow manifold.

The paper writes the time as an integral over z. Integrating in time gives the same value wherever that
integral exists, and goes on where z stalls or turns. `certificates.gated.slow_flow` derives the flow.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gateclock.models.gated.endpoint import PAPER, Endpoint
from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel

TIMES = ("t10", "t50", "t90")


@dataclass(frozen=True)
class ApproximateClock:
    """The nearest step to where the flow first reaches each level of progress; None past the horizon."""

    t10: int | None = None
    t50: int | None = None
    t90: int | None = None
    errors: tuple[int | None, ...] = (None, None, None)  # each time less the exact one
    not_applicable: str | None = None  # the reason, where the flow does not describe the run

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"errors": dict(zip(TIMES, self.errors, strict=True))}

    def __str__(self) -> str:
        if self.not_applicable:
            return f"not applicable: {self.not_applicable}"
        times = map(_beside_exact, (self.t10, self.t50, self.t90), self.errors, strict=True)
        return ", ".join(f"{name.upper()} = {time}" for name, time in zip(TIMES, times, strict=True))


class SlowMode(NamedTuple):
    """One rule with Gram entry `gram`. The paper's scalar mode has gram = theta = 1."""

    gram: float
    theta: float
    p: int
    beta: float
    mu: float
    lambda_q: float
    lambda_m: float
    lambda_z: float
    sign: float = 1.0  # of the loss term in dz/dtau: 1 as derived, -1 as the paper prints it


@np.errstate(all="ignore")
def approximate_clock(
    problem: Problem, steps: int, exact: Endpoint, *, sign: float = 1.0
) -> ApproximateClock:
    if reason := _obstacle(problem, exact):
        return ApproximateClock(not_applicable=reason)
    assert problem.theta is not None  # that is one of the obstacles
    phi, phi_h, y_h = problem.phi_train[:, 0], problem.phi_heldout[:, 0], problem.y_heldout
    rates = problem.beta, problem.mu, problem.lambda_q, problem.lambda_m, problem.lambda_z
    mode = SlowMode(float(phi @ phi) / problem.n, float(problem.theta[0]), problem.p, *rates, sign)
    risk = float(phi_h @ phi_h), -2 * float(phi_h @ y_h), float(y_h @ y_h)

    def crossings(per_step: int) -> Array:
        found = np.full(len(TIMES), np.inf)
        start = float(problem.start.q[0]), problem.start.z
        _cross(mode, *start, risk, problem.eta / per_step, steps * per_step, PAPER.progress, found)
        found /= per_step
        return found

    coarse = crossings(1)
    if np.isinf(coarse).all() and exact.t10 is None:
        return ApproximateClock()
    # A flow that one update's worth of time does not resolve is not slow, and halving the stride shows it.
    fine = crossings(2)
    if not np.allclose(coarse, fine, rtol=0, atol=0.5):
        return ApproximateClock(not_applicable="the flow is not slow: it changes too much within one update")
    t10, t50, t90 = (round(t) if math.isfinite(t) else None for t in fine.tolist())
    pairs = (t10, exact.t10), (t50, exact.t50), (t90, exact.t90)
    return ApproximateClock(t10, t50, t90, tuple(None if t is None or e is None else t - e for t, e in pairs))


def _obstacle(problem: Problem, exact: Endpoint) -> str | None:
    log_gate = -problem.p * float(np.logaddexp(0, -problem.beta * problem.start.z))
    obstacles = {
        "the slow flow is that of the learned gate": problem.gate != "learned",
        "the target is out of span": problem.theta is None,
        f"the slow flow has one rule, and this task has {problem.k}": problem.k > 1,
        "the gate does not start shut: g is above 0.1": log_gate > math.log(0.1),
        "the run diverges, which no gradient flow does": exact.nonfinite is not None,
        "the slow manifold needs a memorized training set, and there is no t_mem": exact.t_mem is None,
    }
    return next((reason for reason, found in obstacles.items() if found), None)


def _beside_exact(time: int | None, error: int | None) -> str:
    if time is None:
        return "-"
    if error is None:
        return f"{time:,} (no exact time)"
    return f"{time:,} ({error:+,}, {error / (time - error):+.1%})"


@kernel
def flow(mode: SlowMode, q: float, z: float) -> tuple[float, float, float]:
    """dq/dtau, dz/dtau, and the rule path's output g q."""
    s = 1.0 / (1.0 + math.exp(-mode.beta * z))
    g = s**mode.p
    share = (mode.theta - g * q) / (mode.mu * (1 - g) ** 2 + mode.lambda_m)
    memory, residual = mode.mu * (1 - g) * share, mode.gram * mode.lambda_m * share
    slope = mode.p * mode.beta * g * (1 - s)
    return (
        g * residual - mode.lambda_q * q,
        mode.sign * slope * (q - memory) * residual - mode.lambda_z * z,
        g * q,
    )


@kernel
def _cross(
    mode: SlowMode,
    q: float,
    z: float,
    risk: tuple[float, float, float],
    stride: float,
    strides: int,
    levels: tuple[float, ...],
    found: Array,
) -> None:
    """Classical Runge-Kutta, until progress has passed every level. `risk` is a quadratic in g q.

    It is compiled here because importing scipy's solvers takes longer than the whole prediction.
    """
    first = before = 0.0
    level = 0
    for t in range(strides + 1):
        q1, z1, output = flow(mode, q, z)
        now = (risk[0] * output + risk[1]) * output + risk[2]
        if t == 0:
            first = before = now  # on the slow manifold, the training set is memorized from the start
        while now < (1 - levels[level]) * first:
            found[level] = t - ((1 - levels[level]) * first - now) / (before - now)
            level += 1
            if level == len(levels):
                return
        before = now
        q2, z2, _ = flow(mode, q + stride / 2 * q1, z + stride / 2 * z1)
        q3, z3, _ = flow(mode, q + stride / 2 * q2, z + stride / 2 * z2)
        q4, z4, _ = flow(mode, q + stride * q3, z + stride * z3)
        q += stride / 6 * (q1 + 2 * q2 + 2 * q3 + q4)
        z += stride / 6 * (z1 + 2 * z2 + 2 * z3 + z4)
