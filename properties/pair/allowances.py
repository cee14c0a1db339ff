"""How far each entry of a result may be from the reference's: a multiple of its movement in noisy runs.

The noise is random, so an allowance is an estimate. It only grows with each run, so a gap that is covered
once stays covered, and a passing case stops early.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64
from gateclock.properties.trial import Comparison

# The chance that a whole check blames a correct candidate, if its errors are like the noise.
_FALSE_ALARMS, _CASES = 1e-4, 200
# An entry is undecided when its allowance passes this share of its size, or of its result's typical size.
_UNDECIDED = 0.5
# Where noise moves an entry by this share, it is no longer linear, and only an absurd gap is blamed.
SATURATED, _ABSURD = 0.25, 1000.0
_OUTNUMBERED = 8
# One run misses a swamped divisor only if the noise in it happens to be small, which is about one time in 20.
_POLE_RUNS = 4
# The least factor on a movement: a branch that flips must be covered with room to spare.
LEAST_FACTOR = 2.0


def margin(runs: int, entries: int) -> float:
    """How many times the largest of `runs` movements covers an error like them, at every entry of a check.

    For normal errors, P(error > K * largest) <= (2 / (K sqrt(pi)))^runs * Gamma((runs + 1) / 2) / sqrt(pi).
    """
    chance = _FALSE_ALARMS / (_CASES * max(entries, 1))
    logarithm = math.lgamma((runs + 1) / 2) - math.log(math.pi) / 2 - math.log(chance)
    return 2 / math.sqrt(math.pi) * math.exp(logarithm / runs)


class Allowance:
    """Of each entry of `centre`: its largest scaled movement in `runs`, and `floor(name)` times its size.

    `noisy(number)` gives the results of one run, or None if it failed, and the factor on their movement.
    Every entry also gets `pooled` times the typical size of its result.
    `marking(number)` gives the results of a run that marks poles, and how many entries the marks may reach.
    """

    def __init__(
        self,
        centre: Mapping[str, Tensor],
        noisy: Callable[[int], tuple[Mapping[str, Any] | None, float]],
        runs: int,
        floor: Callable[[str], float],
        pooled: float = 0.0,
        marking: Callable[[int], tuple[Mapping[str, Any] | None, int]] | None = None,
    ) -> None:
        self.centre, self.runs, self.runs_made = centre, runs, 0
        self.noisy, self._floor, self._pooled, self._marking = noisy, floor, pooled, marking
        self._movement: dict[str, Tensor] = {}
        self._typical: dict[str, float] = {}
        self._marking_runs_made, self.met_pole = 0, False

    def worst(self, got: Mapping[str, Tensor], runs: int | None = None) -> list[Comparison]:
        """The worst entry of each result, after as few runs as cover them all, and `runs` at the most."""
        found = {name: self._worst(name, value) for name, value in got.items() if value.numel()}
        while self.runs_made < min(runs or self.runs, self.runs):
            uncovered = [name for name, excess in found.items() if excess.ratio > 1]
            if not uncovered:
                break
            self.grow()
            found |= {name: self._worst(name, got[name]) for name in uncovered}
        if self.runs_made == self.runs and any(one.ratio > 1 for one in found.values()):
            self.give_up_at_poles(_POLE_RUNS)
            found = {name: self._worst(name, got[name]) for name in found}
        return list(found.values())

    def grow(self) -> None:
        moved, factor = self.noisy(self.runs_made)
        self.runs_made += 1
        for name, centre in self.centre.items():
            value = moved and moved.get(name)
            if isinstance(value, Tensor) and value.shape == centre.shape:
                movement = gaps(value, centre)
            else:
                movement = torch.full_like(_widened(centre), math.inf)
            if not _is_real(centre):  # an index that moves at all could be any other
                movement = movement.masked_fill(movement > 0, math.inf)
            elif movement.numel() and movement.max() > SATURATED * self.typical(name):
                saturated = movement > _size(centre).clamp_min_(self.typical(name)).mul_(SATURATED)
                movement = torch.where(saturated, movement * _ABSURD, movement)
            movement.mul_(factor)
            known = self._movement.get(name)
            self._movement[name] = movement if known is None else torch.maximum(known, movement, out=known)

    def give_up_at_poles(self, runs: int) -> None:
        """Allow any finite gap in each entry that one of so many marking `runs` makes NaN."""
        while self._marking and self._marking_runs_made < runs:
            moved, reach = self._marking(self._marking_runs_made)
            self._marking_runs_made += 1
            marks = {
                name: value.isnan() & movement.isfinite()
                for name, movement in self._movement.items()
                if isinstance(value := moved and moved.get(name), Tensor) and value.shape == movement.shape
            }
            # Marks that have spread, as through a later product of matrices, would excuse every fault.
            if sum(int(mask.sum()) for mask in marks.values()) <= reach:
                for name, mask in marks.items():
                    # Not infinity, which would excuse the NaN of a candidate that has left out a guard.
                    self._movement[name].masked_fill_(mask, torch.finfo(self._movement[name].dtype).max / 2)
                    self.met_pole |= bool(mask.any())

    def complete(self) -> None:
        while self.runs_made < self.runs:
            self.grow()

    def allowed(self, name: str) -> Tensor:
        centre = self.centre[name]
        size = _size(centre)
        least = torch.finfo(centre.dtype if _is_real(centre) else torch.float32)
        # Values near underflow may flush to zero, but float16 keeps its subnormal ones.
        flushed = least.tiny * least.eps * 4 if centre.dtype == torch.float16 else least.tiny / FLOAT32
        if _is_real(centre):
            allowed = size.mul_(self._floor(name)).add_(flushed + self._pooled * self.typical(name))
        else:
            allowed = torch.full_like(size, flushed)
        return allowed.add_(self._movement[name]) if name in self._movement else allowed

    def decided(self, name: str, typical: float = 0.0) -> Tensor:
        """Which entries have an allowance that is small beside them, their neighbours or `typical`."""
        scale = _size(self.centre[name]).clamp_min_(max(self.typical(name), typical))
        unmoved = self._movement[name] == 0 if name in self._movement else True
        return (self.allowed(name) <= _UNDECIDED * scale) | unmoved

    def is_mostly_decided(self, name: str) -> bool:
        return 2 * int(self.decided(name).sum()) >= self.centre[name].numel()

    def exceeded(self, name: str, got: Tensor) -> Tensor:
        return gaps(got, self.centre[name]) > self.allowed(name)

    def is_like_its_neighbours(self, excess: Comparison, got: Tensor) -> bool:
        """Whether the few entries that exceed have moved no further than many others of the result did.

        Where noise often flips a branch, as it does the sign of Adam's step, some flip that no noisy run made
        is to be expected. An allowance is at least `LEAST_FACTOR` times its entry's movement.
        """
        as_far = int((self.allowed(excess.quantity) >= LEAST_FACTOR * excess.gap).sum())
        return excess.gap < math.inf and as_far >= _OUTNUMBERED * int(
            self.exceeded(excess.quantity, got).sum()
        )

    def typical(self, name: str) -> float:
        """The root mean square of the finite entries."""
        if name not in self._typical:
            size = _size(self.centre[name])
            self._typical[name] = float(size.norm(dtype=torch.float64)) / math.sqrt(max(size.numel(), 1))
        return self._typical[name]

    def _worst(self, name: str, got: Tensor) -> Comparison:
        centre = self.centre[name]
        gap, allowed = gaps(got, centre), self.allowed(name)
        at = int((gap / allowed).nan_to_num_(0.0, math.inf).argmax())
        index = _unravelled(at, centre.shape)
        return Comparison(name, 1, index, *(_number(one[index]) for one in (got, centre, gap, allowed)))


def gaps(got: Tensor, centre: Tensor) -> Tensor:
    """The distance of each entry. Infinities of one sign agree, and NaN agrees with nothing."""
    got = got.to(centre.device)
    if not centre.is_complex():
        centre = _widened(centre)
    gap = (got - centre if _is_real(got) else _widened(got) - centre).abs().to(centre.dtype.to_real())
    if math.isnan(gap.sum()):
        gap = torch.where(got == centre, 0.0, gap.nan_to_num(math.inf, math.inf))
    return gap


def _is_real(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _widened(tensor: Tensor) -> Tensor:
    """In the least dtype in which the difference of two near values is exact."""
    if tensor.is_complex():
        return tensor.abs()
    is_narrow = tensor.is_floating_point() and torch.finfo(tensor.dtype).eps > 2 * FLOAT64
    return tensor.to(torch.float32 if is_narrow else torch.float64)


def _size(tensor: Tensor) -> Tensor:
    return _widened(tensor).abs().nan_to_num_(0.0, 0.0)


def _number(entry: Tensor) -> float:
    return float(entry.abs() if entry.is_complex() else entry)


def _unravelled(at: int, shape: torch.Size) -> tuple[int, ...]:
    return tuple(at // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))
