"""The forward and backward passes, derived by hand."""

import numpy as np

from gateclock.engines.quasiregular import kernels
from gateclock.engines.quasiregular.kernels import Floats
from gateclock.models.quasiregular.problem import weight_shapes


class Flat:
    """One number a weight in one vector, with a view of each layer."""

    def __init__(self, vector: Floats, widths: tuple[int, int]) -> None:
        a, b = widths
        self.vector, self.shapes = vector, weight_shapes(a, b)
        self.layers = np.split(vector, np.cumsum([a, a, a * b, b, b]))
        self.w1, self.b1, w2, self.b2, self.w3, self.b3 = self.layers
        self.w2 = w2.reshape(b, a)


class Passes:
    """The network at fixed points, with room for its activations. It sees each change to `weights`."""

    def __init__(self, weights: Flat, x: Floats) -> None:
        self.weights, self.x = weights, x.astype(weights.vector.dtype)
        self.h1, self.h2 = (np.empty((len(x), len(bias)), bias.dtype) for bias in (weights.b1, weights.b2))

    def forward(self) -> Floats:
        weights = self.weights
        kernels.first_layer(self.x, weights.w1, weights.b1, self.h1)
        np.matmul(self.h1, weights.w2.T, out=self.h2)
        kernels.second_layer(self.h2, weights.b2)
        output: Floats = self.h2 @ weights.w3 + weights.b3
        return output

    def backward(self, slope: Floats, grad: Flat) -> None:
        """Fill a cleared `grad`, given the risk's slope in each output of the last forward pass."""
        grad.b3[0] = slope.sum()
        kernels.back_through_second(slope, self.weights.w3, self.h2, grad.w3, grad.b2)
        np.matmul(self.h2.T, self.h1, out=grad.w2)
        kernels.back_through_first(self.x, self.h1, self.h2 @ self.weights.w2, grad.w1, grad.b1)
