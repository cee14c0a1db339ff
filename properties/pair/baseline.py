"""The reference's side of one case: what it gives, and the two allowances around that."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor

from gateclock.properties.pair.allowances import LEAST_FACTOR, Allowance, margin
from gateclock.properties.pair.calls import CallInputs, Observed, observe
from gateclock.properties.pair.float_formats import FLOAT32, unit_of
from gateclock.properties.pair.nests import named
from gateclock.properties.pair.noise import Noise
from gateclock.properties.pair.reference_setup import ReferenceSetup
from gateclock.properties.pair.shadow import Edit, Shadow

# The work that one allowance may take, and the least and most runs that it is spread over.
_WORK, _LEAST_RUNS, _MOST_RUNS = 60_000, 6, 32
# Another formula rounds more often, and elsewhere. This many times the reference's error is not "far more".
# In half precision kernels compute in float32 and round less often than the noise does, so none is added.
_OTHER_FORMULAS = 8.0
# The noise takes as much of the margin as it can, since larger noise finds more near ties.
# Half precision stays linear only so far.
MOST_NOISE, _MOST_BOOST = 2.0**-6, 32.0
_PLAIN_EVERY = 4
# Even a formula that loses a third of float64's digits is the same function.
_SPREAD_IN_FLOAT64 = 1e-11


class Rejected(Exception):
    """The reference does not take this case."""


class CallBaseline:
    """The reference's results on `call`. `declared` is the candidate's unit roundoff, or 0."""

    def __init__(self, pair: ReferenceSetup, call: CallInputs, declared: float) -> None:
        if call.arguments is None:
            raise Rejected
        self.pair, self._declared = pair, declared
        call = replace(call, is_upstream_short=True) if declared else call
        try:
            self.expected = observe(pair.reference, replace(call, order="alone"))
        except Exception as error:
            raise Rejected from error
        differentiated = (
            tuple(self.expected.differentiable) if call.differentiated is None else call.differentiated
        )
        self.call = replace(call, written=tuple(self.expected.writes.values()), differentiated=differentiated)
        formats = [unit_of(leaf.dtype) for leaf in named(call.arguments).values() if _is_half(leaf)]
        self.precision = max(pair.profile.precision, declared, *formats)
        self.runs = min(max(round(_WORK / pair.profile.work), _LEAST_RUNS), _MOST_RUNS)

    @cached_property
    def digits(self) -> Allowance:
        """Around the reference's own results: how far a candidate that keeps its digits may be."""
        wide = self._margin * for_other_formulas(self.precision)

        def unit(name: str) -> float:
            own = (
                self.precision if name in self.expected.numbers else unit_of(self.expected.values[name].dtype)
            )
            return max(own, self._declared)

        # A transform or a running sum spreads the error of the large entries over the small ones.
        pooled = self._margin * _OTHER_FORMULAS * min(self.precision, FLOAT32) * 2
        return self._allowance(self.expected, wide, 1.0, unit, pooled)

    @cached_property
    def exact(self) -> Observed | None:
        """The reference's results in float64, or None if it cannot be followed there."""
        return self.shadowed()

    @cached_property
    def function(self) -> Allowance:
        """Around `exact`: how far the same function may be, with its constants rounded."""
        assert self.exact
        return self._allowance(self.exact, self._margin, FLOAT32, lambda _: FLOAT32, _SPREAD_IN_FLOAT64)

    def shadowed(
        self, noise: Noise | None = None, *, nudges_all: bool = False, edit: Edit | None = None
    ) -> Observed | None:
        """One run of the reference, read from its shadow. See `Shadow` for the arguments."""
        shadow = Shadow(self.precision, self._declared, noise, nudges_all=nudges_all, edit=edit)
        try:
            return observe(self.pair.reference, replace(self.call, order="alone"), shadow, self.pair.related)
        except Exception:  # such as a matrix that noise has made indefinite
            return None

    @cached_property
    def nears_overflow(self) -> bool:
        """Whether the reference comes near the end of its range. Correct code may then overflow elsewhere."""
        shadow = Shadow(self.precision, self._declared, watches_range=True)
        with suppress(Exception):
            observe(self.pair.reference, replace(self.call, order="alone"), shadow)
        return shadow.neared_overflow

    @cached_property
    def _margin(self) -> float:
        return margin(self.runs, sum(value.numel() for value in tensors(self.expected).values()))

    def _allowance(
        self, centre: Observed, wide: float, coarsest: float, unit: Callable[[str], float], pooled: float
    ) -> Allowance:
        def run(noise: Noise) -> Mapping[str, Any] | None:
            observed = self.shadowed(noise)
            return observed.values if observed else None

        return around(
            tensors(centre), run, self.runs, self.call.seed, wide, self.precision, coarsest, unit, pooled
        )


def around(
    centre: Mapping[str, Tensor],
    run: Callable[[Noise], Mapping[str, Any] | None],
    runs: int,
    seed: int,
    wide: float,
    precision: float,
    coarsest: float,
    unit: Callable[[str], float],
    pooled: float = 0.0,
    *,
    always_marks: bool = False,
) -> Allowance:
    """The allowance around `centre`: `wide` times its movement in up to `runs` noisy calls of `run`.

    Poles are looked for only before a gap is blamed, unless every run `always_marks` them.
    """
    boost = max(min(wide / LEAST_FACTOR, MOST_NOISE / min(precision, coarsest), _MOST_BOOST), 1.0)

    def noisy(number: int) -> tuple[Mapping[str, Any] | None, float]:
        # Large noise cannot move a bounded quantity, such as Adam's step, as far as the margin asks.
        # So some runs have noise of its real size, and their movement takes the whole margin.
        used = boost if (number + 1) % _PLAIN_EVERY else 1.0
        return run(Noise(seed * _MOST_RUNS + number, used, coarsest, marks_poles=always_marks)), wide / used

    def marking(number: int) -> tuple[Mapping[str, Any] | None, int]:
        return run(noise := Noise(number, boost, coarsest, marks_poles=True)), noise.marked

    # The floor is half of what the last rounding alone would be given after all the runs.
    search = None if always_marks else marking
    return Allowance(centre, noisy, runs, lambda name: wide * unit(name) / 2, pooled, search)


def for_other_formulas(precision: float) -> float:
    """The factor on the margin that lets a candidate use formulas of its own, at this unit roundoff."""
    return _OTHER_FORMULAS if precision <= FLOAT32 else 1.0


def tensors(observed: Observed) -> dict[str, Tensor]:
    return {name: value for name, value in observed.values.items() if isinstance(value, Tensor)}


def _is_half(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.is_floating_point() and unit_of(leaf.dtype) > FLOAT32
