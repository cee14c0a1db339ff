"""The gradient of a batch, accumulated over micro-batches: once rightly, and once wrongly.

gateclock check examples/gradient_accumulation.py:accumulated \
    --reference examples/gradient_accumulation.py:whole_batch \
    --inputs examples/gradient_accumulation.py:inputs
"""

import torch
import torch.nn.functional as F

PADDING = -100
MICRO_BATCHES = 2


def inputs(n=8, d=16, classes=10):
    """Every fourth label is padding, so both micro-batches of the example hold as many real labels."""
    labels = torch.randint(classes, (n,))
    labels[3::4] = PADDING
    return torch.randn(n, d), labels, torch.randn(classes, d, requires_grad=True)


def whole_batch(x, labels, weight):
    F.cross_entropy(x @ weight.T, labels).backward()


def accumulated(x, labels, weight):
    count = (labels != PADDING).sum()
    for rows, targets in zip(x.chunk(MICRO_BATCHES), labels.chunk(MICRO_BATCHES), strict=True):
        (F.cross_entropy(rows @ weight.T, targets, reduction="sum") / count).backward()


def mean_of_means(x, labels, weight):
    """Wrong: each micro-batch counts for the same, however many real labels it holds."""
    parts = list(zip(x.chunk(MICRO_BATCHES), labels.chunk(MICRO_BATCHES), strict=True))
    for rows, targets in parts:
        (F.cross_entropy(rows @ weight.T, targets) / len(parts)).backward()
