"""A safe step's third criterion: eta times the sharpness stays below 2 at every step of the exact run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock.legs import Leg, legs
from gateclock.certificates.gated.clock.modes import ProvedModes, diagonalise
from gateclock.certificates.gated.clock.peaks import Peaks, with_room
from gateclock.certificates.gated.clock.records import PathProof
from gateclock.certificates.gated.clock.traps import Trap, find_trap
from gateclock.models.gated.problem import Problem, State


class FollowedPath(NamedTuple):
    """A path's proof. One that is stable has the state where it was left, roughly, and perhaps a trap."""

    proof: PathProof
    end: State | None = None
    trap: Trap | None = None


class PathWatch:
    """Follows a run until its path is decided. A proof of the clock may read the same legs, and go on."""

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem, steps: int) -> None:
        self._problem, self._steps, self._peaks = problem, steps, Peaks(problem.eta)
        self._trap: Trap | None = None
        try:
            self.modes: ProvedModes | None = diagonalise(problem)
        except np.linalg.LinAlgError:
            self.modes = None
        self._end = self.modes
        self.legs = self._watched()

    @np.errstate(all="ignore")
    def finish(self) -> FollowedPath:
        """Follow whatever steps the path still needs, and return what was proved."""
        while not self._decided and next(self.legs, None):
            pass
        peaks, steps = self._peaks, self._steps
        if peaks.first_unstable:
            return FollowedPath(PathProof(steps=steps, first_unstable=peaks.first_unstable))
        if self._end is None or (self._trap is None and peaks.last < steps):
            return FollowedPath(PathProof(steps=steps, gave_out_at=peaks.last + 1))
        low, high = peaks.sharpness
        bounds = with_room(low, max(high, self._trap.sharpness) if self._trap else high)
        proof = PathProof(steps=steps, sharpness=bounds)
        if not proof.criterion(self._problem.eta):
            return FollowedPath(PathProof(steps=steps))
        return FollowedPath(proof, self._state(self._end), self._trap)

    @property
    def _decided(self) -> bool:
        return self._trap is not None or self._peaks.surely is not None

    def _watched(self) -> Iterator[Leg]:
        for leg in legs(self.modes, self._steps) if self.modes else ():
            if not self._decided:
                self._peaks.observe(leg.first, leg.sharpness)
                self._end = leg.end if leg.first < self._steps else self._end
                self._trap = find_trap(self._end) if self._end and self._peaks.possibly is None else None
            yield leg

    def _state(self, end: ProvedModes) -> State | None:
        q = end.rule_basis.value @ end.q[: self._problem.k]
        m = (end.memory_basis.value @ end.m)[: self._problem.n]
        return State(q=q, m=m, z=end.z) if np.isfinite([*q, m.sum(), end.z]).all() else None
