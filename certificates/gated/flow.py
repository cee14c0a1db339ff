"""Where the gradient flow from a state comes to rest. This only suggests a point; nothing here is proof.

With lambda_q > 0 there may be several minima. The flow picks the one that small steps lead to. A proof
starts it where a stable path ends, since long steps can carry a run into another basin.
"""

import numpy as np

from gateclock.certificates.gated.modes import CellColumns, Factors, Local, Slope
from gateclock.support.arrays import Array

_TOLERANCE = 2e-3
_AT_REST = 1e20  # a time step this long is Newton's method
_MAX_STEPS = 2000


@np.errstate(all="ignore")
def resting_points(singular: Array, start: CellColumns) -> CellColumns:
    """Each cell after linearly implicit Euler steps, of a length that follows its own local error."""
    ends = CellColumns(*(values.copy() for values in start))
    cells, moving, step = start, np.arange(len(start.z)), np.full(len(start.z), 1e-3)
    for steps_left in reversed(range(_MAX_STEPS)):
        cells, step = _advanced(singular, cells, step)
        done = (step > _AT_REST) | (step < 1e-100) | (steps_left == 0)
        if done.any():
            ends.q[:, moving], ends.m[:, moving], ends.z[moving] = cells.q, cells.m, cells.z
            cells, moving, step = cells.only(~done), moving[~done], step[~done]
        if not len(moving):
            break
    return ends


def _advanced(singular: Array, cells: CellColumns, step: Array) -> tuple[CellColumns, Array]:
    """One step for the cells where it is accurate, and each cell's next step length."""
    here = Local(singular, cells)
    factors = Factors(here, 1 / step, 1)
    dq, dm, dz = factors.solve(*here.gradient)
    trial = cells._replace(q=cells.q - dq, m=cells.m - dm, z=cells.z - dz)
    change = factors.solve(*map(np.subtract, Slope(singular, trial).gradient, here.gradient, strict=True))
    # A step too long for a direction of negative curvature would be drawn to a saddle.
    error = np.where(factors.positive, _relative(singular, cells, *change) / _TOLERANCE, np.inf)
    q, m, z = (np.where(error <= 2, getattr(trial, name), getattr(cells, name)) for name in "qmz")
    return cells._replace(q=q, m=m, z=z), step * np.fmin(np.fmax(error**-0.5, 0.2), 8)


def _relative(singular: Array, cells: CellColumns, dq: Array, dm: Array, dz: Array) -> Array:
    """A change of state, as a share of the outputs that it moves and of the gate's logit."""

    def squared(values: Array) -> Array:
        return np.asarray((values * values).sum(axis=0))

    target = squared(cells.y) + 1e-200
    rule = squared(singular * dq) / (target + squared(singular * cells.q))
    memory = cells.mu * squared(dm) / (target + cells.mu * squared(cells.m))
    return np.asarray(np.sqrt(rule + memory + (dz / (np.abs(cells.z) + 1 / (cells.p * cells.beta))) ** 2))
