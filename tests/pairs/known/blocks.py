"""Feed-forward blocks: SwiGLU, torch.compile, autocast, checkpointing and dropout."""

from functools import cache

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal


def swiglu_inputs(dtype, n=8, d=32):
    return normal(dtype, n, d, grad=True), normal(dtype, n, d, grad=True)


def swiglu(gate, up):
    return F.silu(gate) * up


SWIGLU = Rewrites("swiglu", swiglu, swiglu_inputs)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return (gate.float() * gate.float().sigmoid() * up).to(gate.dtype)

    @staticmethod
    def backward(ctx, grad):
        gate, up, grad = (t.float() for t in (*ctx.saved_tensors, grad))
        s = gate.sigmoid()
        return grad * up * s * (1 + gate * (1 - s)), grad * gate * s


class SwiGLUFromSilu(SwiGLU):
    @staticmethod
    def backward(ctx, grad):
        gate, up, grad = (t.float() for t in (*ctx.saved_tensors, grad))
        silu = F.silu(gate)
        return grad * up * (silu + silu / gate * (1 - silu)), grad * silu


@cache
def compiled(function, backend):
    return torch.compile(function, backend=backend, dynamic=True)


@SWIGLU.correct()
def custom_function(gate, up):
    return SwiGLU.apply(gate, up)


@SWIGLU.correct(FLOAT32, slow=True)
def inductor(gate, up):
    return compiled(swiglu, "inductor")(gate, up)


@SWIGLU.faulty()
def sigmoid_by_division(gate, up):
    """The backward pass divides zero by zero where the gate is zero."""
    return SwiGLUFromSilu.apply(gate, up)


@SWIGLU.faulty(BFLOAT16)
def remainder_not_stored(gate, up):
    whole = gate.shape[-1] // 16 * 16
    return F.pad(swiglu(gate[:, :whole], up[:, :whole]), (0, gate.shape[-1] - whole))


def mlp_inputs(dtype, n=8, d=16, hidden=32):
    w_in, w_out = normal(dtype, hidden, d, std=0.25, grad=True), normal(dtype, d, hidden, std=0.2, grad=True)
    return normal(dtype, n, d, grad=True), w_in, w_out


def mlp(x, w_in, w_out):
    return x + F.linear(F.gelu(F.linear(x, w_in)), w_out)


MLP = Rewrites("mlp", mlp, mlp_inputs)


@MLP.correct(slow=True)
def aot_eager(x, w_in, w_out):
    return compiled(mlp, "aot_eager")(x, w_in, w_out)


@MLP.correct(FLOAT32, precision="bfloat16")
def autocast(x, w_in, w_out):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return mlp(x, w_in, w_out)


@MLP.faulty(FLOAT32)
def undeclared_autocast(x, w_in, w_out):
    return autocast(x, w_in, w_out)


@MLP.faulty(FLOAT32)
def tanh_gelu(x, w_in, w_out):
    return x + F.linear(F.gelu(F.linear(x, w_in), approximate="tanh"), w_out)


def dropout_mlp(x, w_in, w_out):
    return F.linear(F.dropout(F.gelu(F.linear(x, w_in)), 0.25), w_out)


DROPOUT = Rewrites("dropout", dropout_mlp, mlp_inputs)


@DROPOUT.correct()
def checkpointed(x, w_in, w_out):
    return checkpoint(dropout_mlp, x, w_in, w_out, use_reentrant=False)


@DROPOUT.correct()
def scaled_last(x, w_in, w_out):
    hidden = F.gelu(x @ w_in.T)
    return (hidden * torch.empty_like(hidden).bernoulli_(0.75)) @ w_out.T / 0.75


@DROPOUT.faulty()
def new_mask_in_backward(x, w_in, w_out):
    return checkpoint(dropout_mlp, x, w_in, w_out, use_reentrant=False, preserve_rng_state=False)
