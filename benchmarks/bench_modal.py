"""The `modal` engine on one cell, beside JAX `jit` + `scan` on the reduced recurrence."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from benchmarks.jax_reduced import risks_by_scan, timed_scaled
from benchmarks.measure import Row, command, timed
from gateclock.engines.gated.modal import modal
from gateclock.models.gated import tasks
from gateclock.models.gated.runs import Run

FIRST_CALL = """
import gateclock
from gateclock.engines.gated.modal import modal
modal(gateclock.problem("p1", task="dense", n={n}, k={k}), {steps})
"""


def rows() -> Iterator[Row]:
    sizes = [(126, 10, 250_000), (472, 36, 250_000), (472, 36, 2_500_000), (10_000, 360, 250_000)]
    for n, k, steps in sizes:
        problem = Run().problem(tasks.dense(n, k, 0))
        peer_steps = 5000 if k > 100 else 250_000
        trace = modal(problem, peer_steps)
        ours = timed(partial(modal, problem, steps), repeats=2 if steps * k > 1e7 else 9)
        scaled = f"; peer scaled from {peer_steps:,} steps" if peer_steps < steps else ""
        note = f"{ours.seconds / steps * 1e9:.0f} ns a step, set-up included{scaled}"
        for name, unroll in ("JAX jit + scan", 1), ("JAX jit + scan, unroll=4", 4):  # the best of 1 to 16
            peer = partial(
                jax.jit(risks_by_scan(problem, peer_steps, unroll=unroll)), problem.beta, problem.lambda_m
            )
            peer_timing = timed_scaled(peer, steps / peer_steps)
            np.testing.assert_allclose([trace.train_risk, trace.heldout_risk], peer(), atol=1e-8)
            yield Row("modal", f"n = {n:,}, K = {k}, {steps:,} steps", ours, name, peer_timing, note)
    for n, k, steps in (sizes[0], sizes[-1]):
        process = command("-c", FIRST_CALL.format(n=n, k=k, steps=steps), cold=True)
        yield Row("modal, whole process", f"n = {n:,}, K = {k}, {steps:,} steps", process)
