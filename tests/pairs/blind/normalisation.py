"""Group norm, unit vectors, and features scaled by the training rows."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

GROUPS = 2


def group_inputs(dtype, batch=2, per_group=2, length=16):
    channels = GROUPS * per_group
    weight, bias = normal(dtype, channels, mean=1.0, std=0.2, grad=True), normal(dtype, channels, grad=True)
    return normal(dtype, batch, channels, length, grad=True), weight, bias


@upcast
def group_norm(x, weight, bias):
    return F.group_norm(x.contiguous(), GROUPS, weight, bias, 1e-5)


GROUP_NORM = Rewrites("group-norm", group_norm, group_inputs)


def grouped(x):
    return x.reshape(len(x), GROUPS, -1)


def affine(x, mean, rstd, weight, bias):
    return ((grouped(x) - mean) * rstd).reshape(x.shape) * weight[:, None] + bias[:, None]


@GROUP_NORM.correct()
@upcast
def reshaped(x, weight, bias):
    var, mean = torch.var_mean(grouped(x), -1, correction=0, keepdim=True)
    return affine(x, mean, torch.rsqrt(var + 1e-5), weight, bias)


@GROUP_NORM.faulty()
@upcast
def padding_in_variance(x, weight, bias):
    """Each masked lane adds the square of the mean."""
    groups = grouped(x)
    count, mean = groups.shape[-1], groups.mean(-1, keepdim=True)
    var = (F.pad(groups, (0, -count % 32)) - mean).square().sum(-1, keepdim=True) / count
    return affine(x, mean, torch.rsqrt(var + 1e-5), weight, bias)


@GROUP_NORM.faulty(FLOAT32)
def tiles_merged_without_their_means(x, weight, bias):
    groups = grouped(x)
    parts = [tile.var(-1, correction=0, keepdim=True) * tile.shape[-1] for tile in groups.split(64, -1)]
    var = sum(parts) / groups.shape[-1]
    return affine(x, groups.mean(-1, keepdim=True), torch.rsqrt(var + 1e-5), weight, bias)


@GROUP_NORM.faulty(BFLOAT16)
@upcast
def mean_constant_in_backward(x, weight, bias):
    var, mean = torch.var_mean(grouped(x), -1, correction=0, keepdim=True)
    return affine(x, mean.detach(), torch.rsqrt(var + 1e-5), weight, bias)


@GROUP_NORM.faulty(BFLOAT16)
def moments_in_input_dtype(x, weight, bias):
    mean = grouped(x).mean(-1, keepdim=True)
    var = (grouped(x).square().mean(-1, keepdim=True) - mean * mean).clamp_min(0)
    return affine(x, mean, torch.rsqrt(var + 1e-5), weight, bias)


@GROUP_NORM.faulty(FLOAT32)
def weight_gradient_from_eight_samples(x, weight, bias):
    """The buffer of partial sums has eight rows, and later samples never reach it."""
    parts = [group_norm(part, weight.detach() if i else weight, bias) for i, part in enumerate(x.split(8))]
    return torch.cat(parts)


def vector_inputs(dtype, n=6, d=16):
    return (normal(dtype, n, d, grad=True),)


def unit_rows(x):
    return F.normalize(x, dim=-1, eps=1e-6)


UNIT = Rewrites("unit-rows", unit_rows, vector_inputs)


@UNIT.correct()
@upcast
def clamped_squares(x):
    return x * x.square().sum(-1, keepdim=True).clamp_min(1e-12).rsqrt()


@UNIT.faulty(BFLOAT16)
@upcast
def eps_under_root(x):
    return x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


@UNIT.faulty(FLOAT32)
def root_before_clamp(x):
    """The gradient of a zero row is NaN."""
    return x / x.square().sum(-1, keepdim=True).sqrt().clamp_min(1e-6)


def split_inputs(dtype, n=48, heldout=4, d=5):
    return normal(dtype, n, d), normal(dtype, heldout, d, std=0.5)


def scale_features(train, heldout):
    peak = train.abs().amax(0).clamp_min(1e-6)
    return train / peak, heldout / peak


SCALER = Rewrites("scaler", scale_features, split_inputs)


@SCALER.correct()
def one_array(train, heldout):
    rows = torch.cat([train, heldout])
    peak = torch.linalg.vector_norm(rows[: len(train)], torch.inf, dim=0).clamp_min(1e-6)
    return tuple((rows / peak).split([len(train), len(heldout)]))


@SCALER.faulty()
def fitted_before_split(train, heldout):
    """This shows only where a held-out row holds a column's largest entry."""
    peak = torch.cat([train, heldout]).abs().amax(0).clamp_min(1e-6)
    return train / peak, heldout / peak
