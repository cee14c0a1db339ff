"""The likely cause of a failure: the first stage of a step that is wrong, and a mistake that fits it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.quasiregular.problem import CURVES, Problem, Trace
from gateclock.properties.findings import Cause, CauseKind
from gateclock.properties.model import Case
from gateclock.properties.optimizer_mistakes import AdamStep, Mistake, held_at, miswired
from gateclock.properties.quasiregular import cases
from gateclock.properties.quasiregular.agreement import ANATOMY
from gateclock.properties.quasiregular.packing import packed, unpacked
from gateclock.properties.trial import Trial
from gateclock.support.arrays import Array
from gateclock.support.trees import replaced

_COUNT_IGNORED = miswired("the bias correction ignores start.count")
_USUAL_SETTINGS = ("beta1", 0.9), ("beta2", 0.999), ("beta2", 0.99), ("epsilon", 1e-8), ("epsilon", 1e-7)


@np.errstate(all="ignore")
def explain(trial: Trial, found: Case, shrunk: Case) -> Cause | None:
    # In a plain problem every term matters, so only the true cause fits it.
    plain = next(
        cases.runs([(cases.TINY, 1)], beta1=[0.8], beta2=[0.95]).planned(np.random.default_rng(0), 1)
    )
    if cause := _in_one_step(trial, plain.problem, name_mistake=True):
        return cause
    if cause := _in_one_step(trial, shrunk.problem, name_mistake=False):
        return replace(cause, text=f"{cause.text}, on some problems only")
    if shrunk.steps > 1:
        final, true, allowed = (packed(trace.final) for trace in _traces(trial, shrunk))
        if (np.abs(final - true) > allowed).any():
            text = f"one step is right, but {shrunk.steps} in one call are not: something is carried wrongly"
            return Cause(CauseKind.CARRIED_OVER, text)
    return None


def _traces(trial: Trial, case: Case) -> tuple[Trace, Trace, Trace]:
    """The engine's run, the reference's, and the gaps allowed between them."""
    got, expected = (run(case.problem, case.steps) for run in (trial.run, trial.reference))
    return got, expected, replaced(expected, ANATOMY.allowed(trial, case)(got, expected))


def _in_one_step(trial: Trial, problem: Problem, *, name_mistake: bool) -> Cause | None:
    traces = _traces(trial, Case(problem, 1))
    got, count = traces[0], problem.start.count + 1
    final, true, allowed = (packed(trace.final) for trace in traces)
    curves, true_curves, bounds = (np.array([getattr(trace, name) for name in CURVES]) for trace in traces)
    if not (np.isfinite(final).all() and np.isfinite(curves).all()):
        return Cause(CauseKind.OVERFLOW, "an overflow or 0/0 where the true step is finite")
    if got.final.count != count:
        return _located("count", f"the count goes from {count - 1} to {got.final.count} in one step")
    wrong = [part.any() for part in np.abs(final - true) > allowed]
    if any(wrong):
        for mistake, guess in _guesses(trial, problem) if name_mistake else ():
            # The allowance was sized for the true step; a far larger step rounds more, in proportion.
            if (np.abs(final - guess) <= allowed + 100 * trial.rounding.unit * np.abs(guess - true)).all():
                return mistake
        if wrong[1] and wrong[2]:
            return _located("gradient", "both moments are wrong, which points to the gradient")
        if wrong[1] or wrong[2]:
            moment = "first moment" if wrong[1] else "second moment"
            return _located(moment, f"the {moment} is wrong, though the other is right")
        return _located("update", "the moments are right, but the update made from them is not")
    differ = (np.abs(curves - true_curves) > bounds).any(axis=1)
    names = [name for name, differs in zip(CURVES, differ, strict=True) if differs]
    named = " and ".join(names)
    return _located(named, f"the step is right, but the scoring of {named} is wrong") if names else None


def _located(part: str, text: str) -> Cause:
    return Cause(CauseKind.LOCATED, text, part)


def _guesses(trial: Trial, problem: Problem) -> Iterator[tuple[Cause, Array]]:
    """Each familiar mistake, with the packed state that it would give."""

    def stepped(**changes: Any) -> Array:
        return packed(trial.reference(replace(problem, **changes), 1).final)

    start, (_, m, v) = packed(problem.start), stepped()
    settings = {name: getattr(problem, name) for name in ("eta", "beta1", "beta2", "epsilon")}
    step = AdamStep(**settings, count=problem.start.count + 1, m=m, v=v, old_m=start[1], old_v=start[2])
    for mistake, update in step.mistaken():
        # A call here makes one step, so a count of 1 shows only that it does not start from the given one.
        cause = _COUNT_IGNORED if mistake is Mistake.COUNT_STUCK else mistake.cause
        yield cause, np.array([start[0] - update, m, v])
    zero = unpacked(problem, np.zeros_like(m))
    yield miswired("the moments in start are ignored"), stepped(start=replace(problem.start, m=zero, v=zero))
    yield Mistake.BETAS_SWAPPED.cause, stepped(beta1=problem.beta2, beta2=problem.beta1)
    for name, usual in _USUAL_SETTINGS:
        yield held_at(name, usual), stepped(**{name: usual})
    kept_m, kept_v = problem.beta1 * start[1], problem.beta2 * start[2]
    for factor, words in ((0.5, "halved"), (2, "doubled"), (problem.n, "a sum, not a mean")):
        scaled = replace(step, m=kept_m + factor * (m - kept_m), v=kept_v + factor**2 * (v - kept_v))
        yield miswired(f"the gradient is {words}"), np.array([start[0] - scaled.update(), scaled.m, scaled.v])
    for name, value in settings.items():
        cause = Cause(CauseKind.LOWER_PRECISION, f"{name} is rounded to float32", name)
        yield cause, stepped(**{name: float(np.float32(value))})
