"""Many cells on one task, side by side in vector lanes, with the endpoint tallied as they go."""

from collections.abc import Sequence

import numpy as np

from gateclock.engines.gated.modal import pack
from gateclock.engines.gated.modal_basis import Basis
from gateclock.engines.gated.modal_kernel import HELDOUT, PARTS, STRIP, TRAIN, Cells, Shape, advance
from gateclock.models.arrays import Array
from gateclock.models.gated.endpoint_tally import Levels, Tally, new_tallies, observe_block
from gateclock.models.gated.runs import Run
from gateclock.models.jit import kernel
from gateclock.models.lanes import aligned_zeros, width

ROWS = 256  # steps between tallies


def side_by_side(basis: Basis) -> Shape:
    """Enough cells to hide the sigmoid's latency, and few enough to stay in the first-level cache."""
    modes = len(basis.sigma)
    if modes == 1:
        return Shape(width(32), width(16), width(PARTS), width(1), width(1))
    return Shape(width(16), width(16), width(PARTS), width(1), modes)


@np.errstate(all="ignore")
def tally_cells(basis: Basis, runs: Sequence[Run], levels: Levels) -> Tally:
    """The tally of each run, which has the bits of `modal`'s. The runs share their task, p and steps."""
    shape = side_by_side(basis)
    size, rules = len(shape.cells), len(basis.to_rules)
    tallies = new_tallies(len(runs) + -len(runs) % size)
    curves = aligned_zeros(2, ROWS * size + STRIP)
    for first in range(0, len(runs), size):
        group = [runs[min(index, len(runs) - 1)] for index in range(first, first + size)]
        cells = pack(basis, shape, [(run, np.full(rules, run.q0), run.z0) for run in group])
        _run(cells, shape, curves, group[0].steps, levels, tallies[first : first + size])
    return tallies[: len(runs)]


@kernel(_nrt=False)
def _run(cells: Cells, shape: Shape, curves: Array, steps: int, levels: Levels, tallies: Tally) -> None:
    for first in range(0, steps + 1, ROWS):
        rows = min(ROWS, steps + 1 - first)
        advance(cells, shape, curves, 0, rows)
        observe_block(tallies, levels, first, rows, curves[TRAIN], curves[HELDOUT], shape.gates)
