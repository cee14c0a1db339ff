"""One case of one property: what a test runs engines through, and the comparisons that it records."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gateclock.engines.adapter import Claims, Engine, Precision
from gateclock.properties.findings import FailureKind, Fault
from gateclock.support.arrays import Array, large_integers
from gateclock.support.errors import InputError
from gateclock.support.tensors import is_tensor
lazy from gateclock.properties.estimates import estimated  # it imports torch, which takes a second


@dataclass(frozen=True)
class Rounding:
    """A floating-point format: its unit roundoff, least normal number and largest number."""

    unit: float
    tiny: float
    huge: float

    @classmethod
    def of(cls, precision: Precision) -> Rounding:
        # NumPy knows neither format. Both have the range of float32, with fewer digits.
        digits = {"bfloat16": 8, "tfloat32": 11}.get(precision)
        limits = np.finfo("float32" if digits else precision)
        return cls(2.0**-digits if digits else float(limits.eps) / 2, float(limits.tiny), float(limits.max))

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
        """The gap over the allowance."""
        if self.gap == 0 or self.allowed == math.inf:
            return 0.0
        ratio = abs(float(self.gap) / float(self.allowed)) if self.allowed else math.inf
        return math.inf if math.isnan(ratio) else ratio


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
    # Whether the model says that its bounds are estimates, and whether this case has had some made.
    estimated: bool = False
    asked_for_allowances: bool = False
    # Whether estimates may stop after a few noisy runs. A failure that is found so must be confirmed.
    hurried: bool = False
    comparisons: list[Comparison] = field(default_factory=list)
    regimes: set[str] = field(default_factory=set)
    # For each term of the update, the least relative error in it that this case would have shown.
    sensitivity: dict[str, float] = field(default_factory=dict)
    # Figures that the report gives the largest of, and curves that it plots, by title.
    figures: dict[str, float] = field(default_factory=dict)
    exhibits: dict[str, list[Curves]] = field(default_factory=dict)
    # What this case had to leave out, in a sentence.
    not_checked: set[str] = field(default_factory=set)
    # The quantities that this case compared, and those that it met and could not compare.
    decided: set[str] = field(default_factory=set)
    left_undecided: set[str] = field(default_factory=set)
    # Set by a test whose case the reference rejects, or whose claim says nothing of the case.
    dropped: bool = False
    inapplicable: bool = False

    def run(self, problem: Any, steps: int) -> Any:
        """The engine's result after `steps` updates of `problem`."""
        return self.engine.run(problem, steps)

    def allowances(
        self, got: Any, expected: Any, run: Callable[[], Any], *, measure: bool = False, key: Hashable = None
    ) -> dict[str, Array]:
        """Estimate how far rounding may put each entry of the result `got` from the result `expected`.

        `run` computes the same result as torch tensors, and is repeated with noise in place of rounding.
        The runs stop once the gaps are covered, unless `measure` asks for the sensitivity of each part.
        A slow `run` may have a `key` that no other run has, under which its noisy runs are kept for a while.
        It returns the bounds of each part, by its path. They are infinite where noise swamps an entry.
        """
        if not self.estimated:
            raise InputError("its bounds are estimates, which the report must say: give Model estimated=True")
        self.asked_for_allowances = True
        return estimated(self, got, expected, run, measure and not self.hurried, key)

    def compare(
        self, quantity: str, got: Any, expected: Any, allowed: Any, *, step: int, note: str = ""
    ) -> None:
        """Compare `got` with `expected`, the number, array or tensor called `quantity`, after `step` updates.

        One number for `allowed` bounds the gap's 2-norm, and an array bounds each entry. An infinite bound
        leaves its entries undecided. `note` follows the quantity's name in a message.
        """
        ours, theirs, gaps, bounds = _gaps(quantity, got, expected, allowed)
        if self._decides(quantity, bounds, gaps):
            worst = int((_ratios(gaps, bounds) if bounds.ndim else gaps).argmax())
            index = tuple(map(int, np.unravel_index(worst, gaps.shape)))
            gap, bound = (gaps[index], bounds[index]) if bounds.ndim else (norm(gaps), bounds)
            values = map(float, (ours[index], theirs[index], gap, bound))
            self.record(Comparison(quantity + note, step, index, *values), quantity)

    def compare_curve(self, quantity: str, got: Any, expected: Any, allowed: Any, *, note: str = "") -> None:
        """As `compare`, for entry t after t updates. It records the first step out of bounds, if any."""
        ours, theirs, gaps, bounds = _gaps(quantity, got, expected, allowed)
        if self._decides(quantity, bounds, gaps):
            ratios = _ratios(gaps, bounds)
            t = int(ratios.argmax())
            t = int((ratios > 1).argmax()) if ratios[t] > 1 else t
            values = map(float, (ours[t], theirs[t], gaps[t], bounds[t] if bounds.ndim else bounds))
            self.record(Comparison(quantity + note, t, (), *values), quantity)

    def require(self, holds: bool, quantity: str, message: str, *, step: int) -> None:
        """A claim `quantity` with no gap to measure at `step`. Unless it `holds`, `message` says why."""
        if isinstance(holds, list | tuple | Iterator) or callable(holds):
            # Python would take it for true, whatever it holds.
            raise InputError(f"require was given a {type(holds).__name__} for {quantity}, not True or False")
        if not holds:
            raise Fault(quantity, message)
        self.record(Comparison(quantity, step, (), 0.0, 0.0, 0.0, 0.0))

    def undecided(self, quantity: str) -> None:
        """Record that this case could not compare `quantity`. The property needs another case that can."""
        self.left_undecided.add(quantity)

    def record(self, comparison: Comparison, quantity: str | None = None) -> None:
        """Add a `comparison` that the test worked out itself. It decides `quantity`, by default its own."""
        quantity = comparison.quantity if quantity is None else quantity
        if _least(quantity, comparison.allowed) == math.inf:
            self.undecided(quantity)
        else:
            self.decided.add(quantity)
            self.comparisons.append(comparison)

    def first_mismatch(self) -> Comparison | None:
        return min((c for c in self.comparisons if c.ratio > 1), key=lambda c: c.step, default=None)

    def worst(self) -> Comparison | None:
        return max(self.comparisons, key=lambda c: (c.ratio, c.allowed), default=None)

    def _decides(self, quantity: str, bounds: Array, gaps: Array) -> bool:
        if _least(quantity, bounds.min(initial=math.inf)) == math.inf or not gaps.size:
            self.undecided(quantity)
            return False
        if bounds.ndim and bounds.max() == math.inf:
            entries = f"the entries of {quantity} whose bound is infinite"
            self.not_checked.add(
                "entries that rounding noise swamps" if self.asked_for_allowances else entries
            )
        return True


def norm(values: ArrayLike) -> float:
    """The 2-norm of `values`, safe where the squares would underflow or overflow."""
    entries = np.asarray(values, dtype=float).ravel()
    if entries.size <= 64:
        return math.hypot(*entries.tolist())
    if not 0 < (peak := float(np.abs(entries).max())) < math.inf:
        return peak
    with np.errstate(under="ignore"):
        return peak * math.sqrt(np.square(entries / peak).sum())


def read_numbers(values: Any) -> Array:
    """`values`, a real number, array or tensor, as a float64 array."""
    if is_tensor(values):
        tensor = values.detach().cpu()
        values = (tensor.resolve_conj() if tensor.is_complex() else tensor.double()).numpy()
    if (array := np.asarray(values)).dtype.kind == "c":
        raise InputError("complex numbers are compared as two quantities, their real and imaginary parts")
    return np.asarray(array, dtype=float)


def _least(quantity: str, least: float) -> float:
    if not least >= 0:
        raise InputError(
            f"the bound on {quantity} is {least:g}; a bound is at least 0, and infinite where it gives out"
        )
    return least


@np.errstate(all="ignore")
def _gaps(quantity: str, got: Any, expected: Any, allowed: Any) -> tuple[Array, Array, Array, Array]:
    """Both sides, their gaps, and one bound or a bound for each gap."""
    ours, theirs, bounds = read_numbers(got), read_numbers(expected), read_numbers(allowed)
    if ours.shape != theirs.shape:
        raise Fault(FailureKind.MALFORMED, f"{quantity} has shape {ours.shape}, not {theirs.shape}")
    gaps = np.abs(ours - theirs)
    # An infinity equals itself, as in masked logits. NaN equals nothing, not even NaN.
    if math.isnan(gaps.sum()):
        gaps = np.where(np.isnan(gaps), np.where(ours == theirs, 0.0, np.inf), gaps)
    left, right = large_integers(got, ours), large_integers(expected, theirs)
    if left is not None and right is not None:
        # Float64 would round two such counters or hashes to one number, so Python's integers subtract them.
        gaps = np.asarray(abs(left.astype(object) - right.astype(object)), dtype=float)
    fits = bounds.shape in ((), gaps.shape)
    return ours, theirs, gaps, bounds if fits else np.broadcast_to(bounds, gaps.shape)


@np.errstate(all="ignore")
def _ratios(gaps: Array, bounds: Array) -> Array:
    """Each gap over its bound, or -1 where the bound is infinite. Only 0 / 0 gives a NaN otherwise."""
    return np.where(bounds < math.inf, np.fmax(np.abs(gaps / bounds), 0.0), -1.0)
