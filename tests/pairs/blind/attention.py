"""Grouped-query attention in a window, capped scores, ALiBi, and decoding from a cache."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

WINDOW = 16
CAP = 30.0


def distances(length):
    return torch.arange(length)[:, None] - torch.arange(length)


def band(length, window=WINDOW):
    return (distances(length) >= 0) & (distances(length) < window)


def attend(scores, allowed, v):
    return scores.masked_fill(~allowed, -math.inf).softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def scaled(q, k):
    return q @ k.mT * q.shape[-1] ** -0.5


def grouped_inputs(dtype, kv_heads=1, group=2, length=10, d=8):
    k, v = (normal(dtype, kv_heads, length, d, grad=True) for _ in range(2))
    return normal(dtype, kv_heads * group, length, d, grad=True), k, v


def shared(q, *tensors):
    return (t.repeat_interleave(len(q) // len(t), 0) for t in tensors)


def windowed(q, k, v):
    k, v = shared(q, k, v)
    return attend(scaled(q, k), band(q.shape[1]), v)


WINDOWED = Rewrites("windowed-attention", windowed, grouped_inputs)


@WINDOWED.correct(FLOAT32)
@WINDOWED.faulty(BFLOAT16)
def fused(q, k, v):
    """Written as correct. But torch sums a group's gradients in bfloat16, as test_findings.py shows."""
    return F.scaled_dot_product_attention(q[None], k[None], v[None], band(q.shape[1]), enable_gqa=True)[0]


@WINDOWED.faulty(BFLOAT16)
def heads_tiled(q, k, v):
    return windowed(q, *(t.repeat(len(q) // len(t), 1, 1) for t in (k, v)))


@WINDOWED.faulty()
def window_one_too_wide(q, k, v):
    k, v = shared(q, k, v)
    return attend(scaled(q, k), band(q.shape[1], WINDOW + 1), v)


@WINDOWED.faulty(BFLOAT16)
def scale_from_padded_head(q, k, v):
    extra = -q.shape[-1] % 8
    return windowed(F.pad(q, (0, extra)), F.pad(k, (0, extra)), v)


@WINDOWED.faulty(FLOAT32)
def future_visible_after_first_tile(q, k, v):
    """The causal test compares a query's position with a key's place within its tile."""
    k, v = shared(q, k, v)
    position = torch.arange(q.shape[1])
    allowed = (position[:, None] >= position % 32) & (distances(len(position)) < WINDOW)
    return attend(scaled(q, k), allowed, v)


@WINDOWED.faulty(FLOAT32)
def maximum_before_mask(q, k, v):
    """A large score in the future shrinks the weights of the past to nothing."""
    k, v = shared(q, k, v)
    scores = scaled(q, k)
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp() * band(q.shape[1])
    return weights @ v / weights.sum(-1, keepdim=True).clamp_min(1e-30)


def head_inputs(dtype, heads=4, length=8, d=8):
    return tuple(normal(dtype, heads, length, d, grad=True) for _ in range(3))


def capped(q, k, v):
    return attend(CAP * torch.tanh(scaled(q, k) / CAP), distances(q.shape[1]) >= 0, v)


CAPPED = Rewrites("capped-attention", capped, head_inputs)


@CAPPED.correct()
@upcast
def scale_folded(q, k, v):
    scores = CAP * torch.tanh(torch.einsum("hid,hjd->hij", q / (CAP * math.sqrt(q.shape[-1])), k))
    return attend(scores, distances(q.shape[1]) >= 0, v)


@CAPPED.faulty(BFLOAT16)
def cap_missing_in_backward(q, k, v):
    scores = scaled(q, k)
    scores = (CAP * torch.tanh(scores / CAP)).detach() + (scores - scores.detach())
    return attend(scores, distances(q.shape[1]) >= 0, v)


@CAPPED.faulty()
def masked_before_cap(q, k, v):
    """The cap lifts a masked score to -30, where real scores can also lie."""
    scores = scaled(q, k).masked_fill(distances(q.shape[1]) < 0, -math.inf)
    return (CAP * torch.tanh(scores / CAP)).softmax(-1) @ v


def geometric_slopes(heads):
    return [2 ** (-8 * (i + 1) / heads) for i in range(heads)]


def biased(q, k, v, slopes):
    bias = torch.tensor(slopes)[:, None, None] * distances(q.shape[1])
    return attend(scaled(q, k) - bias.to(q.dtype), distances(q.shape[1]) >= 0, v)


def alibi_slopes(heads):
    whole = 2 ** int(math.log2(heads))
    return geometric_slopes(whole) + geometric_slopes(2 * whole)[::2][: heads - whole]


def alibi(q, k, v):
    return biased(q, k, v, alibi_slopes(len(q)))


ALIBI = Rewrites("alibi", alibi, head_inputs)


@ALIBI.faulty(FLOAT32)
def heads_assumed_power_of_two(q, k, v):
    return biased(q, k, v, geometric_slopes(len(q)))


@ALIBI.faulty(BFLOAT16)
def bias_by_key_position(q, k, v):
    """The function is the same, but a long sequence's bias swamps the digits of its scores."""
    bias = torch.tensor(alibi_slopes(len(q)))[:, None, None] * torch.arange(q.shape[1])
    return attend(scaled(q, k) + bias.to(q.dtype), distances(q.shape[1]) >= 0, v)


def cache_inputs(dtype, capacity=24, d=8):
    cache = {name: normal(dtype, capacity, d) for name in ("keys", "values")}
    return cache | {"seen": torch.tensor(2), "out": normal(dtype, d)}, *(normal(dtype, d) for _ in range(3))


def decode_at(slot, cache, q, k, v):
    keys, values, seen = cache["keys"].clone(), cache["values"].clone(), cache["seen"] + 1
    keys[slot], values[slot] = k, v
    out = attend(scaled(q[None], keys), torch.arange(len(keys)) < seen, values)[0]
    return {"keys": keys, "values": values, "seen": seen, "out": out}


def decode(cache, q, k, v):
    return decode_at(int(cache["seen"]) % len(cache["keys"]), cache, q, k, v)


DECODE = Rewrites("ring-cache", decode, cache_inputs)


@DECODE.faulty(BFLOAT16)
def never_wraps(cache, q, k, v):
    return decode_at(min(int(cache["seen"]), len(cache["keys"]) - 1), cache, q, k, v)
