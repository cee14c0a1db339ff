"""The autograd engine beside a plain torch loop."""

import math
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.measure import Row, command, timed
from gateclock.engines.gated.autograd import autograd
from gateclock.models.gated import tasks
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run

PEER = "plain torch loop"
FIRST_CALL = """
import gateclock
from gateclock.engines.gated.autograd import autograd
autograd(gateclock.problem("p1", task="dense", n={n}, k={k}), {steps})
"""


def plain_loop(problem: Problem, steps: int) -> torch.Tensor:
    """Both risks at every step, with the penalty as weight decay, which keeps the graph short."""
    data = problem.phi_train, problem.y_train, problem.phi_heldout, problem.y_heldout
    phi, y, phi_heldout, y_heldout, q, m, z = (
        torch.tensor(value, dtype=torch.float64) for value in (*data, *vars(problem.start).values())
    )
    parameters = [each.requires_grad_() for each in (q, m, z)]
    keeps = [1 - problem.eta * decay for decay in (problem.lambda_q, problem.lambda_m, problem.lambda_z)]
    b, risks = math.sqrt(problem.mu * problem.n), []
    for _ in range(steps + 1):
        g = torch.sigmoid(problem.beta * z) ** problem.p
        risk = torch.nn.functional.mse_loss((1 - g) * b * m + g * (phi @ q), y)
        gradients = torch.autograd.grad(risk, parameters)
        with torch.no_grad():
            risks.append((risk.item(), torch.nn.functional.mse_loss(g * (phi_heldout @ q), y_heldout).item()))
            for parameter, keep, gradient in zip(parameters, keeps, gradients, strict=True):
                parameter.mul_(keep).sub_(gradient, alpha=problem.eta / 2)
    return torch.tensor(risks, dtype=torch.float64)


def rows() -> Iterator[Row]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for n, k, steps in ((126, 10, 3000), (472, 36, 3000), (10_000, 360, 500), (126, 10, 1)):
            problem = Run().problem(tasks.dense(n, k, 0))
            heldout = torch.from_numpy(autograd(problem, 20).heldout_risk)
            torch.testing.assert_close(plain_loop(problem, 20)[:, 1], heldout)
            ours, peer = (timed(partial(engine, problem, steps), 2) for engine in (autograd, plain_loop))
            note = "one thread; recording the tape is most of a one-step call" if steps == 1 else "one thread"
            size = f"n = {n:,}, K = {k}, {steps:,} step{'s' * (steps > 1)}"
            yield Row("autograd engine", size, ours, PEER, peer, note)
    finally:
        torch.set_num_threads(threads)
    for n, k in ((126, 10), (10_000, 360)):
        fresh = command("-c", FIRST_CALL.format(n=n, k=k, steps=100))
        yield Row("autograd engine, fresh process", f"n = {n:,}, K = {k}, 100 steps", fresh)
