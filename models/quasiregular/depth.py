"""The overregularisation depth D: how far the exception offset falls back after it has risen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from gateclock.support.arrays import Array, finite_array, whole_number
from gateclock.support.errors import InputError

BURN_IN = 50  # Adam overshoots in its first few epochs
WINDOW = 21  # and has brief spikes late in a run
RESAMPLES = 2000

Interval = tuple[float, float]


@dataclass(frozen=True)
class Depth:
    """The largest fall of the smoothed mean offset. A curve that never falls has depth 0."""

    depth: float
    peak: float
    trough: float
    peak_epoch: int
    trough_epoch: int


def depth(offsets: ArrayLike, *, burn_in: int = BURN_IN, window: int = WINDOW) -> Depth:
    """D of one offset curve, or of the mean of several.

    Args:
        offsets: The offset at epochs 0, 1, 2 and so on: one curve, or a row for each seed.
        burn_in: Epochs below this one are left out.
        window: The odd number of epochs in the centred mean that smooths the curve.

    Returns:
        The largest fall, with its peak and its trough. Ties go to the earliest fall.
    """
    curve = _smoothed(_rows(offsets).mean(axis=0), burn_in, window)
    trough = int(np.argmax(_falls(curve)))
    peak = int(np.argmax(curve[: trough + 1]))
    first = burn_in + window // 2
    high, low = float(curve[peak]), float(curve[trough])
    return Depth(high - low, high, low, first + peak, first + trough)


def seed_depths(offsets: ArrayLike, *, burn_in: int = BURN_IN, window: int = WINDOW) -> Array:
    """D of each seed's own curve. Their mean is never below the `depth` of the mean curve.

    Args:
        offsets, burn_in, window: As for `depth`.

    Returns:
        One depth for each row of `offsets`.
    """
    return _largest_falls(_smoothed(_rows(offsets), burn_in, window))


def depth_interval(
    offsets: ArrayLike, *, seed: int = 0, burn_in: int = BURN_IN, window: int = WINDOW
) -> Interval | None:
    """The 95 % bootstrap interval of the mean curve's D.

    Args:
        offsets, burn_in, window: As for `depth`.
        seed: Fixes the resampling.

    Returns:
        The interval's two ends, or None for a single curve.
    """
    return bootstrap_interval(_smoothed(_rows(offsets), burn_in, window), _largest_falls, seed)


def bootstrap_interval(rows: Array, statistic: Callable[[Array], Array], seed: int) -> Interval | None:
    """The 95 % percentile interval of a statistic of the mean row, over resamplings of the rows.

    Args:
        rows: One entry or one row for each run.
        statistic: Given many mean rows, stacked, returns one number for each.
        seed: Fixes the resampling.

    Returns:
        The interval's two ends, or None for a single run.
    """
    runs = len(rows)
    if runs < 2:
        return None
    shares = np.random.default_rng(seed).multinomial(runs, np.full(runs, 1 / runs), RESAMPLES) / runs
    low, high = np.quantile(statistic(shares @ rows), (0.025, 0.975))
    return float(low), float(high)


def _rows(offsets: ArrayLike) -> Array:
    is_one_curve = np.asarray(offsets, dtype=object).ndim == 1
    rows = np.atleast_2d(finite_array("offsets", offsets, (None,) if is_one_curve else (None, None)))
    if not len(rows):
        raise InputError("offsets holds no curve")
    return rows


def _smoothed(curves: Array, burn_in: int, window: int) -> Array:
    """Centred means over full windows of the epochs from `burn_in` on."""
    burn_in, window = whole_number("burn_in", burn_in, least=0), whole_number("window", window, least=1)
    if window % 2 == 0:
        raise InputError(f"window must be odd, so that it has a centre, not {window}")
    if curves.shape[-1] <= burn_in + window:
        raise InputError(f"a depth needs at least {burn_in + window} epochs, not {curves.shape[-1] - 1}")
    return np.asarray(sliding_window_view(curves[..., burn_in:], window, axis=-1).mean(axis=-1))


def _falls(curves: Array) -> Array:
    return np.maximum.accumulate(curves, axis=-1) - curves


def _largest_falls(curves: Array) -> Array:
    return np.asarray(_falls(curves).max(axis=-1))
