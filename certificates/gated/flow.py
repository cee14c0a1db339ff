"""Where the gradient flow from the start comes to rest. This only suggests a point; nothing here is proof.

With lambda_q > 0 there may be several minima. The flow picks the one that small steps lead to, and does not
depend on eta, so the largest step that passes is the same whatever step was asked about.
"""

import numpy as np

from gateclock.certificates.gated.modes import Cells, Factors, Local
from gateclock.models.arrays import Array

_TOLERANCE = 1e-3
_AT_REST = 1e24  # a time step this long is Newton's method
_MAX_STEPS = 2000


@np.errstate(all="ignore")
def resting_points(singular: Array, start: Cells) -> Cells:
    """Each cell after linearly implicit Euler steps, of a length that follows its own local error."""
    ends = Cells(*(values.copy() for values in start))
    moving, step = np.arange(len(start.z)), np.full(len(start.z), 1e-3)
    cells = start
    for _ in range(_MAX_STEPS):
        here = Local(singular, cells)
        factors = Factors(here, 1 / step, 1)
        dq, dm, dz = factors.solve(*here.gradient)
        trial = cells._replace(q=cells.q - dq, m=cells.m - dm, z=cells.z - dz)
        change = (
            after - before
            for after, before in zip(Local(singular, trial).gradient, here.gradient, strict=True)
        )
        error = (
            np.where(factors.positive, _size(singular, cells, *factors.solve(*change)), np.inf) / _TOLERANCE
        )
        taken = error <= 2
        cells = cells._replace(
            **{name: np.where(taken, getattr(trial, name), getattr(cells, name)) for name in "qmz"}
        )
        step = step * np.fmin(np.fmax(error**-0.5, 0.2), 8)
        done = ~((step > 1 / _AT_REST**4) & (step < _AT_REST))
        if done.any() or _ == _MAX_STEPS - 1:
            ends.q[:, moving], ends.m[:, moving], ends.z[moving] = cells.q, cells.m, cells.z
            moving, step, cells = moving[~done], step[~done], cells.only(~done)
        if not len(moving):
            break
    return ends


def _size(singular: Array, cells: Cells, dq: Array, dm: Array, dz: Array) -> Array:
    """A change of state, as a share of the outputs that it moves and of the gate's logit."""

    def squared(values: Array) -> Array:
        return np.asarray((values * values).sum(axis=0))

    target = squared(cells.y) + 1e-200
    rule = squared(singular * dq) / (target + squared(singular * cells.q))
    memory = cells.mu * squared(dm) / (target + cells.mu * squared(cells.m))
    return np.asarray(np.sqrt(rule + memory + (dz / (np.abs(cells.z) + 1 / (cells.p * cells.beta))) ** 2) / 2)
