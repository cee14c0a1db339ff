"""A predicted run as a table: its curves and its state, at enough steps to draw them."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from gateclock.engines.gated import modal_kernel as kernel
from gateclock.engines.gated.modal import alone, pack
from gateclock.engines.gated.modal_basis import decompose
from gateclock.models.gated.problem import Problem

_EVEN_ROWS, _EARLY_ROWS = 2001, 200
_STRETCH = 2**12  # steps in one call of the kernel, so that Ctrl-C is answered


@np.errstate(all="ignore")
def state_table(problem: Problem, steps: int, events: Iterable[int]) -> pl.DataFrame:
    """The `modal` engine's run, at steps spaced evenly and geometrically.

    Args:
        problem, steps: the run.
        events: steps that must have a row too.

    Returns:
        The columns `step`, `train_risk`, `heldout_risk`, `g`, `z`, `memory_norm`, and `q_1` to `q_K`.
    """
    spaced = np.linspace(0, steps, _EVEN_ROWS), np.geomspace(1, steps + 1, _EARLY_ROWS) - 1
    kept = np.unique(np.concatenate([*spaced, list(events)]).round().astype(np.int64)).tolist()
    basis, _ = decompose(problem)
    shape = alone(basis)
    cell = pack(basis, shape, [(problem, problem.start.q, problem.start.z)])
    curves, rows = np.empty((3, _STRETCH + kernel.STRIP)), np.empty((len(kept), 5 + problem.k))
    for row, step, following in zip(rows, kept, [*kept[1:], steps + 1], strict=True):
        # The memory's modes are orthonormal, so they have the norm of m itself.
        memory = np.linalg.norm(cell.state[kernel.MEMORY, :, 0]) / math.sqrt(problem.mu)
        row[3:] = cell.scalars[kernel.Z, 0], memory, *cell.state[kernel.RULE, : problem.k, 0]
        for first in range(step, following, _STRETCH):
            kernel.advance(cell, shape, curves, 0, min(_STRETCH, following - first))
            if first == step:
                row[:3] = curves[:, 0]
    rows[:, 5:] = rows[:, 5:] @ basis.to_rules
    names = ["train_risk", "heldout_risk", "g", "z", "memory_norm", *(f"q_{i + 1}" for i in range(problem.k))]
    return pl.DataFrame(rows, schema=names, orient="row").insert_column(0, pl.Series("step", kept))
