"""One property on one case, and the running count of many."""

import hashlib
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gateclock.checking.engine_under_test import EngineCall, Subject
from gateclock.engines.adapter import Unsupported
from gateclock.properties.findings import NUMERIC, FailureKind, Fault
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Comparison, Curves, Trial, read_numbers
from gateclock.properties.watched_engine import Declined, describe_error
from gateclock.report.pass_rule import Evidence, status_of
from gateclock.report.records import Exhibit, Failure, Gap, PropertyResult, Series, Status
from gateclock.support.encoding import require_encodable
from gateclock.support.errors import InputError
from gateclock.support.trees import copied, first_difference, hash_into, leaves

_PLOTTED_POINTS = 300
_LISTED_REASONS = 8


@dataclass(frozen=True)
class Attempt:
    case: Case
    trial: Trial
    fault: Fault | None
    mismatch: Comparison | None
    declined: Declined | None
    # Calls from before this attempt that may have influenced it.
    earlier: list[EngineCall]

    @property
    def kind(self) -> tuple[str, str] | None:
        """What two attempts share if they fail in the same way."""
        return (self.fault.kind, self.fault.site) if self.fault else None

    @property
    def compared(self) -> bool:
        """Whether something was compared, and all of it held."""
        return not self.fault and self.declined is None and bool(self.trial.comparisons)


def attempt(subject: Subject, prop: Property, case: Case, trial: Trial | None = None) -> Attempt:
    """Test `prop` of `subject` on `case`, through `trial` if given. A model's error is an InputError."""
    trial, fault, declined = trial or subject.trial(), None, None
    require_encodable(case.problem, "problem")
    earlier, kept, calls = subject.influences(case.problem, case.steps), copied(case.problem), subject.calls
    culprit = f"the property {prop.name!r} of the {subject.model.name} model"
    try:
        if _is_false(prop.test(trial, case)) and not trial.first_mismatch():
            raise Fault(prop.name, "the property's test returned False")
    except Declined as raised:
        declined = raised
    except Unsupported as reason:
        trial.not_checked.add(f"cases that the reference does not take: {reason}")
        # The test ended early, so what held until then does not make the case a compared one.
        trial.comparisons[:] = [one for one in trial.comparisons if one.ratio > 1]
    except Fault as raised:
        fault = raised
        subject.hung |= raised.kind is FailureKind.HANG
    except (Exception, SystemExit) as error:
        fault = _part_missing(subject, error) if subject.calls > calls else None
        if not fault and not trial.first_mismatch():
            what = (
                f"is at fault: {error}"
                if isinstance(error, InputError)
                else f"raised {describe_error(error)}"
            )
            raise InputError(f"{culprit} {what}") from error
    if changed := first_difference(kept, case.problem, "problem"):
        raise InputError(f"{culprit} wrote to {changed}; call the reference as trial.reference, which copies")
    if subject.calls == calls and not (fault or declined) and trial.comparisons:
        raise InputError(f"{culprit} made comparisons, but never ran the engine with trial.run")
    mismatch = trial.first_mismatch() if not fault or fault.kind in NUMERIC else None
    return Attempt(
        case, trial, fault or (_as_fault(mismatch) if mismatch else None), mismatch, declined, earlier
    )


def _is_false(returned: object) -> bool:
    """A test that ends in `return np.allclose(...)` means its answer, as Python, NumPy or torch gives it."""
    is_boolean = isinstance(returned, bool) or str(getattr(returned, "dtype", "")).endswith("bool")
    return is_boolean and not read_numbers(returned).all()


def _part_missing(subject: Subject, error: BaseException) -> Fault | None:
    """A test may have raised `error` because the engine's result is not formed as the reference's is."""
    if isinstance(error, InputError):
        return None
    call = subject.last_call
    with suppress(Exception):
        ours, theirs = (dict(leaves(run(*call))) for run in (subject.run, subject.reference))
        for path, leaf in theirs.items():
            # A reference may return more than the test asks for, and that part is not what it missed.
            if isinstance(error, KeyError) and f".{error.args[0]}." not in f".{path}.":
                continue
            name = path or "the result"
            if path not in ours:
                held = ", ".join(filter(None, list(ours)[:_LISTED_REASONS])) or "no named parts"
                what = f"has no {path}" if path else "should be one array or number"
                return Fault(FailureKind.MALFORMED, f"the result {what}; it has {held}")
            if (shape := tuple(np.shape(ours[path]))) != tuple(np.shape(leaf)):
                return Fault(FailureKind.MALFORMED, f"{name} has shape {shape}, not {tuple(np.shape(leaf))}")
    return None


def _as_fault(found: Comparison) -> Fault:
    kind, text = FailureKind.MISMATCH, f"off by {found.gap:.3g}, where {found.allowed:.3g} is allowed"
    if not math.isfinite(found.got):
        kind, text = FailureKind.NONFINITE, f"{found.got}, where {found.expected:.6g} was expected"
    elif not math.isfinite(found.expected):
        text = f"{found.got:.6g}, and was compared with {found.expected} under a finite bound"
    return Fault(kind, f"at step {found.step}, {found.quantity} is {text}")


def gap_record(comparison: Comparison) -> Gap:
    gap = comparison.gap if math.isfinite(comparison.gap) else None
    texts = {"got": repr(comparison.got), "expected": repr(comparison.expected)}
    return Gap.model_validate(vars(comparison) | texts | {"gap": gap})


@dataclass
class Tally:
    subject: Subject
    prop: Property
    evidence: Evidence = field(default_factory=Evidence)
    worst: Comparison | None = None
    declined: Counter[str] = field(default_factory=Counter)
    regimes: Counter[str] = field(default_factory=Counter)
    regimes_offered: set[str] = field(default_factory=set)
    sensitivity: dict[str, float] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    exhibits: dict[str, list[Curves]] = field(default_factory=dict)
    not_checked: set[str] = field(default_factory=set)
    inputs: hashlib._Hash = field(default_factory=hashlib.sha256)

    def __post_init__(self) -> None:
        self.evidence.optional = bool(self.prop.inapplicable_if)
        self.evidence.estimated = self.subject.model.estimated

    def add(self, tried: Attempt, saved_in: Path | str | None = None) -> None:
        """Count the attempt `tried`. If its case is a saved failure, `saved_in` is the file."""
        trial, regimes = tried.trial, set(self.subject.model.regimes(tried.case))
        self.regimes_offered |= regimes
        self.not_checked |= trial.not_checked
        hash_into(self.inputs, tried.case)
        evidence = self.evidence
        if trial.asked_for_allowances:  # nothing but the usual rule limits what these leave undecided
            evidence.estimated = 0
        if tried.declined and not tried.fault:
            self._add_declined(tried.declined, saved_in)
            return
        evidence.answered.update(self.subject.model.features(tried.case.problem))
        evidence.left_undecided.update(trial.left_undecided - trial.decided)
        if not tried.compared and not tried.fault:
            evidence.dropped += trial.dropped
            evidence.undecided += not (trial.dropped or trial.inapplicable)
            return
        evidence.cases += 1
        evidence.decided.update(trial.decided)
        self.regimes.update(regimes | trial.regimes)
        self.exhibits |= trial.exhibits
        self.worst = max(filter(None, [self.worst, trial.worst()]), key=lambda c: c.ratio, default=None)
        for name, value in trial.figures.items():
            if math.isfinite(value):
                self.figures[name] = max(value, self.figures.get(name, value))
        for term, least in trial.sensitivity.items():
            self.sensitivity[term] = min(least, self.sensitivity.get(term, least))

    def _add_declined(self, declined: Declined, saved_in: Path | str | None) -> None:
        listed = declined.reason in self.declined or len(self.declined) < _LISTED_REASONS
        self.declined[declined.reason if listed else "other reasons"] += 1
        self.evidence.declined += 1
        if not declined.declared:
            self.evidence.refused[declined.features] += 1
            self.evidence.saved_refused.update([str(saved_in)] if saved_in else [])

    def result(self, failure: Failure | None, skipped: Status | None = None) -> PropertyResult:
        """The property's record, with the `failure` found, if any. `skipped` says why it was not run."""
        status = skipped or status_of(self.evidence, failure)
        return PropertyResult(
            model=self.subject.model.name,
            engine=self.subject.target.name,
            name=self.prop.name,
            claim=self.prop.claim,
            status=status,
            cases=self.evidence.cases,
            undecided=self.evidence.undecided,
            dropped=self.evidence.dropped,
            shortfalls=[] if skipped or failure else self.evidence.shortfalls(),
            declined=self.declined,
            regimes={name: self.regimes[name] for name in sorted(self.regimes_offered.union(self.regimes))},
            worst=gap_record(self.worst) if self.worst else None,
            sensitivity=self.sensitivity if status == "pass" else {},
            figures=self.figures,
            exhibits=[
                Exhibit(title=title, series=list(map(_thinned, curves)))
                for title, curves in self.exhibits.items()
            ],
            not_checked=sorted(self.not_checked)
            + [f"{self.prop.name}: {self.prop.inapplicable_if}"] * (status == "not applicable"),
            failure=failure,
            inputs_sha256=self.inputs.hexdigest(),
        )


def _thinned(curves: Curves) -> Series:
    """A few hundred points. Each gap is the largest of its stretch, so that thinning hides none."""
    last = len(curves.got) - 1
    steps = np.unique([*np.linspace(0, last, _PLOTTED_POINTS, dtype=int), *range(min(last, 20))])
    with np.errstate(all="ignore"):
        gaps = np.maximum.reduceat(np.abs(curves.got - curves.expected), steps)
    got, expected, gap, allowed = (
        [float(f"{x:.6g}") if math.isfinite(x) else None for x in column]
        for column in (curves.got[steps], curves.expected[steps], gaps, curves.allowed[steps])
    )
    return Series(
        quantity=curves.quantity, steps=steps.tolist(), got=got, expected=expected, gap=gap, allowed=allowed
    )
