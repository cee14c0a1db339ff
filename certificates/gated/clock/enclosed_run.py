"""One float64 run, and a ball around it that holds the exact run.

`advance` computes the centre; `_terms`, `_step_error` and `_hessian_bound` repeat its formulas, operation by
operation, on bounds. A change to one side must be made to the other.
"""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock.bounds import (
    UNIT,
    Bound,
    dot,
    exact,
    jitable,
    length,
    outward,
    plus,
    times,
    up,
)
from gateclock.certificates.gated.clock.curvature import Hessian, lowest
from gateclock.certificates.gated.clock.modes import Constants
from gateclock.certificates.gated.clock.sigmoid import sigmoid_bounds, sigmoids
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel

# The rows of the ledger, which has a column a step.
RESIDUAL, RESIDUAL_ERROR, RULE_SIZE, RULE_ERROR, SHARP_LOW, SHARP_HIGH, RADIUS = range(7)
LEDGER_ROWS = 7


class Sizes(NamedTuple):
    """What was computed at the centre: numbers as they are, vectors by a bound on their norm."""

    q: float
    m: float
    z: float
    s: float
    rest: float  # 1 - s
    shut: float  # 1 - g
    d: float
    r: float


class StepTerms(NamedTuple):
    """The computed terms, against the exact ones at any point of a ball."""

    g: Bound
    shut: Bound
    slope: Bound  # g'
    bend: Bound  # g''
    d: Bound  # the rule path less the memory path
    r: Bound  # the residual
    rule_gain: Bound  # g sigma
    memory_gain: Bound  # (1 - g) sqrt(mu)
    dr: Bound


@kernel
def advance(
    c: Constants,
    sigma: Array,
    target: Array,
    decay: Array,
    q: Array,
    m: Array,
    z: float,
    radius: float,
    blur_limit: float,
    rules: Array,
    ledger: Array,
) -> tuple[int, float, float]:
    """Record a step for each row of `rules` (g q), updating q and m in place, until the bound gives out.

    Returns the number of steps recorded, and z and the radius after them.
    """
    modes, root_mu = len(sigma), c.root_mu.size
    qq, qm, qz, mz = np.empty(modes), np.empty(modes), np.empty(modes), np.empty(modes)
    bottom = top = bottom_guess = top_guess = 0.0
    for t in range(len(rules)):
        s, rest = sigmoids(c.beta * z)
        g = s
        for _ in range(c.p - 1):
            g *= s
        shut = 1 - g
        slope = (c.p * c.beta) * (g * rest)
        bend = (c.beta * slope) * (c.p * rest - s)
        memory_gain = shut * root_mu

        q_squares = m_squares = d_squares = r_squares = dr = 0.0
        for i in range(modes):
            q_i, m_i = q[i], m[i]
            rule, memory = sigma[i] * q_i, root_mu * m_i
            d = rule - memory
            r = (shut * memory + g * rule) - target[i]
            rule_gain = g * sigma[i]
            q_squares += q_i * q_i
            m_squares += m_i * m_i
            d_squares += d * d
            r_squares += r * r
            dr += d * r
            rules[t, i] = g * q_i
            qq[i] = rule_gain * rule_gain + decay[i]
            qm[i] = rule_gain * memory_gain
            qz[i] = slope * (sigma[i] * (g * d + r))
            mz[i] = slope * (root_mu * (shut * d - r))
            q[i] = q_i - c.eta * (rule_gain * r + decay[i] * q_i)
            m[i] = m_i - c.eta * (memory_gain * r + c.lambda_m * m_i)
        mm = memory_gain * memory_gain + c.lambda_m
        zz = ((slope * slope) * d_squares + bend * dr) + c.lambda_z
        hessian = Hessian(qq, qm, qz, mz, mm, zz)
        q_size, m_size = length(q_squares, c.modes), length(m_squares, c.modes)
        sizes = Sizes(
            q_size, m_size, z, s, rest, shut, length(d_squares, c.modes), length(r_squares, c.modes)
        )
        z = z - c.eta * (slope * dr + c.lambda_z * z)

        in_ball = _terms(c, sizes, radius)
        size, blur = _hessian_bound(c, in_ball)
        if not c.eta * blur < blur_limit:
            return t, z, radius
        floor, _, new_bottom = lowest(hessian, 1.0, bottom_guess, size)
        minus_high, minus_low, new_top = lowest(hessian, -1.0, top_guess, size)
        if not minus_high + floor > -math.inf:
            return t, z, radius
        bottom, bottom_guess = new_bottom, 2 * new_bottom - bottom
        top, top_guess = new_top, 2 * new_top - top
        least, most = outward(floor, blur)[0], outward(-minus_high, blur)[1]

        ledger[RESIDUAL, t] = math.sqrt(r_squares)
        ledger[RESIDUAL_ERROR, t] = up(in_ball.r.error + (c.modes + 1) * UNIT * sizes.r)
        ledger[RULE_SIZE, t], ledger[RULE_ERROR, t] = times(in_ball.g, Bound(sizes.q, radius))
        ledger[SHARP_LOW, t], ledger[SHARP_HIGH, t] = outward(-minus_low, blur)[0], most
        ledger[RADIUS, t] = radius
        radius = up(_stretch(c.eta, least, most) * radius + _step_error(c, sizes))
    return len(rules), z, radius


@jitable
def _terms(c: Constants, at: Sizes, radius: float) -> StepTerms:
    s, rest = sigmoid_bounds(at.s, at.rest, times(exact(c.beta), Bound(abs(at.z), radius)).error)
    g = s
    for _ in range(c.p - 1):
        g = times(g, s)
    shut = Bound(abs(at.shut), plus(exact(1.0), g).error)
    p, beta = exact(float(c.p)), exact(c.beta)
    slope = times(times(p, beta), times(g, rest))
    bend = times(times(beta, slope), plus(times(p, rest), s))
    rule, memory = times(c.sigma, Bound(at.q, radius)), times(c.root_mu, Bound(at.m, radius))
    # Differences cancel, so their sizes are the measured ones.
    d = Bound(at.d, plus(rule, memory).error)
    r = Bound(at.r, plus(plus(times(shut, memory), times(g, rule)), c.target).error)
    return StepTerms(
        g, shut, slope, bend, d, r, times(g, c.sigma), times(shut, c.root_mu), dot(d, r, c.modes)
    )


@jitable
def _step_error(c: Constants, at: Sizes) -> float:
    """How far the computed update of the centre can be from the exact update of the centre."""
    terms = _terms(c, at, 0.0)
    q = _update_error(c.eta, at.q, times(terms.rule_gain, terms.r), c.largest_decay)
    m = _update_error(c.eta, at.m, times(terms.memory_gain, terms.r), c.lambda_m)
    z = _update_error(c.eta, at.z, times(terms.slope, terms.dr), c.lambda_z)
    return length(q * q + m * m + z * z, 3.0)


@jitable
def _update_error(eta: float, x: float, loss_gradient: Bound, decay: float) -> float:
    return plus(exact(x), times(exact(eta), plus(loss_gradient, times(exact(decay), exact(x))))).error


@jitable
def _hessian_bound(c: Constants, t: StepTerms) -> Bound:
    """The computed Hessian, against the exact one at any point of the ball."""
    qq = plus(times(t.rule_gain, t.rule_gain), exact(c.largest_decay))
    qm = times(t.rule_gain, t.memory_gain)
    qz = times(t.slope, times(c.sigma, plus(times(t.g, t.d), t.r)))
    mz = times(t.slope, times(c.root_mu, plus(times(t.shut, t.d), t.r)))
    mm = plus(times(t.memory_gain, t.memory_gain), exact(c.lambda_m))
    zz = plus(times(times(t.slope, t.slope), dot(t.d, t.d, c.modes)), times(t.bend, t.dr))
    zz = plus(zz, exact(c.lambda_z))
    # An off-diagonal block and its transpose together have the norm of one of them.
    return plus(plus(plus(qq, mm), zz), plus(plus(qm, qz), mz))


@jitable
def _stretch(eta: float, least: float, most: float) -> float:
    """At least the norm of I - eta H, for a symmetric H with its eigenvalues in [least, most]."""
    rounding = UNIT * (eta * (abs(least) + abs(most)))
    return up(max(abs(1 - eta * least), abs(1 - eta * most)) + rounding)
