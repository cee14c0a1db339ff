"""Attention variants and position encodings."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def qkv(dtype, heads=2, t=10, d=8):
    return tuple(normal(dtype, heads, t, d, grad=True) for _ in range(3))


def _lag(q):
    position = torch.arange(q.shape[-2])
    return position[:, None] - position


def _scores(q, k):
    return q @ k.mT / math.sqrt(q.shape[-1])


def _attend(scores, allowed, v):
    return scores.masked_fill(~allowed, -math.inf).softmax(-1) @ v


@upcast
def sliding_window(q, k, v):
    return _attend(_scores(q, k), (_lag(q) >= 0) & (_lag(q) < 16), v)


WINDOW = Rewrites("sliding-window", sliding_window, qkv)


@WINDOW.correct()
@upcast
def fused(q, k, v):
    return F.scaled_dot_product_attention(
        q, k, v, torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).tril().triu(-15)
    )


@WINDOW.faulty(BFLOAT16)
@upcast
def window_one_too_wide(q, k, v):
    return _attend(_scores(q, k), (_lag(q) >= 0) & (_lag(q) <= 16), v)


@WINDOW.faulty(FLOAT32)
@upcast
def finite_mask(q, k, v):
    return (_scores(q, k) - 1e4 * ((_lag(q) < 0) | (_lag(q) >= 16))).softmax(-1) @ v


@WINDOW.faulty(BFLOAT16)
@upcast
def blocks_do_not_look_back(q, k, v):
    return torch.cat(
        [
            sliding_window(*block)
            for block in zip(q.split(64, 1), k.split(64, 1), v.split(64, 1), strict=True)
        ],
        1,
    )


@WINDOW.faulty(FLOAT32)
@upcast
def scale_of_padded_head(q, k, v):
    return sliding_window(q * math.sqrt(q.shape[-1] / (-(-q.shape[-1] // 8) * 8)), k, v)


def grouped_inputs(dtype, kv_heads=1, t=6, d=8):
    return normal(dtype, 2 * kv_heads, t, d, grad=True), *qkv(dtype, kv_heads, t, d)[:2]


@upcast
def grouped_query(q, k, v):
    return _scores(q, k.repeat_interleave(2, 0)).softmax(-1) @ v.repeat_interleave(2, 0)


GROUPED = Rewrites("grouped-query", grouped_query, grouped_inputs)


@GROUPED.correct()
@upcast
def queries_folded(q, k, v):
    return (_scores(q.reshape(len(k), -1, q.shape[-1]), k).softmax(-1) @ v).reshape(q.shape)


@GROUPED.faulty(BFLOAT16)
@upcast
def heads_tiled(q, k, v):
    return _scores(q, k.repeat(2, 1, 1)).softmax(-1) @ v.repeat(2, 1, 1)


@GROUPED.faulty(BFLOAT16)
@upcast
def key_gradient_of_one_head(q, k, v):
    return _scores(q, torch.stack([k, k.detach()], 1).flatten(0, 1)).softmax(-1) @ v.repeat_interleave(2, 0)


@GROUPED.faulty(FLOAT32)
@upcast
def probabilities_in_half(q, k, v):
    return _scores(q, k.repeat_interleave(2, 0)).softmax(-1).half().to(v.dtype) @ v.repeat_interleave(2, 0)


def decode_inputs(dtype, t=24, d=8):
    return normal(dtype, d), normal(dtype, t, d), normal(dtype, t, d)


@upcast
def decode(q, k, v):
    return (k @ q / math.sqrt(len(q))).softmax(0) @ v


DECODE = Rewrites("decode", decode, decode_inputs)


def _online(q, k, v, start=-math.inf, rescale=True):
    top, total, out = q.new_tensor(start), 0, 0
    for scores, values in zip((k @ q / math.sqrt(len(q))).split(32), v.split(32), strict=True):
        new_top = torch.maximum(top, scores.max())
        weights, shrink = (scores - new_top).exp(), (top - new_top).exp()
        total, out = total * shrink + weights.sum(), out * (shrink if rescale else 1) + weights @ values
        top = new_top
    return out / total


@DECODE.correct()
@upcast
def online_softmax(q, k, v):
    return _online(q, k, v)


@DECODE.faulty(BFLOAT16)
@upcast
def accumulator_not_rescaled(q, k, v):
    return _online(q, k, v, rescale=False)


@DECODE.faulty(FLOAT32)
@upcast
def running_maximum_from_zero(q, k, v):
    return _online(q, k, v, start=0.0)


@DECODE.faulty(BFLOAT16)
@upcast
def last_page_not_masked(q, k, v):
    padding = (0, 0, 0, -len(k) % 8)
    return _online(q, F.pad(k, padding), F.pad(v, padding))


def _alibi(q, k, v, lag):
    slopes = 2 ** (-8 * torch.arange(1, len(q) + 1, dtype=q.dtype) / len(q))
    return _attend(_scores(q, k) - slopes[:, None, None] * lag, _lag(q) >= 0, v)


@upcast
def alibi(q, k, v):
    return _alibi(q, k, v, _lag(q))


ALIBI = Rewrites("alibi", alibi, qkv)


@ALIBI.correct()
@upcast
def symmetric_distance(q, k, v):
    return _alibi(q.double(), k.double(), v.double(), _lag(q).abs())


@ALIBI.faulty(FLOAT32)
@upcast
def distance_saturates(q, k, v):
    return _alibi(q, k, v, _lag(q).clamp(max=127))


@ALIBI.faulty(BFLOAT16)
@upcast
def keys_limited_over_the_future(q, k, v):
    return _alibi(q, k / k.square().mean(1, keepdim=True).sqrt().clamp_min(4) * 4, v, _lag(q))


@upcast
def linear_attention(q, k, v):
    weights = (q.sigmoid() @ k.sigmoid().mT).tril()
    return weights @ v / (weights.sum(-1, keepdim=True) + 1e-6)


LINEAR = Rewrites("linear-attention", linear_attention, qkv)


def _recurrent(q, k, v, eps=1e-6):
    q, k = q.sigmoid(), k.sigmoid()
    memory = (k[..., None] * v[..., None, :]).cumsum(1)
    return (q[..., None] * memory).sum(-2) / ((q * k.cumsum(1)).sum(-1, keepdim=True) + eps)


@LINEAR.correct()
@upcast
def running_memory(q, k, v):
    return _recurrent(q, k, v)


@LINEAR.faulty(FLOAT32)
@upcast
def epsilon_dropped(q, k, v):
    return _recurrent(q, k, v, 0.0)


@LINEAR.faulty(BFLOAT16)
@upcast
def future_masked_in_forward_only(q, k, v):
    full = q.sigmoid() @ k.sigmoid().mT
    weights = full.tril().detach() + (full - full.detach())
    return weights @ v / (weights.sum(-1, keepdim=True) + 1e-6)
