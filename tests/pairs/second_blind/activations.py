"""Activations and quantisers."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def vector(dtype, n=4, d=32):
    return (normal(dtype, n, d, grad=True),)


def mish(x):
    return F.mish(x)


MISH = Rewrites("mish", mish, vector)


@MISH.correct()
@upcast
def from_softplus(x):
    return x * torch.tanh(F.softplus(x))


@MISH.faulty(BFLOAT16)
@upcast
def plain_exponential(x):
    return x * torch.tanh(torch.log1p(x.exp()))


@MISH.faulty(FLOAT32)
@upcast
def rational_form(x):
    square = (1 + x.clamp(max=20).exp()).square()
    return x * (square - 1) / (square + 1)


@MISH.faulty(FLOAT32)
def last_lanes_not_stored(x):
    stored = x.shape[-1] if x.shape[-1] < 16 else x.shape[-1] // 8 * 8
    return torch.cat([F.mish(x[:, :stored]), x[:, stored:]], -1)


def elu(x):
    return F.elu(x)


ELU = Rewrites("elu", elu, vector)


@ELU.correct()
@upcast
def clamped_branch(x):
    negative = torch.where(x > 0, 0, x)
    # The derivative goes through exp, because that of expm1 loses its tail.
    slope = negative.exp()
    return torch.where(x > 0, x, torch.expm1(negative.detach()) + (slope - slope.detach()))


@ELU.faulty(FLOAT32)
@upcast
def exponential_less_one(x):
    return torch.where(x > 0, x, torch.where(x > 0, 0, x).exp() - 1)


@ELU.faulty(BFLOAT16)
@upcast
def overflow_in_unused_branch(x):
    return torch.where(x > 0, x, torch.expm1(x))


@ELU.faulty(BFLOAT16)
@upcast
def both_branches_at_zero(x):
    return torch.where(x >= 0, x, 0) + torch.expm1(torch.where(x <= 0, x, 0))


def gated_inputs(dtype, n=4, d=24):
    return normal(dtype, n, d, grad=True), normal(dtype, n, d, grad=True)


def swiglu(gate, up):
    return F.silu(gate) * up


SWIGLU = Rewrites("swiglu", swiglu, gated_inputs)


class FusedSwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up, read):
        ctx.save_for_backward(gate, up)
        ctx.read = read
        return gate * gate.sigmoid() * up

    @staticmethod
    def backward(ctx, grad):
        gate, up = ctx.saved_tensors
        grad, s = ctx.read(grad), gate.sigmoid()
        return grad * up * s * (1 + gate * (-gate).sigmoid()), grad * gate * s, None


@SWIGLU.correct()
@upcast
def fused_backward(gate, up):
    return FusedSwiGLU.apply(gate, up, torch.Tensor.contiguous)


@SWIGLU.faulty(FLOAT32)
@upcast
def upstream_kept_in_bfloat16(gate, up):
    return FusedSwiGLU.apply(gate, up, lambda grad: grad.bfloat16().to(grad.dtype))


@SWIGLU.faulty(BFLOAT16)
@upcast
def upstream_of_first_row(gate, up):
    return FusedSwiGLU.apply(gate, up, lambda grad: grad[:1])


@SWIGLU.faulty(BFLOAT16)
@upcast
def gate_limited(gate, up):
    return F.silu(gate.clamp(max=7)) * up


@SWIGLU.faulty(FLOAT32)
def storage_order_assumed(gate, up):
    flat = gate if gate.stride(0) >= gate.stride(1) else gate.T
    return F.silu(flat.reshape(gate.shape)) * up


@upcast
def soft_cap(x):
    return 30 * torch.tanh(x / 30)


CAP = Rewrites("soft-cap", soft_cap, vector)


@CAP.correct()
@upcast
def in_float64(x):
    return torch.tanh(x.double() * (1 / 30)) * 30


@CAP.faulty(FLOAT32)
@upcast
def through_sigmoid(x):
    return 30 * (2 * torch.sigmoid(x / 15) - 1)


@CAP.faulty(BFLOAT16)
@upcast
def cap_skipped_in_backward(x):
    return soft_cap(x).detach() + (x - x.detach())


@CAP.faulty(FLOAT32)
@upcast
def cubic_series(x):
    t = (x / 30).clamp(-1, 1)
    return 30 * (t - t**3 / 3 + 2 * t**5 / 15)


@upcast
def fixed_point(x):
    clipped = (x * 16).clamp(-128, 127)
    return (clipped.round().detach() + (clipped - clipped.detach())) / 16


FIXED = Rewrites("fixed-point", fixed_point, vector)


@FIXED.correct()
@upcast
def through_integers(x):
    clipped = x.clamp(-8, 127 / 16)
    return (clipped * 16).round().to(torch.int8).to(x.dtype) / 16 + (clipped - clipped.detach())


@FIXED.faulty(BFLOAT16)
@upcast
def wraps_around(x):
    clipped = x.clamp(-8, 127 / 16)
    return (x * 16).round().long().to(torch.int8).to(x.dtype) / 16 + (clipped - clipped.detach())


@FIXED.faulty(BFLOAT16)
@upcast
def gradient_passes_when_clipped(x):
    return fixed_point(x).detach() + (x - x.detach())


@FIXED.faulty(FLOAT32)
@upcast
def symmetric_range(x):
    return fixed_point(x.clamp(min=-127 / 16))


def quantised_inputs(dtype, n=4, d=32, k=6):
    return (
        normal(dtype, n, d, grad=True),
        torch.randint(0, 256, (k, d), dtype=torch.uint8),
        normal(dtype, k, mean=0.02, std=0.003),
    )


@upcast
def dequantised_linear(x, codes, scale):
    return x @ ((codes.to(x.dtype) - 128) * scale[:, None]).T


DEQUANTISED = Rewrites("dequantised-linear", dequantised_linear, quantised_inputs)


@DEQUANTISED.correct()
@upcast
def scaled_afterwards(x, codes, scale):
    return (x @ (codes.int() - 128).to(x.dtype).T) * scale


@DEQUANTISED.faulty(FLOAT32)
@upcast
def scales_in_half(x, codes, scale):
    return dequantised_linear(x, codes, scale.half().to(x.dtype))


@DEQUANTISED.faulty(BFLOAT16)
@upcast
def last_split_dropped(x, codes, scale):
    width = x.shape[1] if x.shape[1] <= 64 else x.shape[1] // 64 * 64
    return dequantised_linear(x[:, :width], codes[:, :width], scale)


_UNPACKED = {}


@DEQUANTISED.faulty(BFLOAT16)
@upcast
def weights_cached_by_shape(x, codes, scale):
    return dequantised_linear(x, _UNPACKED.setdefault(codes.shape, codes.clone()), scale)
