"""Allowances for any model whose reference computes with torch, from the noisy runs that a pair uses."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.pair.allowances import margin
from gateclock.properties.pair.baseline import around, for_other_formulas
from gateclock.properties.pair.float_formats import FLOAT64
from gateclock.properties.pair.noise import Noise
from gateclock.properties.pair.shadow import Shadow
from gateclock.properties.trial import Trial, read_numbers
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError
from gateclock.support.trees import leaves

_RUNS, _HURRIED_RUNS = 8, 2
_ALL = "every entry"
# An error that only reaches its bound would cross it or not as its rounding fell.
_CLEAR = 1.05


@np.errstate(all="ignore")
def estimated(
    trial: Trial, got: Any, expected: Any, run: Callable[[], Any], measure: bool, key: Hashable
) -> dict[str, Array]:
    """What `trial.allowances` gives for `got`, `expected`, `run`, `measure` and `key`."""
    unit, theirs, ours = trial.rounding.unit, _parts(expected), _parts(got)
    if unit > FLOAT64:
        trial.not_checked.add("anything finer than the rounding of the engine's precision")
    # A part of another shape is left for the comparison to report.
    ours = {path: ours[path] if ours[path].shape == part.shape else part for path, part in theirs.items()}
    # One vector is far quicker than many small ones. Each part is scaled exactly, to a typical size near 1.
    scales = {path: _typical(part) for path, part in theirs.items()}

    def flat(parts: dict[str, Array]) -> Tensor:
        return torch.from_numpy(np.concatenate([parts[path] / scales[path] for path in theirs], axis=None))

    centre, plain = flat(theirs), cache(lambda: _parts(run()))
    made = _kept(key, unit) if key else []

    def noisy(noise: Noise) -> dict[str, Tensor]:
        if len(made) <= allowance.runs_made:
            made.append(movement(noise))
        return {_ALL: centre + flat(made[allowance.runs_made])}

    def movement(noise: Noise) -> dict[str, Array]:
        shadow = Shadow(unit, unit, noise)
        with shadow.following():
            parts = dict(leaves(run()))
        for path, part in parts.items():
            if not isinstance(part, Tensor | int):  # it has left torch, and left its noise behind
                raise InputError(f"{path} of the reference must be a torch tensor, or its bound be derived")
        return {path: read_numbers(shadow.of(part)) - plain()[path] for path, part in parts.items()}

    wide = margin(_RUNS, len(centre)) * for_other_formulas(unit)
    # A run has many steps, and after a pole none of them says anything.
    allowance = around({_ALL: centre}, noisy, _RUNS, 0, wide, unit, 1.0, lambda _: unit, always_marks=True)
    allowance.worst({_ALL: flat(ours)}, _HURRIED_RUNS if trial.hurried else None)
    if measure:
        allowance.complete()
    allowed = torch.where(allowance.decided(_ALL) & centre.isfinite(), allowance.allowed(_ALL), torch.inf)
    pieces = np.split(allowed.numpy(), np.cumsum([part.size for part in theirs.values()]))
    bounds = {
        path: np.asarray(piece.reshape(part.shape) * scales[path] + trial.rounding.flush)
        for (path, part), piece in zip(theirs.items(), pieces, strict=False)
    }
    counts = {path: np.array(0.0) for path, part in leaves(expected) if isinstance(part, int)}
    for path in bounds if measure else ():
        if path not in counts and (least := _least_seen(ours[path], theirs[path], bounds[path])):
            trial.sensitivity[path] = least
    return bounds | counts


@lru_cache(2)
def _kept(key: Hashable, unit: float) -> list[dict[str, Array]]:
    """The movements in the noisy runs made so far. The next engine needs them, and so does a retry."""
    return []


def _least_seen(ours: Array, theirs: Array, bound: Array) -> float | None:
    """The least relative error that is seen when it is planted in every entry of `ours`, with either sign."""
    least = _CLEAR * float(np.nanmin((bound + abs(ours - theirs)) / abs(ours), initial=1.0))
    seen = all((abs(ours * (1 + error) - theirs) > bound).any() for error in (least, -least))
    return least if least < 1 and seen else None


def _parts(result: Any) -> dict[str, Array]:
    return {path: read_numbers(part) for path, part in leaves(result)}


def _typical(part: Array) -> float:
    """A power of two near the mean size of the finite entries."""
    sizes = abs(part[np.isfinite(part)])
    return float(2.0 ** (np.frexp(sizes.sum() / max(sizes.size, 1))[1] - 1))
