"""The optimizers whose right verdict is known, and the usual test that they are scored beside."""

from dataclasses import replace

import torch

import gateclock
from gateclock.properties.optimizer.model import optimizer_model
from optimizers import adams, others

CORRECT = {name: (maker, torch.optim.AdamW) for name, maker in adams.CORRECT.items()} | others.CORRECT
FAULTS = {
    twist: (adams.twisted(twist), torch.optim.AdamW, seen_by) for twist, seen_by in adams.FAULTS.items()
} | others.FAULTS


def check_one(name, candidate, reference, precision="float32", **options):
    """The result of the property `name` alone."""
    model = optimizer_model(reference, {}, precision)
    model = replace(model, properties=[one for one in model.properties if one.name == name])
    return gateclock.check(candidate, model=model, **options).results[0]


def is_close_after_20_steps(candidate, reference, dtype):
    """`assert_close` on one random matrix, with both sides at the reference's defaults."""
    start, *gradients = torch.randn(21, 16, 16, generator=torch.Generator().manual_seed(0)).to(dtype)
    ends = []
    for maker in (candidate, reference):
        weight = torch.nn.Parameter(start.clone())
        optimizer = maker([weight])
        for gradient in gradients:
            weight.grad = gradient.clone()
            optimizer.step()
        ends.append(weight.detach())
    try:
        torch.testing.assert_close(*ends)
    except AssertionError:
        return False
    return True
