"""Among equal entries, a maximum or a sort may pick any, or share among them. It may not count each in full.

A wide tie has too many outcomes for the noisy runs to visit, so a result that a tie moves is not blamed entry
by entry. But where breaking the tie leaves the sums along an axis alone, those sums are decided.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from torch import Tensor

from gateclock.properties.pair.allowances import Allowance, gaps
from gateclock.properties.pair.baseline import CallBaseline, tensors
from gateclock.properties.pair.noise import TieBreaks
from gateclock.properties.trial import Comparison

SUMMED = ", summed along axis "
_RUNS = 4
# Only a gap of this share of the entries' size is a tie's doing, and not rounding's.
_GROSS = 0.2
# A sum is left alone if it moves by less than this share of what its entries do.
_STILL = 0.02


class Ties:
    """The ties that the reference meets in the case of `baseline`."""

    def __init__(self, baseline: CallBaseline) -> None:
        self._baseline = baseline

    def excuse(self, excess: Comparison) -> bool:
        """Whether breaking the ties moves that result about as far as the candidate is from it."""
        return self._baseline.pair.profile.selects and self._movement(excess.quantity) > _GROSS * excess.gap

    def sums(self, got: Mapping[str, Tensor]) -> tuple[Allowance, dict[str, Tensor]]:
        """Of results that are far off: an allowance for the sums that ties leave alone, and those sums."""
        digits, expected, ours = self._baseline.digits, {}, {}
        for name, value in got.items() if self._baseline.pair.profile.selects else ():
            centre = digits.centre[name]
            if value.is_floating_point() and gaps(value, centre).max() > _GROSS * digits.typical(name):
                for key, axes in self._still_axes(name):
                    expected[key], total = _sum(centre, axes), _sum(value.to(centre.device), axes)
                    is_gross = gaps(total, expected[key]) > _GROSS * _sum(centre.abs(), axes)
                    ours[key] = total.where(is_gross, expected[key])

        def noisy(number: int) -> tuple[Mapping[str, Any] | None, float]:
            moved, factor = digits.noisy(number)
            sums = {
                key: _sum(moved[name], axes)
                for name in got
                if moved and name in moved
                for key, axes in _axes(name, moved[name])
                if key in expected
            }
            return sums, factor

        return Allowance(expected, noisy, digits.runs, lambda _: 0.0), ours

    @cached_property
    def _broken(self) -> list[dict[str, Tensor]]:
        runs = (self._baseline.shadowed(TieBreaks(seed, 1.0)) for seed in range(_RUNS))
        return [tensors(run) for run in runs if run]

    def _movement(self, name: str, axes: tuple[int, ...] = ()) -> float:
        centre = self._baseline.digits.centre[name]
        moved = [run[name] for run in self._broken if name in run and run[name].shape == centre.shape]
        sides = [_sum(one, axes) if axes else one for one in (centre, *moved)]
        return max(
            (float(gaps(one, sides[0]).nan_to_num(posinf=0.0).max()) for one in sides[1:]), default=0.0
        )

    def _still_axes(self, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
        for key, axes in _axes(name, self._baseline.digits.centre[name]):
            if self._movement(name, axes) < _STILL * self._movement(name):
                yield key, axes


def _axes(name: str, value: Tensor) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each axis, and the last two together, as pooling has them."""
    last_two = [(value.ndim - 2, value.ndim - 1)] * (value.ndim > 2)
    for axes in [*((axis,) for axis in range(value.ndim)), *last_two]:
        yield f"{name}{SUMMED}{' and '.join(map(str, axes))},", axes


def _sum(value: Tensor, axes: tuple[int, ...]) -> Tensor:
    return value.double().sum(axes)
