"""The elementwise loops of the hand-derived engine. Each keeps the precision of its arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.support.jit import kernel

Floats = NDArray[np.floating[Any]]


@kernel(fastmath={"contract"}, inline="always")
def _tanh(x: Any, real: Any) -> Any:
    """Within a few units of rounding, and with no branch or call, so that loops over it vectorise.

    p / q starts as the ninth convergent of Lambert's fraction for tanh(x / 4), and is doubled twice.
    That is off by at most 6e-17; beyond 20, tanh is 1 to within 1e-17. NaN stays NaN.
    """
    limit = real(20)
    y = (limit if x > limit else -limit if x < -limit else x) * real(0.25)
    s, one = y * y, real(1)
    p = y * (one + s * (real(7 / 51) + s * (real(1 / 255) + s * (real(2 / 69615) + s * real(1 / 34459425)))))
    q = one + s * (real(8 / 17) + s * (real(7 / 255) + s * (real(4 / 9945) + s * real(1 / 765765))))
    p, q = real(2) * p * q, q * q + p * p
    return real(2) * p * q / (q * q + p * p)


@kernel(fastmath={"contract"})
def activate(inputs: Floats) -> None:
    """tanh in place. One loop over all rows leaves one remainder of a vector's width, not one a row."""
    flat = inputs.reshape(-1)
    for i in range(len(flat)):
        flat[i] = _tanh(flat[i], flat.dtype.type)


@kernel(fastmath={"contract"})
def first_layer(x: Floats, w1: Floats, b1: Floats, h1: Floats) -> None:
    for i in range(len(x)):
        point, row = x[i], h1[i]
        for j in range(len(w1)):
            row[j] = point * w1[j] + b1[j]
    activate(h1)


@kernel
def second_layer(h2: Floats, b2: Floats) -> None:
    """Turn the product with w2 into the activations, in place."""
    for i in range(len(h2)):
        row = h2[i]
        for j in range(len(b2)):
            row[j] += b2[j]
    activate(h2)


@kernel(fastmath={"contract"})
def back_through_second(slope: Floats, w3: Floats, h2: Floats, grad_w3: Floats, grad_b2: Floats) -> None:
    """Given the risk's slope in each output, overwrite h2 with its slope in each unit's input."""
    one = h2.dtype.type(1)
    for i in range(len(slope)):
        outer, row = slope[i], h2[i]
        for j in range(len(w3)):
            h = row[j]
            inner = outer * w3[j] * (one - h * h)
            grad_w3[j] += outer * h
            grad_b2[j] += inner
            row[j] = inner


@kernel(fastmath={"contract"})
def back_through_first(x: Floats, h1: Floats, slope: Floats, grad_w1: Floats, grad_b1: Floats) -> None:
    one = h1.dtype.type(1)
    for i in range(len(x)):
        point, row, outer = x[i], h1[i], slope[i]
        for j in range(len(grad_w1)):
            inner = outer[j] * (one - row[j] * row[j])
            grad_w1[j] += inner * point
            grad_b1[j] += inner


@kernel
def adam(
    weights: Floats,
    m: Floats,
    v: Floats,
    grad: Floats,
    settings: tuple[float, float, float, float],
    count: int,
) -> None:
    """Make update number `count` in place, and clear the gradient."""
    real = weights.dtype.type
    eta, beta1, beta2, epsilon = settings
    keep1, take1, keep2, take2 = real(beta1), real(1 - beta1), real(beta2), real(1 - beta2)
    rate, unbias, floor = (
        real(eta / (1 - beta1 ** float(count))),
        real(1 / (1 - beta2 ** float(count))),
        real(epsilon),
    )
    for i in range(len(weights)):
        g = grad[i]
        mean, square = keep1 * m[i] + take1 * g, keep2 * v[i] + take2 * g * g
        weights[i] -= rate * mean / (np.sqrt(square * unbias) + floor)
        m[i], v[i], grad[i] = mean, square, 0
