"""A ball that a run never leaves, because one step maps it into itself.

The step then shrinks all distances in the ball, so by Banach's theorem the ball holds one fixed point, and
the run converges to it.
"""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock import matrices
from gateclock.certificates.gated.clock.bounds import UNIT, Bound, plus, times, up
from gateclock.certificates.gated.clock.legs import legs
from gateclock.certificates.gated.clock.modes import ProvedModes
from gateclock.support.arrays import Array

_ROOM = 16.0  # a ball this many times wider must be a trap too, so that a checker's own bounds find one


class Trap(NamedTuple):
    ball: ProvedModes
    sharpness: float  # at least the sharpness anywhere in the ball

    def holds(self, q: Array, memory: tuple[float, float], z: float, radius: float) -> bool:
        """Whether it holds every point within `radius` of (q, m, z), for B m = memory[0] y - memory[1] Phi q.

        Each argument may have been rounded once.
        """
        ball, c = self.ball, self.ball.constants
        given = matrices.given(q[:, None], up(UNIT * matrices.frobenius(q)))
        turned = matrices.in_basis(ball.rule_basis, given)
        rules = np.pad(turned.value.ravel(), (0, len(ball.q) - len(q)))
        on_target, on_rule = (Bound(abs(share), up(UNIT * abs(share))) for share in memory)
        wanted = plus(times(on_target, c.target), times(on_rule, times(c.sigma, turned.bound)))
        error = plus(wanted, times(c.root_mu, Bound(matrices.frobenius(ball.m), 0.0))).error
        gap = (memory[0] * ball.target - memory[1] * (ball.sigma * rules)) - c.root_mu.size * ball.m
        in_m = up((matrices.frobenius(gap) + error) / c.root_mu.size)
        in_q = up(matrices.frobenius(rules - ball.q) + turned.bound.error)
        return bool(up(in_q + in_m + abs(z - ball.z) + UNIT * abs(z) + radius) < ball.radius)


def find_trap(state: ProvedModes) -> Trap | None:
    """A trap that holds the ball of `state`, if the run is near enough to a minimum for there to be one."""
    tried = _step(state)
    if tried is None:
        return None
    radius, trapped = 2 * max(state.radius, tried[0]), False
    while tried := _step(wider := state._replace(radius=radius)):
        reach, sharpness = tried
        if reach < radius and trapped:
            return Trap(wider, sharpness)
        if trapped or reach > 2 * radius:
            return None
        trapped = reach < radius
        radius *= _ROOM if trapped else 4
    return None


def _step(ball: ProvedModes) -> tuple[float, float] | None:
    """How far from its centre one step can take a point of the ball, and the most sharpness in it."""
    leg = next(legs(ball, 0), None)
    if leg is None or leg.end is None:
        return None
    moved = np.concatenate([leg.end.q - ball.q, leg.end.m - ball.m, [leg.end.z - ball.z]])
    reach = up(matrices.frobenius(moved) + leg.end.radius)
    return (reach, float(leg.sharpness.high[0])) if reach < math.inf else None
