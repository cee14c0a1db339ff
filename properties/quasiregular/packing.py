"""A state as one array of shape (3, size): all weights, all first moments and all second moments."""

import math
from typing import Any

import numpy as np

from gateclock.models.quasiregular.problem import Problem, State, Weights, weight_shapes
from gateclock.support.arrays import Array


def packed(state: State) -> Array:
    """`state` as one array."""
    return np.array([np.concatenate(part, axis=None) for part in (state.weights, state.m, state.v)])


def unpacked(problem: Problem, row: Any) -> Weights:
    """The layers of `problem`'s network, as views of one `row` of a packed state. It may be a tensor."""
    shapes = weight_shapes(*problem.widths)
    sizes = list(map(math.prod, shapes))
    layers = np.split(row, np.cumsum(sizes[:-1])) if isinstance(row, np.ndarray) else row.split(sizes)
    return Weights(*(layer.reshape(shape) for layer, shape in zip(layers, shapes, strict=True)))
