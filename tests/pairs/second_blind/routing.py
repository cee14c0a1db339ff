"""Mixtures of experts, embeddings and pooling over tokens."""

import numpy as np
import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def expert_inputs(dtype, n=8, d=6, experts=4):
    return (
        normal(dtype, n, d, grad=True),
        normal(dtype, experts, d, d, std=0.4, grad=True),
        torch.randint(experts, (n, 2)),
        normal(dtype, n, 2, grad=True),
    )


@upcast
def experts(x, weights, routes, logits):
    return (torch.einsum("nd,nkde->nke", x, weights[routes]) * logits.softmax(1)[..., None]).sum(1)


EXPERTS = Rewrites("experts", experts, expert_inputs)


def _dispatch(x, weights, routes, gates, capacity=None):
    out = torch.zeros_like(x)
    for expert, weight in enumerate(weights):
        token, slot = (routes == expert).nonzero()[:capacity].T
        out = out.index_add(0, token, x[token] @ weight * gates[token, slot, None])
    return out


@EXPERTS.correct()
@upcast
def expert_by_expert(x, weights, routes, logits):
    return _dispatch(x, weights, routes, logits.softmax(1))


@EXPERTS.faulty(BFLOAT16)
@upcast
def overflow_dropped(x, weights, routes, logits):
    return _dispatch(x, weights, routes, logits.softmax(1), 32)


@EXPERTS.faulty(FLOAT32)
@upcast
def gates_in_bfloat16(x, weights, routes, logits):
    return _dispatch(x, weights, routes, logits.softmax(1).bfloat16())


@EXPERTS.faulty(BFLOAT16)
@upcast
def gates_not_shifted(x, weights, routes, logits):
    return _dispatch(x, weights, routes, logits.exp() / logits.exp().sum(1, keepdim=True))


def embedding_inputs(dtype, vocabulary=50, d=8, n=6):
    return normal(dtype, vocabulary, d, grad=True), torch.randint(vocabulary, (n,))


@upcast
def embedding(table, ids):
    return F.embedding(ids, table, padding_idx=0)


EMBEDDING = Rewrites("embedding", embedding, embedding_inputs)


class OverwritingLookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, ids):
        ctx.save_for_backward(table, ids)
        return table[ids]

    @staticmethod
    def backward(ctx, grad):
        table, ids = ctx.saved_tensors
        return torch.zeros_like(table).index_copy(0, ids, grad * (ids != 0)[:, None]), None


@EMBEDDING.correct()
@upcast
def indexed(table, ids):
    return torch.cat([table[:1].detach(), table[1:]])[ids]


@EMBEDDING.faulty(BFLOAT16)
@upcast
def repeated_ids_overwrite(table, ids):
    return OverwritingLookup.apply(table, ids)


@EMBEDDING.faulty(FLOAT32)
@upcast
def padding_row_trained(table, ids):
    return table[ids]


@EMBEDDING.faulty(BFLOAT16)
def ids_cast_with_the_activations(table, ids):
    return embedding(table, ids.to(table.dtype).long().clamp(max=len(table) - 1))


def token_inputs(dtype, n=4, t=12, d=6):
    return normal(dtype, n, t, d, grad=True), torch.rand(n, t) < 0.7


@upcast
def masked_mean(x, mask):
    return torch.where(mask[..., None], x, 0).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)


MASKED = Rewrites("masked-mean", masked_mean, token_inputs)


@MASKED.correct()
@upcast
def weighted_product(x, mask):
    weights = mask.to(x.dtype) / mask.sum(1, keepdim=True).clamp_min(1)
    return (weights[:, None] @ x.masked_fill(~mask[..., None], 0))[:, 0]


@MASKED.faulty(FLOAT32)
@upcast
def empty_row_divides_by_zero(x, mask):
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


@MASKED.faulty(BFLOAT16)
@upcast
def right_padding_assumed(x, mask):
    return masked_mean(x, torch.arange(x.shape[1]) < mask.sum(1, keepdim=True))


@MASKED.faulty(FLOAT32)
@upcast
def padding_attenuated(x, mask):
    return (x * mask.to(x.dtype).clamp_min(1e-6)[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)


def segment_inputs(dtype, n=40, d=4):
    return normal(dtype, n, d), torch.randint(4, (n,))


@upcast
def segment_sum(x, ids):
    return x.new_zeros(4, x.shape[1]).index_add(0, ids, x)


SEGMENT = Rewrites("segment-sum", segment_sum, segment_inputs)


@SEGMENT.correct()
@upcast
def numpy_add_at(x, ids):
    out = np.zeros((4, x.shape[1]))
    np.add.at(out, ids.numpy(), x.numpy())
    return torch.from_numpy(out)


@SEGMENT.faulty(BFLOAT16)
def accumulated_in_storage_dtype(x, ids):
    out = x.new_zeros(4, x.shape[1])
    for row, segment in zip(x, ids.tolist(), strict=True):
        out[segment] += row
    return out


@SEGMENT.faulty(FLOAT32)
@upcast
def numpy_size_from_ids(x, ids):
    return torch.from_numpy(np.stack([np.bincount(ids.numpy(), column) for column in x.numpy().T], 1))


_OUTPUTS = {}


@SEGMENT.faulty(FLOAT32)
def output_buffer_reused(x, ids):
    out = _OUTPUTS.setdefault((x.shape[1], x.dtype), x.new_zeros(4, x.shape[1]))
    return out.zero_().index_add_(0, ids, x)
