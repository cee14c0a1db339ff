"""One property on one case, and the running count of many."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gateclock.checking.subject import Call, Subject
from gateclock.engines.adapter import Unsupported
from gateclock.models.trees import leaves
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Comparison, Curves, Fault, Trial
from gateclock.report.records import Exhibit, Failure, Gap, PropertyResult, Series, Status

_PLOTTED_POINTS = 300
_LISTED_REASONS = 8


@dataclass(frozen=True)
class Attempt:
    case: Case
    trial: Trial
    fault: Fault | None
    mismatch: Comparison | None
    declined: str | None
    # Calls from before this attempt that may have influenced it.
    earlier: list[Call]

    @property
    def kind(self) -> str | None:
        return self.fault.kind if self.fault else None

    @property
    def passed(self) -> bool:
        return not self.fault and self.declined is None and bool(self.trial.comparisons)


def attempt(subject: Subject, prop: Property, case: Case, trial: Trial | None = None) -> Attempt:
    trial, fault, declined = trial or subject.trial(), None, None
    earlier = subject.influences(case.problem, case.steps)
    try:
        prop.test(trial, case)
    except Unsupported as reason:
        declined = str(reason)
    except Fault as raised:
        fault = raised
        subject.hung |= raised.kind == "hang"
    mismatch = None if fault else trial.first_mismatch()
    return Attempt(case, trial, _as_fault(mismatch) if mismatch else fault, mismatch, declined, earlier)


def _as_fault(found: Comparison) -> Fault:
    where = f"at step {found.step}, {found.quantity}"
    if not math.isfinite(found.got):
        return Fault("nonfinite", f"{where} is {found.got}, where {found.expected:.6g} was expected")
    return Fault("mismatch", f"{where} is off by {found.gap:.3g}, where {found.allowed:.3g} is allowed")


def gap_record(comparison: Comparison) -> Gap:
    return Gap(
        quantity=comparison.quantity,
        step=comparison.step,
        index=list(comparison.index),
        got=repr(comparison.got),
        expected=repr(comparison.expected),
        gap=comparison.gap if math.isfinite(comparison.gap) else None,
        allowed=comparison.allowed,
    )


@dataclass
class Tally:
    subject: Subject
    prop: Property
    cases: int = 0
    undecided: int = 0
    worst: Comparison | None = None
    declined: Counter[str] = field(default_factory=Counter)
    regimes: Counter[str] = field(default_factory=Counter)
    regimes_offered: set[str] = field(default_factory=set)
    sensitivity: dict[str, float] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    exhibits: dict[str, list[Curves]] = field(default_factory=dict)
    not_checked: set[str] = field(default_factory=set)
    inputs: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def add(self, tried: Attempt) -> None:
        trial, regimes = tried.trial, set(self.subject.model.regimes(tried.case))
        self.regimes_offered |= regimes
        self.not_checked |= trial.not_checked
        for _, leaf in leaves(tried.case):
            self.inputs.update(leaf.tobytes() if isinstance(leaf, np.ndarray) else repr(leaf).encode())
        if not tried.passed and not tried.fault:
            if tried.declined is None:
                self.undecided += 1
            else:
                listed = tried.declined in self.declined or len(self.declined) < _LISTED_REASONS
                self.declined[tried.declined if listed else "other reasons"] += 1
            return
        self.cases += 1
        self.regimes.update(regimes | trial.regimes)
        self.exhibits |= trial.exhibits
        self.worst = max(filter(None, [self.worst, trial.worst()]), key=lambda c: c.ratio, default=None)
        for name, value in trial.figures.items():
            if math.isfinite(value):
                self.figures[name] = max(value, self.figures.get(name, value))
        for term, least in trial.sensitivity.items():
            self.sensitivity[term] = min(least, self.sensitivity.get(term, least))

    def result(self, failure: Failure | None, status: Status | None = None) -> PropertyResult:
        if failure:
            status = "fail" if failure.blames_engine else "undecided"
        status = status or ("pass" if self.cases else "undecided")
        return PropertyResult(
            model=self.subject.model.name,
            engine=self.subject.target.label,
            name=self.prop.name,
            claim=self.prop.claim,
            status=status,
            cases=self.cases,
            undecided=self.undecided,
            declined=self.declined,
            regimes={name: self.regimes[name] for name in sorted(self.regimes_offered.union(self.regimes))},
            worst=gap_record(self.worst) if self.worst else None,
            sensitivity=self.sensitivity if status == "pass" else {},
            figures=self.figures,
            exhibits=[
                Exhibit(title=title, series=list(map(_thinned, curves)))
                for title, curves in self.exhibits.items()
            ],
            not_checked=sorted(self.not_checked),
            failure=failure,
            inputs_sha256=self.inputs.hexdigest(),
        )


def _thinned(curves: Curves) -> Series:
    """A few hundred points. Each gap is the largest of its stretch, so that thinning hides none."""
    last = len(curves.got) - 1
    steps = np.unique([*np.linspace(0, last, _PLOTTED_POINTS, dtype=int), *range(min(last, 20))])
    with np.errstate(all="ignore"):
        gaps = np.maximum.reduceat(np.abs(curves.got - curves.expected), steps)
    columns = {
        "got": curves.got[steps],
        "expected": curves.expected[steps],
        "gap": gaps,
        "allowed": curves.allowed[steps],
    }
    return Series(
        quantity=curves.quantity,
        steps=steps.tolist(),
        **{
            name: [float(f"{x:.6g}") if math.isfinite(x) else None for x in column]
            for name, column in columns.items()
        },
    )
