"""Problems to certify, and their sharpness by routes that share nothing with the gate."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from flint import acb_mat, arb, arb_mat, ctx

from gateclock import Problem, State


def random_problem(seed, *, in_span=True, **settings):
    """Small, of any shape, sometimes rank-deficient, and started anywhere."""
    random = np.random.default_rng(seed)
    n, k = random.integers(1, 6, 2)
    phi, theta = random.standard_normal((n, k)), random.standard_normal(k)
    if seed % 4 == 3:
        phi[:, 0] = phi[:, -1]
    y = phi @ theta if in_span else random.standard_normal(n)
    usual = {"beta": 4, "mu": 1, "eta": 0.05, "lambda_m": 0.02, "lambda_z": 0.04}
    problem = Problem(
        phi_train=phi,
        y_train=y,
        phi_heldout=phi,
        y_heldout=y,
        theta=theta if in_span else None,
        p=int(random.integers(1, 4)),
        lambda_q=0,
        start=State(q=random.standard_normal(k), m=random.standard_normal(n), z=random.standard_normal()),
        **{name: value * 10 ** random.uniform(-0.5, 0.5) for name, value in usual.items()},
    )
    return replace(problem, **settings)


def ball(value):
    value = Fraction(value)
    return arb(value.numerator) / value.denominator


def flint_sharpness(problem, where):
    """lambda_max of the whole Hessian, as an Arb ball. `where` is "start", or a certificate's fixed point."""
    with ctx.workprec(600):
        n, k, p, beta = problem.n, problem.k, problem.p, arb(problem.beta)
        phi, b = arb_mat(problem.phi_train.tolist()), (arb(problem.mu) * n).sqrt()
        y = _column(problem.y_train) if problem.theta is None else phi * _column(problem.theta)
        if where == "start":
            q, m, z = _column(problem.start.q), _column(problem.start.m), arb(problem.start.z)
        elif where == "zero-risk":
            q, m, z = _column(problem.theta) * 2**p, arb_mat(n, 1), arb(0)
        else:
            q, z = _column(where.q), ball(where.z)
            m = (y * ball(where.memory[0]) - phi * q * ball(where.memory[1])) / b
        s = 1 / (1 + (-beta * z).exp())
        g = s**p
        slope = p * beta * g * (1 - s)
        bend = p * beta * (slope * (1 - s) - g * beta * s * (1 - s))
        u = phi * q - m * b
        r = m * b + u * g - y
        rows = [
            [g * phi[i, j] for j in range(k)] + [(1 - g) * b * (i == j) for j in range(n)] for i in range(n)
        ]
        jacobian = arb_mat([[*row, slope * u[i, 0]] for i, row in enumerate(rows)])
        hessian = jacobian.transpose() * jacobian / n
        for i, entry in enumerate([*(phi.transpose() * r).entries(), *(r * -b).entries()]):
            hessian[i, k + n] = hessian[k + n, i] = hessian[i, k + n] + slope * entry / n
        hessian[k + n, k + n] += bend * (u.transpose() * r)[0, 0] / n
        for i, decay in enumerate([problem.lambda_q] * k + [problem.lambda_m] * n + [problem.lambda_z]):
            hessian[i, i] += decay + arb(i).sqrt() / 10**40  # Arb cannot isolate equal eigenvalues
        values = acb_mat(hessian).eig(algorithm="rump")
        return max((value.real for value in values), key=lambda value: value.mid()) + arb(0, 1e-39)


def assert_encloses(bounds, value):
    low, high = map(Fraction, bounds)
    with ctx.workprec(600):
        assert ball(low) < value < ball(high)
    assert high - low < high / 10**20


def _column(values):
    return arb_mat([[ball(value)] for value in values])
