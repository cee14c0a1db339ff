"""Causal attention, and attention over padded keys."""

import math

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, BOTH, FLOAT16, FLOAT32, FLOAT64, Rewrites, normal

BLOCK = 16


def causal_inputs(dtype, batch=2, heads=2, length=12, d=16):
    return tuple(normal(dtype, batch, heads, length, d, grad=True) for _ in range(3))


def future(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def scores_of(q, k):
    return q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])


def causal_attention(q, k, v):
    return scores_of(q, k).masked_fill(future(q.shape[-2]), -math.inf).softmax(-1) @ v


CAUSAL = Rewrites("causal-attention", causal_attention, causal_inputs)


@CAUSAL.correct(BOTH + FLOAT16 + FLOAT64)
def fused(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def online_softmax(q, k, v, rescale_output=True):
    """The output and each row's log-sum-exp, from one block of keys at a time."""
    length = q.shape[-2]
    top = torch.full_like(q[..., :1], -math.inf)
    total, out = torch.zeros_like(top), torch.zeros_like(q)
    for start in range(0, length, BLOCK):
        keys = slice(start, start + BLOCK)
        scores = scores_of(q, k[..., keys, :]).masked_fill(future(length)[:, keys], -math.inf)
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        weights, shrink = torch.exp(scores - new_top), torch.exp(top - new_top)
        total = total * shrink + weights.sum(-1, keepdim=True)
        out = (out * shrink if rescale_output else out) + weights @ v[..., keys, :]
        top = new_top
    return out / total, top + total.log()


class Flash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):
        out, lse = online_softmax(q.float(), k.float(), v.float())
        ctx.save_for_backward(q, k, v, out, lse)
        return out.to(q.dtype)

    @staticmethod
    def backward(ctx, grad):
        q, k, v, out, lse, grad = (t.float() for t in (*ctx.saved_tensors, grad))
        p = torch.exp(scores_of(q, k).masked_fill(future(q.shape[-2]), -math.inf) - lse)
        ds = p * (grad @ v.mT - (grad * out).sum(-1, keepdim=True)) / math.sqrt(q.shape[-1])
        return ds @ k, ds.mT @ q, p.mT @ grad


@CAUSAL.correct()
def online(q, k, v):
    return Flash.apply(q, k, v)


@CAUSAL.faulty()
def output_not_rescaled(q, k, v):
    """This is right for as long as the keys fit one block."""
    return online_softmax(q.float(), k.float(), v.float(), rescale_output=False)[0].to(q.dtype)


@CAUSAL.faulty()
def finite_mask(q, k, v):
    """The future leaks once the scores are as large as the mask."""
    return (scores_of(q, k) - 1e4 * future(q.shape[-2]).to(q.dtype)).softmax(-1) @ v


@CAUSAL.faulty(BFLOAT16)
def maximum_not_subtracted(q, k, v):
    weights = scores_of(q.float(), k.float()).masked_fill(future(q.shape[-2]), -math.inf).exp()
    return (weights / weights.sum(-1, keepdim=True) @ v.float()).to(q.dtype)


@CAUSAL.faulty(FLOAT32)
def half_probabilities(q, k, v):
    p = scores_of(q, k).masked_fill(future(q.shape[-2]), -math.inf).softmax(-1)
    return p.half().to(v.dtype) @ v


def padded_inputs(dtype, batch=3, length=10, d=16):
    keep = torch.arange(length) < torch.randint(1, length + 1, (batch, 1))
    return *(normal(dtype, batch, length, d, grad=True) for _ in range(3)), keep


def padded_attention(q, k, v, keep):
    return scores_of(q, k).masked_fill(~keep[:, None], -math.inf).softmax(-1) @ v


PADDED = Rewrites("padded-attention", padded_attention, padded_inputs)


@PADDED.correct()
def einsum(q, k, v, keep):
    scores = torch.einsum("bid,bjd->bij", q * q.shape[-1] ** -0.5, k)
    weights = torch.where(keep[:, None], scores, -math.inf).softmax(-1, dtype=torch.float32)
    return torch.einsum("bij,bjd->bid", weights.to(v.dtype), v)


@PADDED.faulty(FLOAT32)
def masked_after_softmax(q, k, v, keep):
    """A large score on a padded key makes every other weight underflow."""
    weights = scores_of(q, k).softmax(-1) * keep[:, None]
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-20) @ v
