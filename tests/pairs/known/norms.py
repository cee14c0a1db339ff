"""Layer norm and RMS norm."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, BOTH, FLOAT16, FLOAT32, Rewrites, normal

EPS = 1e-5


def layer_norm_inputs(dtype, n=8, d=32):
    weight = normal(dtype, d, mean=1.0, std=0.2, grad=True)
    return normal(dtype, n, d, grad=True), weight, normal(dtype, d, std=0.2, grad=True)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias, EPS)


LAYER_NORM = Rewrites("layer-norm", layer_norm, layer_norm_inputs)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        rstd = torch.rsqrt(centred.square().mean(-1, keepdim=True) + EPS)
        ctx.save_for_backward(centred * rstd, rstd, weight)
        return (centred * rstd * weight + bias).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        unit, rstd, weight = ctx.saved_tensors
        grad = grad.float()
        g = grad * weight
        dx = rstd * (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True))
        return dx, (grad * unit).sum(0), grad.sum(0)


@LAYER_NORM.correct(BOTH + FLOAT16)
def custom_function(x, weight, bias):
    return LayerNorm.apply(x, weight, bias)


@LAYER_NORM.correct()
def var_mean(x, weight, bias):
    var, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
    return ((x.float() - mean) / torch.sqrt(var + EPS) * weight + bias).to(x.dtype)


@LAYER_NORM.faulty(FLOAT32)
def one_pass_variance(x, weight, bias):
    """The variance loses its digits under an offset."""
    mean = x.mean(-1, keepdim=True)
    var = (x.square().mean(-1, keepdim=True) - mean.square()).clamp_min(0)
    return (x - mean) * torch.rsqrt(var + EPS) * weight + bias


@LAYER_NORM.faulty()
def eps_outside_root(x, weight, bias):
    std, mean = torch.std_mean(x.float(), -1, correction=0, keepdim=True)
    return ((x.float() - mean) / (std + EPS) * weight + bias).to(x.dtype)


@LAYER_NORM.faulty()
def unbiased_variance(x, weight, bias):
    var, mean = torch.var_mean(x.float(), -1, keepdim=True)
    return ((x.float() - mean) * torch.rsqrt(var + EPS) * weight + bias).to(x.dtype)


@LAYER_NORM.faulty()
def statistics_of_first_block(x, weight, bias):
    """Rows wider than one block of 128 get the statistics of that block."""
    var, mean = torch.var_mean(x.float()[:, :128], -1, correction=0, keepdim=True)
    return ((x.float() - mean) * torch.rsqrt(var + EPS) * weight + bias).to(x.dtype)


def rms_norm_inputs(dtype, n=8, d=32):
    return normal(dtype, n, d, grad=True), normal(dtype, d, mean=1.0, std=0.2, grad=True)


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


RMS_NORM = Rewrites("rms-norm", rms_norm, rms_norm_inputs)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        rstd = torch.rsqrt(x.float().square().sum(-1, keepdim=True) / x.shape[-1] + EPS)
        ctx.save_for_backward(x, weight, rstd)
        return (x * rstd * weight).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x, weight, rstd = ctx.saved_tensors
        unit, g = x * rstd, grad.float() * weight
        return rstd * (g - unit * (g * unit).mean(-1, keepdim=True)), (grad * unit).sum(0)


@RMS_NORM.correct()
def saved_rstd(x, weight):
    return RMSNorm.apply(x, weight)


@RMS_NORM.correct()
def built_in(x, weight):
    return F.rms_norm(x, x.shape[-1:], weight, EPS)


@RMS_NORM.faulty()
def other_eps(x, weight):
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6)


@RMS_NORM.faulty()
def rstd_constant_in_backward(x, weight):
    rstd = torch.rsqrt(x.detach().float().square().mean(-1, keepdim=True) + EPS)
    return (x * rstd * weight).to(x.dtype)


@RMS_NORM.faulty(FLOAT16)
def squares_not_upcast(x, weight):
    """The squares overflow once an entry passes 256."""
    return weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPS))


@RMS_NORM.faulty(BFLOAT16)
def dense_rows_assumed(x, weight):
    return RMSNorm.apply(x.as_strided(x.shape, (x.shape[1], 1)), weight)
