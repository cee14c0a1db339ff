"""What an example shows of the values that an argument may take. Variation keeps to it."""

import math
import re
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from gateclock.properties.pair.float_formats import unit_of

_COUNT = re.compile(r"(^|[\W_])(t|steps?|count|iteration)(\W*$)", re.IGNORECASE)
_MASK = re.compile("mask|pad|valid|keep", re.IGNORECASE)
_WEIGHT = re.compile("weight|gamma|scale|gain|var", re.IGNORECASE)
_ROTATION = re.compile(r"(^|[\W_])(cos|sin|freqs?)($|[\W_])", re.IGNORECASE)
# Turning dropout on would ask both sides for the same random numbers, which the example did not.
_DROPOUT = re.compile("drop|^p$", re.IGNORECASE)


class Domain(Enum):
    SIGNED = auto()
    NONNEGATIVE = auto()
    POSITIVE = auto()
    NEGATIVE = auto()
    # One value throughout, as in a fresh weight or moment. It hides faults, so it is redrawn.
    UNIFORM = auto()
    # Rows that sum to 1 or have length 1, symmetric matrices, sines and cosines. A side may rely on it.
    RELATED = auto()
    LABELS = auto()
    MASK = auto()
    # A mask whose rows switch once at the most, as padding does.
    PADDING = auto()
    SETTING = auto()
    COUNT = auto()
    FLAG = auto()
    FIXED = auto()


FREE = frozenset({Domain.SIGNED, Domain.NONNEGATIVE, Domain.POSITIVE, Domain.NEGATIVE, Domain.UNIFORM})


def domain_of(name: str, value: Any) -> Domain:
    """The domain that the example `value` of the argument called `name` shows."""
    if isinstance(value, bool):
        return Domain.FLAG
    if isinstance(value, int | float) or (
        isinstance(value, Tensor) and value.numel() == 1 and not value.is_complex()
    ):
        if _COUNT.search(name) and float(value).is_integer():
            return Domain.COUNT
        if not isinstance(value, Tensor):
            return Domain.SETTING if isinstance(value, float) and not _DROPOUT.search(name) else Domain.FIXED
    if not isinstance(value, Tensor) or not value.numel() or value.is_complex():
        return Domain.FIXED
    values = value.detach()
    low, high = (float(end) for end in values.aminmax())
    if value.numel() == 1:
        is_setting = value.is_floating_point() and (low or value.requires_grad)
        return Domain.SETTING if is_setting else Domain.FIXED
    if not value.is_floating_point():
        return _mask(values) if low >= 0 and high <= 1 else _labels(values)
    if low == high:
        may_be_mask = _MASK.search(name) or (low == 1 and not _WEIGHT.search(name))
        if value.requires_grad or not may_be_mask:
            return Domain.UNIFORM
        return Domain.PADDING if low == 1 else Domain.FIXED
    if not value.requires_grad and bool(((values == low) | (values == high)).all()):
        return _mask(values) if high == 0 or (low, high) == (0, 1) else Domain.LABELS
    if not math.isfinite(high - low):
        return Domain.FIXED
    if _ROTATION.search(name) or _is_related(values):
        return Domain.RELATED
    # Large numbers in half precision are all whole.
    if (
        max(high, -low) * unit_of(value.dtype) < 0.5
        and not value.requires_grad
        and values.equal(values.round())
    ):
        return _labels(values)
    if low >= 0:
        return Domain.POSITIVE if low else Domain.NONNEGATIVE
    return Domain.NEGATIVE if high <= 0 else Domain.SIGNED


def _mask(values: Tensor) -> Domain:
    is_matrix = values.ndim > 1 and min(values.shape[-2:]) > 1 and values.min() != values.max()
    if is_matrix and values[..., 1:, 1:].equal(values[..., :-1, :-1]):  # causal or banded
        return Domain.FIXED
    switches = (values[..., 1:] != values[..., :-1]).sum(-1)
    return Domain.PADDING if int(switches.max()) <= 1 else Domain.MASK


def _labels(values: Tensor) -> Domain:
    """Offsets and positions are in order, and a permutation never repeats."""
    rows = values.reshape(-1, values.shape[-1])
    steps = rows.diff()
    if steps.numel() > 1 and bool((steps >= 0).all() or (steps <= 0).all()):
        return Domain.FIXED
    kinds = float(values.max() - values.min()) + 1
    expected_repeats = len(rows) * math.comb(rows.shape[1], 2) / kinds
    never_repeats = bool(rows.sort().values.diff().all())
    return Domain.FIXED if never_repeats and expected_repeats > 2 else Domain.LABELS


def _is_related(values: Tensor) -> bool:
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2] > 1
    if is_square and any(map(values.equal, (values.mT, values.tril(), values.triu()))):
        return True
    slack = 4 * max(unit_of(values.dtype), 1e-5)
    for axis in {values.ndim - 1, min(1, values.ndim - 1)}:
        if values.shape[axis] > 1:
            totals = [
                values.sum(axis, dtype=torch.float32),
                values.norm(dim=axis),
                values.logsumexp(axis) + 1,
            ]
            if any(float((total - 1).abs().max()) < slack for total in totals):
                return True
    return False
