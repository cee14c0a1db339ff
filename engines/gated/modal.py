"""The fast engine, which predictions and sweeps use: in the eigenbasis of G, an update costs O(K)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gateclock.engines.adapter import declare
from gateclock.engines.gated import modal_kernel as layout
from gateclock.engines.gated.modal_basis import Basis, decompose
from gateclock.engines.gated.modal_kernel import advance
from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.models.gated.runs import Run
from gateclock.models.lanes import width

DEPTH = 4  # sums over modes run in this many interleaved parts, for one cell as for many


class Path(NamedTuple):
    trace: Trace
    gate: Array  # g after 0..steps updates


@declare(supports=("decay-only", "frozen"), deterministic=True)
def modal(problem: Problem, steps: int) -> Trace:
    """The exact recurrence, mode by mode: in span and out of it, from any start."""
    return path(problem, steps).trace


@np.errstate(all="ignore")
def path(problem: Problem, steps: int) -> Path:
    """The same run, with the gate's value along it."""
    basis, to_examples = decompose(problem)
    modes, scalars = pack(basis, [(problem, problem.start.q, problem.start.z)], DEPTH)
    curves = np.empty((3, steps + 1 + layout.STRIP))

    def fill(first: int, last: int) -> None:
        advance(modes, scalars, basis.scorer, problem.p, curves, first, last, width(1), width(DEPTH))

    fill(0, steps)
    final = State(
        q=modes[layout.RULE, : problem.k, 0] @ basis.to_rules,
        m=to_examples @ modes[layout.MEMORY, : to_examples.shape[1], 0] / math.sqrt(problem.mu),
        z=float(scalars[layout.Z, 0]),
    )
    fill(steps, steps + 1)
    train, heldout, gate = curves[:, : steps + 1]
    return Path(Trace(train_risk=train, heldout_risk=heldout, final=final), gate)


def pack(
    basis: Basis, cells: Sequence[tuple[Problem | Run, Array, float]], depth: int
) -> tuple[Array, Array]:
    """The kernel's `modes` and `scalars` for cells given as (hyperparameters, start q, start z)."""
    size = len(basis.sigma)
    modes, scalars = np.zeros((4, size + -size % depth, len(cells))), np.empty((8, len(cells)))
    modes[layout.SIGMA, :size], modes[layout.TARGET, :size] = basis.sigma[:, None], basis.target[:, None]
    for index, (cell, q, z) in enumerate(cells):
        eta = cell.eta
        modes[layout.RULE, : len(q), index] = basis.to_rules @ q
        modes[layout.MEMORY, :size, index] = math.sqrt(cell.mu) * basis.memory
        keep_z = 1.0 if cell.gate == "frozen" else 1 - eta * cell.lambda_z
        rate_z = eta * cell.p * cell.beta if cell.gate == "learned" else 0.0
        keep_q, keep_m = 1 - eta * cell.lambda_q, 1 - eta * cell.lambda_m
        scalars[:, index] = z, cell.beta, keep_q, keep_m, keep_z, eta, eta * cell.mu, rate_z
    return modes, scalars
