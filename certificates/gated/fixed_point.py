"""A fixed point proved to lie in a small ball, where the paper's closed form is none.

Kantorovich's argument, for a minimum: if H >= nu / 2 throughout a ball of radius rho, and the gradient at
its centre is shorter than nu rho / 2, then the ball holds exactly one stationary point.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.definite import examine
from gateclock.certificates.gated.enclosure import WIDTH, decimal
from gateclock.certificates.gated.hessian import Data, Point, lipschitz, working_bits
from gateclock.certificates.gated.integers import log2, rationals
from gateclock.certificates.gated.sigmoid import gate_values
from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem

_ROOM = 2**16  # left in each inequality, for a checker whose own constants are cruder


class Unproved(Exception):
    """The message says why no fixed point was proved."""


class Ball(NamedTuple):
    """`centre` has the decimals q and z, and B m = memory[0] y - memory[1] Phi q."""

    centre: Point
    q: list[str]
    z: str
    memory: tuple[str, str]
    radius: str
    curvature: str

    @property
    def hessian_error(self) -> Fraction:
        return self.centre.lipschitz * (Fraction(self.radius) + self.centre.gate.error)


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
        raise Unproved("the gradient flow from the start leaves the range of float64")
    x = rationals(guess)
    bits = working_bits(problem, lipschitz(problem, data, x[:-1], data.y))
    ball = _centred(problem, data, x, bits)
    inverse, scales, least = _newton_matrix(ball.centre)
    curvature = Fraction(decimal(least, 2))
    bits += 2 * max(-log2(curvature), 0)
    previous = None
    for _ in range(40):
        ball = _centred(problem, data, x, bits)
        point, gradient = ball.centre, ball.centre.gradient()
        squared = gradient @ gradient + point.memory_gradient_squared()
        length = (Fraction(2) ** (log2(squared) // 2 + 2) if squared else 0) + point.lipschitz / 2**bits
        radius = 4 * (length + point.lipschitz * point.gate.error) / curvature
        ball = ball._replace(radius=decimal(radius, 2), curvature=decimal(curvature, 2))
        if radius < 1 and _ROOM * ball.hessian_error < min(curvature, WIDTH * point.d):
            if curvature < point.d and examine(point.pencil(curvature).whole()[0]).definite:
                return ball
            break
        if previous is not None and length > previous * 2**20:
            break
        previous = min(length, previous or length)
        x = x - length * scales * rationals(inverse @ _floats(gradient * scales / length))
    raise Unproved("Newton's method does not settle where the gradient flow from the start ends")


def _centred(problem: Problem, data: Data, x: Array, bits: int) -> Ball:
    """The point with this (q, z), rounded to decimals, and with the memory that is best for them."""
    digits = bits // 3
    *q, z = (decimal(value, digits) for value in x)
    gate = gate_values(problem.p, problem.beta, Fraction(z), bits)
    pull = (1 - gate.g) * Fraction(problem.mu)
    d = (1 - gate.g) * pull + Fraction(problem.lambda_m)
    share = pull / d if d else Fraction(0)
    memory, rules = (decimal(share, digits), decimal(share * gate.g, digits)), rationals(q)
    stored = Fraction(memory[0]) * data.y - Fraction(memory[1]) * data.on_rules(rules)
    return Ball(Point(problem, data, rules, stored, Fraction(z), gate), q, z, memory, "", "")


def _newton_matrix(point: Point) -> tuple[Array, Array, Fraction]:
    """The inverse of A - C'C / d scaled to a unit diagonal, the scales, and a value below lambda_min(H)."""
    matrix, denominator = point.pencil(Fraction(0)).whole()
    if point.d > 0 and (matrix.diagonal() > 0).all():
        unit = 1 / (denominator * point.d)
        powers = np.array([entry.bit_length() // 2 for entry in matrix.diagonal()], dtype=object)
        if (np.abs(matrix) >> np.add.outer(powers, powers) < 4).all():
            values, vectors = np.linalg.eigh((matrix / np.outer(2**powers, 2**powers)).astype(float))
            if values[0] > len(values) * 2.0**-48:
                shift = log2(unit) // 2
                scales = rationals(Fraction(2) ** -(power + shift) for power in powers)
                rest = unit / Fraction(4) ** shift
                least = min(point.d, Fraction(values[0]) * rest / max(scales) ** 2)
                coupling = point.blocks[1]
                trace = coupling.scale * point.data.rules.trace() * point.data.unit + coupling.corner
                return (
                    (vectors / values) @ vectors.T / float(rest),
                    scales,
                    least / (8 + 8 * trace / point.d**2),
                )
    raise Unproved(
        "the gradient flow from the start ends at no isolated minimum: the Hessian there is singular or "
        "indefinite, to float64's precision"
    )


def _floats(values: Array) -> Array:
    return np.array([float(value) for value in values])
