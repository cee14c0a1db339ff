"""A language model's head and its cross-entropy, with ignored labels."""

import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal

CHUNK = 8
IGNORE = -100


def inputs(dtype, n=16, d=16, vocabulary=40):
    labels = torch.randint(vocabulary, (n,))
    labels[3::4] = IGNORE
    return normal(dtype, n, d, grad=True), normal(dtype, vocabulary, d, std=0.25, grad=True), labels


def head_loss(hidden, weight, labels):
    return F.cross_entropy((hidden @ weight.T).float(), labels)


HEAD = Rewrites("cross-entropy", head_loss, inputs)


class ChunkedLoss(torch.autograd.Function):
    """The gradients are formed in the forward pass, so that the logits are never held whole."""

    @staticmethod
    def forward(ctx, hidden, weight, labels):
        count = (labels != IGNORE).sum()
        loss, d_hidden, d_weight = 0.0, [], torch.zeros_like(weight, dtype=torch.float32)
        for rows, targets in zip(hidden.split(CHUNK), labels.split(CHUNK), strict=True):
            kept, targets = (targets != IGNORE)[:, None], targets.clamp_min(0)[:, None]
            log_p = (rows @ weight.T).float().log_softmax(-1)
            loss = loss - torch.where(kept, log_p.gather(1, targets), 0).sum()
            d_logits = log_p.exp().scatter_add(1, targets, -torch.ones_like(log_p[:, :1]))
            d_logits = torch.where(kept, d_logits / count, 0)
            d_hidden.append(d_logits @ weight.float())
            d_weight += d_logits.T @ rows.float()
        ctx.save_for_backward(torch.cat(d_hidden), d_weight)
        return loss / count

    @staticmethod
    def backward(ctx, grad):
        d_hidden, d_weight = ctx.saved_tensors
        return grad * d_hidden, grad * d_weight, None


class LastLayerLoss(ChunkedLoss):
    @staticmethod
    def backward(ctx, grad):
        return *ctx.saved_tensors, None


@HEAD.correct()
def chunked(hidden, weight, labels):
    return ChunkedLoss.apply(hidden, weight, labels)


@HEAD.correct()
def logsumexp(hidden, weight, labels):
    kept = labels != IGNORE
    logits = F.linear(hidden[kept], weight).float()
    return (logits.logsumexp(-1) - logits.gather(1, labels[kept, None])[:, 0]).mean()


@HEAD.faulty()
def upstream_ignored(hidden, weight, labels):
    return LastLayerLoss.apply(hidden, weight, labels)


@HEAD.faulty()
def mean_of_means(hidden, weight, labels):
    """This is right while every chunk has as many labels as the others."""
    chunks = zip(hidden.split(CHUNK), labels.split(CHUNK), strict=True)
    return torch.stack([head_loss(rows, weight, targets) for rows, targets in chunks]).mean()


@HEAD.faulty(FLOAT32)
def log_of_clamped_softmax(hidden, weight, labels):
    return F.nll_loss((hidden @ weight.T).softmax(-1).clamp_min(1e-12).log(), labels)


@HEAD.faulty(BFLOAT16)
def vocabulary_padded_with_zeros(hidden, weight, labels):
    return head_loss(hidden, F.pad(weight, (0, 0, 0, -len(weight) % 8)), labels)
