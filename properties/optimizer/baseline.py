"""The reference's side of one run: its weights, and the two allowances around them.

A result is one weight at each watched step. The entries of a row are alike in their start and their
gradients, so they pool their noise, and one noisy run covers most passing cases.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import torch
from torch import Tensor

from gateclock.properties.optimizer.run_driver import Maker, OptimizerRun
from gateclock.properties.optimizer.scalars import roughened
from gateclock.properties.optimizer.side_runs import Answer, answer, reason_of
from gateclock.properties.pair.allowances import LEAST_FACTOR, Allowance, gaps, margin
from gateclock.properties.pair.baseline import MOST_NOISE, Rejected, for_other_formulas
from gateclock.properties.pair.float_formats import FLOAT32, unit_of
from gateclock.properties.pair.noise import Noise
from gateclock.properties.pair.shadow import Shadow
from gateclock.properties.trial import Comparison

# A sign or a comparison that the candidate's rounding flips is flipped by about half of the noisy runs.
_RUNS = 24
# A gap in most of a row is no such flip. If after so many runs it is so many allowances, that is enough.
_PLAIN_AFTER, _LEAST_ROW = {2: 100.0, 4: 4.0, 8: 1.5}, 4
# An entry is decided if its allowance is less than this share of the way that it has come.
_DECIDED = 0.5


class RunBaseline:
    """Of `steps` steps of `run` with `reference`. `least` is the least unit roundoff of any weight."""

    def __init__(self, reference: Maker, run: OptimizerRun, steps: int, least: float) -> None:
        self.reference, self.run, self.steps, self.least = reference, run, steps, least
        self.watched = [step for step in run.watched if step <= steps]
        try:
            self.expected = answer(reference, run, steps)
        except Exception as error:
            raise Rejected(reason_of(error)) from error
        self.starts = dict(zip(self.expected.values, (weight.start for weight in run.weights), strict=True))
        self.units = {name: max(unit_of(start.dtype), least) for name, start in self.starts.items()}
        self.precision = max(self.units.values())

    @cached_property
    def digits(self) -> RunAllowance:
        """Around the reference's own weights: how far a candidate that keeps its digits may be."""
        return RunAllowance(self, self.expected.values, 1.0)

    @cached_property
    def exact(self) -> Answer | None:
        """The reference's weights in float64, or None if it cannot be followed there."""
        return self.shadowed(self.run)

    @cached_property
    def function(self) -> RunAllowance:
        """Around `exact`: how far the same function may be, with its constants rounded."""
        assert self.exact
        return RunAllowance(self, self.exact.values, FLOAT32)

    def shadowed(self, run: OptimizerRun, noise: Noise | None = None) -> Answer | None:
        declared = self.least if self.least > FLOAT32 else 0.0
        with suppress(Exception):  # such as a matrix that noise has made indefinite
            return answer(self.reference, run, self.steps, Shadow(self.precision, declared, noise))
        return None


class RunAllowance(Allowance):
    """Around `centre`, for the runs of `baseline`. No operation is charged a unit above `coarsest`."""

    def __init__(self, baseline: RunBaseline, centre: Mapping[str, Tensor], coarsest: float) -> None:
        super().__init__(centre, self._noisy_run, _RUNS, lambda _: 0.0, marking=self._marking_run)
        self._baseline, self._coarsest = baseline, coarsest
        self._margin = margin(_RUNS, sum(value.numel() for value in centre.values()))
        self._units = {name: min(unit, coarsest) for name, unit in baseline.units.items()}
        self._floors = {name: self._floor_of(name) for name in centre}

    def judged(self, got: Mapping[str, Tensor]) -> list[Comparison]:
        """The worst entry of each weight, after as few noisy runs as settle the case."""
        for runs, times in _PLAIN_AFTER.items():
            if self._is_plain(got, runs, times):
                self.give_up_at_poles(1)  # one run finds most of a row's, and a plain gap is in most of a row
                if self._is_plain(got, runs, times):
                    return self.worst(got, runs)
        return self.worst(got)

    def allowed(self, name: str) -> Tensor:
        return super().allowed(name) + self._floors[name]

    def decided(self, name: str, typical: float = 0.0) -> Tensor:
        """Which entries have an allowance that is small beside the way that they, or their row, have come."""
        way = _pooled((self.centre[name].double() - self._baseline.starts[name]).abs().nan_to_num(0, 0))
        return self.allowed(name) < _DECIDED * way

    def _is_plain(self, got: Mapping[str, Tensor], runs: int, times: float) -> bool:
        names = (one.quantity for one in self.worst(got, runs) if one.ratio > times)
        return any(
            far.ndim > 1 and far.shape[-1] >= _LEAST_ROW and bool((far.double().mean(-1) > 0.5).any())
            for far in (gaps(got[name], self.centre[name]) > times * self.allowed(name) for name in names)
        )

    def _room(self, name: str) -> float:
        return for_other_formulas(self._units[name])

    def _ages(self, name: str) -> Tensor:
        """How many steps each entry may have been rounded for. One that has always been zero has not been."""
        centre = self.centre[name]
        steps = torch.tensor(self._baseline.watched, device="cpu").reshape(-1, *[1] * (centre.ndim - 1))
        is_asleep = ((centre == 0) & (self._baseline.starts[name] == 0)).long().cumprod(0)
        return (steps - (steps * is_asleep).cummax(0).values).double()

    def _floor_of(self, name: str) -> Tensor:
        """Half of what the rounding of the weight itself, once a step, would be given after all the runs."""
        sizes = torch.maximum(self.centre[name].abs(), self._baseline.starts[name].abs()).double()
        largest = _pooled(sizes.nan_to_num(0, 0).cummax(0).values)
        floor = largest * self._ages(name).sqrt() * (self._margin * self._room(name) * self._units[name] / 2)
        # Where the reference has overflowed, it says nothing of the right value.
        return floor.masked_fill(~self.centre[name].isfinite(), torch.inf)

    @cached_property
    def _boost(self) -> float:
        """Larger noise finds more near ties. What it takes of the margin is not applied again."""
        unit = max(self._units.values())
        # Constants are not boosted, and in float32 or finer they keep twice the least factor.
        left = LEAST_FACTOR * (2 if self._baseline.precision <= FLOAT32 else 1)
        return max(min(self._margin * for_other_formulas(unit) / left, MOST_NOISE / unit), 1.0)

    def _marking_run(self, number: int) -> tuple[Mapping[str, Tensor] | None, int]:
        noise = Noise(number, self._boost, self._coarsest, marks_poles=True)
        marked = self._baseline.shadowed(self._baseline.run, noise)
        # A weight that is marked stays so at every later step.
        return marked.values if marked else None, noise.marked * len(self._baseline.watched)

    def _noisy_run(self, number: int) -> tuple[Mapping[str, Tensor] | None, float]:
        baseline, boost = self._baseline, self._boost
        run = roughened(baseline.run, number, baseline.precision)
        noisy = baseline.shadowed(run, Noise(number, boost, self._coarsest))
        if not noisy:
            return None, LEAST_FACTOR
        moved = {}
        for name, centre in self.centre.items():
            # Noise adds up as the root of the steps, but real roundings may all lean one way.
            room = (self._ages(name).sqrt() / 2).clamp_min(self._room(name))
            # Two runs that have parted may cross by chance, so a movement is never taken back.
            movement = _pooled(gaps(noisy.values[name], centre).double().cummax(0).values)
            moved[name] = centre.double() + movement * room * (self._margin / boost / LEAST_FACTOR)
        return moved, LEAST_FACTOR


def _pooled(values: Tensor) -> Tensor:
    """No entry less than the median of its row."""
    return torch.maximum(values, values.median(-1, keepdim=True).values) if values.ndim > 1 else values
