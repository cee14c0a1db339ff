"""The referee: the definitions in 200-bit arithmetic, with no backpropagation at all."""

from typing import Any

import mpmath
import numpy as np

from gateclock.engines.adapter import Unsupported, declare
from gateclock.models.quasiregular.problem import CURVES, Problem, State, Trace, Weights

MAX_TERMS = 100_000  # about two seconds

_mp = mpmath.mp.clone()
_mp.prec = 200
# Im f(w + ih) / h is f'(w) to a relative h^2, and subtracts nothing.
_H = _mp.ldexp(1, -200)
_exact = np.frompyfunc(_mp.mpf, 1, 1)
_tanh = np.frompyfunc(_mp.tanh, 1, 1)
_sqrt = np.frompyfunc(_mp.sqrt, 1, 1)


@declare(deterministic=True)
def exact(problem: Problem, steps: int) -> Trace:
    """Adam as first published, on a gradient found one weight at a time by a complex step."""
    start = problem.start
    size = sum(array.size for array in start.weights)
    if size * (steps * size * problem.n + (steps + 1) * (problem.n + problem.h)) > MAX_TERMS:
        raise Unsupported("the referee is for tiny networks and a few steps")
    weights, m, v = ([_exact(array) for array in part] for part in (start.weights, start.m, start.v))
    eta, beta1, beta2, epsilon = map(_mp.mpf, (problem.eta, problem.beta1, problem.beta2, problem.epsilon))
    rows = [_scores(problem, weights)]
    for t in range(start.count + 1, start.count + steps + 1):
        for i, g in enumerate(_gradient(problem, weights)):
            m[i] = m[i] * beta1 + g * (1 - beta1)
            v[i] = v[i] * beta2 + g * g * (1 - beta2)
            weights[i] = weights[i] - m[i] / (1 - beta1**t) / (_sqrt(v[i] / (1 - beta2**t)) + epsilon) * eta
        rows.append(_scores(problem, weights))
    last_weights, last_m, last_v = (Weights(*(a.astype(float) for a in part)) for part in (weights, m, v))
    final = State(weights=last_weights, m=last_m, v=last_v, count=start.count + steps)
    return Trace(**dict(zip(CURVES, np.array(rows, dtype=float).T.copy(), strict=True)), final=final)


def _network(weights: list[Any], x: Any) -> Any:
    w1, b1, w2, b2, w3, b3 = weights
    return (_tanh(_tanh(_exact(x)[:, None] @ w1.T + b1) @ w2.T + b2) @ w3.T + b3)[:, 0]


def _train_risk(problem: Problem, weights: list[Any]) -> Any:
    residual = _network(weights, problem.x_train) - _exact(problem.y_train)
    return residual @ residual / problem.n


def _gradient(problem: Problem, weights: list[Any]) -> list[Any]:
    gradient = [np.empty_like(array) for array in weights]
    for array, slopes in zip(weights, gradient, strict=True):
        for index, value in np.ndenumerate(array.copy()):
            array[index] = _mp.mpc(value, _H)
            slopes[index] = _train_risk(problem, weights).imag / _H
            array[index] = value
    return gradient


def _scores(problem: Problem, weights: list[Any]) -> list[Any]:
    output = _network(weights, problem.x_heldout)
    squares, above = (output - _exact(problem.y_heldout)) ** 2, output - _exact(problem.f_heldout)
    groups = squares[~problem.exceptional], squares[problem.exceptional], above[problem.interior]
    return [_train_risk(problem, weights), *(sum(group) / len(group) for group in groups)]
