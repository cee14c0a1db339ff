"""Parts of an input that a result might ignore, and other values to put there."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gateclock.properties.pair.domains import Domain

# Large, so that a faint leak shows; but squares of it must fit float16.
_WRECK, _FLOAT16_WRECK = 1000.0, 16.0
_AXES = 4


def parts_of(name: str, leaves: Mapping[str, Any], domains: Mapping[str, Domain]) -> dict[str, Tensor]:
    """Masks over the leaf called `name`, each under the words that describe it. The likeliest come first."""
    shape, parts = leaves[name].shape, dict[str, Tensor]()
    for other, domain in domains.items():
        if other != name and other in leaves and domain in (Domain.LABELS, Domain.MASK, Domain.PADDING):
            parts |= _marked_by(other, torch.as_tensor(leaves[other], device="cpu"), shape)
    for axis, length in list(enumerate(shape))[:_AXES]:
        if length > 1:
            place = torch.arange(length, device="cpu").view(
                [-1 if at == axis else 1 for at in range(len(shape))]
            )
            parts[f"the last entry along axis {axis}"] = (place == length - 1).expand(shape)
            if length > 2:
                parts[f"the first half along axis {axis}"] = (place < length // 2).expand(shape)
    return {"all": torch.ones(shape, dtype=torch.bool, device="cpu"), **parts}


def _marked_by(name: str, marks: Tensor, shape: torch.Size) -> dict[str, Tensor]:
    """The entries that a mask, or an ignored label, picks out."""
    aligned = _aligned(marks.squeeze(), shape) if marks.numel() else None
    if aligned is None:
        return {}
    ends = {float(marks.min()), float(marks.max())}
    return {f"the part where {name} is {end:g}": (aligned == end).expand(shape) for end in sorted(ends)}


def _aligned(marks: Tensor, shape: torch.Size) -> Tensor | None:
    """`marks` with axes of length 1 put in, if its own axes occur in `shape` in order."""
    lengths, left = [], list(marks.shape)
    for length in shape:
        lengths.append(left.pop(0) if left and left[0] == length else 1)
    return None if left else marks.reshape(lengths)


def wrecked(values: Tensor, part: Tensor, domain: Domain, random: torch.Generator, *, hard: bool) -> Tensor:
    """`values` with others of their domain in `part`: of their own size, or much larger if `hard`."""
    if domain is Domain.LABELS:
        others = values.flatten().roll(1).view(values.shape)
    else:
        size = (_FLOAT16_WRECK if values.dtype == torch.float16 else _WRECK) if hard else 1.0
        draws = torch.randn(values.shape, generator=random, device="cpu").to(values.device)
        if domain is not Domain.SIGNED:
            draws = (draws.abs() + 0.1) * (-1 if domain is Domain.NEGATIVE else 1)
        others = draws * size * (float(values.float().abs().mean()) or 1.0)
    return torch.where(part.to(values.device), others.to(values.dtype), values)
