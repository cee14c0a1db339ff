"""Properties that hold for any model, written over its anatomy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from gateclock.properties.anatomy import HELDOUT, ROWS, STEPS, Anatomy, Values
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial
from gateclock.support.trees import first_difference, leaves, replaced, shapes


def common_properties(anatomy: Anatomy, cases: SearchStrategy[Case], examples: int = 10) -> list[Property]:
    """The properties that follow from what a model says of its parts.

    Args:
        anatomy: The parts of the model's problems and results.
        cases: The cases to draw for each property.
        examples: How many cases a check draws for each property.

    Returns:
        `repeated-calls` and `untouched`; `resuming` if the anatomy names a state; `row-order` if it names
        rows; and `heldout-invariance` if it names held-out rows.
    """
    axes = " ".join(anatomy.arrays.values()).split()
    applies = {"resuming": anatomy.state, "row-order": ROWS in axes, "heldout-invariance": HELDOUT in axes}
    plan = {"cases": cases, "examples": examples, "fuzz_weight": 0.5}
    return [common_property(name, anatomy, **plan) for name in _COMMON if applies.get(name, True)]


def common_property(name: str, anatomy: Anatomy, **plan: Any) -> Property:
    """The common property called `name`, over `anatomy`. `plan` gives the Property's other fields."""
    claim, test = _COMMON[name]
    return Property(name=name, claim=claim, test=partial(test, anatomy), **plan)


def reordered(axes: tuple[str, ...], anatomy: Anatomy, trial: Trial, case: Case) -> None:
    """The test that permuting the `axes` of `anatomy` only permutes the engine's result on `case`."""
    random, sizes = np.random.default_rng(case.seed), anatomy.sizes(case.problem)
    cycles = {axis: random.permutation(sizes[axis]) for axis in axes if sizes.get(axis, 0) > 1}
    orders = {axis: np.roll(cycle, 1)[np.argsort(cycle)] for axis, cycle in cycles.items()}  # every row moves
    if orders:
        base = trial.run(case.problem, case.steps)
        got = trial.run(replaced(case.problem, anatomy.taken(case.problem, orders)), case.steps)
        got = anatomy.taken_from_result(got, {axis: np.argsort(order) for axis, order in orders.items()})
        anatomy.compare(trial, got, base, anatomy.allowed(trial, case)(got, base), case.steps)


def _other_heldout_sets(anatomy: Anatomy, case: Case, huge: float) -> Iterator[tuple[str, Values]]:
    random, size = np.random.default_rng(case.seed), anatomy.sizes(case.problem)[HELDOUT]
    order = random.permutation(size)

    def rows(picked: Any, change: Callable[[Any], Any] = lambda array: array) -> Values:
        # Labels and masks keep their values, since others may have no meaning.
        arrays = anatomy.taken(case.problem, {HELDOUT: picked}).items()
        return {path: change(array) if array.dtype.kind == "f" else array for path, array in arrays}

    yield "appended", rows(np.append(np.arange(size), order), lambda array: 3 * array)
    yield "removed", rows(range((size + 1) // 2))
    yield "permuted", rows(order)
    yield "wrecked", rows(np.roll(np.arange(size), 1), lambda array: random.normal(1e3, 1e3, array.shape))
    yield "so large that their risk overflows", rows(range(size), lambda array: huge**0.6 * (array + 1))


def _heldout_invariance(anatomy: Anatomy, trial: Trial, case: Case) -> None:
    base, allowed = trial.run(case.problem, case.steps), anatomy.allowed(trial, case)
    for name, changes in _other_heldout_sets(anatomy, case, trial.rounding.huge):
        try:
            other = replaced(case.problem, changes)
        except ValueError:  # the model does not take these rows
            continue
        parts = dict(leaves(trial.run(other, case.steps)))
        got = replaced(base, {path: parts[path] for path in parts if path not in anatomy.heldout_outputs})
        if trial.engine.claims.deterministic:
            trial.regimes.add("bit for bit")
            bounds = {path: np.where(np.isfinite(b), 0.0, np.inf) for path, b in allowed(base, base).items()}
        else:
            bounds = dict(allowed(got, base))
        bounds = {path: bound for path, bound in bounds.items() if path not in anatomy.heldout_outputs}
        anatomy.compare(trial, got, base, bounds, case.steps, f" (with held-out rows {name})")


def _resuming(anatomy: Anatomy, trial: Trial, case: Case) -> None:
    if not (split := case.steps // 2):
        return
    whole, allowed = trial.run(case.problem, case.steps), anatomy.allowed(trial, case, split)
    curves = [path for path, axes in anatomy.outputs.items() if axes == STEPS]
    late = (b[split:] if path in curves and np.ndim(b) else b for path, b in allowed(whole, whole).items())
    if not any(np.any(bound < math.inf) for bound in late):
        return  # nothing after the split can be decided, so the state there may be anything
    first = dict(leaves(trial.run(case.problem, split)))
    if not all(np.isfinite(first[path]).all() for path in anatomy.state.values()):
        raise Fault(FailureKind.NONFINITE, f"the state is not finite after {split} steps")
    try:
        resumed = replaced(case.problem, {start: first[last] for start, last in anatomy.state.items()})
    except ValueError as error:
        raise Fault(FailureKind.CANNOT_RESUME, f"after {split} steps, {error}") from None
    second = trial.run(resumed, case.steps - split)
    parts = dict(leaves(second))
    joined = replaced(second, {path: np.append(first[path][:-1], parts[path]) for path in curves})
    anatomy.compare(trial, joined, whole, allowed(joined, whole), case.steps)


def _repeated_calls(anatomy: Anatomy, trial: Trial, case: Case) -> None:
    def agrees(problem: Any, got: Any, note: str = "") -> None:
        expected = trial.reference(problem, case.steps)
        bounds = anatomy.allowed(trial, replace(case, problem=problem))(got, expected)
        anatomy.compare(trial, got, expected, bounds, case.steps, note)

    compared = None
    for name, neighbour in anatomy.neighbours(case.problem):
        base = trial.run(case.problem, case.steps)
        if compared is None or first_difference(compared, base) is not None:
            agrees(case.problem, compared := base)
        agrees(neighbour, trial.run(neighbour, case.steps), f" (called again with {name} changed)")
        if trial.first_mismatch():
            return


def _untouched(_anatomy: Anatomy, trial: Trial, case: Case) -> None:
    # The runner raises a Fault if any call, of any property, writes to its problem or to an earlier result.
    # The call of no steps leaves other values in any buffer that the engine reuses.
    first, _, again = (trial.run(case.problem, steps) for steps in (case.steps, 0, case.steps))
    same = shapes(first) == shapes(again)
    trial.require(same, FailureKind.MALFORMED, "two like calls differ in shape", step=case.steps)


_COMMON: dict[str, tuple[str, Callable[[Anatomy, Trial, Case], None]]] = {
    "heldout-invariance": (
        "Appending, removing, permuting or wrecking held-out rows and labels leaves training unchanged.",
        _heldout_invariance,
    ),
    "resuming": ("A run split in two equals the whole.", _resuming),
    "row-order": (
        "Permuting the training and held-out rows only permutes what is kept for each row.",
        partial(reordered, (ROWS, HELDOUT)),
    ),
    "repeated-calls": (
        "A call at a shape already seen uses its own values, whichever one has changed.",
        _repeated_calls,
    ),
    "untouched": ("A call changes neither its inputs nor what earlier calls returned.", _untouched),
}
