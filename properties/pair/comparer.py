"""What every property of a pair does with a case: run both sides, judge, and record."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gateclock.properties.model import Case
from gateclock.properties.pair.baseline import CallBaseline, Rejected, tensors
from gateclock.properties.pair.calls import CallInputs, Observed
from gateclock.properties.pair.changes import MAGNIFYING
from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64
from gateclock.properties.pair.judgement import BothCalls, record
from gateclock.properties.pair.layouts import LAYOUTS
from gateclock.properties.pair.reference_setup import ReferenceSetup, Variant, is_near
from gateclock.properties.trial import Trial
from gateclock.support.errors import listed

# While a failure is narrowed down, this many noisy runs are enough to steer by. The end is judged in full.
_HASTY_RUNS = 6


class CallComparer:
    """Judges candidates against the reference of `pair`."""

    def __init__(self, pair: ReferenceSetup) -> None:
        self.pair = pair
        self.runs: int | None = None
        # A failing case is tried several times over, and the reference's side of it does not change.
        self._last: tuple[CallInputs, float, CallBaseline] | None = None

    @contextmanager
    def hastily(self) -> Iterator[None]:
        self.runs = _HASTY_RUNS
        try:
            yield
        finally:
            self.runs = None

    def baseline(self, trial: Trial, call: CallInputs) -> CallBaseline:
        declared = declared_unit(trial)
        if not self._last or self._last[0] is not call or self._last[1] != declared:
            self._last = None
            if self.pair.is_large:
                gc.collect()  # an allowance and its baseline refer to each other
            self._last = call, declared, CallBaseline(self.pair, call, declared)
        return self._last[2]

    def run_both(self, trial: Trial, variant: Variant) -> BothCalls:
        """Run both sides on `variant`. It raises Rejected if the reference does not take it."""
        baseline = self.baseline(trial, self.pair.restored(variant).call)
        if self.pair.profile.draws:
            self._require_same_draws(variant, baseline)

        def run(call: CallInputs) -> Observed:
            observed: Observed = trial.run(replace(variant, call=call), 1)
            return observed

        # A side may use a relation that rounding has broken, and other values magnify what is left of it.
        widens = not (self.pair.related and any(one.kind in MAGNIFYING for one in variant.recipe.changes))
        if not widens and baseline.precision > FLOAT64:
            trial.not_checked.add(
                "whether the candidate is the same function in float64 on scaled or shifted values, since "
                f"they magnify the rounding in {listed(sorted(self.pair.related))}"
            )
        # In float32 the float64 question adds little, and it would double the memory of a large pair.
        widens &= not (self.pair.is_large and baseline.precision <= FLOAT32)
        return BothCalls(baseline, run, declared_unit(trial), widens)

    def agrees(self, trial: Trial, case: Case) -> None:
        """The test of most properties: one call of each side gives the same results."""
        both = self.run_both(trial, case.problem)
        record(trial, both, both.judge(self.runs))

    def _require_same_draws(self, variant: Variant, baseline: CallBaseline) -> None:
        """torch fills some masks in the order of memory, and a candidate may first make its input dense."""
        changes = tuple(
            one for one in variant.recipe.changes if one.kind not in LAYOUTS or one.kind == "expanded"
        )
        if changes != variant.recipe.changes:
            dense = CallBaseline(
                self.pair, self.pair.variant(replace(variant.recipe, changes=changes)).call, 0.0
            )
            ours, theirs = tensors(dense.expected), tensors(baseline.expected)
            if not all(is_near(ours[name], theirs.get(name), baseline.precision) for name in ours):
                raise Rejected


def declared_unit(trial: Trial) -> float:
    return trial.rounding.unit if trial.rounding.unit > FLOAT64 else 0.0
