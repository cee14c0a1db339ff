"""A fixed point proved to lie in a small ball, where the paper's closed form is none.

Kantorovich's argument, for a minimum: if H >= nu / 2 throughout a ball of radius rho, and the gradient at
its centre is shorter than nu rho / 2, then the ball holds exactly one stationary point.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.definite import examine
from gateclock.certificates.gated.enclosure import WIDTH, decimal
from gateclock.certificates.gated.hessian import Data, Point, lipschitz, working_bits
from gateclock.certificates.gated.integers import Rationals, log2, rationals, root_below
from gateclock.certificates.gated.sigmoid import gate_values
from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array

_ROOM = 2**16  # left in each inequality, for a checker whose own constants are cruder
_MAX_BITS = 2048
_NO_MINIMUM = "the gradient flow ends where the Hessian is indefinite, or too near singular"


class Unproved(Exception):
    """The message says why no fixed point was proved."""


class Centre(NamedTuple):
    """A point as it is stored: the decimals q and z, and B m = memory[0] y - memory[1] Phi q."""

    point: Point
    q: list[str]
    z: str
    memory: tuple[str, str]


class Ball(NamedTuple):
    centre: Centre
    radius: str
    curvature: str  # nu

    @property
    def hessian_error(self) -> Fraction:
        """How far the Hessian anywhere in the ball can be from the one held for its centre."""
        point = self.centre.point
        return point.lipschitz * (Fraction(self.radius) + point.gate.error)


def evident_obstacle(problem: Problem) -> str | None:
    """Why this problem has no isolated minimum, where its settings alone tell."""
    if problem.lambda_q > 0:
        return None
    if problem.lambda_m == 0:
        return "with lambda_q = lambda_m = 0 the fixed points are not isolated"
    if problem.lambda_z == 0:
        return "with lambda_q = lambda_z = 0 nothing holds the gate at one value"
    return "with lambda_q = 0 and n < K the fixed points are not isolated" if problem.n < problem.k else None


def prove_ball(problem: Problem, data: Data, guess: Array) -> Ball:
    """Refine `guess`, which is (q, z), by Newton's method on exact gradients, until the argument holds."""
    if not np.isfinite(guess).all():
        raise Unproved("the gradient flow leaves the range of float64")
    x = rationals(guess)
    bits = working_bits(problem, lipschitz(problem, data, x[:-1], data.y))
    first = _centre(problem, data, x, bits).point
    solve, least = _newton(first)
    curvature = decimal(least, 2)
    nu = Fraction(curvature)
    bits += 2 * max(-log2(nu), 0)
    lengths: list[Fraction] = []
    # The first correction may lengthen the gradient, by leaving the floor of a curved valley.
    while len(lengths) < 3 or lengths[-1] < lengths[-2] / 16:
        centre = _centre(problem, data, x, bits)
        point, gradient = centre.point, centre.point.gradient()
        unseen = point.lipschitz * (point.gate.error + Fraction(1, 2**bits))
        lengths.append(root_below(gradient @ gradient + point.memory_gradient_squared(), 8) + unseen)
        ball = Ball(centre, decimal(4 * lengths[-1] / nu, 2), curvature)
        if Fraction(ball.radius) < 1 and _ROOM * ball.hessian_error < min(nu, WIDTH * point.d):
            if nu < point.d and examine(point.pencil(nu).whole()[0]).definite:
                return ball
            break
        x = x - solve(gradient)
    hint = "; with lambda_z = 0 the gate may drift without end" if problem.lambda_z == 0 else ""
    raise Unproved(f"Newton's method does not settle where the gradient flow ends{hint}")


def _centre(problem: Problem, data: Data, x: Rationals, bits: int) -> Centre:
    """The point with this (q, z), rounded to decimals, and with the memory that is best for them."""
    if bits > _MAX_BITS:
        raise Unproved(f"the problem's scales are so far apart that a proof needs over {_MAX_BITS} bits")
    digits = bits // 3
    *q, z = (decimal(value, digits) for value in x)
    gate = gate_values(problem.p, problem.beta, Fraction(z), bits)
    pull = (1 - gate.g) * Fraction(problem.mu)
    d = (1 - gate.g) * pull + Fraction(problem.lambda_m)
    share = pull / d if d else Fraction(0)
    memory, rules = (decimal(share, digits), decimal(share * gate.g, digits)), rationals(q)
    stored = Fraction(memory[0]) * data.y - Fraction(memory[1]) * data.on_rules(rules)
    return Centre(Point(problem, data, rules, stored, Fraction(z), gate), q, z, memory)


def _newton(point: Point) -> tuple[Callable[[Rationals], Rationals], Fraction]:
    """A float solver for S = A - C'C / d, the Hessian with m eliminated; and a guess below lambda_min(H)."""
    whole, denominator = point.pencil(Fraction(0)).whole()  # d S
    if point.d == 0 or (whole.diagonal() <= 0).any():
        raise Unproved(_NO_MINIMUM)
    # Scaled to a diagonal near 1, since a nearly shut gate makes the rows differ by many orders of magnitude.
    scales = np.array([1 << entry.bit_length() // 2 for entry in whole.diagonal()], dtype=object)
    both, unit = np.outer(scales, scales), denominator * point.d
    if (np.abs(whole) > 4 * both).any():
        raise Unproved(_NO_MINIMUM)
    values, vectors = np.linalg.eigh((whole / both).astype(float))
    if values[0] < len(values) * 2.0**-44:
        raise Unproved(_NO_MINIMUM)

    def solve(gradient: Rationals) -> Rationals:
        right = gradient / scales
        size = np.abs(right).max() or 1
        scaled = rationals(vectors @ ((right / size).astype(float) @ vectors / values))
        return np.asarray(scaled * (size * unit) / scales)

    coupling, data = point.blocks[1], point.data
    trace = coupling.scale * data.rules.trace() * data.unit + coupling.corner
    least = min(point.d, Fraction(values[0]) * scales.min() ** 2 / unit)
    return solve, least / (8 + 8 * trace / point.d**2)
