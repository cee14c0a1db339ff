"""Elementwise functions, and a log-sum-exp."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, FLOAT64, Rewrites, normal
from .casting import upcast


def inputs(dtype, n=4, d=12):
    return (normal(dtype, n, d, std=0.7, grad=True),)


def softplus(x):
    return F.softplus(x)


SOFTPLUS = Rewrites("softplus", softplus, inputs)


@SOFTPLUS.correct()
def negated_logsigmoid(x):
    return -F.logsigmoid(-x)


@SOFTPLUS.faulty(BFLOAT16)
@upcast
def overflow_in_unused_branch(x):
    """The result is right, but its gradient is NaN where the exponential overflows."""
    return torch.where(x > 20, x, x.exp().log1p())


@SOFTPLUS.faulty()
@upcast
def log_of_one_plus(x):
    """The negative tail is rounded to zero."""
    return torch.where(x > 20, x, torch.log(1 + x.clamp_max(20).exp()))


def elu(x):
    return F.elu(x)


ELU = Rewrites("elu", elu, inputs)


@ELU.faulty()
@upcast
def expm1(x):
    """Written as correct. But torch 2.16 gives a clamp no slope at its bound, and ELU's is 1 at zero."""
    return torch.where(x > 0, x, x.clamp_max(0).expm1())


@ELU.faulty()
def exp_minus_one(x):
    """Small negative inputs lose their digits."""
    return torch.where(x > 0, x, x.clamp_max(0).exp() - 1)


@ELU.faulty(BFLOAT16)
def upper_lanes_not_stored(x):
    """A vector of 16 halves widens to two of 8 floats, and only the first is written back."""
    lane = torch.arange(x.shape[-1])
    return torch.where((lane % 16 >= 8) & (lane < len(lane) // 16 * 16), x, F.elu(x))


def gelu(x):
    return F.gelu(x, approximate="tanh")


GELU = Rewrites("gelu", gelu, inputs)
ROOT = math.sqrt(2 / math.pi)


@GELU.correct()
@upcast
def through_sigmoid(x):
    return x * torch.sigmoid(2 * ROOT * (x + 0.044715 * x**3))


@GELU.faulty(BFLOAT16)
@upcast
def tanh_from_exp(x):
    grown = torch.exp(2 * ROOT * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + (grown - 1) / (grown + 1))


@GELU.faulty(FLOAT32)
def short_constant(x):
    return 0.5 * x * (1 + torch.tanh(0.7979 * (x + 0.044 * x**3)))


@GELU.faulty(FLOAT64)
def float32_constant(x):
    return 0.5 * x * (1 + torch.tanh(torch.tensor(ROOT, dtype=torch.float32) * (x + 0.044715 * x**3)))


def gate(x):
    return torch.sigmoid(x)


GATE = Rewrites("gate", gate, inputs)


@GATE.faulty(BFLOAT16)
def through_tanh(x):
    """A closed gate gets a wrong small value, and then none."""
    return 0.5 + 0.5 * torch.tanh(0.5 * x)


@GATE.faulty(FLOAT32)
def argument_clamped(x):
    return torch.sigmoid(x.clamp(-15, 15))


def residual_hardswish(x):
    return x + F.hardswish(x)


HARDSWISH = Rewrites("hardswish", residual_hardswish, inputs)


def hardswish_slope(x):
    return torch.where(x <= -3, 0, torch.where(x < 3, x.float() / 3 + 0.5, 1))


class Hardswish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x.float() * (1 + F.relu6(x.float() + 3) / 6)).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad * (1 + hardswish_slope(*ctx.saved_tensors))


class UnboundedSlope(Hardswish):
    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (1 + torch.where(x <= -3, 0, x.float() / 3 + 0.5))


class DenseGradient(Hardswish):
    @staticmethod
    def backward(ctx, grad):
        dense = grad.as_strided(grad.shape, (grad.shape[1], 1))
        return dense * (1 + hardswish_slope(*ctx.saved_tensors))


class InputReused(Hardswish):
    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return x.data.copy_(grad * (1 + hardswish_slope(x))).clone()


@HARDSWISH.correct()
def custom_function(x):
    return Hardswish.apply(x)


@HARDSWISH.faulty(BFLOAT16)
def slope_unbounded_above(x):
    return UnboundedSlope.apply(x)


@HARDSWISH.faulty(FLOAT32)
def dense_upstream_assumed(x):
    """The backward pass misreads an upstream gradient that is transposed or expanded."""
    return DenseGradient.apply(x)


@HARDSWISH.faulty(BFLOAT16)
def gradient_written_over_input(x):
    return InputReused.apply(x)


def rows(dtype, n=4, d=32):
    return (normal(dtype, n, d, grad=True),)


def logsumexp(x):
    return x.logsumexp(-1)


LOGSUMEXP = Rewrites("logsumexp", logsumexp, rows)


@LOGSUMEXP.correct()
@upcast
def two_levels(x):
    return torch.stack([tile.logsumexp(-1) for tile in x.split(16, -1)]).logsumexp(0)


@LOGSUMEXP.faulty(BFLOAT16)
@upcast
def masked_load_gives_zero(x):
    return F.pad(x, (0, -x.shape[-1] % 16)).logsumexp(-1)


@LOGSUMEXP.faulty()
@upcast
def one_maximum_for_all_rows(x):
    """A large entry in one row makes the other rows underflow."""
    top = x.detach().max()
    return top + (x - top).exp().sum(-1).log()


@LOGSUMEXP.faulty(FLOAT32)
def tree_needs_power_of_two(x):
    tiles = [tile.logsumexp(-1) for tile in x.split(16, -1)]
    while len(tiles) > 1:
        tiles = [torch.logaddexp(a, b) for a, b in zip(tiles[::2], tiles[1::2], strict=False)]
    return tiles[0]
