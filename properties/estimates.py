"""Allowances for any model whose reference computes with torch, from the noisy runs that a pair uses."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gateclock.models.arrays import Array
from gateclock.models.errors import InputError
from gateclock.models.trees import leaves, numpy_of
from gateclock.properties.pair.allowances import margin
from gateclock.properties.pair.noise import Noise
from gateclock.properties.pair.shadow import Shadow
from gateclock.properties.pair.yardstick import around, for_other_formulas
from gateclock.properties.trial import Rounding

_RUNS = 8


def estimated(got: Any, expected: Any, run: Callable[[], Any], rounding: Rounding) -> dict[str, Array]:
    """What `Trial.allowances` gives for `got`, `expected` and `run`, for an engine with this `rounding`."""
    centre, ours, unit = _tensors(expected), _tensors(got), rounding.unit
    plain = cache(lambda: _tensors(run()))

    def noisy(noise: Noise) -> dict[str, Tensor]:
        shadow = Shadow(unit, unit, noise)
        with shadow.following():
            parts = dict(leaves(run()))
        for path, part in parts.items():
            if not isinstance(part, Tensor | int):  # it has left torch, and left its noise behind
                raise InputError(f"{path} of the reference must be a torch tensor, or its bound be derived")
        moved = _tensors({path: shadow.of(part) for path, part in parts.items()})
        return {path: centre[path] + (moved[path] - plain()[path]) for path in centre}

    wide = margin(_RUNS, sum(part.numel() for part in centre.values())) * for_other_formulas(unit)
    allowance = around(centre, noisy, _RUNS, 0, wide, unit, 1.0, lambda _: unit)
    # A part of another shape is left for the comparison to report.
    ours = {path: ours[path] if ours[path].shape == part.shape else part for path, part in centre.items()}
    allowance.worst(ours)
    bounds = {}
    for path, part in centre.items():
        decided = (allowance.decided(path) | allowance.exceeded(path, ours[path])) & part.isfinite()
        bounds[path] = torch.where(decided, allowance.allowed(path) + rounding.flush, torch.inf).numpy()
    return bounds


def _tensors(result: Any) -> dict[str, Tensor]:
    return {path: torch.tensor(numpy_of(part), dtype=torch.float64) for path, part in leaves(result)}
