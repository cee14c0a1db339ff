"""The paper's full model in plain float64, with its whole Hessian tested at every step.

It shares nothing with the prover, the checker or the engines.
"""

import numba
import numpy as np


def first_unstable(problem, steps):
    """The first step at which 2 / eta is not above every eigenvalue, or None."""
    x, start = problem, problem.start
    decays = np.repeat([x.lambda_q, x.lambda_m, x.lambda_z], [x.k, x.n, 1])
    state = np.concatenate([start.q, start.m, [start.z]])
    step = _run(x.phi_train, x.y_train, state, decays, x.p, x.beta, (x.mu * x.n) ** 0.5, x.eta, steps)
    return None if step < 0 else step


@numba.njit(error_model="numpy")
def _run(phi, y, x, decays, p, beta, b, eta, steps):
    (n, k), size = phi.shape, len(x)
    room, gradient, by = np.empty((size, size)), np.empty(size), np.empty(size)
    for step in range(steps + 1):
        s = 1 / (1 + np.exp(-beta * x[-1]))
        g = s**p
        slope = p * beta * g * (1 - s)
        bend = p * beta * (slope * (1 - s) - g * beta * s * (1 - s))
        for i in range(size):
            gradient[i] = decays[i] * x[i]
            for j in range(i + 1):
                room[i, j] = 2 / eta - decays[i] if i == j else 0.0
        for row in range(n):
            rule, memory = 0.0, b * x[k + row]
            for j in range(size):
                by[j] = 0.0
            for j in range(k):
                rule += phi[row, j] * x[j]
                by[j] = g * phi[row, j]
            r = ((1 - g) * memory + g * rule - y[row]) / n
            by[k + row], by[-1] = (1 - g) * b, slope * (rule - memory)
            for i in range(size):
                gradient[i] += r * by[i]
                for j in range(i + 1):
                    room[i, j] -= by[i] * by[j] / n
            for j in range(k):
                room[-1, j] -= r * slope * phi[row, j]
            room[-1, k + row] += r * slope * b
            room[-1, -1] -= r * bend * (rule - memory)
        for j in range(size):
            if not room[j, j] > 0:
                return step
            for i in range(j + 1, size):
                for column in range(j + 1, i + 1):
                    room[i, column] -= room[i, j] * room[column, j] / room[j, j]
        for i in range(size):
            x[i] -= eta * gradient[i]
    return -1
