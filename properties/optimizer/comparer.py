"""What every property of an optimizer does with a case: run both sides, judge, and record."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.model import Case
from gateclock.properties.optimizer.baseline import RunAllowance, RunBaseline
from gateclock.properties.optimizer.run_driver import Maker, OptimizerRun, Weight
from gateclock.properties.optimizer.settings import SharedSettings
from gateclock.properties.optimizer.side_runs import Answer
from gateclock.properties.optimizer.signatures import Signature, signature_of
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.baseline import Rejected
from gateclock.properties.pair.calls import isolated_state
from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64, name_of_unit
from gateclock.properties.pair.judgement import EXCUSED, NOT_WIDENED, OPENINGS, Judgement
from gateclock.properties.pair.nests import same_bits
from gateclock.properties.pair.sensitivity import planted
from gateclock.properties.trial import Comparison, Rounding, Trial
from gateclock.support.errors import InputError

# A longer run is first judged as far as these steps, where the noisy runs that a failure needs are cheap.
SHORT, _MIDDLING = 16, 64
# A case counts as compared if this share of some weight's entries is decided at some step.
_LEAST_DECIDED = 0.25
_WRECK, _FLOAT16_WRECK = -(2.0**24), -64.0


@dataclass
class BothRuns:
    """One run of both sides. `run` names its settings as a case does, and `asked` as the candidate does."""

    terms: SharedSettings
    run: OptimizerRun
    asked: OptimizerRun
    baseline: RunBaseline
    got: Answer
    # The coarsest unit roundoff that the candidate was seen to use, if it was followed.
    coarsest: float = 0.0


class RunDisagreement(Fault):
    """A Fault that keeps its evidence: `both` runs, and the `judgement` of its gap if it has one."""

    def __init__(
        self, kind: FailureKind | str, message: str, both: BothRuns, judgement: Judgement | None = None
    ) -> None:
        super().__init__(kind, message)
        self.both, self.judgement = both, judgement
        # The first entry that differs, and the place of its weight among the run's.
        self.entry: Comparison | None = None
        self.weight = 0


class RunComparer:
    """Judges candidates against `reference`. `fixed` holds the user's settings."""

    def __init__(self, reference: Maker, fixed: Mapping[str, Any], dtype: torch.dtype) -> None:
        self.reference, self.fixed, self.dtype = reference, fixed, dtype
        with isolated_state():
            self.signature = signature_of(reference, "reference")
        self.own_terms = SharedSettings(self.signature, self.signature, {})
        self._terms: WeakKeyDictionary[Any, SharedSettings] = WeakKeyDictionary()
        self.last_terms: SharedSettings | None = None
        # A failing case is tried several times over, and the reference's side of it does not change.
        self._last: tuple[OptimizerRun, dict[tuple[str, int, float], RunBaseline]] = OptimizerRun(), {}

    def probe(self, shape: tuple[int, ...]) -> RunBaseline:
        """Two steps of the reference at its defaults, on a weight of `shape`. It may raise Rejected."""
        values = torch.from_numpy(np.random.default_rng(0).standard_normal((3, *shape))).to(self.dtype)
        fixed = {name: value for name, value in self.fixed.items() if name in self.signature.required}
        run = OptimizerRun((Weight(values[0].clone(), values[1:].clone()),), watched=(1, 2))
        return RunBaseline(
            self.reference, SharedSettings(self.signature, self.signature, fixed).for_reference(run), 2, 0
        )

    def require_optimizer(self) -> None:
        """Refuse a reference that is not a repeatable torch optimizer."""
        advice = "with no `inputs`, the reference must make a torch optimizer, as torch.optim.AdamW does"
        if self.signature.is_optax:
            raise InputError(f"{advice}; it has no `params` parameter")
        try:
            first, second = self.probe((4, 4)), self.probe((4, 4))
        except Rejected as error:
            raise InputError(f"{advice}; a step of it raised {error}") from None
        if not first.exact:
            raise InputError("the reference cannot be followed in float64; it must compute with torch")
        if not all(
            map(same_bits, first.expected.values.values(), second.expected.values.values(), strict=True)
        ):
            raise InputError("the reference is not repeatable: two like runs give other weights")

    @cached_property
    def inner_unit(self) -> float:
        """The unit roundoff of any format coarser than the weights that the reference uses, as Muon does."""
        probe = self.probe((4, 4))
        coarsest = probe.exact.coarsest if probe.exact else 0.0
        return coarsest if coarsest > probe.precision else 0.0

    def terms(self, trial: Trial) -> SharedSettings:
        if trial.engine not in self._terms:
            candidate: Signature = trial.run(OptimizerRun(), 0)
            self._terms[trial.engine] = SharedSettings(candidate, self.signature, self.fixed)
        self.last_terms = self._terms[trial.engine]
        return self.last_terms

    def agrees(self, trial: Trial, case: Case) -> None:
        """The test of most properties: both sides have the same weights after each watched step."""
        for steps in dict.fromkeys(min(case.steps, stage) for stage in (SHORT, _MIDDLING, case.steps)):
            if not (both := self.run_both(trial, case.problem, steps)):
                trial.comparisons.clear()
                return
            judgement = self._judge(trial, both)
        assert both
        _require_wide_state(trial, both)
        _record(trial, both, judgement)

    def agrees_and_measures(self, trial: Trial, case: Case) -> None:
        """As `agrees`. A single step from zero also shows the least error that would have been seen."""
        if case.steps > 1 or any(weight.start.any() for weight in case.problem.weights):
            self.agrees(trial, case)
        elif both := self.run_both(trial, case.problem, 1):
            _record(trial, both, judgement := self._judge(trial, both))
            judgement.allowance.complete()
            if seen := planted(judgement.allowance, judgement.got):
                trial.sensitivity["one update"] = min(seen.values())

    def is_independent(self, trial: Trial, case: Case) -> None:
        """Other gradients for the first weight change no bit of another, unless they do in the reference."""
        calm = self.run_both(trial, case.problem, case.steps)
        wild = calm and self.run_both(trial, wrecked(calm.run), case.steps)
        if not calm or not wild:
            return
        before, after = calm.baseline.expected.values, wild.baseline.expected.values
        apart = [name for name in list(before)[1:] if same_bits(before[name], after[name])]
        moved = [name for name in apart if not same_bits(calm.got.values[name], wild.got.values[name])]
        trial.inapplicable = not apart or wild.run.settings != calm.run.settings
        if trial.inapplicable:
            return
        if moved and not same_bits(
            calm.got.values[moved[0]], trial.run(calm.asked, case.steps).values[moved[0]]
        ):
            trial.not_checked.add("a leak within the allowance, since two like runs of the candidate differ")
            _record(trial, wild, self._judge(trial, wild))
        elif moved:
            gap = float(gaps(wild.got.values[moved[0]], calm.got.values[moved[0]]).max())
            message = (
                f"other gradients for weight 0 move {moved[0]} by {gap:.2g}; in the reference they do not"
            )
            raise RunDisagreement(FailureKind.LEAK, message, calm)
        else:
            trial.record(Comparison("the other weights", case.steps, (), 0.0, 0.0, 0.0, 0.0))

    def run_both(self, trial: Trial, whole: OptimizerRun, steps: int) -> BothRuns | None:
        """Run both sides. If one refuses, plainer settings are tried; None if it refuses those too."""
        terms = self.terms(trial)
        trial.not_checked.update(terms.notes())
        if self.inner_unit:
            trial.not_checked.add(
                f"gaps below {name_of_unit(self.inner_unit)}, which the reference itself uses"
            )
        if _is_beyond(terms.candidate, whole):
            trial.inapplicable = True
            return None
        if ungrouped := terms.ungrouped(whole):
            trial.not_checked.update(
                f"{name} for each group, as a side does not keep it there" for name in ungrouped
            )
        for run in _plainer(terms.restricted(whole)):
            try:
                baseline = self._baseline(trial, whole, terms.for_reference(run), steps)
            except Rejected as error:
                refusal = f"what the reference refuses with {error}"
                continue
            got = self._answer(trial, asked := terms.for_candidate(run), steps)
            if not got.refusal:
                return BothRuns(terms, run, asked, baseline, got)
            trial.not_checked.add(refusal := f"what the candidate refuses: {got.refusal}")
        trial.not_checked.add(refusal)
        trial.inapplicable = True
        return None

    def _baseline(self, trial: Trial, whole: OptimizerRun, run: OptimizerRun, steps: int) -> RunBaseline:
        declared = Rounding.of(trial.engine.claims.precision).unit
        # In a check of float32, a weight in float64 may be given float32's arithmetic.
        least = max(declared, self.inner_unit, FLOAT64 if self.dtype == torch.float64 else FLOAT32)
        if self._last[0] is not whole:
            self._last = whole, {}
        if (key := (repr((run.settings, run.groups)), steps, least)) not in self._last[1]:
            self._last[1][key] = RunBaseline(self.reference, run, steps, least)
        return self._last[1][key]

    def _answer(self, trial: Trial, asked: OptimizerRun, steps: int) -> Answer:
        try:
            got: Answer = trial.run(asked, steps)
        except Fault as fault:
            dtypes = {weight.start.dtype for weight in asked.weights}
            if fault.kind is not FailureKind.EXCEPTION or len(dtypes) == 1:
                raise
            # Mixing dtypes is not the fault, if it takes no weight of the other dtype at all.
            foreign = tuple(weight for weight in asked.weights if weight.start.dtype != self.dtype)
            try:
                trial.run(replace(asked, weights=foreign), steps)
            except Fault:
                return Answer(refusal=f"it raises on any weight in {foreign[0].start.dtype}")
            raise
        return got

    def _judge(self, trial: Trial, both: BothRuns) -> Judgement:
        """The judgement under the smallest allowance that applies. It raises the Fault, if there is one."""
        baseline, got = both.baseline, both.got.values
        for name, expected in baseline.expected.values.items():
            if (got[name].dtype, got[name].shape) != (expected.dtype, expected.shape):
                raise RunDisagreement(FailureKind.MALFORMED, f"{name} has changed its dtype or shape", both)
        differing = {k: v for k, v in got.items() if not same_bits(v, baseline.expected.values[k])}
        digits = Judgement(baseline.digits, got, baseline.digits.judged(differing))
        is_due = digits.failing or (differing and baseline.precision > FLOAT32)
        function = _widened(trial, both) if is_due else None
        if digits.failing:
            kinds = (FailureKind.LOST_DIGITS, FailureKind.ANOTHER_FUNCTION)
            raise _fault(
                trial, both, digits, kinds[bool(function.failing)] if function else FailureKind.MISMATCH
            )
        if function and function.failing:
            raise _fault(trial, both, function, FailureKind.ANOTHER_FUNCTION)
        return function or digits


def wrecked(run: OptimizerRun) -> OptimizerRun:
    """`run` with far larger gradients of the other sign for its first weight."""
    first, *others = run.weights
    factor = _FLOAT16_WRECK if first.gradients.dtype == torch.float16 else _WRECK
    return replace(run, weights=(replace(first, gradients=first.gradients * factor), *others))


def _is_beyond(candidate: Signature, run: OptimizerRun) -> bool:
    """Whether `run` asks for something that the candidate has no way to express."""
    if not candidate.is_optax:
        return bool(run.rates and candidate.grouped) and "lr" not in candidate.grouped
    is_strided = any(
        not one.start.is_contiguous() or one.gradient_like is not None or one.state_like is not None
        for one in run.weights
    )
    is_unscheduled = bool(run.rates) and "learning_rate" not in candidate.names
    return is_strided or is_unscheduled or bool(run.groups) or any(one.missing for one in run.weights)


def _plainer(run: OptimizerRun) -> Iterator[OptimizerRun]:
    """`run`, then without each of its settings in turn, flags first, and then without any."""
    yield run
    named = {**run.settings, **{name: value for group in run.groups for name, value in group.items()}}
    flags = [name for name, value in named.items() if isinstance(value, bool)]
    singles = [[name] for name in (*flags, *(name for name in named if name not in flags))]
    for dropped in [*singles, *(names for names in (flags, list(named)) if len(names) > 1)]:
        settings, *groups = (
            {name: value for name, value in one.items() if name not in dropped}
            for one in (run.settings, *run.groups)
        )
        yield replace(run, settings=settings, groups=tuple(groups))


def _widened(trial: Trial, both: BothRuns) -> Judgement | None:
    """The float64 question, if the run is short and all of the candidate's arithmetic can be followed."""
    baseline = both.baseline
    if baseline.precision == FLOAT64 or baseline.steps > SHORT:
        return None
    ours = Answer(saw_all=False)
    if not both.terms.candidate.is_optax:
        ours = trial.run(replace(both.asked, shadowed_at=baseline.precision), baseline.steps)
    both.coarsest = ours.coarsest
    theirs = baseline.exact if ours.saw_all else None
    if not theirs or not theirs.saw_all or not math.isclose(ours.outside, theirs.outside, rel_tol=1e-12):
        trial.not_checked.update([NOT_WIDENED] * (both.run.weights[0].start.element_size() < 4))
        return None
    return Judgement(baseline.function, ours.values, baseline.function.judged(ours.values), is_wide=True)


def _fault(trial: Trial, both: BothRuns, failed: Judgement, kind: FailureKind) -> RunDisagreement:
    """It tells of the first watched step at which a weight differs."""
    allowance = failed.allowance
    exceeded = {
        one.quantity: allowance.exceeded(one.quantity, failed.got[one.quantity]) for one in failed.failing
    }
    at, name = min((int(where.nonzero()[0, 0]), name) for name, where in exceeded.items())
    got, centre, allowed = failed.got[name][at], allowance.centre[name][at], allowance.allowed(name)[at]
    gap = gaps(got, centre)
    shares = (gap / allowed).nan_to_num(0.0, math.inf)
    index = tuple((shares == shares.max()).nonzero()[0].tolist())
    step = both.baseline.watched[at]
    entry = Comparison(name, step, index, *(float(one[index]) for one in (got, centre, gap, allowed)))
    if math.isfinite(entry.got):
        wide = " with both sides in float64" * failed.is_wide
        text = (
            f"{OPENINGS.get(kind, '')}after step {step:,}, {name} differs in "
            f"{int(exceeded[name][at].sum()):,} of {got.numel():,} entries{wide}, "
            f"at worst by {entry.gap:.2g} where {entry.allowed:.2g} is allowed"
        )
    else:
        kind = FailureKind.NONFINITE
        text = f"after step {step:,}, {name} holds {entry.got}, where the reference has {entry.expected:.6g}"
    trial.record(entry)
    fault = RunDisagreement(kind, text, both, failed)
    fault.step, fault.entry, fault.weight = step, entry, list(both.got.values).index(name)
    return fault


def _require_wide_state(trial: Trial, both: BothRuns) -> None:
    """torch casts loaded state to the weights' dtype. In half precision no allowance would show that."""
    (saved, loaded), (their_saved, their_loaded) = (
        both.got.state_bytes,
        both.baseline.expected.state_bytes,
    )
    if 0 < loaded < saved:
        text = f"state is saved in {8 * saved} bits and loaded in {8 * loaded}"
        if their_loaded == their_saved > loaded:
            raise RunDisagreement(
                FailureKind.STATE_NARROWED, f"the {text}; the reference's keeps {8 * their_loaded}", both
            )
        trial.not_checked.add(f"what is lost as the candidate's {text}; the reference keeps no more")


def _record(trial: Trial, both: BothRuns, judgement: Judgement) -> None:
    """Count the case as compared if some weight is decided late in the run, or has the reference's bits."""
    allowance, watched = judgement.allowance, both.baseline.watched
    assert isinstance(allowance, RunAllowance)
    trial.not_checked.update([EXCUSED] * allowance.met_pole)
    late = len(watched) // 2 if both.baseline.steps > SHORT else 0
    worst = {excess.quantity: excess for excess in judgement.excesses}
    for name, got in both.got.values.items():
        if same_bits(got, both.baseline.expected.values[name]):
            if got[late:].isfinite().any():
                trial.record(Comparison(name, watched[-1], (), 0.0, 0.0, 0.0, 0.0))
        elif _decided_share(allowance.decided(name)[late:]) >= _LEAST_DECIDED:
            one = worst[name]
            if one.allowed < math.inf:
                trial.record(replace(one, step=watched[one.index[0]], index=one.index[1:]))


def _decided_share(decided: Tensor) -> float:
    """Of the entries that are decided at some step."""
    return float(decided.any(0).double().mean())
