"""The gate's certificate, its checker, and the quick gate of sweeps."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import mpmath
import numpy as np

import gateclock
from benchmarks.measure import Row, Timing, command, timed
from gateclock import Problem
from gateclock.certificates.gated.quick_verdict import two_point_verdicts
from gateclock.models.gated import tasks
from gateclock.models.gated.runs import Run


def dense_eigsy(problem: Problem) -> Timing:
    """Thirty digits of lambda_max of the paper's whole H, unproved. Forming the matrix is not timed."""
    n, k, gamma = problem.n, problem.k, 2.0**-problem.p
    with mpmath.workdps(30):
        phi = np.frompyfunc(mpmath.mpf, 1, 1)(problem.phi_train)
        memory = np.eye(n) * ((1 - gamma) * mpmath.sqrt(problem.mu * n))
        jacobian = np.column_stack([gamma * phi, memory, problem.p * problem.beta / 2 * phi @ problem.theta])
        decays = np.diag([0] * k + [problem.lambda_m] * n + [problem.lambda_z])
        hessian = mpmath.matrix((jacobian.T @ jacobian / n + decays).tolist())
        return timed(lambda: mpmath.eigsy(hessian, eigvals_only=True), repeats=0)


def batched_eigvalsh(task: tasks.Task, runs: list[Run]) -> np.ndarray:
    """The paper's criterion in plain float64, on the 2K + 1 rows of H that the span of Phi reaches."""
    n, k = task.phi_train.shape
    root = np.linalg.qr(task.phi_train / np.sqrt(n), mode="r")
    hessians = []
    for run in runs:
        gamma, by_z = 2.0**-run.p, run.p * run.beta / 2 * root @ task.theta
        jacobian = np.column_stack([gamma * root, (1 - gamma) * np.sqrt(run.mu) * np.eye(k), by_z])
        hessians.append(jacobian.T @ jacobian + np.diag([0] * k + [run.lambda_m] * k + [run.lambda_z]))
    return np.linalg.eigvalsh(hessians)[:, -1] * [run.eta for run in runs] <= 1.5


def rows() -> Iterator[Row]:
    small = gateclock.problem("p1", task="dense")
    ours, note = timed(partial(gateclock.certify, small)), "the peer proves nothing, and skips the path"
    yield Row("certify", "n = 126, K = 10", ours, "mpmath eigsy", dense_eigsy(small), note)

    usual = gateclock.problem("p1", task="dense", n=648, k=36)
    yield Row("certify", "n = 648, K = 36", timed(partial(gateclock.certify, usual)))
    decayed = replace(usual, lambda_q=1e-4)
    yield Row("certify, lambda_q > 0", "n = 648, K = 36", timed(partial(gateclock.certify, decayed)))

    for task, n, k, steps in (
        ("scalar", 1, 1, 250_000),
        ("dense", 648, 36, 250_000),
        ("dense", 2000, 120, 25_000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            shape = [] if task == "scalar" else [f"n={n}", f"k={k}"]
            settings = [f"--set={key}" for key in (f"task={task}", *shape, f"steps={steps}")]
            size = f"n = {n:,}, K = {k}, {steps:,} steps"
            yield Row(
                "certify command",
                size,
                command("-m", "gateclock", "certify", "p1", *settings, "--out", folder),
            )
            yield Row(
                "verify command", size, command("-m", "gateclock", "verify", Path(folder, "certificate.json"))
            )

    large = "--set=task=dense", "--set=n=10000", "--set=k=360"
    yield Row("certify command", "n = 10,000, K = 360", command("-m", "gateclock", "certify", "p1", *large))

    data, betas = tasks.dense(648, 36, 0), np.linspace(4, 24, 64)
    runs = [Run(beta=beta, lambda_m=decay) for beta in betas for decay in np.geomspace(1e-3, 0.1, 64)]
    ours, peer = (
        timed(partial(two_point_verdicts, data, runs)),
        timed(partial(batched_eigvalsh, data, runs), 1),
    )
    yield Row(
        "quick step-size verdict",
        "4,096 cells, K = 36",
        ours,
        "batched eigvalsh",
        peer,
        "the start and the fixed point",
    )
    runs = [Run(beta=beta, lambda_q=decay) for beta in betas for decay in np.geomspace(1e-6, 0.1, 16)]
    yield Row(
        "quick step-size verdict, lambda_q > 0",
        "1,024 cells, K = 36",
        timed(partial(two_point_verdicts, data, runs), repeats=0),
    )
