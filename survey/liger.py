"""Kernels of Liger-Kernel as pairs, under Triton's interpreter.

The path decides which version is loaded. The norms call libdevice, which the interpreter lacks.
"""

from collections.abc import Iterator
from importlib.metadata import version

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch.nn import functional

from survey.entry import Entry


def entries() -> Iterator[Entry]:
    for name, candidate, reference, inputs in (
        ("fused linear cross-entropy, for each token", fused_token_losses, token_losses, head_inputs),
        ("cross-entropy, for each token", liger_losses, losses, logits_inputs),
        ("SwiGLU", liger_swiglu, swiglu, swiglu_inputs),
        ("softmax", liger_softmax, softmax, softmax_inputs),
    ):
        if name == "SwiGLU" and version("liger-kernel") != "0.6.4":
            continue  # it calls a method on a number, which is a plain float in the interpreter
        words = f"Liger-Kernel {version('liger-kernel')} {name}"
        # The interpreter takes milliseconds for each row, so their number is not varied.
        yield Entry(words, candidate, reference, options={"inputs": inputs, "pin": ["n"]})


def head_inputs(n=4, d=8, classes=16):
    x, weight = torch.randn(n, d, requires_grad=True), torch.randn(classes, d, requires_grad=True)
    return x, weight, torch.randint(classes, (n,))


def token_losses(x, weight, target):
    return functional.cross_entropy(x @ weight.T, target, reduction="none")


def fused_token_losses(x, weight, target):
    return LigerFusedLinearCrossEntropyFunction.apply(x, weight, target, None, None, -100, 0.0, 0.0, "none")[
        0
    ]


def logits_inputs(n=4, classes=16):
    return torch.randn(n, classes, requires_grad=True), torch.randint(classes, (n,))


def losses(logits, target):
    return functional.cross_entropy(logits, target, reduction="none")


# These kernels save memory by overwriting what they are given, so they are given copies.
def liger_losses(logits, target):
    return LigerCrossEntropyFunction.apply(logits.clone(), target, None, -100, 0.0, 0.0, "none")[0]


def swiglu_inputs(n=4, d=16):
    return torch.randn(n, d, requires_grad=True), torch.randn(n, d, requires_grad=True)


def swiglu(a, b):
    return functional.silu(a) * b


def liger_swiglu(a, b):
    return LigerSiLUMulFunction.apply(a.clone(), b.clone())


def softmax_inputs(n=4, d=16):
    return (torch.randn(n, d, requires_grad=True),)


def softmax(x):
    return x.softmax(-1)


def liger_softmax(x):
    return LigerSoftmaxFunction.apply(x)
