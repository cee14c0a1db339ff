"""Many cells on one task, side by side in vector lanes, with the endpoint tallied as they go."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.engines.gated.modal import alone, pack
from gateclock.engines.gated.modal_basis import Basis
from gateclock.engines.gated.modal_kernel import HELDOUT, PARTS, STRIP, TRAIN, Cells, Shape, Z, advance
from gateclock.engines.gated.modal_sharpness import SharpnessWatch, new_watch, watch_block
from gateclock.models.gated.endpoint_kernels import observe_block
from gateclock.models.gated.endpoint_tally import Levels, Tally, new_tallies
from gateclock.models.gated.runs import Run
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel
from gateclock.support.lanes import aligned_zeros, width

ROWS = 256  # steps between tallies
WIDEST = 32  # every number of cells that runs side by side divides this
_ALONE_NANOSECONDS = 28  # what a step costs more when no other cell fills the wait for its sigmoid


class Tallied(NamedTuple):
    """An entry for each run. `stable` is the estimate that eta times the sharpness stayed below 2."""

    tallies: Tally
    stable: NDArray[np.bool_]
    state: Array  # (RULE or MEMORY, mode, run), after the last step
    z: Array


def step_nanoseconds(modes: int) -> float:
    """Roughly what a step of one cell among many costs. It shares out work, and changes no result."""
    return 2 + modes / 2 + modes**2 / 45


def tally_cells(basis: Basis, runs: Sequence[Run], levels: Levels) -> Tallied:
    """The tally of each run, which has the bits of `modal`'s. The runs share their task, p and steps."""
    wide, cost = side_by_side(basis), step_nanoseconds(len(basis.sigma))
    tallies, done = new_tallies(len(runs) + WIDEST), 0
    modes, spare = len(basis.sigma), len(tallies)
    stable, state, z = np.empty(spare, bool), np.empty((2, modes, spare)), np.empty(spare)
    while (left := len(runs) - done) > 0:
        # Spare lanes repeat the last run, unless so few runs are left that it is quicker to go one by one.
        shape = wide if left * (cost + _ALONE_NANOSECONDS) > len(wide.cells) * cost else alone(basis)
        size = len(shape.cells)
        group = [runs[done + min(index, left - 1)] for index in range(size)]
        cells = pack(basis, shape, [(run, np.full(len(basis.to_rules), run.q0), run.z0) for run in group])
        watch, these = new_watch(cells), slice(done, done + size)
        _run(
            cells, watch, shape, aligned_zeros(3, ROWS * size + STRIP), group[0].steps, levels, tallies[these]
        )
        stable[these], state[..., these], z[these] = watch.stable, cells.state[:, :modes], cells.scalars[Z]
        done += size
    kept = slice(len(runs))
    return Tallied(tallies[kept], stable[kept], state[..., kept], z[kept])


def side_by_side(basis: Basis) -> Shape:
    """Enough cells to hide the sigmoid's latency, and few enough to stay in the first-level cache."""
    if len(basis.sigma) == 1:  # the scalar task, where loops over modes would cost more than their work
        return Shape(width(WIDEST), width(16), width(PARTS), width(1), width(1))
    return Shape(width(16), width(16), width(PARTS), width(1), len(basis.sigma))


@kernel(_nrt=False)
def _run(
    cells: Cells,
    watch: SharpnessWatch,
    shape: Shape,
    curves: Array,
    steps: int,
    levels: Levels,
    tallies: Tally,
) -> None:
    for first in range(0, steps + 1, ROWS):
        rows = min(ROWS, steps + 1 - first)
        advance(cells, shape, curves, 0, rows)
        observe_block(tallies, levels, first, rows, curves[TRAIN], curves[HELDOUT], shape.gates)
        watch_block(cells, watch, rows, first == 0)
