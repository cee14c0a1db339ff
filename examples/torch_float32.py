"""The gated model in PyTorch, in float32. It declares its precision, so it is held to float32's bounds.

gateclock check examples/torch_float32.py:train
"""

import math

import torch

from gateclock import Problem, State, Trace, declare


def tensor(value: object) -> torch.Tensor:
    return torch.tensor(value, dtype=torch.float32)


@declare(precision="float32")
def train(problem: Problem, steps: int) -> Trace:
    phi, y = tensor(problem.phi_train), tensor(problem.y_train)
    phi_h, y_h = tensor(problem.phi_heldout), tensor(problem.y_heldout)
    q, m, z = (tensor(x).requires_grad_() for x in (problem.start.q, problem.start.m, problem.start.z))
    decays = {q: problem.lambda_q, m: problem.lambda_m, z: problem.lambda_z}
    groups = [{"params": [weight], "weight_decay": decay} for weight, decay in decays.items()]
    optimizer = torch.optim.SGD(groups, lr=problem.eta)
    b = math.sqrt(problem.mu * problem.n)
    risks = torch.empty(2, steps + 1)
    for t in range(steps + 1):
        g = torch.sigmoid(problem.beta * z) ** problem.p
        risk = ((1 - g) * b * m + g * (phi @ q) - y).square().mean()
        with torch.no_grad():
            risks[0, t], risks[1, t] = risk, (g * (phi_h @ q) - y_h).square().mean()
        if t < steps:
            optimizer.zero_grad()
            (risk / 2).backward()
            optimizer.step()
    return Trace(train_risk=risks[0], heldout_risk=risks[1], final=State(q=q, m=m, z=z))
