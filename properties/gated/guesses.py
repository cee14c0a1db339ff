"""Known mistakes, tried against single steps of the engine. One is named only if it fits every step."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from gateclock.models.gated.problem import Problem, Trace
from gateclock.properties.findings import Cause, CauseKind
from gateclock.properties.gated.bounds import DerivedAllowance
from gateclock.properties.gated.terms import GROUPS, TERMS, one_step, scaled_gaps, slope
from gateclock.properties.trial import norm
from gateclock.support.errors import InputError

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
class Probe:
    """One step of the engine."""

    problem: Problem
    got: Trace
    allowed: DerivedAllowance

    def misfit(self, guess: Trace) -> float:
        gaps = scaled_gaps(self.got, guess, self.allowed)
        return float(max(norm(np.where(np.isnan(gap), math.inf, gap)) for gap in gaps))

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
            factor += float(change) / steepness
            if abs(change) < 0.01:
                break
        if not self.explained_by(one_step(self.problem, {term: factor})):
            return None
        return factor, 4 / steepness + 1e-9 * abs(factor - 1)


def fitting_guess(failing: list[Probe]) -> tuple[Cause, Callable[[Problem], Trace]] | None:
    """A mistake that gives what the engine gave on all of these steps, and the step that it takes."""
    for kind, mistakes in ((CauseKind.MISWIRED, _rewirings()), (CauseKind.LOWER_PRECISION, _roundings())):
        for text, guess in mistakes:
            with suppress(InputError):
                if all(probe.explained_by(guess(probe.problem)) for probe in failing):
                    return Cause(kind, text, text), guess
    for term in (*TERMS, *GROUPS):
        fits = [fit for probe in failing if (fit := probe.factor(term))]
        if len(fits) == len(failing):
            missing = all(abs(factor) <= within for factor, within in fits)
            how = "is missing" if missing else _describe([probe.problem for probe in failing], fits)
            cause = Cause(CauseKind.TERM_MISSING if missing else CauseKind.TERM_SCALED, f"{term} {how}", term)
            return cause, partial(one_step, dials={term: fits[0][0]})
    return None


def _stepping(changes: Callable[[Problem], dict[str, Any]]) -> Callable[[Problem], Trace]:
    """The step of a problem with these `changes` made to its fields."""
    return lambda problem: one_step(replace(problem, **changes(problem)), {})


def _rewirings() -> Iterator[tuple[str, Callable[[Problem], Trace]]]:
    """Mistakes that no single dial imitates."""

    def swapped(one: str, other: str, problem: Problem) -> dict[str, Any]:
        return {one: getattr(problem, other), other: getattr(problem, one)}

    def without_start(name: str, problem: Problem) -> dict[str, Any]:
        return {"start": replace(problem.start, **{name: 0 * getattr(problem.start, name)})}

    yield "mu is ignored", _stepping(lambda _: {"mu": 1.0})
    yield "p is ignored", _stepping(lambda _: {"p": 1})
    for name in "qmz":
        yield f"start.{name} is ignored", _stepping(partial(without_start, name))
    for one, other in combinations(_DECAYS, 2):
        yield f"{one} and {other} are swapped", _stepping(partial(swapped, one, other))
    for count, old_residual in product((2, 1), (False, True)):
        for names in combinations("qmz", count):
            text = f"the update is not simultaneous: the other gradients see the new {' and '.join(names)}"
            yield text, partial(one_step, dials={}, early=names, old_residual=old_residual)


def _roundings() -> Iterator[tuple[str, Callable[[Problem], Trace]]]:
    """Values that pass through float32."""

    def rounded(names: list[str], problem: Problem) -> dict[str, Any]:
        return {"theta": None} | {name: np.float32(getattr(problem, name)) for name in names}

    def rounded_b(problem: Problem) -> dict[str, Any]:
        return {"mu": float(np.float32(math.sqrt(problem.mu * problem.n))) ** 2 / problem.n}

    for name in ("eta", "beta", "mu", *_DECAYS, "phi_train", "y_train", "phi_heldout", "y_heldout"):
        yield f"{name} is rounded to float32", _stepping(partial(rounded, [name]))
    yield "the features are rounded to float32", _stepping(partial(rounded, ["phi_train", "phi_heldout"]))
    yield "B is rounded to float32", _stepping(rounded_b)


def _describe(problems: list[Problem], fits: list[tuple[float, float]]) -> str:
    def matches(value: Callable[[Problem], float]) -> bool:
        return all(
            abs(factor - value(problem)) <= within
            for problem, (factor, within) in zip(problems, fits, strict=True)
        )

    best = min(fits, key=lambda fit: fit[1])[0]
    if matches(lambda _: -1):
        return "has the wrong sign"
    shown = f"{best:.6g}" if abs(best - 1) > 1e-3 else f"1 {'+' if best > 1 else '-'} {abs(best - 1):.2g}"
    named = next((name for name, value in _FACTORS.items() if matches(value)), None)
    if matches(lambda _: best):
        return f"is multiplied by {shown}" + (f" (which is {named} here)" if named else "")
    return f"is multiplied by {named}" if named else f"is off by a factor that varies ({shown} in one case)"
