"""The paper's full model (section 2) at 200 bits, and its Hessian. It shares nothing with the proof."""

from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx

BITS = 200


def matrix(x):
    x = np.asarray(x, dtype=float)
    return arb_mat(x.reshape(len(x), -1).tolist())


def inner(x, y):
    return (x.transpose() * y)[0, 0]


class Point(NamedTuple):
    q: arb_mat
    m: arb_mat
    z: arb
    train: arb
    heldout: arb


class Exact:
    def __init__(self, problem):
        self.problem = problem
        self.phi, self.phi_heldout = matrix(problem.phi_train), matrix(problem.phi_heldout)
        self.phi_t, self.y_heldout = self.phi.transpose(), matrix(problem.y_heldout)
        self.y = matrix(problem.y_train) if problem.theta is None else self.phi * matrix(problem.theta)
        self.b = (arb(problem.mu) * problem.n).sqrt()

    def gradient(self, q, m, z):
        """Its three parts, then the gate and the residual."""
        p = self.problem
        s = 1 / (1 + (-z * p.beta).exp())
        g = s**p.p
        rule, memory = self.phi * q, m * self.b
        r = memory * (1 - g) + rule * g - self.y
        by_q = self.phi_t * r * (g / p.n) + q * p.lambda_q
        by_m = r * ((1 - g) * self.b / p.n) + m * p.lambda_m
        by_z = g * (1 - s) * p.p * p.beta * inner(rule - memory, r) / p.n + z * p.lambda_z
        return by_q, by_m, by_z, g, r

    def run(self, steps, start=None):
        p = self.problem
        start = start or p.start
        q, m, z = matrix(start.q), matrix(start.m), arb(start.z)
        for _ in range(steps + 1):
            by_q, by_m, by_z, g, r = self.gradient(q, m, z)
            miss = self.phi_heldout * q * g - self.y_heldout
            yield Point(q, m, z, (inner(r, r) / p.n).mid(), (inner(miss, miss) / p.h).mid())
            q, m, z = (q - by_q * p.eta).mid(), (m - by_m * p.eta).mid(), (z - by_z * p.eta).mid()

    def sharpness(self, point):
        """From differences of the gradient at 2**-80, so good to the last bits of a double."""
        k, x = self.problem.k, [*point.q.entries(), *point.m.entries(), point.z]

        def gradient(x):
            by_q, by_m, by_z, _, _ = self.gradient(
                arb_mat(k, 1, x[:k]), arb_mat(len(x) - k - 1, 1, x[k:-1]), x[-1]
            )
            return [*by_q.entries(), *by_m.entries(), by_z]

        here, gap = gradient(x), arb(2) ** -80
        moved = (gradient([*x[:i], x[i] + gap, *x[i + 1 :]]) for i in range(len(x)))
        hessian = [[float((a - b) / gap) for a, b in zip(row, here, strict=True)] for row in moved]
        return np.linalg.eigvalsh(hessian)[-1]


def polar(basis):
    """The nearest matrix with exactly orthonormal columns, by Newton-Schulz."""
    x = matrix(basis)
    for _ in range(6):
        x = ((x * 3 - x * (x.transpose() * x)) / 2).mid()
    return x


def precise():
    return ctx.workprec(BITS)
