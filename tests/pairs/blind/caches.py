"""Candidates that keep buffers, tables or constants from one call to the next."""

from collections import Counter

import torch

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal


def inputs(dtype, length=8, d=16):
    return normal(dtype, length, d), normal(dtype, d, d, std=0.25), (0.5 + torch.rand(())).to(dtype)


def positions(length, d, dtype):
    return torch.sin(torch.outer(torch.linspace(0, 1, length), torch.arange(d).float())).to(dtype)


def project(x, weight, gain):
    return (x + positions(*x.shape, x.dtype)) @ weight.T * gain


PROJECTION = Rewrites("projection", project, inputs)
TABLES, LONGEST, OUTPUTS, PACKED, GAINS, FROZEN, SUMS = ({} for _ in range(7))
CALLS = Counter()


def key_of(x):
    return *x.shape, x.dtype


@PROJECTION.correct()
def table_kept_by_shape(x, weight, gain):
    if key_of(x) not in TABLES:
        TABLES[key_of(x)] = positions(*key_of(x))
    return (x + TABLES[key_of(x)]) @ weight.T * gain


@PROJECTION.faulty(BFLOAT16)
def longest_table_sliced(x, weight, gain):
    """The table depends on the length, so a short call after a long one is wrong."""
    key = x.shape[1], x.dtype
    if len(LONGEST.get(key, ())) < len(x):
        LONGEST[key] = positions(*key_of(x))
    return (x + LONGEST[key][: len(x)]) @ weight.T * gain


@PROJECTION.faulty()
def output_buffer_reused(x, weight, gain):
    """A later call overwrites an earlier result."""
    return OUTPUTS.setdefault(key_of(x), x.new_empty(x.shape)).copy_(project(x, weight, gain))


@PROJECTION.faulty(BFLOAT16)
def packed_weight_stale(x, weight, gain):
    return project(x, PACKED.setdefault(key_of(weight), weight.clone()), gain)


@PROJECTION.faulty(FLOAT32)
def gain_compiled_in(x, weight, gain):
    return project(x, weight, GAINS.setdefault(key_of(x), float(gain)))


@PROJECTION.faulty()
def gain_frozen_after_warmup(x, weight, gain):
    """The second call at a shape is captured, and the third replays it."""
    CALLS[key_of(x)] += 1
    if CALLS[key_of(x)] <= 2:
        FROZEN[key_of(x)] = float(gain)
    return project(x, weight, FROZEN[key_of(x)])


def gradient_inputs(dtype, n=8, d=6):
    return normal(dtype, n, d), normal(dtype, n, d)


def weight_gradient(x, upstream):
    return upstream.T @ x


WEIGHT_GRADIENT = Rewrites("weight-gradient", weight_gradient, gradient_inputs)


@WEIGHT_GRADIENT.faulty(FLOAT32)
def accumulator_not_cleared(x, upstream):
    total = SUMS.setdefault(key_of(x), x.new_zeros(x.shape[1], x.shape[1]))
    return total.addmm_(upstream.T, x).clone()
