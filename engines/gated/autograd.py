"""The full model in PyTorch: it states the objective, and autograd finds the gradient.

`Descent.step` is all of the mathematics. The rest plays that step from a tape and scores the held-out rows.
Every tensor has one leading entry for each problem of a batch, and vectors are rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.engines.adapter import declare
from gateclock.engines.gated.autograd_tape import Tape
from gateclock.models.gated.problem import Problem, State, Trace

Stack = Callable[[Iterable[Any]], Tensor]

# Held-out rows are scored for a block of steps at once: as many as fit the cache, or the features' own size.
_BLOCK_STEPS, _BLOCK_ENTRIES = 64, 2**16
# On fewer training features than this, waking a second thread costs more than it saves.
_THREADED_ENTRIES = 2**18


class Descent:
    """Simultaneous gradient descent on J over x = (q, m, z). It is given no held-out row."""

    def __init__(self, problems: Sequence[Problem], stack: Stack) -> None:
        self.sizes = problems[0].k, problems[0].n, 1
        self.start = stack(np.hstack([each.start.q, each.start.m, each.start.z]) for each in problems)
        self.phi_transposed = stack(each.phi_train for each in problems).mT.contiguous()
        self.y = stack(each.y_train for each in problems)
        self.n, self.p, self.beta, self.mu, self.eta = (
            stack(getattr(each, name) for each in problems) for name in ("n", "p", "beta", "mu", "eta")
        )
        # An ablated gate gets no gradient from the loss, and a frozen one none from the penalty either.
        self.learned = stack(each.gate == "learned" for each in problems).bool()
        self.decay = stack(
            np.repeat([each.lambda_q, each.lambda_m, each.lambda_z * (each.gate != "frozen")], self.sizes)
            for each in problems
        )

    def step(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state; and of this one, the train risk and the coefficients g q that predict elsewhere."""
        x = x.detach().requires_grad_()
        q, m, z = x.split(self.sizes, dim=-1)
        one, b = torch.ones_like(self.n), torch.sqrt(self.mu * self.n)

        g = torch.sigmoid(self.beta * torch.where(self.learned, z, z.detach())) ** self.p
        rule = g * q
        residual = (one - g) * b * m + torch.bmm(rule, self.phi_transposed) - self.y
        risk = (residual * residual).sum(dim=-1, keepdim=True) / self.n
        # The problems share no parameter, so the gradient of their sum holds each one's own.
        objective = (risk.sum() + (self.decay * x * x).sum()) / 2

        (gradient,) = torch.autograd.grad(objective, x)
        return x - self.eta * gradient, risk, rule


def autograd_batch(
    problems: Sequence[Problem], steps: int, *, device: str = "cpu", dtype: torch.dtype = torch.float64
) -> list[Trace]:
    """Train problems of one shape side by side."""

    def stack(values: Iterable[Any]) -> Tensor:
        return torch.tensor(np.stack([np.atleast_2d(value) for value in values]), device=device, dtype=dtype)

    with _own_settings(device, small=problems[0].phi_train.size < _THREADED_ENTRIES):
        descent = Descent(problems, stack)
        x = descent.start.clone()
        tape = Tape(descent.step, x)
        phi_heldout = stack(each.phi_heldout for each in problems)
        y_heldout = stack(each.y_heldout for each in problems)
        risks = _play(tape, x, steps, phi_heldout, y_heldout)

    parts = (part.cpu().double().numpy() for part in (*risks, *x[:, 0].split(descent.sizes, dim=-1)))
    return [
        Trace(train_risk=train, heldout_risk=heldout, final=State(q=q, m=m, z=z.item()))
        for train, heldout, q, m, z in zip(*parts, strict=True)
    ]


@declare(supports=("decay-only", "frozen"), deterministic=True, batch=autograd_batch)
def autograd(
    problem: Problem, steps: int, *, device: str = "cpu", dtype: torch.dtype = torch.float64
) -> Trace:
    """Gradient descent on J, with one memory coordinate an example."""
    return autograd_batch([problem], steps, device=device, dtype=dtype)[0]


@contextmanager
def _own_settings(device: str, *, small: bool) -> Iterator[None]:
    """Gradients on and mixed precision off, whatever the caller has set; and all put back afterwards."""
    full_precision = torch.autocast(torch.device(device).type, enabled=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if small else threads)
    try:
        with torch.inference_mode(False), torch.enable_grad(), full_precision:
            yield
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def _play(tape: Tape, x: Tensor, steps: int, phi_heldout: Tensor, y_heldout: Tensor) -> Tensor:
    """Advance x in place, and return both risks of every problem at every step."""
    next_x, risk, rule = tape.results
    count, h, k = phi_heldout.shape
    block = min(max(_BLOCK_ENTRIES // (count * h), k), _BLOCK_STEPS)
    log = x.new_zeros(block, count, 1 + k)
    rows = log[: steps + 1].unsqueeze(2).unbind()
    risks = x.new_empty(2, count, steps + 1)
    for first in range(0, steps + 1, block):
        last = min(first + block, steps + 1)
        for t, row in zip(range(first, last), rows, strict=False):
            if t > 0:
                x.copy_(next_x)
                tape.play()
            torch.cat((risk, rule), dim=-1, out=row)
        # Always the whole block, so that a step's rounding does not depend on the length of the run.
        miss = torch.bmm(log[..., 1:].transpose(0, 1), phi_heldout.mT).sub_(y_heldout)
        risks[0, :, first:last] = log[: last - first, :, 0].T
        risks[1, :, first:last] = miss.square_().mean(dim=-1)[:, : last - first]
    return risks
