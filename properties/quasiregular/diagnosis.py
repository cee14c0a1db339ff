"""The likely cause of a failure: the first stage of a step that is wrong, and a mistake that fits it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gateclock.models.quasiregular.problem import CURVES, Problem
from gateclock.properties.findings import Cause, CauseKind
from gateclock.properties.model import Case
from gateclock.properties.optimizer_mistakes import AdamStep, Mistake, held_at, miswired
from gateclock.properties.quasiregular import cases, slips
from gateclock.properties.quasiregular.bounds import RUNS, allowance
from gateclock.properties.trial import Trial
from gateclock.support.arrays import Array

_COUNT_IGNORED = miswired("the bias correction ignores start.count")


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
        got, expected = (run(shrunk.problem, shrunk.steps) for run in (trial.run, trial.reference))
        gaps = np.abs(slips.packed(got.final) - slips.packed(expected.final))
        if (gaps > allowance(shrunk.problem, shrunk.steps, trial.rounding).final).any():
            text = f"one step is right, but {shrunk.steps} in one call are not: something is carried wrongly"
            return Cause(CauseKind.CARRIED_OVER, text)
    return None


def _in_one_step(trial: Trial, problem: Problem, *, name_mistake: bool) -> Cause | None:
    got, start, count = trial.run(problem, 1), slips.packed(problem.start), problem.start.count + 1
    final, true = slips.packed(got.final), slips.step(problem, start, count)
    allowed = allowance(problem, 1, trial.rounding).final
    curves, weights = np.array([getattr(got, name) for name in CURVES]).T, np.array([start[0], final[0]])
    if not (np.isfinite(final).all() and np.isfinite(curves).all()):
        return Cause(CauseKind.OVERFLOW, "an overflow or 0/0 where the true step is finite")
    if got.final.count != count:
        return _located("count", f"the count goes from {count - 1} to {got.final.count} in one step")
    wrong = [part.any() for part in np.abs(final - true) > allowed]
    if any(wrong):
        for mistake, guess in _guesses(problem, start, count) if name_mistake else ():
            # The allowance was sized for the true step; a far larger step rounds more, in proportion.
            if (np.abs(final - guess) <= allowed + 100 * trial.rounding.unit * np.abs(guess - true)).all():
                return mistake
        if wrong[1] and wrong[2]:
            return _located("gradient", "both moments are wrong, which points to the gradient")
        if wrong[1] or wrong[2]:
            moment = "first moment" if wrong[1] else "second moment"
            return _located(moment, f"the {moment} is wrong, though the other is right")
        return _located("update", "the moments are right, but the update made from them is not")
    right = np.abs(curves - slips.scores(problem, weights)) <= RUNS * slips.score_slips(
        problem, weights, trial.rounding
    )
    names = [name for name, holds in zip(CURVES, right.all(axis=0), strict=True) if not holds]
    named = " and ".join(names)
    return _located(named, f"the step is right, but the scoring of {named} is wrong") if names else None


def _located(part: str, text: str) -> Cause:
    return Cause(CauseKind.LOCATED, text, part)


def _guesses(problem: Problem, start: Array, count: int) -> Iterator[tuple[Cause, Array]]:
    yield from _mistakes(problem, start, count)
    for name in ("eta", "beta1", "beta2", "epsilon"):
        rounded = cases.changed(problem, name, np.float32(getattr(problem, name)))
        cause = Cause(CauseKind.LOWER_PRECISION, f"{name} is rounded to float32", name)
        yield cause, slips.step(rounded, start, count)


def _mistakes(problem: Problem, start: Array, count: int) -> Iterator[tuple[Cause, Array]]:
    """Each with the state that it would give."""
    beta1, beta2 = problem.beta1, problem.beta2
    weights, g = start[0], slips.gradient(problem, start[0])
    m, v = slips.moments(problem, start[1], start[2], g)
    step = AdamStep(problem.eta, beta1, beta2, problem.epsilon, count, m, v, start[1], start[2])
    for mistake, update in step.mistaken():
        # A call here makes one step, so a count of 1 shows only that it does not start from the given one.
        cause = _COUNT_IGNORED if mistake is Mistake.COUNT_STUCK else mistake.cause
        yield cause, np.array([weights - update, m, v])
    yield miswired("the moments in start are ignored"), slips.step(problem, start * [[1], [0], [0]], count)
    yield Mistake.BETAS_SWAPPED.cause, slips.step(replace(problem, beta1=beta2, beta2=beta1), start, count)
    for name, usual in (
        ("beta1", 0.9),
        ("beta2", 0.999),
        ("beta2", 0.99),
        ("epsilon", 1e-8),
        ("epsilon", 1e-7),
    ):
        yield held_at(name, usual), slips.step(cases.changed(problem, name, usual), start, count)
    for factor, words in ((0.5, "halved"), (2, "doubled"), (problem.n, "a sum, not a mean")):
        m, v = slips.moments(problem, start[1], start[2], factor * g)
        state = np.array([weights - slips.update(problem, m, v, count), m, v])
        yield miswired(f"the gradient is {words}"), state
