"""The fast engine, which predictions and sweeps use: in the eigenbasis of G, an update costs O(K)."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gateclock.engines.adapter import declare
from gateclock.engines.gated import modal_kernel as layout
from gateclock.engines.gated.modal_basis import Basis, decompose
from gateclock.engines.gated.modal_kernel import PARTS, STRIP, Cells, Shape, advance
from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.models.gated.runs import Run
from gateclock.support.arrays import Array, whole_number
from gateclock.support.lanes import aligned_zeros, width


class ModalPath(NamedTuple):
    trace: Trace
    gate: Array  # g after 0..steps updates


@declare(supports=("decay-only", "frozen"), deterministic=True)
def modal(problem: Problem, steps: int) -> Trace:
    """The exact recurrence, mode by mode: in span and out of it, from any start."""
    return path(problem, steps).trace


@np.errstate(all="ignore")
def path(problem: Problem, steps: int) -> ModalPath:
    """The same run, with the gate's value along it."""
    steps = whole_number("steps", steps, least=0)  # the kernel checks no index
    basis, to_examples = decompose(problem)
    shape = alone(basis)
    cell = pack(basis, shape, [(problem, problem.start.q, problem.start.z)])
    curves = np.empty((3, steps + 1 + STRIP))
    advance(cell, shape, curves, 0, steps)
    final = State(
        q=cell.state[layout.RULE, : problem.k, 0] @ basis.to_rules,
        m=to_examples(cell.state[layout.MEMORY, :, 0]) / math.sqrt(problem.mu),
        z=float(cell.scalars[layout.Z, 0]),
    )
    advance(cell, shape, curves, steps, steps + 1)
    train, heldout, gate = curves[:, : steps + 1]
    return ModalPath(Trace(train_risk=train, heldout_risk=heldout, final=final), gate)


def stretches(problem: Problem, steps: int) -> Iterator[Array]:
    """The rows train risk, held-out risk and g of the same run, some steps at a time, in one reused array."""
    basis, _ = decompose(problem)
    shape = alone(basis)
    cell = pack(basis, shape, [(problem, problem.start.q, problem.start.z)])
    length = min(2**30 // problem.k**2, 2**15)  # short enough for the cache, and to answer Ctrl-C
    curves = np.empty((3, length + STRIP))
    for first in range(0, steps + 1, length):
        rows = min(length, steps + 1 - first)
        advance(cell, shape, curves, 0, rows)
        yield curves[:, :rows]


def alone(basis: Basis) -> Shape:
    """One cell, with its modes in the lanes. Those added to fill the last lanes stay zero."""
    modes = len(basis.sigma)
    return Shape(width(1), width(1), width(1), width(PARTS), modes + -modes % PARTS)


@np.errstate(all="ignore")
def pack(basis: Basis, shape: Shape, cells: Sequence[tuple[Problem | Run, Array, float]]) -> Cells:
    """The kernel's arrays, for cells of one p that are given as (hyperparameters, start q, start z)."""
    size, modes = len(basis.sigma), shape.modes if isinstance(shape.modes, int) else len(shape.modes)
    task, state = aligned_zeros(2, modes), aligned_zeros(2, modes, len(cells))
    scalars = aligned_zeros(len(layout.SCALARS), len(cells))
    task[:, :size] = basis.sigma, basis.target
    for index, (cell, q, z) in enumerate(cells):
        eta = cell.eta
        state[layout.RULE, : len(q), index] = basis.to_rules @ q
        state[layout.MEMORY, :size, index] = math.sqrt(cell.mu) * basis.memory
        keep_z = 1.0 if cell.gate == "frozen" else 1 - eta * cell.lambda_z
        rate_z = eta * cell.p * cell.beta if cell.gate == "learned" else 0.0
        keep_q, keep_m = 1 - eta * cell.lambda_q, 1 - eta * cell.lambda_m
        scalars[: layout.G, index] = z, cell.beta, keep_q, keep_m, keep_z, -eta, -eta * cell.mu, -rate_z
    history = aligned_zeros(modes, max(len(cells), STRIP))
    return Cells(task, basis.scorer, state, scalars, history, cells[0][0].p)
