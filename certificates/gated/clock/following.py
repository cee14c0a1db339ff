"""Following a run block by block, so that memory does not grow with the horizon."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock import risks, stepping
from gateclock.certificates.gated.clock.modes import Modes
from gateclock.certificates.gated.clock.risks import Envelope, Heldout
from gateclock.models.arrays import Array

_BLOCK_ENTRIES = 2**17
_HUGE = 2.0**1000  # what is done with a bound later cannot overflow


class Block(NamedTuple):
    """Finite bounds on the exact run at consecutive steps, from step `first` on."""

    first: int
    train: Envelope
    heldout: Envelope
    sharpness: Envelope
    radius: Array


def follow(modes: Modes, heldout: Heldout, last: int, blur_limit: float) -> Iterator[Block]:
    """Steps 0 to `last`; fewer if eta times the Hessian's error reaches `blur_limit`, or on overflow."""
    data = modes.constants, modes.sigma, modes.target, modes.decay
    q, m, z, radius = modes.q.copy(), modes.m.copy(), modes.z, modes.radius
    length = min(max(_BLOCK_ENTRIES // len(q), 256), 2**13)
    rules = np.empty((length, len(q)))
    for first in range(0, last + 1, length):
        wanted = min(length, last + 1 - first)
        ledger = np.empty((stepping.LEDGER_ROWS, wanted))
        count, z, radius = stepping.advance(*data, q, m, z, radius, blur_limit, rules[:wanted], ledger)
        residual, residual_error, rule_size, rule_error, sharp_low, sharp_high, radii = ledger[:, :count]
        train = risks.squared(residual, residual_error)
        score = risks.heldout_risk(heldout, rules[:count], rule_size, rule_error)
        in_range = train.high + score.high + abs(sharp_low) + abs(sharp_high) < _HUGE
        count = count if in_range.all() else int(in_range.argmin())
        if count:
            sharpness = Envelope(sharp_low, sharp_high)
            yield Block(first, train.first(count), score.first(count), sharpness.first(count), radii[:count])
        if count < wanted:
            return
