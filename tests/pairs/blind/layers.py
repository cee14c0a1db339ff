"""A low-rank adapter, an embedding, a mean by segment, a router, and pairwise distances."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast

ALPHA = 8.0


def adapter_inputs(dtype, n=6, d=16, out=16, rank=4):
    down, up = normal(dtype, rank, d, std=0.25, grad=True), normal(dtype, out, rank, std=0.0, grad=True)
    return normal(dtype, n, d, grad=True), normal(dtype, out, d, std=0.25), down, up


def adapter(x, weight, down, up):
    return F.linear(x, weight) + F.linear(F.linear(x, down), up) * (ALPHA / len(down))


ADAPTER = Rewrites("adapter", adapter, adapter_inputs)


@ADAPTER.correct()
@upcast
def merged(x, weight, down, up):
    return F.linear(x, torch.addmm(weight, up, down, alpha=ALPHA / len(down)))


@ADAPTER.faulty(BFLOAT16)
def input_gradient_skips_adapter(x, weight, down, up):
    """The adapter starts at zero, where this makes no difference."""
    return F.linear(x, weight) + F.linear(F.linear(x.detach(), down), up) * (ALPHA / len(down))


@ADAPTER.faulty(FLOAT32)
def scale_from_padded_rank(x, weight, down, up):
    extra = -len(down) % 4
    return adapter(x, weight, F.pad(down, (0, 0, 0, extra)), F.pad(up, (0, extra)))


def tfloat32(x):
    """Keep ten bits of the fraction, as a tensor core does. The gradient passes through."""
    kept = (x.detach().float().contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)
    return x + (kept - x.detach())


@ADAPTER.faulty(FLOAT32)
def tensor_cores_when_large(x, weight, down, up):
    if x.shape[1] >= 64:
        x, weight = tfloat32(x), tfloat32(weight)
    return adapter(x, weight, down, up)


@ADAPTER.faulty(BFLOAT16)
def float16_kernel(x, weight, down, up):
    """Float16 has more digits than bfloat16, but far less range."""
    return adapter(x.half(), weight.half(), down.half(), up.half()).to(x.dtype)


@ADAPTER.faulty(FLOAT32)
def column_major_assumed(x, weight, down, up):
    """A weight that is not row-major is taken for column-major, whatever its strides."""
    if not weight.is_contiguous():
        weight = weight.as_strided(weight.shape, (1, len(weight)))
    return adapter(x, weight, down, up)


def embedding_inputs(dtype, n=8, vocabulary=40, d=6):
    ids = torch.randperm(max(n, vocabulary))[:n] % vocabulary
    return normal(dtype, vocabulary, d, grad=True), ids


def embed(table, ids):
    return F.embedding(ids, table, padding_idx=0)


EMBEDDING = Rewrites("embedding", embed, embedding_inputs)


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, ids):
        ctx.ids, ctx.shape = ids, table.shape
        return table[ids]

    @staticmethod
    def backward(ctx, grad):
        rows = torch.zeros(ctx.shape).to(torch.promote_types(grad.dtype, torch.float32))
        return rows.index_add_(0, ctx.ids, (grad * (ctx.ids != 0)[:, None]).to(rows.dtype)), None


class LookupWithoutAtomics(Lookup):
    @staticmethod
    def backward(ctx, grad):
        rows = grad.new_zeros(ctx.shape)
        rows[ctx.ids] += grad * (ctx.ids != 0)[:, None]
        return rows, None


@EMBEDDING.correct()
def custom_function(table, ids):
    return Lookup.apply(table, ids)


@EMBEDDING.faulty()
def repeated_ids_overwrite(table, ids):
    return LookupWithoutAtomics.apply(table, ids)


@EMBEDDING.faulty(BFLOAT16)
def padding_row_trained(table, ids):
    return table[ids]


def segment_inputs(dtype, n=24, segments=4, d=5):
    ids = (torch.arange(n) % segments)[torch.randperm(n)]
    return normal(dtype, n, d, grad=True), ids, normal(dtype, segments, d)


@upcast
def add_segment_means(x, ids, nodes):
    counts = torch.bincount(ids, minlength=len(nodes)).clamp_min(1)
    return nodes + torch.zeros_like(nodes).index_add(0, ids, x) / counts[:, None]


SEGMENTS = Rewrites("segment-mean", add_segment_means, segment_inputs)


@SEGMENTS.correct()
@upcast
def membership_matrix(x, ids, nodes):
    member = F.one_hot(ids, len(nodes)).T.to(x.dtype)
    return nodes + member / member.sum(1, keepdim=True).clamp_min(1) @ x


@SEGMENTS.faulty(FLOAT32)
def empty_segment_divides_by_zero(x, ids, nodes):
    member = F.one_hot(ids, len(nodes)).T.to(x.dtype)
    return nodes + member @ x / member.sum(1, keepdim=True)


@SEGMENTS.faulty(BFLOAT16)
def differences_of_running_sum(x, ids, nodes):
    """Each segment inherits the rounding of all that come before it."""
    counts = torch.bincount(ids, minlength=len(nodes))
    running, ends = F.pad(x[ids.argsort(stable=True)].cumsum(0), (0, 0, 1, 0)), counts.cumsum(0)
    return nodes + (running[ends] - running[ends - counts]) / counts.clamp_min(1)[:, None]


def router_inputs(dtype, tokens=8, experts=4, d=6):
    return normal(dtype, tokens, experts, grad=True), normal(dtype, experts, tokens, d, grad=True)


def top_two(logits):
    return logits.argsort(dim=-1, descending=True, stable=True)[:, :2]


def mix(weights, outputs):
    return torch.einsum("te,etd->td", weights, outputs)


def routing_weights(logits):
    chosen = top_two(logits)
    return torch.zeros_like(logits).scatter(1, chosen, logits.gather(1, chosen).softmax(-1))


def route(logits, outputs):
    return mix(routing_weights(logits), outputs)


ROUTER = Rewrites("router", route, router_inputs)


@ROUTER.correct()
@upcast
def gathered(logits, outputs):
    chosen = top_two(logits)
    picked = outputs[chosen, torch.arange(len(logits))[:, None]]
    return (logits.gather(1, chosen).softmax(-1)[..., None] * picked).sum(1)


@ROUTER.faulty(FLOAT32)
def threshold_admits_ties(logits, outputs):
    second = logits.gather(1, top_two(logits))[:, -1:]
    return mix(logits.masked_fill(logits < second, -torch.inf).softmax(-1), outputs)


@ROUTER.faulty(BFLOAT16)
def tokens_over_capacity_dropped(logits, outputs):
    weights = routing_weights(logits)
    return mix(weights * ((weights > 0).cumsum(0) <= 32), outputs)


def point_inputs(dtype, n=6, m=5, d=8):
    return normal(dtype, n, d, grad=True), normal(dtype, m, d, grad=True)


def distances(a, b):
    return (a[:, None] - b).norm(dim=-1)


DISTANCES = Rewrites("distances", distances, point_inputs)


@DISTANCES.correct()
@upcast
def cdist(a, b):
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")


@DISTANCES.faulty()
def expanded_square(a, b):
    """Points far from the origin lose the digits of the distances between them."""
    return (a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T).clamp_min(1e-30).sqrt()
