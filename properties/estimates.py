"""Allowances for any model whose reference computes with torch, from the noisy runs that a pair uses."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.pair.allowances import margin
from gateclock.properties.pair.baseline import around, for_other_formulas
from gateclock.properties.pair.noise import Noise
from gateclock.properties.pair.shadow import Shadow
from gateclock.properties.trial import Rounding, read_numbers
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError
from gateclock.support.trees import leaves

_RUNS = 8
_ALL = "every entry"


@np.errstate(all="ignore")
def estimated(got: Any, expected: Any, run: Callable[[], Any], rounding: Rounding) -> dict[str, Array]:
    """What `Trial.allowances` gives for `got`, `expected` and `run`, for an engine with this `rounding`."""
    unit, theirs, ours = rounding.unit, _parts(expected), _parts(got)
    # A part of another shape is left for the comparison to report.
    ours = {path: ours[path] if ours[path].shape == part.shape else part for path, part in theirs.items()}
    # One vector is far quicker than many small ones. Each part is scaled exactly, to a typical size near 1.
    scales = {path: _typical(part) for path, part in theirs.items()}

    def flat(parts: dict[str, Array]) -> Tensor:
        return torch.from_numpy(np.concatenate([parts[path] / scales[path] for path in theirs], axis=None))

    centre, plain = flat(theirs), cache(lambda: flat(_parts(run())))

    def noisy(noise: Noise) -> dict[str, Tensor]:
        shadow = Shadow(unit, unit, noise)
        with shadow.following():
            parts = dict(leaves(run()))
        for path, part in parts.items():
            if not isinstance(part, Tensor | int):  # it has left torch, and left its noise behind
                raise InputError(f"{path} of the reference must be a torch tensor, or its bound be derived")
        return {
            _ALL: centre + (flat({path: read_numbers(shadow.of(parts[path])) for path in parts}) - plain())
        }

    wide = margin(_RUNS, len(centre)) * for_other_formulas(unit)
    allowance = around({_ALL: centre}, noisy, _RUNS, 0, wide, unit, 1.0, lambda _: unit)
    allowance.worst({_ALL: flat(ours)})
    allowed = torch.where(allowance.decided(_ALL) & centre.isfinite(), allowance.allowed(_ALL), torch.inf)
    pieces = np.split(allowed.numpy(), np.cumsum([part.size for part in theirs.values()]))
    bounds = {
        path: np.asarray(piece.reshape(part.shape) * scales[path] + rounding.flush)
        for (path, part), piece in zip(theirs.items(), pieces, strict=False)
    }
    return bounds | {path: np.array(0.0) for path, part in leaves(expected) if isinstance(part, int)}


def _parts(result: Any) -> dict[str, Array]:
    return {path: read_numbers(part) for path, part in leaves(result)}


def _typical(part: Array) -> float:
    """A power of two near the mean size of the finite entries."""
    sizes = abs(part[np.isfinite(part)])
    return float(2.0 ** (np.frexp(sizes.sum() / max(sizes.size, 1))[1] - 1))
