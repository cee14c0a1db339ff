"""The likely cause of a failure. A cause is named only if it accounts for all that the engine returned."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from gateclock.engines.adapter import Unsupported
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Problem, Trace
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import RISKS
from gateclock.properties.gated.bounds import Allowance, allowance
from gateclock.properties.gated.terms import GROUPS, TERMS, one_step, scaled_gaps, slope
from gateclock.properties.model import Case
from gateclock.properties.trial import Trial, norm

_DECAYS = ("lambda_q", "lambda_m", "lambda_z")
_FACTORS: dict[str, Callable[[Problem], float]] = {
    "n": lambda problem: problem.n,
    "1/n": lambda problem: 1 / problem.n,
    "1/eta": lambda problem: 1 / problem.eta,
    "eta": lambda problem: problem.eta,
    "1/p": lambda problem: 1 / problem.p,
    "1/beta": lambda problem: 1 / problem.beta,
    "1/mu": lambda problem: 1 / problem.mu,
    "mu": lambda problem: problem.mu,
    "sqrt(mu)": lambda problem: problem.mu**0.5,
    "1/sqrt(mu)": lambda problem: problem.mu**-0.5,
    "h": lambda problem: problem.h,
    "h/n": lambda problem: problem.h / problem.n,
    "n/(n - 1)": lambda problem: problem.n / max(problem.n - 1, 1),
}


@dataclass(frozen=True)
class _Probe:
    """One step of the engine."""

    problem: Problem
    got: Trace
    allowed: Allowance

    def misfit(self, guess: Trace) -> float:
        return max(
            norm(np.nan_to_num(gap, nan=math.inf)) for gap in scaled_gaps(self.got, guess, self.allowed)
        )

    @property
    def fault(self) -> float:
        return self.misfit(self.allowed.path.trace)

    def explained_by(self, guess: Trace) -> bool:
        # The allowance was sized for the true step; a far larger step rounds more, in proportion.
        return self.misfit(guess) <= min(1 + 1e-9 * self.fault, self.fault / 4) < math.inf

    def factor(self, term: str) -> tuple[float, float] | None:
        """The setting of this one dial that gives the engine's result, by Gauss-Newton, and its precision."""
        factor, steepness = 1.0, 0.0
        for _ in range(12):
            guess = one_step(self.problem, {term: factor})
            pull = np.concatenate(slope(self.problem, term, factor, guess, self.allowed))
            steepness = norm(pull)
            if not 0 < steepness < math.inf:
                return None
            change = (pull / steepness) @ np.concatenate(scaled_gaps(self.got, guess, self.allowed))
            factor += change / steepness
            if abs(change) < 0.01:
                break
        if not self.explained_by(one_step(self.problem, {term: factor})):
            return None
        return factor, 4 / steepness + 1e-9 * abs(factor - 1)


@np.errstate(all="ignore")
def explain(trial: Trial, found: Case, shrunk: Case) -> str | None:
    def probe(problem: Problem) -> _Probe:
        return _Probe(problem, trial.run(problem, 1), allowance(problem, 1, trial.rounding))

    if shifted := _shifted(trial, found):
        return shifted
    probes = [probe(found.problem), probe(shrunk.problem)]
    # In a plain problem every term matters, so only the true cause fits it.
    plain = cases.single_steps([(found.problem.n, found.problem.k, found.problem.h)], p=[found.problem.p])
    with suppress(Unsupported):
        probes.insert(0, probe(next(plain.planned(np.random.default_rng(0), 1)).problem))
    failing = [probe for probe in probes if probe.fault > 1]
    if not failing:
        return _carried_over(trial, shrunk)
    for cause, guess in _rewirings():
        with suppress(InputError):
            if all(probe.explained_by(guess(probe.problem)) for probe in failing):
                return cause
    for term in (*TERMS, *GROUPS):
        factors = [probe.factor(term) for probe in failing]
        fits = [fit for fit in factors if fit]
        if len(fits) == len(failing):
            # A probe that passes is evidence only if the same fault would have shown on it.
            spared = any(
                p.misfit(one_step(p.problem, {term: fits[0][0]})) > 2 for p in probes if p.fault <= 1
            )
            where = f", on some problems only ({_hint(shrunk.problem)})" * spared
            return f"{term} {_describe([p.problem for p in failing], fits)}{where}"
    return _located(failing, f" ({_hint(shrunk.problem)})")


def _located(failing: list[_Probe], hint: str) -> str | None:
    """With no cause that fits, the evidence may still show where to look."""
    gaps = np.array(
        [[norm(gap) for gap in scaled_gaps(p.got, p.allowed.path.trace, p.allowed)] for p in failing]
    )
    if not np.isfinite(gaps).all():
        return "an overflow or 0/0 where the true step is finite" + hint
    q, m, z, first_train, _, first_heldout, _ = (gaps > 1).any(axis=0)
    parts = {"the update of q": q, "the update of m": m, "the update of z": z}
    parts |= {"the train risk": first_train, "the held-out risk": first_heldout}
    wrong = [part for part, is_wrong in parts.items() if is_wrong]
    return f"in one step, only {' and '.join(wrong)} went wrong{hint}" if 0 < len(wrong) < 3 else None


def _hint(problem: Problem) -> str:
    sizes = f"n = {problem.n}, K = {problem.k}, h = {problem.h}, p = {problem.p}"
    return f"the smallest found has {sizes}, beta z = {problem.beta * problem.start.z:.3g}"


def _shifted(trial: Trial, case: Case) -> str | None:
    """Whether a curve is the true one, a step out of place."""
    steps = max(case.steps, 3)
    got, allowed = trial.run(case.problem, steps), allowance(case.problem, steps + 1, trial.rounding)
    for name in RISKS:
        ours, true, bound = getattr(got, name), getattr(allowed.path.trace, name), getattr(allowed, name)
        if not np.isfinite(bound).all() or (np.abs(ours - true[:-1]) <= bound[:-1]).all():
            continue
        if (np.abs(ours[1:] - true[:-2]) <= bound[:-2]).all():
            return f"{name} is one step late: entry t holds the value after t - 1 updates"
        if (np.abs(ours[:-1] - true[1:-1]) <= bound[1:-1]).all():
            return f"{name} is one step early: entry t holds the value after t + 1 updates"
    for taken, cause in ((steps - 1, "one update too few"), (steps + 1, "one update too many")):
        other = allowance(case.problem, taken, trial.rounding)
        if _state_agrees(got, other) and not _state_agrees(
            got, allowance(case.problem, steps, trial.rounding)
        ):
            return f"the final state has had {cause}"
    return None


def _state_agrees(got: Trace, allowed: Allowance) -> bool:
    true = allowed.path.trace.final
    return all(
        norm(getattr(got.final, name) - getattr(true, name)) <= getattr(allowed, name) < math.inf
        for name in "qmz"
    )


def _carried_over(trial: Trial, case: Case) -> str | None:
    got, allowed = trial.run(case.problem, case.steps), allowance(case.problem, case.steps, trial.rounding)
    outside = [
        np.abs(getattr(got, name) - getattr(allowed.path.trace, name)) > getattr(allowed, name)
        for name in RISKS
    ]
    if case.steps < 2 or not (np.any(outside) or (allowed.q < math.inf and not _state_agrees(got, allowed))):
        return None
    return (
        f"a single step is right, but {case.steps} in one call are not: "
        "something is carried from step to step, or lost at the edge of a block of steps"
    )


def _rewirings() -> Iterator[tuple[str, Callable[[Problem], Trace]]]:
    """Mistakes that no single dial imitates."""

    def swapped(one: str, other: str) -> Callable[[Problem], Trace]:
        return lambda problem: one_step(
            replace(problem, **{one: getattr(problem, other), other: getattr(problem, one)}), {}
        )

    def early(names: tuple[str, ...], old_residual: bool) -> Callable[[Problem], Trace]:
        return lambda problem: one_step(problem, {}, names, old_residual)

    def rounded(*names: str) -> Callable[[Problem], Trace]:
        return lambda problem: one_step(
            replace(problem, theta=None, **{name: np.float32(getattr(problem, name)) for name in names}), {}
        )

    def rounded_b(problem: Problem) -> Trace:
        return one_step(
            replace(problem, mu=float(np.float32(math.sqrt(problem.mu * problem.n))) ** 2 / problem.n), {}
        )

    for one, other in combinations(_DECAYS, 2):
        yield f"{one} and {other} are swapped", swapped(one, other)
    for count, old_residual in product((2, 1), (False, True)):
        for names in combinations("qmz", count):
            seen = f"the other gradients see the new {' and '.join(names)}"
            yield f"the update is not simultaneous: {seen}", early(names, old_residual)
    for name in ("eta", "beta", "mu", *_DECAYS, "phi_train", "y_train", "phi_heldout", "y_heldout"):
        yield f"{name} is rounded to float32", rounded(name)
    yield "the features are rounded to float32", rounded("phi_train", "phi_heldout")
    yield "B is rounded to float32", rounded_b


def _describe(problems: list[Problem], fits: list[tuple[float, float]]) -> str:
    def matches(value: Callable[[Problem], float]) -> bool:
        return all(
            abs(factor - value(problem)) <= within
            for problem, (factor, within) in zip(problems, fits, strict=True)
        )

    best = min(fits, key=lambda fit: fit[1])[0]
    if matches(lambda _: 0):
        return "is missing"
    if matches(lambda _: -1):
        return "has the wrong sign"
    shown = f"{best:.6g}" if abs(best - 1) > 1e-3 else f"1 {'+' if best > 1 else '-'} {abs(best - 1):.2g}"
    named = next((name for name, value in _FACTORS.items() if matches(value)), None)
    if matches(lambda _: best):
        return f"is multiplied by {shown}" + (f" (which is {named} here)" if named else "")
    return f"is multiplied by {named}" if named else f"is off by a factor that varies ({shown} in one case)"
