"""Two engines for the logistic model: a correct one, and one with a fault of about 1e-8."""

from dataclasses import replace

import numpy as np
from model import Regression, Result


def train(problem: Regression, steps: int) -> Result:
    """Written with labels of -1 and 1, so it shares no formula with the reference."""
    signed = (2 * problem.y - 1)[:, None] * problem.x
    weights, velocity = problem.weights.copy(), problem.velocity.copy()
    for _ in range(steps):
        miss = (1 - np.tanh(signed @ weights / 2)) / 2
        velocity *= problem.momentum
        velocity -= np.mean(miss[:, None] * signed, axis=0)
        weights -= problem.eta * velocity
    return {"weights": weights, "velocity": velocity}


def momentum_in_float32(problem: Regression, steps: int) -> Result:
    """As when a kernel takes its scalar arguments as C floats."""
    return train(replace(problem, momentum=float(np.float32(problem.momentum))), steps)
