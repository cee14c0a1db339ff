"""RMS normalisation as a fused kernel with its own backward pass: one right, and one wrong.

gateclock check examples/fused_kernel.py:fused \
    --reference examples/fused_kernel.py:eager --inputs examples/fused_kernel.py:inputs
"""

import torch

EPS = 1e-6
BLOCK = 128


def inputs(n=8, d=64):
    return torch.randn(n, d, requires_grad=True), torch.randn(d, requires_grad=True)


def eager(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * weight


class RMSNorm(torch.autograd.Function):
    """Sums the squares block by block, as a GPU kernel would, over the first `width` entries of a row."""

    @staticmethod
    def forward(ctx, x, weight, width):
        squares = sum(block.square().sum(-1, keepdim=True) for block in x[:, :width].split(BLOCK, -1))
        scale = torch.rsqrt(squares / x.shape[-1] + EPS)
        ctx.save_for_backward(x, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, upstream):
        x, weight, scale = ctx.saved_tensors
        normalised, weighted = x * scale, upstream * weight
        along_x = (weighted * normalised).mean(-1, keepdim=True)
        return scale * (weighted - normalised * along_x), (upstream * normalised).sum(0), None


def fused(x, weight):
    return RMSNorm.apply(x, weight, x.shape[-1])


def fused_one_block(x, weight):
    """Wrong: it sums only the first block of a row."""
    return RMSNorm.apply(x, weight, BLOCK)
