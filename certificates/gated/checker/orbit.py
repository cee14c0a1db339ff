"""The exact run of a certificate's inputs, enclosed by a run in integers.

The two runs differ by at most a radius, which each step multiplies by its stretch and adds its roundings to.
docs/reference/clock-proof.md derives the bounds. Most are crude, and cost only a few more binary places.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.checker.axes import Axes
from gateclock.certificates.gated.checker.landscape import ExactInputs, exact, mean
from gateclock.certificates.gated.checker.recurrence import SIGMOID_UNITS, Recurrence
from gateclock.certificates.gated.checker.states import Diagonal, Flags, States, norms
from gateclock.support.arrays import Array

_GROWTHS = 64, 192, 704  # spare binary places, for the radius and the state to grow into; tried in turn
_FINEST = 470  # floats resolve no smaller radius once their underflow is allowed for
_LEG_ENTRIES = 2**15


class ExactLeg(NamedTuple):
    """Consecutive states of the exact run, from step `first` on, and the coordinates that they are in."""

    first: int
    states: States
    axes: Axes


class Orbits:
    """The runs of one problem, at any step size."""

    def __init__(self, model: ExactInputs, heldout: ExactInputs | None) -> None:
        self.model, self.heldout = model, heldout
        self._axes: dict[int, Axes] = {}

    def start(self) -> ExactLeg | None:
        """Step 0, if its numbers are in the range of doubles."""
        return next(self.legs(self.model.inputs.eta, 0), None)

    def legs(self, eta: float, last: int) -> Iterator[ExactLeg]:
        """Steps 0 to `last`, or as many as can be enclosed."""
        done = 0
        for growth in _GROWTHS:
            try:
                for first, states, axes in self._legs(eta, last, growth):
                    if first + len(states) > done:
                        yield ExactLeg(done, states if done == first else states[done - first :], axes)
                        done = first + len(states)
            except OverflowError:
                return
            if done > last:
                return

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """Rough binary logarithms of the steepness L at the start, and of how small the target is."""
        model, start = self.model, self.model.inputs.start
        memory = [(1 + model.mu * model.n) * entry for entry in exact(start.m) if entry] or [Fraction(0)]
        steepness = model.steepness(exact(start.q), memory) + 1 / model.mu
        power = mean(model.y, model.y)
        return int(steepness).bit_length(), int(1 / power).bit_length() // 2 if power else 0

    def _legs(self, eta: float, last: int, growth: int) -> Iterator[ExactLeg]:
        """Ends early if the radius outgrows its limit, and raises OverflowError if the run does."""
        model, (steepness, smallness) = self.model, self._sizes
        limit = min(growth + steepness + smallness + int(eta).bit_length(), _FINEST)
        bits = -(-(limit + growth + steepness + int(eta).bit_length()) // 30) * 30  # Python's digits have 30
        if bits not in self._axes:
            self._axes[bits] = Axes(model, self.heldout, bits)
        axes = self._axes[bits]
        problem = Diagonal(
            model.inputs, model.k, axes.floats(axes.sigma)[:, None], axes.floats(axes.y)[:, None]
        )
        run, width = Recurrence(model, axes, eta), 4 + 2 * len(axes.q)
        first, radius = 0, math.log2(3 * axes.error) - bits  # radii are kept as their binary logarithms
        while first <= last:
            wanted = min(max(first, 16), max(_LEG_ENTRIES // len(axes.q), 256), 2**13, last + 1 - first)
            states = _states(problem, axes, run.advance(wanted), width)
            wanted = len(states)
            steep, rounding = _constants(states, axes, eta)
            states.slop = 2.0 ** (steep + 1 - limit)
            added = 1 + max(math.log2(eta) + steep + math.log2(axes.error), rounding) - bits
            grown = np.cumsum([0, *_stretches(states, eta)])
            radii = np.logaddexp2(radius, added + math.log2(wanted)) + grown + 2.0**-20
            # Where the state has grown so far that the bounds would be coarse, a finer run takes over.
            fine = limit if growth == _GROWTHS[-1] else max(limit, steep + 56 + math.log2(1 + eta))
            if held := int((radii[:-1] <= -fine).sum()):
                states.slop = 2.0 ** (steep + 1 + max(radii[held - 1], -_FINEST))
                yield ExactLeg(first, states if held == len(states) else states[:held], axes)
            if held < wanted:
                return
            first, radius = first + wanted, float(radii[-1])


def _states(problem: Diagonal, axes: Axes, record: list[int], width: int) -> States:
    """The recorded states. Raises OverflowError if they are too large for the floats to be trusted."""
    states = States(problem, np.ascontiguousarray(axes.floats(record).reshape(-1, width).T))
    if not (states.size + states.outputs**2 + norms(states.q) ** 2 < 2.0**1000).all():
        raise OverflowError
    return states


def _constants(states: States, axes: Axes, eta: float) -> tuple[float, float]:
    """The binary logarithms of the steepness L over these states, and of a step's roundings in units."""
    x, problem = states.problem.inputs, states.problem
    heldout = np.zeros(1) if axes.heldout is None else norms(axes.floats(axes.heldout))
    gain, labels = (
        problem.sigma.max() + states.root_mu + heldout[:-1].sum(),
        norms(problem.y)[0] + heldout[-1],
    )
    state = 1 + max(norms(states.q).max(), norms(states.a).max() / states.root_mu)
    size = math.log2((gain + 2) * state + labels + 1)
    gate = math.log2(1 + x.p * x.beta)
    factors = 64 * SIGMOID_UNITS * x.p * len(axes.q), 1 + eta, 1 + x.mu, 1 + 1 / states.root_mu
    rounding = sum(map(math.log2, factors)) + gate + max(2 * size, math.log2(1 + np.abs(states.z).max()))
    if not math.isfinite(rounding):
        raise OverflowError
    return 3 + 3 * gate + 2 * size, rounding


def _stretches(states: States, eta: float) -> Array:
    """The binary logarithm of a bound on |I - eta H| at each state, by bisection on its excess over 1."""

    def within(some: States, power: Array | float) -> Flags:
        return np.asarray(some.above(-(2.0**power) / eta) & some.below((2 + 2.0**power) / eta))

    powers = np.full(len(states), -22.0)
    if len(open_ := np.flatnonzero(~within(states, -22.0))):
        some, low = states[open_], powers[open_]
        high = np.log2(eta * (3 * some.size + some.slop))  # which holds even off the end of the search
        for half in 16, 8, 4, 2, 1, 0.5, 0.25:
            holds = within(some, low + half)
            low, high = np.where(holds, low, low + half), np.where(holds, low + half, high)
        powers[open_] = high
    return np.asarray(np.log2(1 + 2.0**powers))
