"""Clipping, accumulation and small training steps."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def gradient_inputs(dtype, n=4, d=8):
    return ([normal(dtype, n, d, std=0.05), normal(dtype, d, std=0.05)],)


def _norm(grads):
    return torch.cat([g.flatten() for g in grads]).norm()


@upcast
def global_clip(grads):
    return [g * (1 / (_norm(grads) + 1e-6)).clamp(max=1) for g in grads]


CLIP = Rewrites("global-clip", global_clip, gradient_inputs)


@CLIP.correct()
@upcast
def norm_of_norms(grads):
    total = torch.stack([g.norm() for g in grads]).norm()
    return [g / (total + 1e-6).clamp(min=1) for g in grads]


@CLIP.faulty(BFLOAT16)
@upcast
def each_tensor_alone(grads):
    return [global_clip([g])[0] for g in grads]


@CLIP.faulty(FLOAT32)
@upcast
def norms_added(grads):
    return [g / (sum(h.norm() for h in grads) + 1e-6).clamp(min=1) for g in grads]


@CLIP.faulty(BFLOAT16)
@upcast
def squares_in_float16(grads):
    total = sum(g.half().square().float().sum() for g in grads).sqrt()
    return [g / (total + 1e-6).clamp(min=1) for g in grads]


def batch_inputs(dtype, n=16, d=6):
    return normal(dtype, d, std=0.3), normal(dtype, n, d), normal(dtype, n)


@upcast
def batch_gradient(w, x, y):
    w = w.detach().requires_grad_()
    return torch.autograd.grad(F.mse_loss(x @ w, y), w)[0]


GRADIENT = Rewrites("batch-gradient", batch_gradient, batch_inputs)


def _micro_gradients(w, x, y):
    return [2 * a.T @ (a @ w - b) for a, b in zip(x.split(8), y.split(8), strict=True)]


@GRADIENT.correct()
@upcast
def accumulated(w, x, y):
    return sum(_micro_gradients(w, x, y)) / len(x)


@GRADIENT.faulty(BFLOAT16)
@upcast
def short_batch_counted_as_full(w, x, y):
    return torch.stack(_micro_gradients(w, x, y)).mean(0) / 8


@GRADIENT.faulty(FLOAT32)
@upcast
def reduced_in_bfloat16(w, x, y):
    return sum(g.bfloat16().to(w.dtype) for g in _micro_gradients(w, x, y)) / len(x)


@GRADIENT.faulty(BFLOAT16)
@upcast
def ring_of_four_slots(w, x, y):
    return sum(_micro_gradients(w, x, y)[-4:]) / len(x)


@GRADIENT.faulty(FLOAT32)
@upcast
def overflow_hidden_by_loss_scale(w, x, y):
    scaled = sum(_micro_gradients(w, x, y)) / len(x) * 1024
    return torch.where(scaled.abs() < 65504, scaled, 0) / 1024


def network_inputs(dtype, n=8, d=5, hidden=6):
    return (
        (normal(dtype, d, hidden, std=0.4), normal(dtype, hidden, 1, std=0.4)),
        normal(dtype, n, d),
        normal(dtype, n, 1),
        0.05,
    )


@upcast
def network_step(params, x, y, rate):
    a, b = (p.detach().requires_grad_() for p in params)
    grads = torch.autograd.grad(F.mse_loss((x @ a).tanh() @ b, y), (a, b))
    return tuple(p - rate * g for p, g in zip(params, grads, strict=True))


NETWORK = Rewrites("network-step", network_step, network_inputs)


def _by_hand(params, x, y, rate, early=False):
    a, b = params
    h = (x @ a).tanh()
    error = 2 * (h @ b - y) / len(x)
    new_b = b - rate * h.T @ error
    return a - rate * x.T @ (error @ (new_b if early else b).T * (1 - h * h)), new_b


@NETWORK.correct()
@upcast
def backward_by_hand(params, x, y, rate):
    return _by_hand(params, x, y, rate)


@NETWORK.faulty(FLOAT32)
@upcast
def head_updated_too_early(params, x, y, rate):
    return _by_hand(params, x, y, rate, early=True)


@NETWORK.faulty(BFLOAT16)
@upcast
def last_rows_dropped(params, x, y, rate):
    rows = len(x) // 4 * 4 or len(x)
    return _by_hand(params, x[:rows], y[:rows], rate)


_CAPTURED = {}


@NETWORK.faulty(FLOAT32)
@upcast
def batch_frozen_after_warm_up(params, x, y, rate):
    seen = _CAPTURED.setdefault((x.shape, x.dtype), [])
    if len(seen) < 3:
        seen.append(y.clone())
    return _by_hand(params, x, seen[-1], rate)


def adapter_inputs(dtype, n=6, d=12, rank=4):
    return (
        normal(dtype, n, d, grad=True),
        normal(dtype, d, d, std=0.3),
        normal(dtype, d, rank, std=0.3, grad=True),
        normal(dtype, rank, d, std=0.1, grad=True),
    )


@upcast
def low_rank_adapter(x, weight, down, up):
    return x @ weight + 8 / len(up) * (x @ down) @ up


ADAPTER = Rewrites("low-rank-adapter", low_rank_adapter, adapter_inputs)


@ADAPTER.correct()
@upcast
def merged(x, weight, down, up):
    return x @ torch.addmm(weight, down, up, alpha=8 / len(up))


@ADAPTER.faulty(BFLOAT16)
@upcast
def scale_by_integer_division(x, weight, down, up):
    return x @ weight + 8 // len(up) * (x @ down) @ up


@ADAPTER.faulty(FLOAT32)
@upcast
def zero_adapter_skipped(x, weight, down, up):
    return low_rank_adapter(x, weight, down, up) if up.any() else x @ weight + 0 * (x @ down @ up)


@ADAPTER.faulty(BFLOAT16)
@upcast
def input_gradient_of_base_only(x, weight, down, up):
    return x @ weight + 8 / len(up) * (x.detach() @ down) @ up
