"""Pooling, a strided convolution and resizing."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def image_inputs(dtype, channels=2, height=8, width=8):
    return (normal(dtype, 1, channels, height, width, mean=1.0, grad=True),)


def max_pool(x):
    return F.max_pool2d(x, 3, stride=2, padding=1)


MAX_POOL = Rewrites("max-pool", max_pool, image_inputs)


def windows(x, fill):
    return F.pad(x, (1, 1, 1, 1), value=fill).unfold(2, 3, 2).unfold(3, 3, 2).flatten(-2)


@MAX_POOL.correct()
@upcast
def unfolded(x):
    return windows(x, -torch.inf).max(-1).values


@MAX_POOL.faulty(BFLOAT16)
def padded_with_zeros(x):
    return F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 3, stride=2)


@MAX_POOL.faulty(FLOAT32)
def every_tie_gets_whole_gradient(x):
    patches = windows(x, -torch.inf)
    top = patches.detach().amax(-1, keepdim=True)
    return top[..., 0] + torch.where(patches == top, patches - top, 0).sum(-1)


def average_pool(x):
    return F.avg_pool2d(x, 2, ceil_mode=True)


AVERAGE_POOL = Rewrites("average-pool", average_pool, image_inputs)


@AVERAGE_POOL.correct()
@upcast
def edge_repeated(x):
    x = F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2), mode="replicate")
    return x.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).mean((3, 5))


@AVERAGE_POOL.faulty(BFLOAT16)
def edge_windows_divided_by_four(x):
    return F.avg_pool2d(x, 2, ceil_mode=True, divisor_override=4)


@AVERAGE_POOL.faulty(FLOAT32)
def height_and_width_swapped(x):
    batch, channels, height, width = x.shape
    pooled = average_pool(x.reshape(batch, channels, width, height))
    return pooled.reshape(batch, channels, (height + 1) // 2, (width + 1) // 2)


@AVERAGE_POOL.faulty(BFLOAT16)
def contiguous_layout_assumed(x):
    return average_pool(x.as_strided(x.shape, torch.empty(x.shape).stride()))


def conv_inputs(dtype, channels=4, filters=3, side=7):
    return normal(dtype, 1, channels, side, side, grad=True), normal(
        dtype, filters, channels, 3, 3, grad=True
    )


def strided_conv(x, kernel):
    return F.conv2d(x, kernel, stride=2, padding=1)


STRIDED = Rewrites("strided-conv", strided_conv, conv_inputs)


@STRIDED.correct()
@upcast
def as_einsum(x, kernel):
    return torch.einsum("bchwk,fck->bfhw", windows(x, 0.0), kernel.flatten(2))


@STRIDED.faulty(FLOAT32)
def same_padding(x, kernel):
    """TensorFlow pads an even side on the right alone."""
    left = x.shape[-1] % 2
    return F.conv2d(F.pad(x, (left, 1, left, 1)), kernel, stride=2)


@STRIDED.faulty(BFLOAT16)
def channel_remainder_dropped(x, kernel):
    whole = max(x.shape[1] // 4 * 4, 1)
    return strided_conv(x[:, :whole], kernel[:, :whole])


def resize(x):
    return F.interpolate(x, size=(4, 4), mode="area")


RESIZE = Rewrites("area-resize", resize, image_inputs)


@RESIZE.faulty(FLOAT32)
def bilinear(x):
    """The two agree when the image is halved."""
    return F.interpolate(x, size=(4, 4), mode="bilinear")
