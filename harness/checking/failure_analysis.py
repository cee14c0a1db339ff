"""From a failing attempt to a finding: does it recur, how small can it be, and what is the likely cause?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gateclock.checking.attempts import Attempt, attempt, gap_record
from gateclock.checking.case_files import case_record
from gateclock.checking.engine_under_test import EngineCall, Subject
from gateclock.checking.shrinking import shrink
from gateclock.engines.adapter import Unsupported
from gateclock.properties.findings import NUMERIC, Account, Cause, CauseKind, FailureKind, Fault
from gateclock.properties.model import Case, Inquiry, Property, Retry
from gateclock.properties.watched_engine import describe_error
from gateclock.report.records import Failure
from gateclock.support.errors import InputError
from gateclock.support.trees import copied, first_difference, leaves, numpy_of

STATE_KEPT = Cause(
    CauseKind.STATE_KEPT,
    "state kept between calls: the result depends on what the engine was called with before",
)
FIRST_CALL = Cause(
    CauseKind.FIRST_CALL,
    "only the first call in a process, or at a shape, is wrong: look at warm-up and autotuning runs",
)
NOT_RECURRING = Cause(
    CauseKind.NOT_RECURRING,
    "it did not recur on the same case: a race, uninitialised memory, or state kept between calls",
)
FLOAT32 = Cause(
    CauseKind.LOWER_PRECISION,
    "the engine computes in float32: its results are float32 numbers, and within float32 bounds. "
    "If that is meant, use --precision float32; if not, look for a default dtype (JAX needs jax_enable_x64)",
    "the whole run",
)
FLOAT32_SIZED = Cause(
    CauseKind.LOWER_PRECISION,
    "the gap is of the size of float32 rounding, so some value may pass through float32",
)
REFERENCE = Cause(
    CauseKind.REFERENCE,
    "the referee agrees with the engine, so the reference is at fault; please report this case",
)
_RETRIES = 3


@dataclass(frozen=True)
class _Finding:
    shown: Attempt
    cause: Cause | None = None
    before: Sequence[EngineCall] = ()
    recurs: bool = True
    trigger: str | None = None


def investigate(subject: Subject, prop: Property, found: Attempt, *, effort: float) -> Failure:
    """`effort` scales the work spent on shrinking. With none, the failure is reported as it was found."""
    finding = _examine(subject, prop, found, effort) if effort and not subject.hung else _Finding(found)
    return _failure(subject, prop, finding, ask=bool(effort))


def describe(subject: Subject, prop: Property, shown: Attempt) -> Failure:
    """The failure of the attempt `shown` as it stands, with no search for a smaller case."""
    return _failure(subject, prop, _Finding(shown), ask=True)


def _failure(subject: Subject, prop: Property, finding: _Finding, *, ask: bool) -> Failure:
    """With `ask`, the referee and the model may run more cases."""
    shown, before = finding.shown, finding.before
    account = _account(subject, prop, finding) if ask and not subject.hung else Account()
    cause = finding.cause or account.cause
    assert shown.fault
    return Failure(
        property=prop.name,
        kind=FailureKind.REFERENCE_AT_FAULT if cause is REFERENCE else shown.fault.kind,
        message=shown.fault.message,
        cause=cause.text if cause else None,
        cause_kind=cause.kind if cause else None,
        about=cause.about if cause else shown.fault.site,
        recurs=finding.recurs,
        trigger=finding.trigger,
        picture=account.picture,
        script=account.script,
        gap=gap_record(shown.mismatch) if shown.mismatch else None,
        referee=_referee_value(subject, shown) if ask else None,
        case=case_record(subject, prop, shown.case, before),
    )


def _retry(subject: Subject, prop: Property, like: Attempt) -> Retry:
    def retry(case: Case) -> Fault | Literal[False] | None:
        tried = None if subject.hung else attempt(subject, prop, case)
        if tried and tried.fault and like.fault:
            alike = tried.kind == like.kind or {tried.fault.kind, like.fault.kind}.issubset(NUMERIC)
            return tried.fault if alike else None
        return False if tried and tried.compared else None

    return retry


def _account(subject: Subject, prop: Property, finding: _Finding) -> Account:
    shown = finding.shown
    if not (subject.model.account and shown.fault):
        return Account()
    inquiry = Inquiry(
        case=shown.case,
        fault=shown.fault,
        retry=_retry(subject, prop, shown),
        wants_cause=finding.cause is None,
        earlier=[call.problem for call in finding.before],
        engine_name=subject.target.address,
        reference_name=subject.target.reference_address,
    )
    # An experiment may upset the engine or the reference, and the finding matters more than its account.
    for asked in (inquiry, replace(inquiry, wants_cause=False)):
        with suppress(Exception):
            return subject.model.account(asked)
    return Account()


def after(subject: Subject, prop: Property, case: Case, before: Sequence[EngineCall]) -> Attempt:
    """Attempt the case. If it depends on earlier calls, those are made first, in a new process."""
    if before:
        subject.close()
    for call in before:
        with suppress(Fault, Unsupported):
            subject.run(*call)
    return attempt(subject, prop, case)


def _examine(subject: Subject, prop: Property, found: Attempt, effort: float) -> _Finding:
    numeric = found.fault is not None and found.fault.kind in NUMERIC

    def fails(case: Case, before: Sequence[EngineCall] = ()) -> bool:
        subject.close()
        return not subject.hung and after(subject, prop, case, before).kind == found.kind

    if subject.model.narrow and found.fault:
        case, trigger = subject.model.narrow(_retry(subject, prop, found), found.case, found.fault)
        # In a fresh process, since it may have leaned on earlier calls, and then it would not replay.
        subject.close()
        tries = [attempt(subject, prop, case) for _ in range(2) if not subject.hung]
        if tries and all(one.fault for one in tries):
            return _Finding(tries[0], trigger=trigger)
    if not fails(found.case):
        for call in found.earlier if subject.isolated else ():
            if fails(found.case, [call]) and fails(found.case, [call]):
                return _Finding(found, STATE_KEPT, [call])
        return _Finding(found, NOT_RECURRING, found.earlier[:1], recurs=False)
    again = [
        attempt(subject, prop, found.case).kind == found.kind for _ in range(_RETRIES) if not subject.hung
    ]
    if not all(again):
        first_only = not any(again) and subject.isolated and fails(found.case)
        return _Finding(found, FIRST_CALL) if first_only else _Finding(found, NOT_RECURRING, recurs=False)
    if subject.model.narrow:
        return _Finding(found)
    if numeric and subject.isolated and _depends_on_earlier_calls(subject, found):
        return _Finding(found, STATE_KEPT)

    small = shrink(subject, prop, found, effort)
    if small is not found and subject.isolated and not fails(small.case):
        small = found  # it leaned on the calls made while shrinking, and would not replay
    if numeric and not subject.hung:
        with suppress(Fault, Unsupported, InputError):
            return _Finding(small, _numeric_cause(subject, prop, found, small))
    return _Finding(small)


def _depends_on_earlier_calls(subject: Subject, found: Attempt) -> bool:
    """For a test that makes several calls: does its last one give other bits when it is made alone?"""
    last = subject.last_call
    if last.problem is found.case.problem:
        return False
    with suppress(Fault, Unsupported):
        after_others = subject.run(*last)
        subject.close()
        alone, repeated = subject.run(*last), subject.run(*last)
        return first_difference(alone, repeated) is None and first_difference(alone, after_others) is not None
    return False


def _numeric_cause(subject: Subject, prop: Property, found: Attempt, small: Attempt) -> Cause | None:
    if subject.referee and all(
        _referee_agrees(subject, prop, small.case) and attempt(subject, prop, small.case).fault
        for _ in range(_RETRIES)  # so that an engine which fails only at times is not excused by luck
    ):
        return REFERENCE
    if subject.precision == "float64" and _holds_float32(
        subject.run(found.case.problem, found.case.steps or 1)
    ):
        loosely = attempt(subject, prop, found.case, subject.trial("float32"))
        if loosely.compared:
            return FLOAT32
    cause = _explained(subject, found, small)
    if subject.precision != "float64" or (cause and cause.settles_precision):
        return cause
    if all(_like_float32(subject, prop, one) for one in (found, small)):
        return replace(cause, text=f"{cause.text}; {FLOAT32_SIZED.text}") if cause else FLOAT32_SIZED
    return cause


def _explained(subject: Subject, found: Attempt, small: Attempt) -> Cause | None:
    if not subject.model.explain:
        return None
    try:
        cause = subject.model.explain(subject.trial(), *copied((found.case, small.case)))
    except Fault, Unsupported:
        raise
    except Exception as error:  # the finding matters more than its explanation
        cause = f"unknown, because the model's explain raised {describe_error(error)}"
    return Cause.of(cause) if cause else None


def _referee_agrees(subject: Subject, prop: Property, case: Case) -> bool:
    """A bound allows for the rounding of two runs. The referee has none, so half of it is the engine's."""
    assert subject.referee
    tried = attempt(subject, prop, case, replace(subject.trial(), reference=subject.referee))
    return tried.compared and all(comparison.ratio <= 0.5 for comparison in tried.trial.comparisons)


def _holds_float32(result: object) -> bool:
    """Whether some part of the result holds only float32 numbers, and not just round ones."""
    with np.errstate(all="ignore"):
        arrays = [array for _, leaf in leaves(result) if (array := numpy_of(leaf)).dtype.kind == "f"]
        single = [(a == a.astype(np.float32)).all() for a in arrays if (a != a.astype(np.float16)).any()]
    return 2 * sum(single) > len(single)


def _like_float32(subject: Subject, prop: Property, found: Attempt) -> bool:
    """Whether the gap is the share of float32's bound that a float32 rounding or two would take."""
    loosely = attempt(subject, prop, found.case, subject.trial("float32"))
    worst = loosely.trial.worst()
    return loosely.compared and worst is not None and 1e-5 < worst.ratio < 0.1


def _referee_value(subject: Subject, shown: Attempt) -> str | None:
    """The referee's value of the quantity that differs, if that is a part of the case's own result."""
    if not subject.referee or not shown.mismatch:
        return None
    try:
        parts = dict(leaves(subject.referee(shown.case.problem, shown.case.steps)))
    except Unsupported:
        return None
    if shown.mismatch.quantity not in parts:
        return None
    part = np.asarray(parts[shown.mismatch.quantity])
    is_curve = part.ndim == 1 and not shown.mismatch.index
    return repr(float(part[shown.mismatch.step if is_curve else shown.mismatch.index]))
