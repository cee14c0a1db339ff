"""Following a run leg by leg, so that memory does not grow with the horizon."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock import enclosed_run, risks
from gateclock.certificates.gated.clock.modes import ProvedModes
from gateclock.certificates.gated.clock.risks import Envelope, Heldout
from gateclock.support.arrays import Array

# Once eta times the Hessian's error is this large, the radius feeds its own growth and soon explodes.
# Stopping here leaves a recheck room to reach the same step on a machine whose radius is larger.
BLUR_LIMIT = 2.0**-10

_LEG_ENTRIES = 2**17
_HUGE = 2.0**1000  # what is done with a bound later cannot overflow


class Leg(NamedTuple):
    """The kernel's record of consecutive steps, from step `first` on. The next leg overwrites `rules`."""

    first: int
    ledger: Array
    rules: Array
    end: ProvedModes | None  # the ball that holds the step after these; None if the bound gave out before it

    @property
    def sharpness(self) -> Envelope:
        return Envelope(self.ledger[enclosed_run.SHARP_LOW], self.ledger[enclosed_run.SHARP_HIGH])


class Block(NamedTuple):
    """Finite bounds on the exact run at consecutive steps, from step `first` on."""

    first: int
    train: Envelope
    heldout: Envelope
    sharpness: Envelope
    radius: Array


def legs(modes: ProvedModes, last: int, blur_limit: float = BLUR_LIMIT) -> Iterator[Leg]:
    """Steps 0 to `last`; fewer if eta times the Hessian's error reaches `blur_limit`, or on overflow.

    The last step is a leg of its own, so that the leg before it ends in the run's final state.
    """
    data = modes.constants, modes.sigma, modes.target, modes.decay
    length = min(max(_LEG_ENTRIES // len(modes.q), 256), 2**13, max(last, 1))
    rules = np.empty((length, len(modes.q)))
    for first in [*range(0, last, length), last] if last >= 0 else []:
        wanted = min(length, max(last - first, 1))
        ledger, q, m = np.empty((enclosed_run.LEDGER_ROWS, wanted)), modes.q.copy(), modes.m.copy()
        count, z, radius = enclosed_run.advance(
            *data, q, m, modes.z, modes.radius, blur_limit, rules[:wanted], ledger
        )
        count = _in_range(
            abs(ledger[enclosed_run.SHARP_LOW, :count]) + abs(ledger[enclosed_run.SHARP_HIGH, :count])
        )
        modes = modes._replace(q=q, m=m, z=z, radius=radius)
        if count:
            yield Leg(first, ledger[:, :count], rules[:count], modes if count == wanted else None)
        if count < wanted:
            return


def follow(run: Iterable[Leg], heldout: Heldout) -> Iterator[Block]:
    """The legs of a run with their risks, until a risk overflows."""
    for leg in run:
        residual, residual_error, rule_size, rule_error, _, _, radii = leg.ledger
        train = risks.squared(residual, residual_error)
        score = risks.heldout_risk(heldout, leg.rules, rule_size, rule_error)
        if count := _in_range(train.high + score.high):
            sharpness = leg.sharpness.first(count)
            yield Block(leg.first, train.first(count), score.first(count), sharpness, radii[:count])
        if count < len(radii):
            return


def _in_range(sizes: Array) -> int:
    """How many of the first sizes are far from overflow."""
    fine = sizes < _HUGE
    return len(sizes) if fine.all() else int(fine.argmin())
