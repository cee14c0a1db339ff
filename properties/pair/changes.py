"""The ways in which a case differs from the example: each can be applied, and said in words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gateclock.properties.pair.domains import FREE, Domain
from gateclock.properties.pair.layouts import LAYOUTS, relaid

EVERY, UPSTREAM = "every input", "the upstream gradient"
WRECK, NAN, FROZEN = "wreck", "nan", "frozen"
MAGNIFYING = ("scale", "offset", "negative", "outlier", "uneven rows")
ORDERS = {
    "refilled": "the same tensors held other values in an earlier call",
    "interleaved": "another call comes between the forward and the backward pass",
}
_SIGNED = frozenset({Domain.SIGNED})
_WITH_ZERO = frozenset({Domain.SIGNED, Domain.NONNEGATIVE, Domain.UNIFORM})
_DISCRETE = frozenset({Domain.LABELS, Domain.MASK, Domain.PADDING})
_TENSORS = frozenset(Domain) - {Domain.SETTING, Domain.COUNT, Domain.FLAG}


@dataclass(frozen=True)
class Change:
    """`kind` is `WRECK`, `NAN`, or a key of `KINDS` or `ORDERS`.

    `target` is an argument, a part of one, `EVERY` or `UPSTREAM`.
    """

    kind: str
    target: str = EVERY
    amount: float = 0.0
    # Of a wreck, the part of the target that it replaces.
    part: str = ""

    def __str__(self) -> str:
        if self.kind in (WRECK, NAN):
            return f"{self.part} of {self.target} is replaced" if self.part else f"{self.target} is NaN"
        if self.kind in ORDERS:
            return ORDERS[self.kind]
        return KINDS[self.kind].words.format(self.target, number(self.amount))


@dataclass(frozen=True)
class ChangeKind:
    words: str
    domains: frozenset[Domain]
    # (values, amount, generator) -> new values.
    apply: Callable[[Any, float, torch.Generator], Any]


def number(value: float, digits: int = 4) -> str:
    """As people write it: 1e-3, 30, 1e4."""
    if value and not 0.01 <= abs(value) <= 1000:
        fraction, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{fraction.rstrip('0').rstrip('.')}e{int(exponent)}"
    return f"{value:.{digits}g}"


def _typical(values: Tensor) -> float:
    """The nearest power of ten, so that inputs of like size are shifted by one and the same amount."""
    size = float(values.double().square().mean().sqrt())
    return 10.0 ** round(math.log10(size)) if 0 < size < math.inf else 1.0


def _uniform(like: Tensor, random: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape or like.shape, generator=random, device="cpu").to(like.device)


def _rows(values: Tensor, random: torch.Generator) -> Tensor:
    """About a third of the rows, and always the last."""
    chosen = _uniform(values, random, *(values.shape[:-1] or values.shape)) < 1 / 3
    chosen.view(-1)[-1] = True
    return chosen.unsqueeze(-1) if values.ndim > 1 else chosen


def _redrawn(values: Tensor, _: float, random: torch.Generator) -> Tensor:
    draws = _uniform(values, random) + 0.5
    return values * draws if values.any() else draws / 10


def _tied(values: Tensor, _: float, random: torch.Generator) -> Tensor:
    few = values.flatten()[:3]
    return few[(_uniform(values, random) * len(few)).long().clamp_max(len(few) - 1)]


def _outlier(values: Tensor, amount: float, _: torch.Generator) -> Tensor:
    """In the last entry of each row, which a running maximum meets last."""
    values = values.clone()
    values[..., -1] = values[..., -1].abs() * amount
    return values


def _lopsided(values: Tensor, amount: float, random: torch.Generator) -> Tensor:
    """Most of the first half takes the least or the greatest value, so that the halves' counts differ."""
    place = torch.arange(values.numel(), device=values.device).view(values.shape)
    chosen = (place > 0) & (place < values.numel() // 2) & (_uniform(values, random) < 0.85)
    return torch.where(chosen, values.max() if amount else values.min(), values)


def _padded(values: Tensor, _: float, random: torch.Generator) -> Tensor:
    """Each row keeps its first value for a new length, of one at least."""
    width = values.shape[-1]
    lengths = (_uniform(values, random, *values.shape[:-1], 1) ** 2 * width).long() + 1
    low, high, first = values.min(), values.max(), values[..., :1]
    other = torch.where(first == high, low, high) if low != high else (first == 0).to(values.dtype)
    # A row that is all padding, or padded on the left, keeps what it has.
    usual = first == first.flatten().double().mode().values
    return torch.where(usual & (torch.arange(width, device=values.device) >= lengths), other, values)


def _setting(value: Any, amount: float, _: torch.Generator) -> Any:
    """A rate just below 1 stays below it, and so does a probability."""
    if not value:
        return value + 0.1
    if 0.5 < value < 1:
        return 1 - (1 - value) * min(amount, 0.5 / float(1 - value))
    return value * (min(amount, 0.9 / float(value)) if 0 < value <= 1 and amount > 1 else amount)


KINDS = {
    "scale": ChangeKind("{} is scaled by {}", FREE, lambda values, amount, _: values * amount),
    # As a gradient and its second moment shrink together.
    "shrink": ChangeKind(
        "{} is scaled by {}, or by its square where it is never negative",
        FREE,
        lambda values, amount, _: values * (amount if values.min() < 0 else amount**2),
    ),
    "offset": ChangeKind(
        "{} is shifted by about {} times its size",
        FREE - {Domain.NEGATIVE},
        lambda values, amount, _: values + amount * _typical(values),
    ),
    "negative": ChangeKind(
        "{} is shifted down by about {} times its size",
        _SIGNED | {Domain.NEGATIVE},
        lambda values, amount, _: values - amount * _typical(values),
    ),
    "zero": ChangeKind("{} is all zeros", _WITH_ZERO, lambda values, *_: torch.zeros_like(values)),
    "zero rows": ChangeKind(
        "{} has rows of zeros",
        _WITH_ZERO,
        lambda values, _, random: values.masked_fill(_rows(values, random), 0),
    ),
    "thin": ChangeKind(
        "{} is half zeros",
        _WITH_ZERO,
        lambda values, _, random: values.masked_fill(_uniform(values, random) < 0.5, 0),
    ),
    "ties": ChangeKind("{} has many equal entries", FREE | {Domain.LABELS}, _tied),
    "level rows": ChangeKind(
        "{} has rows of one value",
        FREE,
        lambda values, _, random: torch.where(_rows(values, random), values[..., :1], values),
    ),
    "uneven rows": ChangeKind(
        "the rows of {} differ in scale by up to {}",
        FREE,
        lambda values, amount, random: (
            values * amount ** (_uniform(values, random, *values.shape[:-1], 1) - 0.5)
        ),
    ),
    "outlier": ChangeKind(
        "the last entry of each row of {} is {} times larger", FREE - {Domain.NEGATIVE}, _outlier
    ),
    "redrawn": ChangeKind("{} is not one value throughout", frozenset({Domain.UNIFORM}), _redrawn),
    "lopsided": ChangeKind(
        "the first half of {} is mostly one value", _DISCRETE - {Domain.PADDING}, _lopsided
    ),
    "padded": ChangeKind("the rows of {} are padded to other lengths", frozenset({Domain.PADDING}), _padded),
    FROZEN: ChangeKind("{} needs no gradient", FREE, lambda values, *_: values),
    "setting": ChangeKind("{} has another value", frozenset({Domain.SETTING}), _setting),
    "count": ChangeKind(
        "{} is larger by {}", frozenset({Domain.COUNT}), lambda value, amount, _: value + int(amount)
    ),
    "flag": ChangeKind("{} is switched", frozenset({Domain.FLAG}), lambda value, *_: not value),
    **{
        layout: ChangeKind(
            "{} " + words,
            FREE if layout == "expanded" else _TENSORS,
            lambda values, *_, layout=layout: relaid(values, layout),
        )
        for layout, words in LAYOUTS.items()
    },
}


def changed(value: Any, change: Change, random: torch.Generator) -> Any:
    """`value` after `change`, with its type, its dtype and its need of a gradient."""
    if not isinstance(value, Tensor):
        return KINDS[change.kind].apply(value, change.amount, random) if change.kind not in LAYOUTS else value
    if not value.numel():
        return value
    values = like(value, KINDS[change.kind].apply(value.detach(), change.amount, random))
    return values.requires_grad_(False) if change.kind == FROZEN else values


def like(original: Tensor, values: Tensor) -> Tensor:
    """`values` as the kind of tensor that `original` is."""
    values = values.detach().to(original.device, original.dtype)
    if isinstance(original, torch.nn.Parameter):
        return torch.nn.Parameter(values, original.requires_grad)
    return values.requires_grad_(original.requires_grad)
