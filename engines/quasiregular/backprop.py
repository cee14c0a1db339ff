"""The fast engine: hand-derived backpropagation with its own Adam."""

import numpy as np

from gateclock.engines.adapter import Precision, declare
from gateclock.engines.quasiregular import kernels
from gateclock.engines.quasiregular.heldout_scores import Scorer
from gateclock.engines.quasiregular.network import Flat, Passes
from gateclock.models.quasiregular.problem import CURVES, Problem, State, Trace, Weights


@declare(deterministic=True)
def backprop(problem: Problem, steps: int, *, precision: Precision = "float64") -> Trace:
    """Full-batch Adam on the mean squared error."""
    start = problem.start
    weights, m, v = (
        Flat(np.concatenate(part, axis=None, dtype=precision), problem.widths)
        for part in (start.weights, start.m, start.v)
    )
    grad = Flat(np.zeros_like(weights.vector), problem.widths)
    train, y = Passes(weights, problem.x_train), problem.y_train.astype(precision)
    score = Scorer(problem, weights)
    settings = problem.eta, problem.beta1, problem.beta2, problem.epsilon
    curves = np.empty((len(CURVES), steps + 1))
    for t in range(steps + 1):
        heldout = score()
        residual = train.forward() - y
        curves[:, t] = residual @ residual / problem.n, *heldout
        if t < steps:
            train.backward(residual * (2 / problem.n), grad)
            kernels.adam(weights.vector, m.vector, v.vector, grad.vector, settings, start.count + t + 1)
    final = State(weights=_layers(weights), m=_layers(m), v=_layers(v), count=start.count + steps)
    return Trace(**dict(zip(CURVES, curves, strict=True)), final=final)


@declare(precision="float32", deterministic=True)
def backprop_float32(problem: Problem, steps: int) -> Trace:
    return backprop(problem, steps, precision="float32")


def _layers(flat: Flat) -> Weights:
    layers = zip(flat.layers, flat.shapes, strict=True)
    return Weights(*(layer.reshape(shape).astype(np.float64) for layer, shape in layers))
