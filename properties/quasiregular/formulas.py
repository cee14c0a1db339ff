"""The model's formulas in torch. Noisy runs of them give the allowances.

Where correct engines use several formulas, the one here rounds the most, so that the allowances cover all.
Noise costs much the same for an operation of any size, so the operations are few and fused.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.models.quasiregular.problem import CURVES, PARTS, Problem, State, Trace
from gateclock.properties.quasiregular.packing import packed, unpacked

_ONE = torch.ones((), dtype=torch.float64)
_MINUS_ONE = -_ONE


def run(problem: Problem, steps: int) -> Trace:
    """The trace of `steps` updates of `problem`, with a tensor in place of each array."""
    n, start = problem.n, torch.tensor(packed(problem.start))
    points, labels = _column(problem.x_train, problem.x_heldout), _column(problem.y_train, problem.y_heldout)
    weights, moments, train, outputs = start[0], start[1:], (points[:n], labels[:n]), []
    shares = 1 - _betas(problem)
    for corrections in _corrections(problem, steps):
        passes = _forward(network := unpacked(problem, weights), points)
        outputs.append(passes[2])
        g = _backward(network, *train, *(layer[:n] for layer in passes))
        # Interpolation rounds at the old moment's size, even where beta is 0.
        moments = torch.addcmul(moments, shares, torch.stack([g, g * g]) - moments)
        weights = _moved(problem, weights, moments / corrections)
    output = torch.cat([*outputs, _forward(unpacked(problem, weights), points)[2]], dim=1)
    final = {part: unpacked(problem, flat) for part, flat in zip(PARTS, (weights, *moments), strict=True)}
    return Trace(**_curves(problem, output, labels), final=State(**final, count=problem.start.count + steps))


def updated(problem: Problem, final: State) -> Any:
    """The weights after one update of `problem`, if its new moments are those in `final`."""
    weights, moments = torch.tensor(packed(problem.start)[0]), torch.tensor(packed(final)[1:])
    return unpacked(problem, _moved(problem, weights, moments / _corrections(problem, 1)[0]))


def output_and_gradient(problem: Problem) -> tuple[Any, Any]:
    """The network's output at each training point of `problem`, and the packed gradient, as arrays."""
    network, x = unpacked(problem, torch.tensor(packed(problem.start)[0])), _column(problem.x_train)
    passes = _forward(network, x)
    return passes[2].numpy()[:, 0], _backward(network, x, _column(problem.y_train), *passes).numpy()


def _column(*arrays: Any) -> Tensor:
    return torch.tensor(np.concatenate(arrays)[:, None])


def _betas(problem: Problem) -> Tensor:
    """As a tensor, so that the rounding of each beta is charged, and with it that of its powers."""
    return _column([problem.beta1, problem.beta2])


def _corrections(problem: Problem, steps: int) -> Tensor:
    counts = _column(problem.start.count + np.arange(1.0, steps + 1))
    return 1 - _betas(problem) ** counts[:, None]


def _moved(problem: Problem, weights: Tensor, corrected: Tensor) -> Tensor:
    m, v = corrected.unbind()
    return torch.addcdiv(weights, m, v.sqrt() + problem.epsilon, value=-problem.eta)


def _forward(network: Any, x: Tensor) -> list[Tensor]:
    """Both layers' activations and the output, with a row for each point."""
    layers = [x]
    for w, b in ((network.w1, network.b1), (network.w2, network.b2)):
        # tanh z as 2 sigmoid(2z) - 1, whose error does not shrink with z.
        # A sum that came to exactly -1 would be taken for a mask, and get no noise. An interpolation is not.
        layers.append(_MINUS_ONE.lerp(_ONE, torch.addmm(b, layers[-1], w.T, beta=2, alpha=2).sigmoid()))
    return [*layers[1:], torch.addmm(network.b3, layers[-1], network.w3.T)]


def _backward(network: Any, x: Tensor, y: Tensor, h1: Tensor, h2: Tensor, output: Tensor) -> Tensor:
    d3 = (output - y) * (2 / len(x))
    d2 = d3 * network.w3 * _ONE.addcmul(h2, h2, value=-1)
    d1 = d2 @ network.w2 * _ONE.addcmul(h1, h1, value=-1)
    return torch.cat([g for d, h in ((d1, x), (d2, h1), (d3, h2)) for g in ((d.T @ h).view(-1), d.sum(0))])


def _curves(problem: Problem, output: Tensor, labels: Tensor) -> dict[str, Any]:
    """From the outputs at the training and then the held-out points, with a column for each step."""
    n, squares = problem.n, (output - labels) ** 2
    # A group's risk may be the sum over all points less the other group's, and the offset a difference too.
    others = torch.tensor(1.0 * np.array([problem.exceptional, ~problem.exceptional]))
    risks = (squares[n:].sum(0) - others @ squares[n:]) / (problem.h - others.sum(1, keepdim=True))
    inside = torch.tensor(problem.interior / problem.interior.sum())
    offset = inside @ output[n:] - inside @ torch.tensor(problem.f_heldout)
    return dict(zip(CURVES, [squares[:n].mean(0), *risks, offset], strict=True))
