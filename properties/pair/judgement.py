"""The two questions that are asked of a case: is it the same function, and does it keep its digits?"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.pair.allowances import Allowance, gaps
from gateclock.properties.pair.baseline import CallBaseline, tensors
from gateclock.properties.pair.calls import CallInputs, Observed
from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64
from gateclock.properties.pair.nests import same_bits
from gateclock.properties.pair.operations import is_inexact
from gateclock.properties.pair.result_forms import matched
from gateclock.properties.pair.ties import Ties
from gateclock.properties.trial import Comparison, Trial
from gateclock.support.errors import listed

NOT_WIDENED = (
    "whether the candidate is the same function in float64. It computes outside torch, has tensors of its "
    "own or is very large, so it was judged at its own precision alone, which is less sensitive"
)
EXCUSED = "entries that rounding may move far: at a tie, a branch, or a divisor that it can cancel"
OPENINGS = {
    FailureKind.ANOTHER_FUNCTION: "another function: ",
    FailureKind.LOST_DIGITS: "the same function, but it loses far more digits than the reference: ",
}
# A candidate that loops over a large size is not followed to the end. The limit is in operations.
_FOLLOWED, _FOLLOWED_A_WORK = 1500, 10
_LISTED = 4
_SAME = 4 * FLOAT32


@dataclass
class Judgement:
    """The worst entry of each result, under the allowance that settled the case."""

    allowance: Allowance
    got: Mapping[str, Tensor]
    excesses: list[Comparison] = field(default_factory=list)
    kind: FailureKind | None = None
    # Whether it is of the results in float64.
    is_wide: bool = False
    has_excuses: bool = False

    @property
    def failing(self) -> list[Comparison]:
        return sorted((one for one in self.excesses if one.ratio > 1), key=lambda one: -one.ratio)


class BothCalls:
    """One call of the candidate, through `run`, held against `baseline`."""

    def __init__(
        self,
        baseline: CallBaseline,
        run: Callable[[CallInputs], Observed],
        declared: float,
        widens: bool = True,
    ) -> None:
        self.baseline, self.run, self._widens = baseline, run, widens
        self.is_example = baseline.call.arguments is baseline.pair.example.arguments
        self.observed = run(baseline.call)
        self.got = matched(baseline, self.observed, declared)

    @cached_property
    def differing(self) -> dict[str, Tensor]:
        expected = self.baseline.expected.values
        return {name: value for name, value in self.got.items() if not same_bits(value, expected[name])}

    @cached_property
    def shadowed(self) -> Observed:
        baseline = self.baseline
        most = round(
            (_FOLLOWED + _FOLLOWED_A_WORK * baseline.pair.profile.work) * (20 if self.is_example else 1)
        )
        return self.run(replace(baseline.call, shadowed_at=baseline.precision, most_operations=most))

    @cached_property
    def widened(self) -> dict[str, Tensor] | None:
        """The candidate's results in float64, if all of its arithmetic could be followed there."""
        baseline = self.baseline
        if baseline.precision == FLOAT64 or self.observed.arrays or not self._widens:
            return None
        ours = self.shadowed
        if not ours.saw_all or not (theirs := baseline.exact) or not theirs.saw_all:
            return None
        if not math.isclose(ours.outside, theirs.outside, rel_tol=1e-12):
            return None
        shapes = [{name: value.shape for name, value in tensors(side).items()} for side in (ours, theirs)]
        if any(name not in shapes[0] or shapes[0][name] != shapes[1].get(name) for name in self.got):
            return None
        return {name: ours.values[name] for name in self.got}

    def judge(self, runs: int | None = None) -> list[Judgement]:
        """The judgement of each question that was put, a failing one last. `runs` caps the noisy runs."""
        baseline, ties = self.baseline, Ties(self.baseline)

        def judged(allowance: Allowance, got: Mapping[str, Tensor], is_wide: bool = False) -> Judgement:
            excesses = allowance.worst(got if is_wide else self.differing, runs)
            kept = [
                one
                for one in excesses
                if one.ratio <= 1
                or not (
                    ties.excuse(one)
                    or (not is_wide and allowance.is_like_its_neighbours(one, got[one.quantity]))
                )
            ]
            return Judgement(allowance, got, kept, is_wide=is_wide, has_excuses=len(kept) < len(excesses))

        digits = judged(baseline.digits, self.got)
        worst = next(iter(digits.failing), None)
        if worst and not math.isfinite(worst.got - worst.expected):
            found = [replace(digits, kind=FailureKind.NONFINITE)]
        elif not (self.is_example or self._may_hide_a_fault()) or self.widened is None:
            found = [replace(digits, kind=FailureKind.MISMATCH if worst else None)]
        elif (function := judged(baseline.function, self.widened, True)).failing:
            found = [replace(digits if worst else function, kind=FailureKind.ANOTHER_FUNCTION)]
        else:
            found = [function, replace(digits, kind=FailureKind.LOST_DIGITS if worst else None)]
        if not found[-1].kind:
            allowance, sums = ties.sums(self.differing)
            if (summed := Judgement(allowance, sums, allowance.worst(sums, runs))).failing:
                found.append(replace(summed, kind=FailureKind.ANOTHER_FUNCTION))
        if found[-1].kind and not self.is_example and baseline.nears_overflow:
            return [replace(digits, excesses=[])]
        return found

    def _may_hide_a_fault(self) -> bool:
        """Whether some entry differs by more than the float64 question would allow it in any case."""
        centre = self.baseline.digits.centre
        return any(
            (gaps(value, centre[name]) > _SAME * centre[name].abs()).any()
            for name, value in self.differing.items()
        )


class Disagreement(Fault):
    """A Fault that keeps its evidence, for the search for its cause."""

    def __init__(self, kind: FailureKind, message: str, both: BothCalls, judgement: Judgement) -> None:
        super().__init__(kind, message)
        self.both, self.judgement = both, judgement


def record(trial: Trial, both: BothCalls, judgements: list[Judgement], step: int = 1) -> None:
    """Put the comparisons into `trial`, and raise the Fault if there is one."""
    last = judgements[-1]
    if last.kind:
        trial.record(replace(last.failing[0], step=step))
        raise Disagreement(last.kind, describe(last), both, last)
    for name, value in both.got.items():
        if name not in both.differing and value.numel() and not value.isnan().all():
            trial.record(Comparison(name, step, (), 0.0, 0.0, 0.0, 0.0))
    for judgement in judgements:
        trial.not_checked.update([EXCUSED] * (judgement.has_excuses or judgement.allowance.met_pole))
        for excess in judgement.excesses:
            if judgement.allowance.is_mostly_decided(excess.quantity) and excess.allowed < math.inf:
                trial.record(replace(excess, step=step))


def describe(failed: Judgement) -> str:
    """Which results differ, and by how much."""
    worst, *others = failed.failing
    exceeded = failed.allowance.exceeded(worst.quantity, failed.got[worst.quantity])
    where = f"{worst.quantity} differs in {int(exceeded.sum()):,} of {exceeded.numel():,} entries"
    where = where if exceeded.numel() > 1 else f"{worst.quantity} differs"
    if failed.kind is FailureKind.NONFINITE:
        text = f"{worst.quantity} holds {worst.got:.6g}, where the reference has {worst.expected:.6g}"
    else:
        opening = OPENINGS.get(failed.kind or FailureKind.MISMATCH, "")
        wide = " with both sides in float64" * failed.is_wide
        allowed = f"{worst.allowed:.2g}" if is_inexact(failed.got[worst.quantity]) else "nothing"
        text = f"{opening}{where}{wide}, at worst by {worst.gap:.2g} where {allowed} is allowed"
    also = listed([f"{one.quantity} by {one.gap:.2g}" for one in others], _LISTED)
    return text + f"; also {also}" * bool(others)
