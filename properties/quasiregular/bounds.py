"""How far two correct engines may drift apart over a run: each step's slips, and their growth.

Bounding the growth by norms fails within a few steps of Adam, so it is measured. Probes follow the run, and
after each step every entry of each is pushed by its slip times a normal number. To first order a result's
error is sum(J_i d_i) over N slips with |d_i| <= e_i, which is at most sqrt(N) sigma by Cauchy-Schwarz,
where sigma^2 = sum((J_i e_i)^2) is the variance of that result among the probes.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gateclock.models.quasiregular.problem import CURVES, Problem
from gateclock.properties.quasiregular import slips
from gateclock.properties.trial import Rounding
from gateclock.support.arrays import Array

# Both of the runs being compared round, and they may round in opposite directions.
RUNS = 2
# The chance that the probes understate one entry's sigma by more than `_caution` allows for.
_MISS = 1e-9
# A first-order bound is trusted while both nonlinearities are nearly straight across it: no weight may be off
# by this much, against tanh's scale of 1, and no denominator of Adam's by this share.
_WEIGHT_GAP, _DENOMINATOR_SHARE = 0.03, 0.25
_BLOCK_ENTRIES = 2**15


@dataclass(frozen=True)
class DriftAllowance:
    """Gaps allowed in the curves (4, steps + 1) and the last state. Those not decided are infinite."""

    curves: Array
    final: Array

    @property
    def decided_steps(self) -> int:
        """The last step that can be compared."""
        return int(np.isfinite(self.curves[0]).sum()) - 1


@np.errstate(all="ignore")
def allowance(problem: Problem, steps: int, rounding: Rounding) -> DriftAllowance:
    """The gaps allowed on this run, whatever the order of its sums and wherever it is resumed."""
    state = slips.packed(problem.start)
    curves = np.full((len(CURVES), steps + 1), np.inf)
    curves[:, 0] = RUNS * slips.score_slips(problem, state[0], rounding)
    final = RUNS * (rounding.unit * np.abs(state) + rounding.flush)
    if steps == 1:  # nothing has grown yet, and the scores can be checked at the weights returned
        return DriftAllowance(
            curves, RUNS * slips.step_slips(problem, state, problem.start.count + 1.0, rounding)
        )
    # More probes give a tighter bound, and cost little on a small network.
    probes = np.stack([state] * (24 if state.size < 300 else 6))
    random = np.random.default_rng(0)
    block = max(1, _BLOCK_ENTRIES // (state.size + (problem.n + problem.h) * sum(problem.widths)))
    for first in range(1, steps + 1, block):
        times = np.arange(first, min(first + block, steps + 1))
        counts = problem.start.count + times.astype(float)
        path = [state]
        for count in counts:
            path.append(state := slips.step(problem, state, count))
        states = np.array(path)
        # Pushes hold sqrt(entries) of sqrt(N), which lifts them clear of the probes' own rounding.
        pushes = math.sqrt(state.size) * slips.step_slips(problem, states[:-1], counts[:, None], rounding)
        pushed = random.standard_normal((len(times), *probes.shape)) * pushes[:, None]
        for count, push in zip(counts, pushed, strict=True):
            push += slips.step(problem, probes, count)
            np.abs(push[:, 2], out=push[:, 2])
            probes = push
        factor = RUNS * _caution(len(probes)) * np.sqrt(times)
        gaps = factor[:, None, None] * _spread(pushed, states[1:])
        weights = states[1:, 0]
        drift = _spread(slips.scores(problem, pushed[:, :, 0]), slips.scores(problem, weights))
        allowed = factor[:, None] * drift + RUNS * slips.score_slips(problem, weights, rounding)
        trusted = np.logical_and.accumulate(_nearly_linear(problem, states[1:], gaps, counts))
        curves[:, times[trusted]] = allowed[trusted].T
        if not trusted.all():
            return DriftAllowance(curves, np.full_like(state, np.inf))
        final = gaps[-1] + RUNS * pushes[-1] / math.sqrt(state.size)
    return DriftAllowance(curves, final)


def _nearly_linear(problem: Problem, states: Array, gaps: Array, counts: Array) -> NDArray[np.bool_]:
    """At a minimum Adam amplifies any error until its denominator reacts, and then probes say nothing."""
    correction = 1 - problem.beta2 ** counts[:, None]
    least, most = (
        np.sqrt(v / correction) + problem.epsilon for v in (states[:, 2], states[:, 2] + gaps[:, 2])
    )
    straight = (gaps[:, 0] <= _WEIGHT_GAP) & (most <= (1 + _DENOMINATOR_SHARE) * least)
    return np.asarray(straight.all(axis=1))


def _spread(probes: Array, centre: Array) -> Array:
    """The root mean square distance of (times, probes, ...) from (times, ...)."""
    return np.asarray(np.sqrt(np.square(probes - centre[:, None]).mean(axis=1)))


def _caution(probes: int) -> float:
    """sigma exceeds this many spreads with chance _MISS, since P(chi2_k < x) <= (x/2)^(k/2) / (k/2)!."""
    return math.sqrt(probes / (2 * (_MISS * math.gamma(probes / 2 + 1)) ** (2 / probes)))
