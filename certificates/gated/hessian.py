"""The objective's gradient and Hessian at one point, in exact rational arithmetic.

Every vector over the training rows is held as coefficients on the columns (Phi, y, m0), so n is met once,
in their Gram matrix. docs/reference/step-size-proof.md derives the formulas and the bound on how fast
they change.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from gateclock.certificates.gated import integers
from gateclock.certificates.gated.integers import Integers, Rationals, cleared, log2, rationals, root_below
from gateclock.certificates.gated.sigmoid import GateValues, gate_values
from gateclock.models.gated.problem import Problem


class Data:
    """A problem's training rows, reduced to their exact Gram matrix."""

    def __init__(self, problem: Problem) -> None:
        self.k = problem.k
        self.gram, unit = integers.gram(
            np.column_stack([problem.phi_train, problem.y_train, problem.start.m])
        )
        self.unit = unit / problem.n
        self.rules = self.gram[: self.k, : self.k]
        self.y = rationals([0] * self.k + [1, 0] if problem.theta is None else [*problem.theta, 0, 0])

    def on_rules(self, q: Rationals) -> Rationals:
        """Phi q."""
        return np.concatenate([q, rationals([0, 0])])

    def means(self, vector: Rationals) -> Rationals:
        """The mean of `vector` times each column."""
        numerators, denominator = cleared(vector)
        return np.asarray((self.gram @ numerators) * (self.unit / denominator))

    def mean_square(self, vector: Rationals) -> Fraction:
        numerators, denominator = cleared(vector)
        return Fraction(numerators @ self.gram @ numerators * self.unit / denominator**2)


@dataclass(frozen=True)
class Bordered:
    """The matrix [[scale * Phi'Phi / n + shift * I, border], [border', corner]]."""

    data: Data
    scale: Fraction
    shift: Fraction
    border: Rationals
    corner: Fraction

    def whole(self) -> tuple[Integers, int]:
        """The entries, as numerators over a denominator."""
        k = self.data.k
        parts, denominator = cleared(
            rationals([*self.border, self.corner, self.scale * self.data.unit, self.shift])
        )
        matrix = np.empty((k + 1, k + 1), dtype=object)
        matrix[:k, :k] = self.data.rules * parts[-2]
        matrix[np.diag_indices(k)] += parts[-1]
        matrix[k, :] = matrix[:, k] = parts[: k + 1]
        return matrix, denominator

    def form(self, x: Integers) -> Fraction:
        q, z = x[:-1], x[-1]
        block = self.scale * self.data.unit * (q @ self.data.rules @ q) + self.shift * (q @ q)
        return Fraction(block + 2 * z * (self.border @ q) + self.corner * z * z)


class Point:
    """The objective near (q, m, z), given with `memory` = B m. Its Hessian is [[A, C'], [C, d I]].

    The gate's values may be rounded; `lipschitz` bounds what that hides.
    """

    def __init__(
        self,
        problem: Problem,
        data: Data,
        q: Rationals,
        memory: Rationals,
        z: Fraction,
        gate: GateValues,
    ) -> None:
        self.problem, self.data, self.q, self.memory, self.z, self.gate = problem, data, q, memory, z, gate
        self.mu = Fraction(problem.mu)
        self.d = (1 - gate.g) ** 2 * self.mu + Fraction(problem.lambda_m)
        self.u = data.on_rules(q) - memory
        self.r = memory + gate.g * self.u - data.y
        self.r_means = data.means(self.r)

    @classmethod
    def zero_risk(cls, problem: Problem, data: Data) -> Point:
        """The paper's fixed point, where nothing is rounded."""
        gate = gate_values(problem.p, problem.beta, Fraction(0), 0)
        return cls(problem, data, data.y[: data.k] / gate.g, 0 * data.y, Fraction(0), gate)

    def gradient(self) -> Rationals:
        """Its q and z parts."""
        dq = self.gate.g * self.r_means[: self.data.k] + Fraction(self.problem.lambda_q) * self.q
        dz = self.gate.slope * (self.u @ self.r_means) + Fraction(self.problem.lambda_z) * self.z
        return rationals([*dq, dz])

    def memory_gradient_squared(self) -> Fraction:
        decay = Fraction(self.problem.lambda_m) / self.mu
        return self.mu * self.data.mean_square((1 - self.gate.g) * self.r + decay * self.memory)

    @cached_property
    def blocks(self) -> tuple[Bordered, Bordered]:
        """A, the Hessian in (q, z), and C'C, its coupling to the memory."""
        data, k, mu, (g, slope, bend, _) = self.data, self.data.k, self.mu, self.gate
        u_means = data.means(self.u)
        corner = (
            slope**2 * (self.u @ u_means) + bend * (self.u @ self.r_means) + Fraction(self.problem.lambda_z)
        )
        border = slope * (g * u_means + self.r_means)[:k]
        w, w_means = (1 - g) * self.u - self.r, (1 - g) * u_means - self.r_means
        both = g * (1 - g)
        return (
            Bordered(data, g * g, Fraction(self.problem.lambda_q), border, corner),
            Bordered(
                data,
                mu * both**2,
                Fraction(0),
                mu * both * slope * w_means[:k],
                mu * slope**2 * (w @ w_means),
            ),
        )

    def pencil(self, sigma: Fraction) -> Bordered:
        """(sigma - d)(sigma I - A) - C'C, a multiple of the Schur complement of sigma I - H.

        It is positive definite just when all of H's eigenvalues lie on the side of sigma that d does.
        """
        (a, coupling), gap = self.blocks, sigma - self.d
        return Bordered(
            self.data,
            -gap * a.scale - coupling.scale,
            gap * (sigma - a.shift),
            -gap * a.border - coupling.border,
            gap * (sigma - a.corner) - coupling.corner,
        )

    def ritz_value(self, x: Integers, bits: int) -> Fraction:
        """A lower bound of lambda_max: the top of H on the plane of x and the memory that x couples to."""
        a, coupling = (block.form(x) / (x @ x) for block in self.blocks)
        half_gap = abs(a - self.d) / 2
        root_above = root_below(half_gap**2 + coupling, bits) / (1 - Fraction(1, 2**bits))
        # The usual formula for the larger root would cancel where a is far below zero.
        return Fraction(max(a, self.d) + (coupling and coupling / (half_gap + root_above)))

    @cached_property
    def lipschitz(self) -> Fraction:
        return lipschitz(self.problem, self.data, self.q, self.memory)


def lipschitz(problem: Problem, data: Data, q: Rationals, memory: Rationals) -> Fraction:
    """A bound on how far the Hessian moves, per unit of distance (up to 1) or of error in the gate's values.

    The gradient moves by no more than this per unit of error in the gate's values, too.
    """
    squares = sum(map(data.mean_square, (data.on_rules(q), memory, data.y)))
    size = squares + data.rules.trace() * data.unit + Fraction(problem.mu)
    return Fraction(16 * (1 + problem.p * Fraction(problem.beta)) ** 3 * size)


def working_bits(problem: Problem, bound: Fraction) -> int:
    """So many that the crude `lipschitz` bound costs nothing, even beside a small mu."""
    return 192 + 2 * max(log2(bound), 0) + max(-log2(Fraction(problem.mu)), 0)


def start_point(problem: Problem, data: Data) -> tuple[Point, Fraction]:
    """A rational point beside the start, and a bound on the difference between their Hessians."""
    q, z, b_squared = rationals(problem.start.q), Fraction(problem.start.z), problem.n * Fraction(problem.mu)
    m = rationals([0] * (data.k + 1) + [1])
    bits = working_bits(problem, lipschitz(problem, data, q, root_below(b_squared, 8) * m))
    point = Point(
        problem, data, q, root_below(b_squared, bits) * m, z, gate_values(problem.p, problem.beta, z, bits)
    )
    distance = 2 * root_below(problem.n * data.mean_square(m), 8) / 2**bits  # from rounding B: |m| / 2**bits
    return point, point.lipschitz * (point.gate.error + distance)
