"""Group, batch, weight and vector norms."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def group_inputs(dtype, n=3, per_group=2, length=12):
    return normal(dtype, n, 2 * per_group, length, grad=True), normal(
        dtype, 2 * per_group, mean=1.0, std=0.3, grad=True
    )


@upcast
def group_norm(x, weight):
    return F.group_norm(x, 2) * weight[:, None]


GROUP = Rewrites("group-norm", group_norm, group_inputs)


def _standardise(rows, eps=1e-5):
    centred = rows - rows.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)


@GROUP.correct()
@upcast
def two_passes(x, weight):
    return _standardise(x.reshape(len(x), 2, -1)).reshape(x.shape) * weight[:, None]


@GROUP.faulty(BFLOAT16)
@upcast
def two_channels_a_group(x, weight):
    groups = x.shape[1] // 2 if x.shape[1] > 2 else 2
    return _standardise(x.reshape(len(x), groups, -1)).reshape(x.shape) * weight[:, None]


@GROUP.faulty(FLOAT32)
@upcast
def variance_clamped(x, weight):
    var, mean = torch.var_mean(x.reshape(len(x), 2, -1), -1, correction=0, keepdim=True)
    return ((x.reshape(len(x), 2, -1) - mean) / var.clamp_min(1e-5).sqrt()).reshape(x.shape) * weight[:, None]


@GROUP.faulty(BFLOAT16)
@upcast
def mean_detached(x, weight):
    rows = x.reshape(len(x), 2, -1)
    return (
        F.rms_norm(rows - rows.mean(-1, keepdim=True).detach(), rows.shape[-1:], eps=1e-5).reshape(x.shape)
        * weight[:, None]
    )


def running_inputs(dtype, n=16, d=6):
    return (normal(dtype, d, std=0.1), (0.5 + torch.rand(d)).to(dtype)), normal(dtype, n + 1, d)


@upcast
def running_statistics(state, x):
    mean, var = state
    return 0.9 * mean + 0.1 * x.mean(0), 0.9 * var + 0.1 * x.var(0)


RUNNING = Rewrites("running-statistics", running_statistics, running_inputs)


@RUNNING.correct()
@upcast
def interpolated(state, x):
    squares = (x - x.mean(0)).square().sum(0)
    return state[0].lerp(x.mean(0), 0.1), state[1].lerp(squares / (len(x) - 1), 0.1)


@RUNNING.faulty(FLOAT32)
@upcast
def raw_moments(state, x):
    var = (x.square().sum(0) - x.sum(0).square() / len(x)) / (len(x) - 1)
    return state[0].lerp(x.mean(0), 0.1), state[1].lerp(var, 0.1)


@RUNNING.faulty(BFLOAT16)
@upcast
def biased_variance(state, x):
    return state[0].lerp(x.mean(0), 0.1), state[1].lerp(x.var(0, correction=0), 0.1)


@RUNNING.faulty(FLOAT32)
@upcast
def shard_means_averaged(state, x):
    mean = torch.stack([shard.mean(0) for shard in x.split(32)]).mean(0)
    return state[0].lerp(mean, 0.1), state[1].lerp(x.var(0), 0.1)


def cosine_inputs(dtype, n=6, d=24):
    return normal(dtype, n, d + 1, grad=True), normal(dtype, n, d + 1, grad=True)


@upcast
def cosine(a, b):
    return (F.normalize(a, dim=-1, eps=1e-8) * F.normalize(b, dim=-1, eps=1e-8)).sum(-1)


COSINE = Rewrites("cosine", cosine, cosine_inputs)


@COSINE.correct()
@upcast
def divided_last(a, b):
    return (a * b).sum(-1) / a.norm(dim=-1).clamp_min(1e-8) / b.norm(dim=-1).clamp_min(1e-8)


@COSINE.faulty(BFLOAT16)
@upcast
def epsilon_under_root(a, b):
    return (a * b).sum(-1) * torch.rsqrt(a.square().sum(-1) * b.square().sum(-1) + 1e-8)


@COSINE.faulty(FLOAT32)
@upcast
def no_floor(a, b):
    return (a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1))


@COSINE.faulty(FLOAT32)
@upcast
def half_precision_products(a, b):
    return (
        (F.normalize(a, dim=-1, eps=1e-8).half() * F.normalize(b, dim=-1, eps=1e-8).half())
        .to(a.dtype)
        .sum(-1)
    )


def residual_inputs(dtype, n=5, d=16):
    return normal(dtype, n, d, grad=True), normal(dtype, n, d, grad=True)


@upcast
def add_and_norm(x, residual):
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6), total


RESIDUAL = Rewrites("add-and-norm", add_and_norm, residual_inputs)


@RESIDUAL.correct()
@upcast
def library_norm(x, residual):
    return F.rms_norm(residual + x, x.shape[-1:], eps=1e-6), residual + x


@RESIDUAL.faulty(BFLOAT16)
@upcast
def padded_width_counted(x, residual):
    total, block = x + residual, 1 << (x.shape[-1] - 1).bit_length()
    return total * torch.rsqrt(total.square().sum(-1, keepdim=True) / block + 1e-6), total


@RESIDUAL.faulty(BFLOAT16)
@upcast
def residual_gradient_dropped(x, residual):
    out, total = add_and_norm(x, residual)
    return out, total + (x.detach() - x)


@RESIDUAL.faulty(FLOAT32)
def input_used_as_scratch(x, residual):
    results = add_and_norm(x, residual)
    residual.data.add_(x.data)
    return results


def scaling_inputs(dtype, n=24, h=4, d=5):
    return normal(dtype, n, d), normal(dtype, h, d)


@upcast
def min_max_scaling(train, heldout):
    low, high = train.amin(0), train.amax(0)
    return (train - low) / (high - low + 1e-3), (heldout - low) / (high - low + 1e-3)


SCALING = Rewrites("min-max-scaling", min_max_scaling, scaling_inputs)


@SCALING.correct()
@upcast
def reciprocal_range(train, heldout):
    low, high = train.aminmax(dim=0)
    return ((torch.cat([train, heldout]) - low) * (high - low + 1e-3).reciprocal()).split(
        [len(train), len(heldout)]
    )


@SCALING.faulty(BFLOAT16)
@upcast
def fitted_before_split(train, heldout):
    return min_max_scaling(torch.cat([train, heldout]), heldout)[0].split([len(train), len(heldout)])


@SCALING.faulty(FLOAT32)
@upcast
def maximum_starts_at_zero(train, heldout):
    low, high = train.amin(0), train.amax(0).clamp_min(0)
    return (train - low) / (high - low + 1e-3), (heldout - low) / (high - low + 1e-3)
