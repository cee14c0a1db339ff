"""A NumPy engine with one fault, which passes `allclose` at 2e-10 on a hundred random problems.

gateclock check examples/subtly_broken.py:train
"""

import numpy as np

from gateclock import Problem, State, Trace


def sigmoid(x: float) -> float:
    # The fault. The identity is exact and cannot overflow, but the sum cancels when x is very negative:
    # a shut gate keeps few correct digits, or none, and the rule is seeded through that small value.
    return (1 + np.tanh(x / 2)) / 2


@np.errstate(all="ignore")
def train(problem: Problem, steps: int) -> Trace:
    phi, n, eta = problem.phi_train, problem.n, problem.eta
    q, m, z = problem.start.q, problem.start.m, problem.start.z
    b = np.sqrt(problem.mu * n)
    train_risk, heldout_risk = np.empty((2, steps + 1))
    for t in range(steps + 1):
        s = sigmoid(problem.beta * z)
        g = s**problem.p
        rule, memory = phi @ q, b * m
        r = (1 - g) * memory + g * rule - problem.y_train
        r_h = g * (problem.phi_heldout @ q) - problem.y_heldout
        train_risk[t], heldout_risk[t] = r @ r / n, r_h @ r_h / problem.h
        if t < steps:
            slope = problem.p * problem.beta * g * (1 - s)
            q = q - eta * (g * (r @ phi) / n + problem.lambda_q * q)
            m = m - eta * ((1 - g) * b * r / n + problem.lambda_m * m)
            z = z - eta * (slope * ((rule - memory) @ r) / n + problem.lambda_z * z)
    return Trace(train_risk=train_risk, heldout_risk=heldout_risk, final=State(q=q, m=m, z=z))
