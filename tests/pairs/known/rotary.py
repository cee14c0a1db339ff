"""Rotary position embeddings."""

import torch

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal


def inputs(dtype, heads=2, length=12, pairs=8):
    return (normal(dtype, heads, length, 2 * pairs, grad=True),)


def angles_for(x, position_dtype=torch.float32):
    length, d = x.shape[-2:]
    frequencies = 10000.0 ** -(torch.arange(0, d, 2).float() / d)
    return torch.outer(torch.arange(length).to(position_dtype).float(), frequencies)


def rotary(x):
    angles = angles_for(x).repeat(1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], -1) * angles.sin().to(x.dtype)


ROTARY = Rewrites("rotary", rotary, inputs)


def rotate(x, angles):
    first, second = x.float().chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return rotate(x, angles_for(x))

    @staticmethod
    def backward(ctx, grad):
        return rotate(grad, -angles_for(grad))


class RotateOnward(Rotate):
    @staticmethod
    def backward(ctx, grad):
        return rotate(grad, angles_for(grad))


@ROTARY.correct()
def custom_function(x):
    return Rotate.apply(x)


@ROTARY.correct(FLOAT32)
def complex_product(x):
    angles = angles_for(x)
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


@ROTARY.faulty(BFLOAT16)
def backward_turns_onward(x):
    return RotateOnward.apply(x)


@ROTARY.faulty(BFLOAT16)
def positions_in_input_dtype(x):
    """Odd positions past 256 do not exist in bfloat16."""
    return rotate(x, angles_for(x, x.dtype))
