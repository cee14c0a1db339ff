"""One case of one property: what a test runs engines through, and the comparisons that it records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gateclock.engines.adapter import Claims, Engine, Precision
from gateclock.models.arrays import Array


@dataclass(frozen=True)
class Rounding:
    """A floating-point format: its unit roundoff, least normal number and largest number."""

    unit: float
    tiny: float
    huge: float

    @classmethod
    def of(cls, precision: Precision) -> "Rounding":
        limits = np.finfo(precision)
        return cls(float(limits.eps) / 2, float(limits.tiny), float(limits.max))

    @property
    def flush(self) -> float:
        """Below this a value is near underflow: its products lose digits, and may flush to zero."""
        return self.tiny / self.unit

    def of_sum(self, terms: int) -> float:
        """The error of a sum of products in any order or basis, relative to the size of its terms."""
        # One rounding a term at worst; 16 for the factors around the sum; and what LAPACK's SVD neglects.
        return self.unit * (terms + 16 + min(max(math.pow(self.unit, -1 / 8), 10.0), 100.0))


class Runner(Protocol):
    """An engine under observation. Both methods return NumPy copies, or raise Unsupported or Fault."""

    claims: Claims

    def run(self, problem: Any, steps: int) -> Any: ...
    def run_batch(self, problems: Sequence[Any], steps: int) -> list[Any]: ...
    def seconds_a_step(self) -> float: ...


class Fault(Exception):
    """The engine did something that no rounding explains. `kind` groups like failures."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind, self.message = kind, message


@dataclass(frozen=True)
class Comparison:
    """One quantity at one step. `got` and `expected` are those of the entry, `index`, that differs most."""

    quantity: str
    step: int
    index: tuple[int, ...]
    got: float
    expected: float
    gap: float
    allowed: float

    @property
    def ratio(self) -> float:
        return float(_ratios(np.float64(self.gap), np.float64(self.allowed)))


@dataclass(frozen=True)
class Curves:
    """A quantity along a run, from the engine and from the reference, for the report to plot."""

    quantity: str
    got: Array
    expected: Array
    allowed: Array


@dataclass
class Trial:
    """Handed to a property's test. A test that compares nothing has not decided its case."""

    engine: Runner
    reference: Engine
    rounding: Rounding
    referee: Engine | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    regimes: set[str] = field(default_factory=set)
    # For each term of the update, the least relative error in it that this case would have shown.
    sensitivity: dict[str, float] = field(default_factory=dict)
    # Figures that the report gives the largest of, and curves that it plots, by title.
    figures: dict[str, float] = field(default_factory=dict)
    exhibits: dict[str, list[Curves]] = field(default_factory=dict)
    # What this case had to leave out, in a sentence.
    not_checked: set[str] = field(default_factory=set)

    def run(self, problem: Any, steps: int) -> Any:
        return self.engine.run(problem, steps)

    def compare(
        self, quantity: str, got: ArrayLike, expected: ArrayLike, allowed: ArrayLike, *, step: int
    ) -> None:
        """Compare a number or an array. One `allowed` bounds the gap's 2-norm; an array, each entry's."""
        ours, theirs, gaps = _gaps(quantity, got, expected)
        if np.ndim(allowed) == 0:
            worst = int(np.argmax(gaps))
            gap, bound = norm(gaps), float(np.asarray(allowed))
        else:
            bounds = np.broadcast_to(np.asarray(allowed, dtype=float), gaps.shape)
            worst = int(np.argmax(_ratios(gaps, bounds)))
            gap, bound = float(gaps.flat[worst]), float(bounds.flat[worst])
        index = tuple(map(int, np.unravel_index(worst, gaps.shape)))
        self._record(Comparison(quantity, step, index, float(ours[index]), float(theirs[index]), gap, bound))

    def compare_curve(self, quantity: str, got: ArrayLike, expected: ArrayLike, allowed: ArrayLike) -> None:
        """Compare entry t after t updates. It records the first step out of bounds, or else the closest."""
        ours, theirs, gaps = _gaps(quantity, got, expected)
        bounds = np.broadcast_to(np.asarray(allowed, dtype=float), gaps.shape)
        ratios = _ratios(gaps, bounds)
        t = int(np.argmax(ratios > 1) if ratios.max() > 1 else np.argmax(ratios))
        self._record(
            Comparison(quantity, t, (), float(ours[t]), float(theirs[t]), float(gaps[t]), float(bounds[t]))
        )

    def require(self, holds: bool, quantity: str, message: str, *, step: int) -> None:
        """A claim that has no gap to measure. `message` says what was seen if it is false."""
        if not holds:
            raise Fault(quantity, message)
        self._record(Comparison(quantity, step, (), 0.0, 0.0, 0.0, 0.0))

    def first_mismatch(self) -> Comparison | None:
        return min((c for c in self.comparisons if c.ratio > 1), key=lambda c: c.step, default=None)

    def worst(self) -> Comparison | None:
        return max(self.comparisons, key=lambda c: (c.ratio, c.allowed), default=None)

    def _record(self, comparison: Comparison) -> None:
        # A bound that is infinite or NaN decides nothing, and must not count as agreement.
        if math.isfinite(comparison.allowed):
            self.comparisons.append(comparison)


def norm(values: ArrayLike, axis: int | None = None) -> Any:
    """The 2-norm, safe where the squares would underflow or overflow."""
    sizes = np.abs(np.asarray(values, dtype=float))
    if axis is None and sizes.size <= 64:
        return math.hypot(*sizes.flat)
    peak = sizes.max(axis=axis, keepdims=True, initial=0.0)
    scale = np.where((peak > 0) & np.isfinite(peak), peak, 1.0)
    with np.errstate(over="ignore", under="ignore"):
        result = np.squeeze(scale, axis) * np.sqrt(np.square(sizes / scale).sum(axis=axis))
    return float(result) if axis is None else result


def _gaps(quantity: str, got: ArrayLike, expected: ArrayLike) -> tuple[Array, Array, Array]:
    ours, theirs = np.asarray(got, dtype=float), np.asarray(expected, dtype=float)
    if ours.shape != theirs.shape:
        raise Fault("malformed result", f"{quantity} has shape {ours.shape}, not {theirs.shape}")
    with np.errstate(all="ignore"):
        gaps = np.abs(ours - theirs)
    # NaN equals nothing, not even NaN.
    return ours, theirs, np.where(np.isnan(gaps), np.inf, gaps)


def _ratios(gaps: Any, bounds: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where((gaps == 0) | ~np.isfinite(bounds), 0.0, gaps / bounds)
