"""The full model in PyTorch: it states the objective, and autograd finds the gradient."""

import math

import torch

from gateclock.engines.adapter import declare
from gateclock.models.gated.problem import Problem, State, Trace


@declare(supports=("decay-only", "frozen"), deterministic=True)
def autograd(
    problem: Problem, steps: int, *, device: str = "cpu", dtype: torch.dtype = torch.float64
) -> Trace:
    """Gradient descent on J, with one memory coordinate an example."""

    def tensor(value: object) -> torch.Tensor:
        return torch.tensor(value, device=device, dtype=dtype)

    phi, y = tensor(problem.phi_train), tensor(problem.y_train)
    phi_h, y_h = tensor(problem.phi_heldout), tensor(problem.y_heldout)
    q, m, z = (tensor(v).requires_grad_() for v in (problem.start.q, problem.start.m, problem.start.z))
    b = math.sqrt(problem.mu * problem.n)
    risks = torch.empty(2, steps + 1, device=device, dtype=dtype)
    for t in range(steps + 1):
        g = torch.sigmoid(problem.beta * (z if problem.gate == "learned" else z.detach())) ** problem.p
        risk = ((1 - g) * b * m + g * (phi @ q) - y).square().mean()
        with torch.no_grad():
            risks[0, t], risks[1, t] = risk, (g * (phi_h @ q) - y_h).square().mean()
        if t == steps:
            break
        objective = (
            risk + problem.lambda_q * q @ q + problem.lambda_m * m @ m + problem.lambda_z * z * z
        ) / 2
        dq, dm, dz = torch.autograd.grad(objective, (q, m, z))
        with torch.no_grad():
            q -= problem.eta * dq
            m -= problem.eta * dm
            if problem.gate != "frozen":
                z -= problem.eta * dz
    train, heldout, last_q, last_m = (v.detach().cpu().double().numpy() for v in (*risks, q, m))
    return Trace(train_risk=train, heldout_risk=heldout, final=State(q=last_q, m=last_m, z=z.item()))
