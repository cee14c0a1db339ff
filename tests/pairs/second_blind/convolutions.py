"""Convolutions, pooling and resampling."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def causal_inputs(dtype, channels=4, t=16, width=3):
    return normal(dtype, 2, channels, t, grad=True), normal(dtype, channels, width, grad=True)


@upcast
def causal_convolution(x, weight):
    return F.conv1d(F.pad(x, (weight.shape[1] - 1, 0)), weight[:, None], groups=len(weight))


CAUSAL = Rewrites("causal-convolution", causal_convolution, causal_inputs)


@CAUSAL.correct()
@upcast
def unfolded(x, weight):
    return (F.pad(x, (weight.shape[1] - 1, 0)).unfold(2, weight.shape[1], 1) * weight[:, None]).sum(-1)


@CAUSAL.faulty(BFLOAT16)
@upcast
def tiles_without_halo(x, weight):
    return torch.cat([causal_convolution(tile, weight) for tile in x.split(128, 2)], 2)


@CAUSAL.faulty(FLOAT32)
@upcast
def four_taps_at_most(x, weight):
    return causal_convolution(x, weight[:, -4:])


@CAUSAL.faulty(BFLOAT16)
@upcast
def sequences_packed(x, weight):
    return torch.stack(causal_convolution(torch.cat(list(x), 1)[None], weight)[0].chunk(len(x), 1))


@CAUSAL.faulty(FLOAT32)
@upcast
def transform_too_short(x, weight):
    size = 1 << max(x.shape[2], weight.shape[1]).bit_length()
    return torch.fft.irfft(torch.fft.rfft(x, size) * torch.fft.rfft(weight.flip(1), size), size)[
        ..., : x.shape[2]
    ]


def image(dtype, channels=2, h=8, w=8):
    return (normal(dtype, 2, channels, h, w, grad=True),)


def max_pool(x):
    return F.max_pool2d(x, 2, ceil_mode=True)


MAXIMUM = Rewrites("max-pool", max_pool, image)


def _windows(x, fill):
    return (
        F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2), value=fill)
        .unfold(2, 2, 2)
        .unfold(3, 2, 2)
        .flatten(-2)
    )


@MAXIMUM.correct()
@upcast
def first_of_each_window(x):
    return _windows(x, -math.inf).max(-1).values


@MAXIMUM.faulty(BFLOAT16)
@upcast
def padded_with_zeros(x):
    return _windows(x, 0.0).max(-1).values


@MAXIMUM.faulty(FLOAT32)
@upcast
def every_tie_gets_the_gradient(x):
    windows = _windows(x, -math.inf)
    top = windows.detach().amax(-1)
    return top + torch.where(windows == top[..., None], windows - windows.detach(), 0).sum(-1)


@upcast
def average_pool(x):
    return F.avg_pool2d(x, 2, ceil_mode=True)


AVERAGE = Rewrites("average-pool", average_pool, image)


@AVERAGE.correct()
@upcast
def sums_over_counts(x):
    return _windows(x, 0.0).sum(-1) / _windows(torch.ones_like(x), 0.0).sum(-1)


@AVERAGE.faulty(BFLOAT16)
@upcast
def padding_counted(x):
    return _windows(x, 0.0).mean(-1)


@AVERAGE.faulty(FLOAT32)
@upcast
def adaptive_windows(x):
    return F.adaptive_avg_pool2d(x, [(size + 1) // 2 for size in x.shape[2:]])


def filter_inputs(dtype, channels=3, h=7, w=7):
    return normal(dtype, 2, channels, h, w, grad=True), normal(dtype, 4, channels, 3, 3, std=0.3, grad=True)


@upcast
def strided_convolution(x, weight):
    return F.conv2d(x, weight, stride=2, padding=1)


STRIDED = Rewrites("strided-convolution", strided_convolution, filter_inputs)


@STRIDED.correct()
@upcast
def image_to_columns(x, weight):
    return (weight.flatten(1) @ F.unfold(x, 3, padding=1, stride=2)).unflatten(2, ((x.shape[2] + 1) // 2, -1))


@STRIDED.faulty(BFLOAT16)
@upcast
def same_padding_of_tensorflow(x, weight):
    return F.conv2d(F.pad(x, (x.shape[3] % 2, 1, x.shape[2] % 2, 1)), weight, stride=2)


@STRIDED.faulty(FLOAT32)
@upcast
def ten_bit_operands_when_wide(x, weight):
    if x.shape[1] >= 16:
        mantissa, exponent = torch.frexp(x.detach())
        x = x + (torch.ldexp((mantissa * 2048).round() / 2048, exponent) - x.detach())
    return strided_convolution(x, weight)
