"""Whether eta times the sharpness stays below 2 along each cell's run. This is an estimate, and no proof.

The state is tested at the end of each block of steps. Only a block in which the cell moved far, for the room
that it has, is run again and tested step by step.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.engines.gated import modal_kernel as layout
from gateclock.engines.gated.modal_kernel import MEMORY, RULE, SIGMA, TARGET, Cells
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel

_LEAST_ROOM = 1.001


class SharpnessWatch(NamedTuple):
    """What is kept of each cell between blocks."""

    stable: NDArray[np.bool_]
    state: Array  # as `Cells.state`, before the block
    z: Array


def new_watch(cells: Cells) -> SharpnessWatch:
    return SharpnessWatch(
        np.ones(cells.state.shape[2], bool), cells.state.copy(), cells.scalars[layout.Z].copy()
    )


@kernel(_nrt=False)
def watch_block(cells: Cells, watch: SharpnessWatch, rows: int, is_first: bool) -> None:
    """Test the `rows` states from the one kept up to the present one, and then keep the present one."""
    for cell in range(len(watch.stable)):
        if not watch.stable[cell]:
            continue
        z = cells.scalars[layout.Z, cell]
        # A start may leave and come back within one block, so its ends say nothing.
        if is_first or not _is_below(cells, cells.state, cell, z, 2 / _growth(cells, watch, cell), False)[0]:
            again = watch.z[cell]
            for _ in range(rows):
                watch.stable[cell], again = _is_below(cells, watch.state, cell, again, 2.0, True)
                if not watch.stable[cell]:
                    break
        watch.z[cell] = z
        for mode in range(watch.state.shape[1]):
            for part in (RULE, MEMORY):
                watch.state[part, mode, cell] = cells.state[part, mode, cell]


@kernel(_nrt=False, forceinline=True)
def _growth(cells: Cells, watch: SharpnessWatch, cell: int) -> float:
    """A generous guess at how many times sharper the block was than its end, from how far the cell moved."""
    moved = apart = 1e-300
    for mode in range(watch.state.shape[1]):
        sigma, q, a = cells.task[SIGMA, mode], cells.state[RULE, mode, cell], cells.state[MEMORY, mode, cell]
        moved += (sigma * (q - watch.state[RULE, mode, cell])) ** 2 + (
            a - watch.state[MEMORY, mode, cell]
        ) ** 2
        apart += (sigma * q - a) ** 2 + 1e-12 * cells.task[TARGET, mode] ** 2
    beta, before, after = cells.scalars[layout.BETA, cell], watch.z[cell], cells.scalars[layout.Z, cell]
    # Past a logit of 12 or so the gate is flat, however it moves.
    swing = abs(min(max(beta * after, -12.0), 12.0) - min(max(beta * before, -12.0), 12.0))
    return float(_LEAST_ROOM * (1 + 2 * math.sqrt(moved / apart)) ** 2 * (1 + cells.p * swing) ** 4)


@kernel(_nrt=False, forceinline=True)
def _is_below(
    cells: Cells, state: Array, cell: int, z: float, limit: float, step: bool
) -> tuple[bool, float]:
    """Whether limit I - eta H has positive pivots, and the next z. With `step`, `state` is updated too."""
    scalars = cells.scalars
    eta, eta_mu, eta_c = (
        -scalars[layout.RATE_Q, cell],
        -scalars[layout.RATE_M, cell],
        -scalars[layout.RATE_Z, cell],
    )
    keep_q, keep_m, keep_z = (
        scalars[layout.KEEP_Q, cell],
        scalars[layout.KEEP_M, cell],
        scalars[layout.KEEP_Z, cell],
    )
    beta = scalars[layout.BETA, cell]
    g = s = 1 / (1 + math.exp(-beta * z))
    for _ in range(cells.p - 1):
        g *= s
    slope, shut = eta_c * g * (1 - s), 1 - g  # eta g'
    room_m = limit - 1 + keep_m - eta_mu * shut * shut
    through_m, positive = eta_mu / room_m, room_m > 0
    apart = pull = by_memory = by_rule = 0.0
    for mode in range(state.shape[1]):
        sigma, q, a = cells.task[SIGMA, mode], state[RULE, mode, cell], state[MEMORY, mode, cell]
        d = sigma * q - a
        r = a - cells.task[TARGET, mode] + g * d
        room_q = limit - 1 + keep_q - eta * (g * sigma) ** 2 * (1 + through_m * shut * shut)
        border = sigma * (g * d + r + through_m * g * shut * (shut * d - r))
        positive &= room_q > 0
        apart, pull = apart + d * d, pull + d * r
        by_memory, by_rule = by_memory + (shut * d - r) ** 2, by_rule + border * border / room_q
        if step:
            state[RULE, mode, cell] = keep_q * q - eta * g * sigma * r
            state[MEMORY, mode, cell] = keep_m * a - eta_mu * shut * r
    taken = slope * (
        beta * (cells.p * (1 - s) - s) * pull + slope * ((apart + through_m * by_memory) / eta + by_rule)
    )
    return bool(positive and limit - 1 + keep_z - taken > 0), keep_z * z - slope * pull
