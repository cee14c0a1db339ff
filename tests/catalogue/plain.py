"""A plain, correct trainer. The catalogue's edits and the mechanical mutants are made from this source."""

import numpy as np

from gateclock import State, Trace


def sigmoid(x):
    tail = np.exp(-abs(x))
    return (1 if x >= 0 else tail) / (1 + tail)


@np.errstate(all="ignore")
def train(problem, steps):
    phi, y = problem.phi_train, problem.y_train
    phi_h, y_h = problem.phi_heldout, problem.y_heldout
    p, beta, mu, eta = problem.p, problem.beta, problem.mu, problem.eta
    lambda_q, lambda_m, lambda_z = problem.lambda_q, problem.lambda_m, problem.lambda_z
    q, m, z = problem.start.q, problem.start.m, problem.start.z
    n, h = len(y), len(y_h)
    b = (mu * n) ** 0.5
    train_risk, heldout_risk = np.zeros(steps + 1), np.zeros(steps + 1)
    for t in range(steps + 1):
        s = sigmoid(beta * z)
        g = s**p
        rule = phi @ q
        memory = b * m
        r = (1 - g) * memory + g * rule - y
        r_h = g * (phi_h @ q) - y_h
        train_risk[t] = r @ r / n
        heldout_risk[t] = r_h @ r_h / h
        if t == steps:
            break
        slope = p * beta * g * (1 - s)
        dq = g * (phi.T @ r) / n
        dm = (1 - g) * b * r / n
        dz = slope * ((rule - memory) @ r) / n
        q = (1 - eta * lambda_q) * q - eta * dq
        m = (1 - eta * lambda_m) * m - eta * dm
        z = (1 - eta * lambda_z) * z - eta * dz
    return Trace(train_risk=train_risk, heldout_risk=heldout_risk, final=State(q=q, m=m, z=z))
