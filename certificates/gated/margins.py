"""Decisions in float64 that rounding cannot overturn, by the margins of docs/reference/step-size-proof.md."""

import numpy as np

from gateclock.certificates.gated.modes import EPS, CellColumns, Factors, Local, Modes
from gateclock.support.arrays import Array

EXP_ERROR = 2.0**-44  # assumed of NumPy's exp and power, relatively: 256 units in the last place
_SHARE = 0.25  # of the Gauss-Newton matrix, which the Hessian at a fixed point must exceed


def below(modes: Modes, cells: CellColumns, limit: float, radius: Array | float = 0.0) -> list[bool | None]:
    """Whether eta lambda_max < limit all over a ball in (q, m, p beta z). None: too near to tell."""
    local, sigma = Local(modes.singular, cells), limit / cells.eta
    scale = ((1 + cells.p * cells.beta) * _size(modes, cells)) ** 2
    entries = 2 * scale + sigma + cells.lambda_q + cells.lambda_m + cells.lambda_z
    margin = 4 * scale * (_error(modes, cells) + radius) + _factoring_error(modes) * entries
    usable = margin < 1e100  # so nothing on the way to a pivot has overflowed; False for NaN too
    passes = usable & Factors(local, sigma - margin, -1).positive
    fails = usable & ~Factors(local, sigma + margin, -1).positive
    return [True if yes else False if no else None for yes, no in zip(passes, fails, strict=True)]


def fixed_point_radius(modes: Modes, cells: CellColumns) -> Array:
    """A distance in (q, m, p beta z) within which each cell has an isolated minimum; infinite if unproved.

    Kantorovich's argument in the norm |Dr v|^2 + nu |v|^2. The minimum lies in a long curved valley, and in
    the plain norm the rounding of a float64 gradient is already too large for it.
    """
    size, error, c = _size(modes, cells), _error(modes, cells), cells.p * cells.beta
    local = Local(modes.singular, cells, gauss_newton=1 - _SHARE)
    dq, dm, dz = local.gradient
    gradient = np.sqrt((dq * dq + dm * dm).sum(axis=0) + (dz / c) ** 2)
    residual = np.linalg.norm(local.residual, axis=0) + error * size
    local.qz, local.mz, local.zz = local.qz / c, local.mz / c, local.zz / c**2
    local.qq[-2:] += size**2  # the two modes outside the span have no rule coefficient
    entries = 2 * size**2 + cells.lambda_q + cells.lambda_m + cells.lambda_z / c**2
    best = np.full(len(c), np.inf)
    for nu in 4.0 ** -np.arange(16):
        convex = Factors(local, -_SHARE * nu - _factoring_error(modes) * entries, 1).positive
        reach = 3 * (error * size + 2 * (gradient + error * size * residual) / nu**0.5) / _SHARE
        radius = reach / nu**0.5
        # How far r, and each of its first two derivatives, can be from the floats anywhere in the ball.
        derivative = size * (error + radius)
        value = reach + error * size + derivative * radius
        change = derivative / nu**0.5 + (derivative**2 + value * size + residual * derivative) / nu
        proved = convex & (change < _SHARE / 2) & (entries < 1e100) & (c > 1e-100)
        best = np.where(proved, np.minimum(best, radius), best)
    return best


def _size(modes: Modes, cells: CellColumns) -> Array:
    """A bound on the residual and its first three derivatives in (q, m, p beta z), within a distance of 1."""
    top, b = modes.singular[0] * (1 + modes.error), np.sqrt(cells.mu)
    q, m, y = (np.linalg.norm(values, axis=0) for values in (cells.q, cells.m, cells.y))
    return np.asarray(1 + 4 * np.hypot(top, b) + top * (q + np.linalg.norm(cells.theta, axis=0)) + b * m + y)


def _error(modes: Modes, cells: CellColumns) -> Array:
    """How far the float residual and its derivatives can be from the true ones, as a share of `_size`."""
    return 3 * modes.error + (cells.p + 4) * EXP_ERROR


def _factoring_error(modes: Modes) -> float:
    """The backward error of forming and factoring the Hessian, as a share of its largest entry."""
    return 32 * len(modes.singular) ** 2 * EPS
