"""What the mathematics says of an engine's own runs, with no reference to compare them with."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gateclock.models.errors import InputError
from gateclock.models.quasiregular.problem import CURVES, PARTS, Problem, State, Trace, Weights
from gateclock.properties.choices import Choices
from gateclock.properties.findings import Fault
from gateclock.properties.model import Case, Property
from gateclock.properties.quasiregular import cases
from gateclock.properties.quasiregular.agreement import compare_traces
from gateclock.properties.quasiregular.bounds import Allowance, allowance
from gateclock.properties.quasiregular.cases import CALM, RAGGED, TINY
from gateclock.properties.trial import Trial

Order = NDArray[np.int64]
_HELDOUT = "x_heldout", "y_heldout", "f_heldout", "exceptional", "interior"


def _heldout_invariance(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    random = np.random.default_rng(case.seed)
    if trial.engine.claims.deterministic:
        trial.regimes.add("bit for bit")
        size = sum(layer.size for layer in problem.start.weights)
        allowed = Allowance(np.zeros((len(CURVES), case.steps + 1)), np.zeros((len(PARTS), size)))
    else:
        allowed = allowance(problem, case.steps, trial.rounding)
    others = {
        "wrecked": {name: random.normal(30, 30, problem.h) for name in _HELDOUT[:3]},
        "regrouped": {name: np.roll(getattr(problem, name), 1) for name in _HELDOUT[3:]},
    }
    if problem.h <= TINY[1]:  # another size is another compilation for some engines, so only here
        others["doubled"] = {name: np.tile(getattr(problem, name), 2) for name in _HELDOUT}
    base = trial.run(problem, case.steps)
    for name, changes in others.items():
        got = trial.run(replace(problem, **changes), case.steps)
        compare_traces(trial, problem, got, base, allowed, ["train_risk"], f", with held-out points {name}")


def _resuming(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    if case.steps < 2:
        return
    # The pieces have lengths that other properties use too.
    first_steps = 2 if case.steps > 2 else 1
    whole, first = trial.run(problem, case.steps), trial.run(problem, first_steps)
    try:
        resumed = replace(problem, start=first.final)
    except InputError as error:
        raise Fault("cannot resume", f"after {first_steps} steps, {error}") from None
    second = trial.run(resumed, case.steps - first_steps)
    curves = {name: np.append(getattr(first, name)[:-1], getattr(second, name)) for name in CURVES}
    joined = Trace(**curves, final=second.final)
    compare_traces(trial, problem, joined, whole, allowance(problem, case.steps, trial.rounding))


def _unit_order(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    if max(problem.widths) < 2:
        return
    random = np.random.default_rng(case.seed)
    first, second = (_all_moved(width, random) for width in problem.widths)
    got = trial.run(replace(problem, start=_with_units(problem.start, first, second)), case.steps)
    back = _with_units(got.final, np.argsort(first), np.argsort(second))
    _compare_with_own_run(trial, case, replace(got, final=back))


def _row_order(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    random = np.random.default_rng(case.seed)
    train, heldout = _all_moved(problem.n, random), _all_moved(problem.h, random)
    shuffled = {name: getattr(problem, name)[train] for name in ("x_train", "y_train")}
    shuffled |= {name: getattr(problem, name)[heldout] for name in _HELDOUT}
    _compare_with_own_run(trial, case, trial.run(replace(problem, **shuffled), case.steps))


def _compare_with_own_run(trial: Trial, case: Case, got: Trace) -> None:
    allowed = allowance(case.problem, case.steps, trial.rounding)
    compare_traces(trial, case.problem, got, trial.run(case.problem, case.steps), allowed)


def _all_moved(size: int, random: np.random.Generator) -> Order:
    return np.roll(np.arange(size), random.integers(1, max(size, 2)))


def _with_units(state: State, first: Order, second: Order) -> State:
    def reordered(w: Weights) -> Weights:
        return Weights(w.w1[first], w.b1[first], w.w2[second][:, first], w.b2[second], w.w3[:, second], w.b3)

    return State(
        weights=reordered(state.weights), m=reordered(state.m), v=reordered(state.v), count=state.count
    )


def _property(name: str, claim: str, test: Callable[[Trial, Case], None], drawn: Choices) -> Property:
    return Property(
        name=name,
        claim=claim,
        test=test,
        cases=drawn.strategy(),
        examples=0,
        planned=lambda random: drawn.planned(random, 4),
        fuzz_weight=0.5,
    )


_FEW = cases.runs([(TINY, 2), (RAGGED, 1), (TINY, 2)], **CALM)
_SPLIT = cases.runs([(TINY, 2), (TINY, 4)], **CALM)

PROPERTIES = [
    _property(
        "heldout-invariance",
        "Wrecking, regrouping or adding held-out points leaves training unchanged.",
        _heldout_invariance,
        _FEW,
    ),
    _property(
        "resuming", "A run split in two equals the whole: moments and count carry over.", _resuming, _SPLIT
    ),
    _property("unit-order", "Permuting the hidden units only permutes the state.", _unit_order, _FEW),
    _property(
        "row-order", "The order of the training and held-out points changes nothing.", _row_order, _FEW
    ),
]
