"""How far two correct engines may differ: each step's rounding, carried along the run to first order.

docs/reference/gated-bounds.md gives the argument. Errors are 2-norms over q, over m and of z, kept apart
so that a q of 1e-13 is still checked to most of its digits.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gateclock.engines.gated.reduced import ReducedPath, path
from gateclock.models.gated.problem import Problem
from gateclock.properties.gated.geometry import Geometry
from gateclock.properties.trial import Rounding, norm
from gateclock.support.arrays import Array

MAX_LOGIT = 800.0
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

    @property
    def decided_steps(self) -> int:
        """How many entries of each curve can be compared."""
        return int(np.isfinite(self.train_risk).sum())


class _Slips(NamedTuple):
    """The rounding that each step commits, given an exact state."""

    q: Array
    m: Array
    z: Array
    g: Array
    train_risk: Array


@np.errstate(all="ignore")
def allowance(problem: Problem, steps: int, rounding: Rounding, *, resumed_at: int = 0) -> DerivedAllowance:
    """The gaps allowed on this run. `resumed_at` is a step at which the state is handed out and back in."""
    run = path(problem, steps)
    shape = Geometry(problem, run)
    root_mu, g = math.sqrt(problem.mu), shape.g
    slips = _slips(problem, run, shape, rounding)

    # An engine may change basis when it takes a state in and when it hands one out, and round or scale z.
    conversion = rounding.of_sum(problem.n + 2 * problem.k)
    converted = np.stack(
        [conversion * shape.q_size, conversion * shape.m_size, 2 * rounding.unit * np.abs(run.z)]
    )
    converted += rounding.flush
    injected = np.column_stack([converted[:, 0], np.stack([slips.q, slips.m, slips.z])[:, :-1]])
    if 0 < resumed_at <= steps:
        injected[:, resumed_at] += 2 * converted[:, resumed_at]
    q, m, z = _carried(problem, shape, injected)

    moved = (1 - g) * root_mu * m + g * shape.top_sigma * q + shape.slope * shape.by_gate * z
    train_risk = slips.train_risk + moved * (2 * shape.residual + moved)

    features = norm(problem.phi_heldout) / math.sqrt(problem.h)
    labels = max(norm(problem.y_heldout) / math.sqrt(problem.h), features * shape.theta_size)
    heldout_size = g * features * shape.q_size + labels
    moved = features * (g * q + (shape.slope * z + slips.g) * shape.q_size)
    heldout_risk = (
        2 * rounding.of_sum(problem.h + 2 * problem.k) * heldout_size**2
        + moved * (2 * np.sqrt(np.abs(run.trace.heldout_risk)) + moved)
        + rounding.flush
    )

    size = shape.feature_size * shape.q_size + root_mu * shape.m_size + shape.target_size
    largest = np.max([size, heldout_size, shape.q_size, shape.m_size, np.abs(run.z)], axis=0)
    # Squares are summed over the rows, then multiplied by the gate's slope and the step.
    reach = max(problem.n, problem.h) * (1 + problem.p * problem.beta) * (1 + problem.eta)
    representable = reach * largest**2 < rounding.huge
    linear = (problem.p * problem.beta * z <= _LINEAR) & (
        shape.top_sigma * q + root_mu * m <= _LINEAR * size + math.sqrt(rounding.flush)
    )
    in_domain = np.abs(shape.logit) <= MAX_LOGIT * (1 + 4 * np.finfo(float).eps)
    sound = np.logical_and.accumulate(representable & linear & in_domain)
    # The last state needs only the steps before it to be sound, since nothing is computed from it.
    state_decided = sound[:-1].all() and representable[-1]
    last = _RUNS * (np.array([q[-1], m[-1], z[-1]]) + converted[:, -1]) if state_decided else [math.inf] * 3
    train_risk, heldout_risk = (np.where(sound, _RUNS * risk, np.inf) for risk in (train_risk, heldout_risk))
    return DerivedAllowance(run, train_risk, heldout_risk, *last)


def _slips(problem: Problem, run: ReducedPath, shape: Geometry, rounding: Rounding) -> _Slips:
    u, eta, root_mu, g = rounding.unit, problem.eta, math.sqrt(problem.mu), shape.g
    # A gradient is a sum over n of sums over K, and a change of basis adds another K.
    summing = rounding.of_sum(problem.n + 2 * problem.k)
    # exp turns the logit's absolute error into a relative one. The logit takes up to six roundings
    # (beta, z, their product; a logarithm, p, a change of base), and exp, 1 + x and the quotient eight.
    s_relative = u * (6 * np.abs(shape.logit) + 8)
    g_slip = problem.p * s_relative * g + rounding.flush
    # 1 - g and 1 - s are only accurate absolutely: plain subtraction is a correct way to get them.
    shut_slip = g_slip + 4 * u
    slope_slip = problem.p * problem.beta * (g_slip * shape.one_minus_s + g * (s_relative * shape.s + 4 * u))

    rule, memory = shape.feature_size * shape.q_size, root_mu * shape.m_size
    residual_size = (1 - g) * memory + g * rule + shape.target_size
    residual_slip = summing * residual_size + g_slip * rule + shut_slip * memory

    def update(size: Array, decay: float, gradient_slip: Array) -> Array:
        # Six roundings touch the old value: its own, eta's, lambda's, two products and a difference.
        return 6 * u * (1 + eta * decay) * size + eta * gradient_slip + (1 + eta) * rounding.flush

    by_gate_slip = shape.slope * (residual_slip + summing * residual_size) + slope_slip * residual_size
    return _Slips(
        q=update(
            shape.q_size, problem.lambda_q, shape.feature_size * (g * residual_slip + g_slip * residual_size)
        ),
        m=update(
            shape.m_size, problem.lambda_m, root_mu * ((1 - g) * residual_slip + shut_slip * residual_size)
        ),
        z=update(
            np.abs(run.z), problem.lambda_z, (rule + memory) * by_gate_slip * (problem.gate == "learned")
        ),
        g=g_slip,
        train_risk=residual_slip * (2 * residual_size + residual_slip) + rounding.flush,
    )


def _carried(problem: Problem, shape: Geometry, injected: Array) -> Array:
    """The errors of q, m and z at each step, when `injected[:, t]` joins them on arrival at step t.

    Two bounds are carried, and each caps the other. One goes block by block through the norms of the
    Jacobian's blocks, and keeps small quantities sharp. The other is a single radius through the norm of
    the whole Jacobian, and sees the cancellation between blocks that makes descent stable.
    """
    eta, hessian, learned = problem.eta, shape.hessian, problem.gate == "learned"
    qz, mz = eta * norm(hessian.qz, 1), eta * norm(hessian.mz, 1)
    if not learned:
        # z no longer listens to q and m. It leaves the radius, and its error pushes on them from outside.
        decay = problem.lambda_z * (problem.gate == "decay-only")
        hessian = replace(hessian, qz=0 * hessian.qz, mz=0 * hessian.mz, zz=np.full_like(hessian.zz, decay))
    steps = injected.shape[1] - 1
    columns = [
        np.maximum(np.abs(1 - eta * hessian.qq).max(axis=1), abs(1 - eta * problem.lambda_q)),
        eta * hessian.qm.max(axis=1),
        np.abs(1 - eta * hessian.mm[:, 0]),
        qz,
        mz,
        np.abs(1 - eta * hessian.zz),
        hessian.amplification(eta) if steps > 1 else np.full_like(qz, np.inf),
    ]
    q, m, z = injected[:, 0].tolist()
    radius = math.hypot(q, m, z * learned)
    errors, hypot = [q, m, z], math.hypot
    rows = np.vstack([np.stack(columns)[:, :-1], injected[:, 1:]]).tolist()
    # This loop runs once for each step of each case, so it does without calls to `min`.
    for qq, qm, mm, qz, mz, zz, growth, dq, dm, dz in zip(*rows, strict=True):
        dq_all, dm_all = qz * z + dq, mz * z + dm
        whole = growth * radius + (hypot(dq, dm, dz) if learned else hypot(dq_all, dm_all))
        z = qz * q + mz * m + zz * z + dz if learned else zz * z + dz
        q, m = qq * q + qm * m + dq_all, qm * q + mm * m + dm_all
        if whole < (radius := hypot(q, m, z) if learned else hypot(q, m)):
            radius = whole
            q, m = whole if whole < q else q, whole if whole < m else m
            z = whole if learned and whole < z else z
        errors += q, m, z
    return np.reshape(errors, (-1, 3)).T
