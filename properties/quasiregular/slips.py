"""One step, on many states at once, and the most that rounding can move each of its results.

A state is an array (3, size): all weights, all first moments and all second moments. The network's passes
are written once, for plain arrays and for balls.
"""

from typing import Any

import numpy as np

from gateclock.models.quasiregular.problem import Mask, Problem, State, Weights, weight_shapes
from gateclock.properties.quasiregular.balls import ErrorBall
from gateclock.properties.trial import Rounding
from gateclock.support.arrays import Array

# The rounding of beta, of 1 - beta and of each product and sum. It is relative to the old moment and the
# whole new term, since m + (1 - beta)(g - m) is correct, and 1 - beta may come from a rounded beta.
MOMENT_UNITS = 6
# eta, epsilon, and the square roots, quotients, products and sum of the update in any grouping.
UPDATE_UNITS = 12


def packed(state: State) -> Array:
    return np.array([np.concatenate(part, axis=None) for part in (state.weights, state.m, state.v)])


def layers(problem: Problem, flat: Array) -> list[Array]:
    """Each layer of (..., size) as a matrix; a bias is one row."""
    found, first = [], 0
    for shape in weight_shapes(*problem.widths):
        rows, columns = (1, *shape)[-2:]
        found.append(flat[..., first : first + rows * columns].reshape(*flat.shape[:-1], rows, columns))
        first += rows * columns
    return found


def unpacked(problem: Problem, flat: Array) -> Weights:
    return Weights(*map(np.reshape, layers(problem, flat), weight_shapes(*problem.widths)))


def step(problem: Problem, states: Array, count: int) -> Array:
    """Update number `count` of states (..., 3, size)."""
    weights, m, v = states[..., 0, :], states[..., 1, :], states[..., 2, :]
    m, v = moments(problem, m, v, gradient(problem, weights))
    return np.stack([weights - update(problem, m, v, count), m, v], axis=-2)


def gradient(problem: Problem, weights: Array) -> Array:
    return _joined(_gradient(problem, layers(problem, weights)))


def moments(problem: Problem, m: Array, v: Array, g: Array) -> tuple[Array, Array]:
    return problem.beta1 * m + (1 - problem.beta1) * g, problem.beta2 * v + (1 - problem.beta2) * g * g


def update(problem: Problem, m: Array, v: Array, count: Any) -> Array:
    root = np.sqrt(v / (1 - problem.beta2**count))
    return np.asarray(problem.eta / (1 - problem.beta1**count) * m / (root + problem.epsilon))


def step_slips(problem: Problem, states: Array, count: Any, rounding: Rounding) -> Array:
    """How far a correct engine's `step` may be from the exact one, entry by entry."""
    weights, m, v = states[..., 0, :], states[..., 1, :], states[..., 2, :]
    balls = _gradient(problem, _rounded(problem, weights, rounding))
    g, g_slip = _joined([ball.value for ball in balls]), _joined([ball.radius for ball in balls])
    reach, units = np.abs(g) + g_slip, MOMENT_UNITS * rounding.unit
    m_slip = (1 - problem.beta1) * g_slip + units * (np.abs(m) + reach) + rounding.flush
    v_slip = (1 - problem.beta2) * g_slip * (np.abs(g) + reach) + units * (v + reach**2) + rounding.flush
    m, v = moments(problem, m, v, g)
    moved = weight_slips(
        problem, weights, ErrorBall(m, m_slip, rounding), ErrorBall(v, v_slip, rounding), count
    )
    return np.stack([moved, m_slip, v_slip], axis=-2)


def weight_slips(problem: Problem, weights: Array, m: ErrorBall, v: ErrorBall, count: Any) -> Array:
    """How far `weights` less the update may be off, if the new moments lie in these balls."""
    unit = m.rounding.unit
    (c1, c1_slip), (c2, c2_slip) = (_correction(beta, count, unit) for beta in (problem.beta1, problem.beta2))
    square, square_slip = v.value / c2, (v.radius + c2_slip * v.reach) / c2
    root = np.sqrt(square)
    # |sqrt a - sqrt b| is at most sqrt|a - b|, and at most |a - b| / sqrt a.
    root_slip = square_slip / np.maximum(root, np.sqrt(square_slip))
    rate = problem.eta / c1 / (np.maximum(root - root_slip, 0) + problem.epsilon)
    passed_on = rate * (m.radius + np.abs(m.value) * root_slip / (root + problem.epsilon))
    own = (c1_slip + UPDATE_UNITS * unit) * rate * m.reach
    # A weight is rounded as it is read, and again as it is written.
    return np.asarray(passed_on + own + 2 * unit * np.abs(weights) + m.rounding.flush)


def scores(problem: Problem, weights: Array) -> Array:
    """The four curves' entries for weights (..., size)."""
    return _joined(_scores(problem, layers(problem, weights), problem.f_heldout))


def score_slips(problem: Problem, weights: Array, rounding: Rounding) -> Array:
    # The offset may be a difference of two means, so the regularity's sum rounds at its own size.
    f = ErrorBall.given(problem.f_heldout, rounding)
    train, regular, exceptional, offset = _scores(problem, _rounded(problem, weights, rounding), f)
    # Either risk may be the sum over all points less the other's, and then both sums round at the whole size.
    counts = np.count_nonzero(~problem.exceptional), np.count_nonzero(problem.exceptional)
    whole = 2 * problem.h * rounding.unit * (counts[0] * regular.reach + counts[1] * exceptional.reach)
    risks = regular.radius + whole / counts[0], exceptional.radius + whole / counts[1]
    return _joined([train.radius, *risks, offset.radius])


def _correction(beta: float, count: Any, unit: float) -> tuple[Any, Any]:
    """1 - beta^count, and the relative error of its reciprocal.

    The power has a unit for each factor from the rounding of beta, and another if it is a running product.
    """
    correction = 1 - beta**count
    error = unit * ((2 * count + 4) * beta**count + 2)
    return correction, error / np.maximum(correction - error, 0)


def _rounded(problem: Problem, weights: Array, rounding: Rounding) -> list[ErrorBall]:
    a, b = problem.widths
    # A sum may start from its bias, which then meets a rounding for each term.
    units = 1, 2, 1, a + 1, 1, b + 1
    return [
        ErrorBall.given(layer, rounding, k) for layer, k in zip(layers(problem, weights), units, strict=True)
    ]


def forward(network: list[Any], x: Array) -> tuple[Any, Any, Any]:
    """Activations and outputs, with a column for each point."""
    w1, b1, w2, b2, w3, b3 = network
    tanh = ErrorBall.tanh if isinstance(w1, ErrorBall) else np.tanh
    h1 = tanh(w1 * x + b1.mT)
    h2 = tanh(w2 @ h1 + b2.mT)
    return h1, h2, w3 @ h2 + b3


def _gradient(problem: Problem, network: list[Any]) -> list[Any]:
    _, _, w2, _, w3, _ = network
    h1, h2, output = forward(network, problem.x_train)
    d3 = (output - problem.y_train) * (2 / problem.n)
    d2 = w3.mT * d3 * (1 - h2 * h2)
    d1 = (w2.mT @ d2) * (1 - h1 * h1)
    ones = np.ones((problem.n, 1))
    return [d1 @ problem.x_train[:, None], d1 @ ones, d2 @ h1.mT, d2 @ ones, d3 @ h2.mT, d3 @ ones]


def _scores(problem: Problem, network: list[Any], f: Any) -> list[Any]:
    residual = forward(network, problem.x_train)[2] - problem.y_train
    output = forward(network, problem.x_heldout)[2]
    error = output - problem.y_heldout
    squares = error * error
    return [
        _mean(residual * residual, np.ones(problem.n, bool)),
        _mean(squares, ~problem.exceptional),
        _mean(squares, problem.exceptional),
        _mean(output, problem.interior) - _mean(f, problem.interior),
    ]


def _mean(terms: Any, mask: Mask) -> Any:
    return terms @ (mask / mask.sum())[:, None]


def _joined(matrices: list[Array]) -> Array:
    return np.concatenate([matrix.reshape(*matrix.shape[:-2], -1) for matrix in matrices], axis=-1)
