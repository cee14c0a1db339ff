"""Whether a run leads to the fixed point that a certificate names: by proof, or failing that by estimate."""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.checker.orbit import ExactLeg
from gateclock.certificates.gated.checker.states import Diagonal, States, U, norms
from gateclock.certificates.gated.records import Box, FixedPoint
from gateclock.support.arrays import Array

_TOLERANCE = 1e-3
_MAX_FLOW_STEPS = 4000
_NUDGE = 0.01  # as a share of the state; so near the edge of a basin, two correct integrators may part


class Place(NamedTuple):
    """A fixed point as (q, m, z) in a leg's coordinates, and how far the exact one may be from that."""

    point: Array
    error: float


def place(fixed_point: FixedPoint, leg: ExactLeg) -> Place:
    """Raises OverflowError if it is out of the range of doubles."""
    states, axes = leg.states, leg.axes
    inputs, _, sigma, y = states.problem
    if isinstance(box := fixed_point, Box):
        q = axes.turned(box.q)
        on_y, on_rule, z, radius = map(float, (*box.memory, box.z, box.radius))
    else:
        q, on_y, on_rule, z, radius = axes.turned(inputs.theta or []) << inputs.p, 0, 0, 0, 0
    q = np.pad(axes.floats(q), (0, len(sigma) - len(q)))
    m = (on_y * y[:, 0] - on_rule * sigma[:, 0] * q) / states.root_mu
    scale = (
        norms(q) + abs(z) + (abs(on_y) * norms(y)[0] + abs(on_rule) * sigma.max() * norms(q)) / states.root_mu
    )
    tiny = (1 + abs(on_y) + abs(on_rule)) * (1 + 1 / states.root_mu) * (2.0**inputs.p + norms(q))
    return Place(np.concatenate([q, m, [z]]), float(2 * radius + 16 * U * scale + tiny * states.slop))


def is_trapped(state: States, fixed: Place, ceiling: float) -> bool:
    """Whether the Hessian lies between 0 and `ceiling` in a ball around the fixed point that holds the state.

    If eta times `ceiling` is at most 2, every later step then moves the run nearer to the fixed point.
    """
    inputs, _, sigma, _ = state.problem
    here, c, slop = _point(state), inputs.p * inputs.beta, state.slop
    # That ball lies within twice its radius of the state.
    reach = 2.01 * (
        norms(here - fixed.point) + 4 * U * norms(here) + fixed.error + slop * (1 + 1 / state.root_mu)
    )
    # Within reach, the gate's k-th derivative is at most c**k times this, for k = 1, 2, 3.
    gate = 1.5 * (state.g * state.rest + slop)
    gain, rounding = sigma.max() + state.root_mu + slop, 16 * U * state.outputs + slop
    apart = norms(state.d) + rounding + gain * reach
    first = gain + c * gate * apart
    second, third = c * gate * (gain + c * apart), c * c * gate * (2 * gain + c * apart)
    drift = 1.01 * reach * (3 * first * second + (norms(state.r) + rounding + first * reach) * third)
    return bool(c * reach <= 0.25 and state.above(drift)[0] and state.below(ceiling - drift)[0])


def flows_to(state: States, fixed: Place) -> bool | None:
    """Whether the gradient flow in float64 comes to rest at the fixed point; None if it never rests.

    This is an estimate. It proves nothing, but it tells one minimum from another.
    """
    problem, start = state.problem, _point(state)
    for nudge in 0 * start, _NUDGE * start, -_NUDGE * start, _NUDGE * (fixed.point - start):
        if (end := _rest(problem, start + nudge, fixed.point)) is None:
            return False if nudge.any() else None
        if _share(problem, fixed.point, end - fixed.point) < _TOLERANCE:
            return True
    return False


def _point(state: States) -> Array:
    return np.concatenate([state.q[:, 0], state.a[:, 0] / state.root_mu, state.z])


def _at(problem: Diagonal, point: Array) -> tuple[States, Array]:
    """The state, and the gradient there."""
    x, (q, m), z = problem.inputs, point[:-1].reshape(2, -1), point[-1]
    log_s, log_rest = -np.logaddexp(0, [-x.beta * z, x.beta * z])
    gate = np.exp(x.p * log_s), -np.expm1(x.p * log_s), np.exp(log_rest)
    state = States(problem, np.concatenate([gate, [z], q, m * x.mu**0.5])[:, None])
    r = state.r[:, 0]
    by_q, by_m = (
        gate[0] * problem.sigma[:, 0] * r + x.lambda_q * q,
        gate[1] * state.root_mu * r + x.lambda_m * m,
    )
    return state, np.concatenate([by_q, by_m, state.slope * (state.d[:, 0] @ r) + x.lambda_z * z])


def _rest(problem: Diagonal, point: Array, goal: Array) -> Array | None:
    """Where the flow ends, by linearly implicit steps whose length follows their error."""
    time, (state, gradient) = 1e-4, _at(problem, point)
    for _ in range(_MAX_FLOW_STEPS):
        if time > 1e100 or _share(problem, goal, point - goal) < _TOLERANCE**2:
            return point
        error = math.inf
        if state.seems_above(-0.5 / time)[0]:  # a longer step would be drawn to a saddle
            trial = point - _solve(state, 1 / time, gradient)
            there, slope = _at(problem, trial)
            error = _share(problem, point, _solve(state, 1 / time, slope - gradient)) / _TOLERANCE
            if error <= 2:
                point, state, gradient = trial, there, slope
        time *= float(np.fmin(np.fmax(np.float64(error) ** -0.5, 0.25), 8))
    return None


def _solve(state: States, shift: float, right: Array) -> Array:
    """(H + shift I) x = right, by the inverse of each mode's block and then the border."""
    qq, qm, mm = state.qq[:, 0] + shift, state.qm[:, 0], state.mm[0] + shift

    def in_blocks(vector: Array) -> Array:
        q, m = vector.reshape(2, -1)
        return np.ravel(np.array([mm * q - qm * m, qq * m - qm * q]) / (qq * mm - qm * qm))

    border = np.concatenate([state.qz[:, 0], state.mz[:, 0]])
    free, tied = in_blocks(right[:-1]), in_blocks(border)
    z = (right[-1] - border @ free) / (state.zz[0] + shift - border @ tied)
    return np.append(free - z * tied, z)


def _share(problem: Diagonal, point: Array, change: Array) -> float:
    """A change of state, as a share of the outputs and of the gate's logit."""
    x = problem.inputs
    gains = np.append(problem.sigma, np.full(len(problem.sigma), x.mu**0.5))
    outputs = norms(gains * change[:-1]) / (norms(gains * point[:-1]) + norms(problem.y)[0] + 1e-150)
    return float(outputs + abs(change[-1]) / (abs(point[-1]) + 1 / x.p / x.beta))
