"""How far two correct engines may differ: each step's rounding, carried along the run to first order.

docs/reference/gated-bounds.md gives the argument. Errors are 2-norms over q, over m and of z, kept apart
so that a q of 1e-13 is still checked to most of its digits.
"""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gateclock.engines.gated.reduced import ReducedPath, path
from gateclock.models.gated.problem import Problem
from gateclock.properties.gated import geometry
from gateclock.properties.gated.geometry import MZ, QM, QQ, QZ, AtStep, Geometry
from gateclock.properties.trial import Rounding, norm
from gateclock.support.arrays import Array
from gateclock.support.jit import allow_in_kernels, kernel

MAX_LOGIT = 800.0
_ROUNDED_MAX_LOGIT = MAX_LOGIT * (1 + 4 * sys.float_info.epsilon)
# A first-order bound is trusted while the error moves the gate and the residual by less than this share.
_LINEAR = 1e-2
# Both of the runs being compared round, and they may round in opposite directions.
_RUNS = 2


@dataclass(frozen=True)
class DerivedAllowance:
    """Gaps allowed. Those that the bound cannot decide are infinite."""

    path: ReducedPath
    train_risk: Array
    heldout_risk: Array
    q: float
    m: float
    z: float

    @cached_property
    def decided_steps(self) -> int:
        """How many entries of each curve can be compared."""
        return int(np.isfinite(self.train_risk).sum())


class _Scales(NamedTuple):
    """The format's limits, and the sizes that do not change along a run."""

    unit: float
    flush: float
    huge: float
    reach: float  # squares are summed over the rows, then multiplied by the gate's slope and the step
    summing: float  # a gradient is a sum over n of sums over K, and a change of basis adds another K
    heldout_summing: float
    heldout_features: float
    heldout_labels: float


@np.errstate(all="ignore")
def allowance(problem: Problem, steps: int, rounding: Rounding, *, resumed_at: int = 0) -> DerivedAllowance:
    """The gaps allowed after each of `steps` updates of `problem`, for engines that round as `rounding` does.

    `resumed_at` is a step at which the state is handed out and back in.
    """
    run, n, k, h = path(problem, steps), problem.n, problem.k, problem.h
    shape, risks = geometry.geometry_of(problem, run), np.full((2, steps + 1), math.inf)
    features, labels = norm(problem.phi_heldout) / math.sqrt(h), norm(problem.y_heldout) / math.sqrt(h)
    scales = _Scales(
        unit=rounding.unit,
        flush=rounding.flush,
        huge=rounding.huge,
        reach=max(n, h) * (1 + problem.p * problem.beta) * (1 + problem.eta),
        summing=rounding.of_sum(n + 2 * k),
        heldout_summing=rounding.of_sum(h + 2 * k),
        heldout_features=features,
        heldout_labels=max(labels, features * shape.theta_size),
    )
    last = _follow(shape, scales, run.trace.heldout_risk, resumed_at, np.empty((6, len(shape.sigma))), risks)
    # A NaN comes of an overflow, and so means that the bound has given out.
    train_risk, heldout_risk = np.fmin(risks, math.inf)
    return DerivedAllowance(run, train_risk, heldout_risk, *np.fmin(last, math.inf).tolist())


@kernel
def _follow(
    run: Geometry, scales: _Scales, heldout_risk: Array, resumed_at: int, hessian: Array, risks: Array
) -> tuple[float, float, float]:
    """Fill in the bounds of both `risks` while they are sound. Returns those of the last q, m and z."""
    steps, root_mu, top_sigma, flush = len(run.z) - 1, run.root_mu, run.sigma[0], scales.flush
    q = m = z = radius = dq = dm = dz = 0.0
    jacobian: tuple[float, ...] = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(steps + 1):
        at = geometry.point_at(run, t, hessian)
        # An engine may change basis when it takes a state in and when it hands one out, and round or scale z.
        q_changed, m_changed = scales.summing * at.q_size + flush, scales.summing * at.m_size + flush
        z_changed = 2 * scales.unit * at.z_size + flush
        changes = 1 if t == 0 else 2 if t == resumed_at else 0
        if changes:
            dq, dm, dz = dq + changes * q_changed, dm + changes * m_changed, dz + changes * z_changed
        q, m, z, radius = _carried((q, m, z, radius), jacobian, (dq, dm, dz), run.learned)
        dq, dm, dz, g_slip, train_slip = _slips(run, scales, at)

        size = run.feature_size * at.q_size + root_mu * at.m_size + run.target_size
        heldout_size = at.g * scales.heldout_features * at.q_size + scales.heldout_labels
        for one in (size, heldout_size, at.q_size, at.m_size, at.z_size):
            if not scales.reach * one**2 < scales.huge:
                return math.inf, math.inf, math.inf
        linear = run.p * run.beta * z <= _LINEAR and (
            top_sigma * q + root_mu * m <= _LINEAR * size + math.sqrt(flush)
        )
        if linear and abs(at.logit) <= _ROUNDED_MAX_LOGIT:
            moved = (1 - at.g) * root_mu * m + at.g * top_sigma * q + at.slope * at.by_gate * z
            risks[0, t] = _RUNS * (train_slip + moved * (2 * at.residual + moved))
            moved = scales.heldout_features * (at.g * q + (at.slope * z + g_slip) * at.q_size)
            summed = 2 * scales.heldout_summing * heldout_size**2
            risks[1, t] = _RUNS * (summed + moved * (2 * math.sqrt(heldout_risk[t]) + moved) + flush)
        elif t < steps:  # the last state needs only the steps before it, since nothing is computed from it
            return math.inf, math.inf, math.inf
        jacobian = _jacobian(run, at, hessian)
    return _RUNS * (q + q_changed), _RUNS * (m + m_changed), _RUNS * (z + z_changed)


def _slips(run: Geometry, scales: _Scales, at: AtStep) -> tuple[float, float, float, float, float]:
    """The rounding that a step commits, given an exact state: in q, m, z, g and the train risk."""
    u, flush, summing, eta, g = scales.unit, scales.flush, scales.summing, run.eta, at.g
    # exp turns the logit's absolute error into a relative one. The logit takes up to six roundings
    # (beta, z, their product; a logarithm, p, a change of base), and exp, 1 + x and the quotient eight.
    s_relative = u * (6 * abs(at.logit) + 8)
    g_slip = run.p * s_relative * g + flush
    # 1 - g and 1 - s are only accurate absolutely: plain subtraction is a correct way to get them.
    shut_slip = g_slip + 4 * u
    slope_slip = run.p * run.beta * (g_slip * at.one_minus_s + g * (s_relative * at.s + 4 * u))

    rule, memory = run.feature_size * at.q_size, run.root_mu * at.m_size
    residual_size = (1 - g) * memory + g * rule + run.target_size
    residual_slip = summing * residual_size + g_slip * rule + shut_slip * memory
    by_q = run.feature_size * (g * residual_slip + g_slip * residual_size)
    by_m = run.root_mu * ((1 - g) * residual_slip + shut_slip * residual_size)
    by_gate = at.slope * (residual_slip + summing * residual_size) + slope_slip * residual_size
    by_z = (rule + memory) * by_gate if run.learned else 0.0
    # Six roundings touch the old value: its own, eta's, lambda's, two products and a difference.
    return (
        6 * u * (1 + eta * run.lambda_q) * at.q_size + eta * by_q + (1 + eta) * flush,
        6 * u * (1 + eta * run.lambda_m) * at.m_size + eta * by_m + (1 + eta) * flush,
        6 * u * (1 + eta * run.lambda_z) * at.z_size + eta * by_z + (1 + eta) * flush,
        g_slip,
        residual_slip * (2 * residual_size + residual_slip) + flush,
    )


def _jacobian(run: Geometry, at: AtStep, hessian: Array) -> tuple[float, ...]:
    """The norms of the blocks qq, qm, mm, qz, mz and zz of a step's Jacobian, and of the whole of it."""
    eta = run.eta
    # The first mode has the largest singular value, and no mode has less curvature than the decay.
    qq, qm = np.maximum(abs(1 - eta * hessian[QQ, 0]), abs(1 - eta * run.lambda_q)), eta * hessian[QM, 0]
    qz, mz = eta * geometry.row_norm(hessian, QZ), eta * geometry.row_norm(hessian, MZ)
    if not run.learned:  # z then leaves the radius, and its error pushes on q and m from outside
        for i in range(hessian.shape[1]):
            hessian[QZ, i] = hessian[MZ, i] = 0.0
    whole = geometry.amplification(hessian, at, eta) if len(run.z) > 2 else math.inf
    return qq, qm, abs(1 - eta * at.mm), qz, mz, abs(1 - eta * at.zz), whole


def _carried(
    errors: tuple[float, ...], jacobian: tuple[float, ...], slips: tuple[float, ...], learned: bool
) -> tuple[float, float, float, float]:
    """The errors of q, m and z, and their radius, after a step with this Jacobian and these slips.

    Two bounds are carried, and each caps the other. One goes block by block through the norms of the
    Jacobian's blocks, and keeps small quantities sharp. The other is a single radius through the norm of
    the whole Jacobian, and sees the cancellation between blocks that makes descent stable.
    """
    (q, m, z, radius), (qq, qm, mm, qz, mz, zz, growth), (dq, dm, dz) = errors, jacobian, slips
    dq_all, dm_all = qz * z + dq, mz * z + dm
    whole = growth * radius + (math.hypot(math.hypot(dq, dm), dz) if learned else math.hypot(dq_all, dm_all))
    z = qz * q + mz * m + zz * z + dz if learned else zz * z + dz
    q, m = qq * q + qm * m + dq_all, qm * q + mm * m + dm_all
    radius = math.hypot(math.hypot(q, m), z if learned else 0.0)
    if whole < radius:
        return min(q, whole), min(m, whole), min(z, whole) if learned else z, whole
    return q, m, z, radius


allow_in_kernels(_slips, _jacobian, _carried, forceinline=True)
