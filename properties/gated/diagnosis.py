"""The likely cause of a failure: what is wrong with a step, and on which problems."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gateclock.engines.adapter import Unsupported
from gateclock.models.gated.problem import Problem, Trace
from gateclock.properties.findings import Cause, CauseKind
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import RISKS
from gateclock.properties.gated.bounds import DerivedAllowance, allowance
from gateclock.properties.gated.guesses import Probe, fitting_guess
from gateclock.properties.gated.terms import scaled_gaps
from gateclock.properties.model import Case
from gateclock.properties.trial import Trial, norm
from gateclock.support.trees import first_difference

# Past this logit, a failure that goes away near the centre is put down to the sigmoid.
_FAR_LOGIT = 6.0


@np.errstate(all="ignore")
def explain(trial: Trial, found: Case, shrunk: Case) -> Cause | None:
    def probe(problem: Problem) -> Probe:
        return Probe(problem, trial.run(problem, 1), allowance(problem, 1, trial.rounding))

    if shifted := _shifted(trial, found):
        return shifted
    failing = [one for one in (probe(found.problem), probe(shrunk.problem)) if one.fault > 1]
    if not failing:
        return _carried_over(trial, shrunk)
    if impure := _impurity(failing[0], probe):
        return impure

    # In a plain problem every term matters, so only the true cause fits it.
    small = failing[-1].problem
    plain: dict[str, Probe] = {}
    for name, shape, p in (
        ("any", (5, 3, 4), 1),
        ("p", (5, 3, 4), small.p),
        ("size", (small.n, small.k, small.h), 1),
    ):
        with suppress(Unsupported):
            (case,) = cases.single_steps([shape], p=[p]).planned(np.random.default_rng(0), 1)
            plain[name] = probe(case.problem)
    trigger = next((name for name, one in plain.items() if one.fault > 1), None)
    if trigger is None and (far := _far_gate(failing[-1], probe)):
        return far
    failing += [plain[trigger]] if trigger else []

    guess = fitting_guess(failing)
    what = guess[0] if guess else _located(failing)
    # A step that passes shows a fault to be conditional only if that fault would have spoilt it.
    spared = (
        "any" in plain
        and trigger != "any"
        and (not guess or plain["any"].misfit(guess[1](plain["any"].problem)) > 2)
    )
    where = {
        "p": f"only at some p, such as {small.p}",
        "size": f"only at some sizes, such as n = {small.n}, K = {small.k}, h = {small.h} (a tile's edge?)",
    }.get(trigger or "", "only on some problems: what the shrunk case keeps may show which")
    if not spared:
        return what
    return (
        replace(what, text=f"{what.text}; {where}")
        if what
        else Cause(CauseKind.LOCATED, where, trigger or "")
    )


def _impurity(first: Probe, probe: Callable[[Problem], Probe]) -> Cause | None:
    """Whether the step depends on something that it should not."""
    problem = first.problem
    # A gross fault has a rounding of its own, which the allowance was not sized for.
    noise = 1 + 1e-3 * first.fault
    if probe(problem).misfit(first.got) > noise:
        return Cause(
            CauseKind.STATE_KEPT, "state kept between calls, or a race: two like calls give different results"
        )
    other = probe(
        replace(problem, phi_heldout=2 * problem.phi_heldout + 1, y_heldout=2 * problem.y_heldout + 1)
    )
    if any(noise < norm(gap) < math.inf for gap in scaled_gaps(other.got, first.got, first.allowed)[:3]):
        return Cause(CauseKind.LEAK, "training depends on the held-out rows")
    return None


def _far_gate(failing: Probe, probe: Callable[[Problem], Probe]) -> Cause | None:
    problem = failing.problem
    logit = problem.beta * problem.start.z
    if (
        abs(logit) < _FAR_LOGIT
        or probe(replace(problem, start=replace(problem.start, z=-1 / problem.beta))).fault > 1
    ):
        return None
    if failing.fault == math.inf:
        text = f"the sigmoid or its derivative overflows, or gives 0/0, at beta z = {logit:.3g}"
        return Cause(CauseKind.OVERFLOW, text, "the sigmoid")
    if logit > 0:
        text = f"the gate is wrong when it is far open (beta z = {logit:.3g}): a clip or a cut-off?"
        return Cause(CauseKind.CLIPPED, text)
    return Cause(
        CauseKind.LOST_TAIL,
        f"the sigmoid loses its tail: the step is right near beta z = 0 and wrong at {logit:.3g}. "
        "A tanh form, 1 - sigmoid(-x), a clip or a floor does this",
    )


def _located(failing: list[Probe]) -> Cause | None:
    """With no cause that fits, the evidence may still show where to look."""
    gaps = np.array(
        [[norm(gap) for gap in scaled_gaps(p.got, p.allowed.path.trace, p.allowed)] for p in failing]
    )
    if not np.isfinite(gaps).all():
        return Cause(CauseKind.OVERFLOW, "an overflow or 0/0 where the true step is finite")
    q, m, z, first_train, _, first_heldout, _ = gaps.max(axis=0) > 1
    parts = {"the update of q": q, "the update of m": m, "the update of z": z}
    parts |= {"the train risk": first_train, "the held-out risk": first_heldout}
    wrong = [part for part, is_wrong in parts.items() if is_wrong]
    named = " and ".join(wrong)
    return (
        Cause(CauseKind.LOCATED, f"in one step, only {named} went wrong", named)
        if 0 < len(wrong) < 3
        else None
    )


def _shifted(trial: Trial, case: Case) -> Cause | None:
    """Whether the run is the true one, a step out of place, or has not moved at all."""
    steps = max(case.steps, 3)
    got, allowed = trial.run(case.problem, steps), allowance(case.problem, steps + 1, trial.rounding)
    start = case.problem.start
    if (
        first_difference(got.final, start) is None
        and allowed.q < math.inf
        and not _state_agrees(got, allowed)
    ):
        return Cause(CauseKind.NO_UPDATE, "the engine made no update: an early stop, or a skipped step?")
    for name in RISKS:
        ours, true, bound = getattr(got, name), getattr(allowed.path.trace, name), getattr(allowed, name)
        if not np.isfinite(bound).all() or (np.abs(ours - true[:-1]) <= bound[:-1]).all():
            continue
        if (np.abs(ours[1:] - true[:-2]) <= bound[:-2]).all():
            text = f"{name} is one step late: entry t holds the value after t - 1 updates"
            return Cause(CauseKind.SHIFTED, text, name)
        if (np.abs(ours[:-1] - true[1:-1]) <= bound[1:-1]).all():
            text = f"{name} is one step early: entry t holds the value after t + 1 updates"
            return Cause(CauseKind.SHIFTED, text, name)
    for taken, cause in ((steps - 1, "one update too few"), (steps + 1, "one update too many")):
        other = allowance(case.problem, taken, trial.rounding)
        if _state_agrees(got, other) and not _state_agrees(
            got, allowance(case.problem, steps, trial.rounding)
        ):
            return Cause(CauseKind.SHIFTED, f"the final state has had {cause}", "final")
    return None


def _state_agrees(got: Trace, allowed: DerivedAllowance) -> bool:
    true = allowed.path.trace.final
    return all(
        norm(getattr(got.final, name) - getattr(true, name)) <= getattr(allowed, name) < math.inf
        for name in "qmz"
    )


def _carried_over(trial: Trial, case: Case) -> Cause | None:
    got, allowed = trial.run(case.problem, case.steps), allowance(case.problem, case.steps, trial.rounding)
    outside = [
        np.abs(getattr(got, name) - getattr(allowed.path.trace, name)) > getattr(allowed, name)
        for name in RISKS
    ]
    if case.steps < 2 or not (np.any(outside) or (allowed.q < math.inf and not _state_agrees(got, allowed))):
        return None
    return Cause(
        CauseKind.CARRIED_OVER,
        f"a single step is right, but {case.steps} in one call are not: "
        "something is carried from step to step, or lost at the edge of a block of steps",
    )
