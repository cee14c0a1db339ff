"""The network in PyTorch: autograd finds the gradient, and `torch.optim.Adam` takes the step."""

from typing import Any

import torch
from torch.nn.functional import linear

from gateclock.engines.adapter import declare
from gateclock.models.quasiregular.problem import CURVES, Problem, State, Trace, Weights


@declare(deterministic=True)
def autograd(
    problem: Problem, steps: int, *, device: str = "cpu", dtype: torch.dtype = torch.float64, **options: Any
) -> Trace:
    """Full-batch Adam, scoring every held-out point directly. `options`, such as `fused`, go to Adam."""

    def tensor(value: object) -> torch.Tensor:
        return torch.tensor(value, device=device, dtype=dtype)

    start = problem.start
    w1, b1, w2, b2, w3, b3 = weights = [tensor(array).requires_grad_() for array in start.weights]

    def network(x: torch.Tensor) -> torch.Tensor:
        return linear(linear(linear(x[:, None], w1, b1).tanh(), w2, b2).tanh(), w3, b3)[:, 0]

    adam = torch.optim.Adam(weights, problem.eta, (problem.beta1, problem.beta2), problem.epsilon, **options)
    saved = adam.state_dict()
    for index, (m, v) in enumerate(zip(start.m, start.v, strict=True)):
        # torch's own count is float32, which stops at 2**24. Loading converts this where it must.
        count = torch.tensor(start.count, dtype=torch.float64)
        saved["state"][index] = {"step": count, "exp_avg": tensor(m), "exp_avg_sq": tensor(v)}
    adam.load_state_dict(saved)

    x, y = tensor(problem.x_train), tensor(problem.y_train)
    x_h, y_h, f_h = tensor(problem.x_heldout), tensor(problem.y_heldout), tensor(problem.f_heldout)
    groups = ~problem.exceptional, problem.exceptional, problem.interior
    regular, exceptional, interior = (torch.tensor(mask.nonzero()[0], device=device) for mask in groups)
    curves = torch.empty(steps + 1, len(CURVES), device=device, dtype=dtype)
    for t in range(steps + 1):
        risk = (network(x) - y).square().mean()
        with torch.no_grad():
            output = network(x_h)
            squares, offset = (output - y_h).square(), (output - f_h)[interior].mean()
            curves[t] = torch.stack([risk, squares[regular].mean(), squares[exceptional].mean(), offset])
        if t < steps:
            adam.zero_grad()
            risk.backward()
            adam.step()

    def arrays(tensors: Any) -> list[Any]:
        return [value.detach().cpu().double().numpy().copy() for value in tensors]

    moments = [adam.state[weight] for weight in weights]
    final = State(
        weights=Weights(*arrays(weights)),
        m=Weights(*arrays(moment["exp_avg"] for moment in moments)),
        v=Weights(*arrays(moment["exp_avg_sq"] for moment in moments)),
        count=int(moments[0]["step"]),
    )
    return Trace(**dict(zip(CURVES, arrays(curves.T), strict=True)), final=final)
