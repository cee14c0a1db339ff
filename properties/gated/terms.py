"""One step with each of its terms on a dial. It measures sensitivity, and explains failures."""

import math
from collections.abc import Collection, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.properties.gated.bounds import DerivedAllowance
from gateclock.properties.trial import norm
from gateclock.support.arrays import Array

TERMS = (
    "the data gradient of q",
    "the data gradient of m",
    "the data gradient of z",
    "the decay of q",
    "the decay of m",
    "the decay of z",
    "the gate g",
    "the memory path (1 - g) B m",
    "the rule path g Phi q",
    "the target y",
    "the train risk",
    "the held-out risk",
)
# Dials that turn several terms at once.
GROUPS = ("every data gradient", "every decay", "each risk", "eta", "beta", "the logit in the sigmoid", "mu")
_NUDGE = 2.0**-20
_CLEAR = 1.05  # an error that only reaches the bound would cross it or not as its rounding fell


@np.errstate(all="ignore")
def one_step(
    problem: Problem, dials: Mapping[str, Any], early: Collection[str] = (), old_residual: bool = False
) -> Trace:
    """One step of `problem`, with each term multiplied by its entry in `dials`.

    The parameters in `early` move before the others' gradients are taken, with a new residual, or the old if
    `old_residual`. Dials that are columns of settings make many steps at once, and give a row for each.
    """

    def dial(name: str, group: str = "") -> Any:
        return dials.get(name, 1.0) * dials.get(group, 1.0)

    eta, beta, n = problem.eta * dial("eta"), problem.beta * dial("beta"), problem.n
    b = np.sqrt(problem.mu * dial("mu") * n)
    dot: Any = partial(np.vecdot, keepdims=any(map(np.ndim, dials.values())))

    def look(state: State, kept: Array | None = None) -> tuple[Any, Any, dict[str, Array]]:
        logit = dial("the logit in the sigmoid") * beta * state.z
        s, one_minus_s = np.exp(-np.logaddexp(0, [-logit, logit]))
        g = dial("the gate g") * s**problem.p
        rule, memory = state.q @ problem.phi_train.T, b * state.m
        paths = (
            dial("the memory path (1 - g) B m") * (1 - g) * memory + dial("the rule path g Phi q") * g * rule
        )
        r = paths - dial("the target y") * problem.y_train if kept is None else kept
        miss = g * (state.q @ problem.phi_heldout.T) - problem.y_heldout
        by_z = problem.p * beta * g * one_minus_s * dot(rule - memory, r) * (problem.gate == "learned")
        return (
            dial("the train risk", "each risk") * dot(r, r) / n,
            dial("the held-out risk", "each risk") * dot(miss, miss) / problem.h,
            {"q": g * (r @ problem.phi_train), "m": (1 - g) * b * r, "z": by_z, "residual": r},
        )

    def moved(gradient: dict[str, Array], names: Collection[str]) -> dict[str, Any]:
        return {
            name: getattr(problem.start, name)
            * (1 - eta * getattr(problem, f"lambda_{name}") * dial(f"the decay of {name}", "every decay"))
            - eta * dial(f"the data gradient of {name}", "every data gradient") * gradient[name] / n
            for name in names
            if name != "z" or problem.gate != "frozen"
        }

    train, heldout, gradient = look(problem.start)
    values = vars(problem.start) | moved(gradient, early)
    if early:
        gradient = look(State(**values), gradient["residual"] if old_residual else None)[2]
    final = State(**values | moved(gradient, set("qmz") - set(early)))
    next_train, next_heldout, _ = look(final)
    return Trace(
        train_risk=np.hstack([train, next_train]),
        heldout_risk=np.hstack([heldout, next_heldout]),
        final=final,
    )


@np.errstate(all="ignore")
def scaled_gaps(one: Trace, other: Trace, allowed: DerivedAllowance) -> list[Array]:
    """`one` less `other` in each compared quantity, in units of what is `allowed`; zero if undecided."""
    gaps = [(getattr(one.final, name) - getattr(other.final, name), getattr(allowed, name)) for name in "qmz"]
    for name in ("train_risk", "heldout_risk"):
        gap = getattr(one, name) - getattr(other, name)
        gaps += [(gap[..., t : t + 1], bound) for t, bound in enumerate(getattr(allowed, name))]
    return [np.atleast_1d(gap / bound if bound < math.inf else np.zeros_like(gap)) for gap, bound in gaps]


def slope(problem: Problem, term: str, factor: float, base: Trace, allowed: DerivedAllowance) -> list[Array]:
    """How the scaled gaps move as the term's dial turns from `factor`, where the step gives `base`."""
    nudge = _NUDGE * max(abs(factor), 1.0)
    return [gap / nudge for gap in scaled_gaps(one_step(problem, {term: factor + nudge}), base, allowed)]


@np.errstate(all="ignore")
def sensitivity(problem: Problem, got: Trace, expected: Trace, allowed: DerivedAllowance) -> dict[str, float]:
    """For each term, the least relative error that would have put some quantity out of bounds.

    The error must cross the whole allowance, and the engine's present gap too, which might oppose it.
    The slope gives its size. Near a risk of zero the slope misleads, so a size counts only once planted.
    """
    base, each = one_step(problem, {}), np.eye(len(TERMS))
    rooms = [1 + norm(gap) for gap in scaled_gaps(got, expected, allowed)]

    def crossed(errors: Array) -> Array:
        """How far a step gets past its room, for each row of `errors`, which has a column for each term."""
        stepped = one_step(problem, dict(zip(TERMS, 1 + errors.T[..., None], strict=True)))
        gaps = zip(scaled_gaps(stepped, base, allowed), rooms, strict=True)
        return np.asarray(reduce(np.maximum, [np.sqrt(np.vecdot(gap, gap)) / room for gap, room in gaps]))

    pulls = crossed(_NUDGE * each) / _NUDGE
    sizes = np.where(pulls > _CLEAR, _CLEAR / pulls, 0.0)
    over, under = np.split(crossed(np.vstack([sizes * each, -sizes * each])), 2)
    return {
        term: float(sizes[i]) for i, term in enumerate(TERMS) if sizes[i] and over[i] > 1 and under[i] > 1
    }
