"""The held-out scores, from far fewer evaluations of the network than there are points.

The network is smooth in x. The points are cut into panels, and on each the network is replaced by its
Chebyshev interpolant. Every panel is checked at every epoch, and halved until it passes, or until it has so
few points that they are evaluated directly.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.engines.quasiregular.kernels import Floats
from gateclock.engines.quasiregular.network import Flat, Passes
from gateclock.models.quasiregular.problem import Problem
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel

NODES = 24
# The last coefficients estimate the error. They must be within the rounding of the output's own sum.
TAIL, TAIL_UNITS = 3, 4
# Coefficients cannot show a spike that lies between nodes. One needs a unit's input to move by several
# between them, which this limit on (the steepest input) x (half the panel's width) rules out.
STEEPEST = 12.0

_ANGLES = np.pi * (np.arange(NODES) + 0.5) / NODES
# cos(k angle), with the angle reduced in whole numbers, so that high orders are as accurate as low ones.
_TURNS = np.outer(np.arange(NODES), 2 * np.arange(NODES) + 1) % (4 * NODES)
_TO_COEFFICIENTS = np.cos(np.pi * _TURNS / (2 * NODES)) * 2 / NODES
_TO_COEFFICIENTS[0] /= 2


class Scorer:
    """Calling it gives the regular risk, the exceptional risk and the offset of `weights` as they are now."""

    def __init__(self, problem: Problem, weights: Flat) -> None:
        order = np.argsort(problem.x_heldout, kind="stable")
        self.weights, self.x = weights, problem.x_heldout[order]
        self.y, self.f = problem.y_heldout[order], problem.f_heldout[order]
        groups = np.array([~problem.exceptional, problem.exceptional, problem.interior])[:, order]
        self.shares = np.ascontiguousarray(groups / groups.sum(axis=1, keepdims=True))
        self.output = np.empty(problem.h)
        self.unit = float(np.finfo(weights.vector.dtype).eps) / 2
        self._lay_out(np.array([0, problem.h]))

    def __call__(self) -> tuple[float, float, float]:
        w = self.weights
        reach, tolerance = _limits(w.w1, w.w2, w.w3, w.b3, self.unit)
        while True:
            values = self.passes.forward().astype(np.float64, copy=False)
            failed = _interpolate(values, self.edges, self.halves, self.local, reach, tolerance, self.output)
            if not failed.any():
                return _scores(self.output, self.y, self.f, self.shares)
            self._lay_out(np.union1d(self.edges, (self.edges[:-1] + self.edges[1:])[failed] // 2))

    def _lay_out(self, edges: NDArray[np.int64]) -> None:
        """Panel i holds the sorted points from edges[i] to edges[i + 1]. A half-width of 0 means direct."""
        self.edges, self.halves, self.local = edges, np.zeros(len(edges) - 1), np.zeros(len(self.x))
        points = []
        for i, (x, local) in enumerate(
            zip(*(np.split(v, edges[1:-1]) for v in (self.x, self.local)), strict=True)
        ):
            centre, half = x[0] / 2 + x[-1] / 2, x[-1] / 2 - x[0] / 2
            if len(x) > NODES and half > 0:
                self.halves[i], local[:] = half, (x - centre) / half
            points.append(centre + half * np.cos(_ANGLES) if self.halves[i] else x)
        self.passes = Passes(self.weights, np.concatenate(points))


@kernel(fastmath={"reassoc", "contract"})
def _limits(w1: Floats, w2: Floats, w3: Floats, b3: Floats, unit: float) -> tuple[float, float]:
    """The greatest half-width that a panel may have, and the greatest size of its last coefficients."""
    steepest, size = w1.dtype.type(0), abs(b3[0])
    for weight in w1:
        steepest = max(steepest, abs(weight))
    for j in range(len(w2)):
        slope, row = w1.dtype.type(0), w2[j]
        for i in range(len(w1)):
            slope += abs(row[i] * w1[i])
        steepest, size = max(steepest, slope), size + abs(w3[j])
    return STEEPEST / float(steepest), TAIL_UNITS * unit * float(size)


@kernel(fastmath={"contract"})
def _interpolate(
    values: Array,
    edges: NDArray[np.int64],
    halves: Array,
    local: Array,
    reach: float,
    tolerance: float,
    output: Array,
) -> NDArray[np.bool_]:
    """Fill `output` from the network's values at each panel's points, and mark the panels that fail."""
    failed, coefficients, first = np.zeros(len(halves), np.bool_), np.empty(NODES), 0
    for panel in range(len(halves)):
        t, out = local[edges[panel] : edges[panel + 1]], output[edges[panel] : edges[panel + 1]]
        if halves[panel] == 0:
            for i in range(len(out)):
                out[i] = values[first + i]
            first += len(out)
            continue
        # Less a middle value, so that a large constant does not round into the higher coefficients.
        middle = values[first + NODES // 2]
        for k in range(NODES):
            total = 0.0
            for i in range(NODES):
                total += _TO_COEFFICIENTS[k, i] * (values[first + i] - middle)
            coefficients[k] = total
            failed[panel] |= k >= NODES - TAIL and not abs(total) <= tolerance
        failed[panel] |= not halves[panel] <= reach
        first += NODES
        for i in range(len(out)):  # Clenshaw's recurrence
            last = before = 0.0
            for k in range(NODES - 1, 0, -1):
                last, before = 2 * t[i] * last + (coefficients[k] - before), last
            out[i] = middle + (t[i] * last + (coefficients[0] - before))
    return failed


@kernel(fastmath={"reassoc", "contract"})
def _scores(output: Array, y: Array, f: Array, shares: Array) -> tuple[Any, Any, Any]:
    regular = exceptional = offset = 0.0
    for i in range(len(output)):
        square = (output[i] - y[i]) ** 2
        regular += shares[0, i] * square
        exceptional += shares[1, i] * square
        offset += shares[2, i] * (output[i] - f[i])
    return regular, exceptional, offset
