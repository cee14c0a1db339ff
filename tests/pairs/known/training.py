"""Gradient accumulation, and a few AdamW steps of a small transformer."""

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .attention import causal_attention, fused

MICRO_BATCH = 4
STEPS = 3


def batch_inputs(dtype, n=12, d=8, hidden=16):
    weights = [normal(dtype, hidden, d, std=0.3), normal(dtype, 5, hidden, std=0.3)]
    return weights, normal(dtype, n, d), torch.randint(5, (n,))


def batch_loss(weights, x, labels):
    return F.cross_entropy(F.linear(torch.tanh(F.linear(x, weights[0])), weights[1]).float(), labels)


def whole_batch(weights, x, labels):
    weights = [w.detach().requires_grad_() for w in weights]
    loss = batch_loss(weights, x, labels)
    loss.backward()
    return loss.detach(), [w.grad for w in weights]


ACCUMULATION = Rewrites("accumulation", whole_batch, batch_inputs)


def accumulate(weights, x, labels, share):
    total, grads = 0.0, [torch.zeros_like(w, dtype=torch.float32) for w in weights]
    for rows, targets in zip(x.split(MICRO_BATCH), labels.split(MICRO_BATCH), strict=True):
        loss, parts = whole_batch(weights, rows, targets)
        total = total + share(rows) * loss
        for grad, part in zip(grads, parts, strict=True):
            grad.add_(part, alpha=share(rows))
    return total, [grad.to(x.dtype) for grad in grads]


@ACCUMULATION.correct()
def weighted_by_rows(weights, x, labels):
    return accumulate(weights, x, labels, lambda rows: len(rows) / len(x))


@ACCUMULATION.faulty()
def equal_shares(weights, x, labels):
    """A short last micro-batch counts for as much as a full one."""
    return accumulate(weights, x, labels, lambda rows: 1 / len(x.split(MICRO_BATCH)))


def transformer_inputs(dtype, batch=2, length=8, head_size=8, vocabulary=20):
    d = 2 * head_size
    weights = {
        "embedding": normal(dtype, vocabulary, d, std=0.3),
        "qkv": normal(dtype, 3 * d, d, std=d**-0.5),
        "qkv_bias": normal(dtype, 3 * d, std=0.02),
        "out": normal(dtype, d, d, std=d**-0.5),
        "up": normal(dtype, 2 * d, d, std=d**-0.5),
        "down": normal(dtype, d, 2 * d, std=d**-0.5),
    }
    return weights, torch.randint(vocabulary, (STEPS, batch, length + 1))


def block(w, x, attend):
    qkv = F.linear(F.layer_norm(x, x.shape[-1:]), w["qkv"], w["qkv_bias"])
    q, k, v = qkv.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
    x = x + F.linear(attend(q, k, v).transpose(1, 2).flatten(2), w["out"])
    return x + F.linear(F.gelu(F.linear(F.layer_norm(x, x.shape[-1:]), w["up"])), w["down"])


def next_token_loss(w, tokens, attend=causal_attention, run_block=block):
    x = run_block(w, F.embedding(tokens[:, :-1], w["embedding"]), attend)
    logits = F.linear(F.layer_norm(x, x.shape[-1:]), w["embedding"])
    return F.cross_entropy(logits.float().flatten(0, 1), tokens[:, 1:].flatten())


def train(weights, batches, loss_of, clear=True, decay=0.1):
    weights = {name: w.detach().clone().requires_grad_() for name, w in weights.items()}
    optimizer = torch.optim.AdamW(weights.values(), lr=1e-2, weight_decay=decay)
    losses = []
    for tokens in batches:
        if clear:
            optimizer.zero_grad()
        loss = loss_of(weights, tokens)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses), {name: w.detach() for name, w in weights.items()}


def eager_steps(weights, batches):
    return train(weights, batches, next_token_loss)


TRANSFORMER = Rewrites("transformer", eager_steps, transformer_inputs)


@TRANSFORMER.correct()
def fused_attention(weights, batches):
    return train(weights, batches, lambda w, tokens: next_token_loss(w, tokens, fused))


@TRANSFORMER.correct(FLOAT32)
def checkpointed(weights, batches):
    def run_block(*arguments):
        return checkpoint(block, *arguments, use_reentrant=False)

    return train(weights, batches, lambda w, tokens: next_token_loss(w, tokens, run_block=run_block))


@TRANSFORMER.correct(FLOAT32, precision="bfloat16")
def autocast(weights, batches):
    return train(weights, batches, torch.autocast("cpu", dtype=torch.bfloat16)(next_token_loss))


@TRANSFORMER.faulty(FLOAT32)
def gradients_not_cleared(weights, batches):
    return train(weights, batches, next_token_loss, clear=False)


@TRANSFORMER.faulty(FLOAT32)
def default_decay(weights, batches):
    return train(weights, batches, next_token_loss, decay=0.01)


@TRANSFORMER.faulty(BFLOAT16)
def not_causal(weights, batches):
    return train(
        weights, batches, lambda w, tokens: next_token_loss(w, tokens, F.scaled_dot_product_attention)
    )
