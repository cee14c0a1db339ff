"""A run: a task, hyperparameters and a horizon; and the named ones."""

from dataclasses import dataclass, replace

import numpy as np

from gateclock.models.gated.problem import Gate, Problem, State
from gateclock.models.gated.tasks import Task


@dataclass(frozen=True, kw_only=True)
class Run:
    """The keys of a run file. The defaults are profile p1.

    Args:
        task: "scalar", "dense", "sign", a family, or the path of an .npz.
        p, beta, mu, eta, lambda_q, lambda_m, lambda_z: As for `Problem`.
        q0, z0: The start of every rule coefficient, and of the gate's logit. The memory starts at 0.
        target_scale: Multiplies the target.
        steps: How many updates to make.
        gate: As for `Problem`.
        n, k, task_seed: The rows, rules and seed of the tasks "dense" and "sign".
    """

    task: str = "scalar"
    p: int = 1
    beta: float = 16.0
    mu: float = 1.0
    eta: float = 0.02
    lambda_q: float = 0.0
    lambda_m: float = 0.01
    lambda_z: float = 0.04
    q0: float = 0.0
    z0: float = -2.0
    target_scale: float = 1.0
    steps: int = 250_000
    gate: Gate = "learned"
    n: int = 126
    k: int = 10
    task_seed: int = 0

    def problem(self, task: Task) -> Problem:
        """This run on the data of `task`."""
        n, k = task.phi_train.shape
        return Problem(
            **vars(task.scaled(self.target_scale)),
            p=self.p,
            beta=self.beta,
            mu=self.mu,
            eta=self.eta,
            lambda_q=self.lambda_q,
            lambda_m=self.lambda_m,
            lambda_z=self.lambda_z,
            start=State(q=np.full(k, self.q0), m=np.zeros(n), z=self.z0),
            gate=self.gate,
        )


# Frozen: they were chosen on the scalar task, before any registry family was run.
PROFILES = {
    "p1": Run(),
    "p2": Run(p=2, beta=8.0, lambda_m=0.015),
    "p3": Run(p=3, beta=5.0, lambda_m=0.02),
}
NAMED = {"dev": replace(PROFILES["p1"], eta=0.1), **PROFILES}
