"""What the mathematics says of an engine's own runs, with no reference to compare them with."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.models.trees import first_difference
from gateclock.properties.choices import Choices
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import compare_traces
from gateclock.properties.gated.bounds import allowance
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial, infinite_if_nan, norm


def _other_heldout_sets(
    problem: Problem, huge: float, random: np.random.Generator
) -> Iterator[tuple[str, Problem]]:
    phi, y = problem.phi_heldout, problem.y_heldout
    order, kept = random.permutation(problem.h), (problem.h + 1) // 2
    sets = {
        "appended": (np.vstack([phi, 3 * phi[order]]), np.append(y, 3 * y[order])),
        "removed": (phi[:kept], y[:kept]),
        "permuted": (phi[order], y[order]),
        "wrecked": (
            1e3 * random.standard_normal(phi.shape) + 1e3,
            1e3 * random.standard_normal(problem.h) - 1e3,
        ),
        "so large that their risk overflows": (huge**0.6 * (phi + 1), np.full_like(y, -(huge**0.6))),
    }
    for name, (other_phi, other_y) in sets.items():
        yield name, replace(problem, phi_heldout=other_phi, y_heldout=other_y)


def _heldout_invariance(trial: Trial, case: Case) -> None:
    base = trial.run(case.problem, case.steps)
    allowed = allowance(case.problem, case.steps, trial.rounding)
    if trial.engine.claims.deterministic:
        trial.regimes.add("bit for bit")
        exactly = np.where(np.isfinite(allowed.train_risk), 0.0, np.inf)
        state = 0.0 if allowed.q < math.inf else math.inf
        allowed = replace(allowed, train_risk=exactly, q=state, m=state, z=state)
    for name, other in _other_heldout_sets(
        case.problem, trial.rounding.huge, np.random.default_rng(case.seed)
    ):
        got = trial.run(other, case.steps)
        compare_traces(trial, got, base, allowed, ("train_risk",), f" (with held-out rows {name})")


def _span(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    columns = problem.phi_train
    if problem.theta is None:
        columns = np.column_stack([columns, problem.y_train])
    # With few rows every vector is in the span, and the claim would be empty.
    if problem.n < 2 * columns.shape[1] or problem.start.m.any() or not case.steps:
        return
    basis = np.linalg.qr(columns).Q
    memory = trial.run(problem, case.steps).final.m
    allowed = allowance(problem, case.steps, trial.rounding)
    with np.errstate(all="ignore"):
        projected = basis @ (basis.T @ memory)
    note = " (against its projection on the span)"
    trial.compare("final.m", memory, projected, infinite_if_nan(allowed.m), step=case.steps, note=note)


def _at_fixed_point(case: Case) -> Case:
    problem: Problem = case.problem
    assert problem.theta is not None
    start = State(q=2.0**problem.p * problem.theta, m=np.zeros(problem.n), z=0.0)
    return replace(case, problem=replace(problem, lambda_q=0.0, start=start))


def _fixed_point(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    if problem.theta is None or not case.steps or first_difference(problem, _at_fixed_point(case).problem):
        return
    zeros = np.zeros(case.steps + 1)
    still = Trace(train_risk=zeros, heldout_risk=zeros, final=problem.start)
    allowed = allowance(problem, case.steps, trial.rounding)
    compare_traces(trial, trial.run(problem, case.steps), still, allowed, ("train_risk",))


def _resuming(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    first_steps = case.steps // 2
    allowed = allowance(problem, case.steps, trial.rounding, resumed_at=first_steps)
    if not first_steps or allowed.decided_steps <= first_steps:
        return
    whole, first = trial.run(problem, case.steps), trial.run(problem, first_steps)
    finite = math.isfinite(norm(first.final.q) + norm(first.final.m) + first.final.z)
    if not finite:
        raise Fault(FailureKind.NONFINITE, f"the state is not finite after {first_steps} steps")
    second = trial.run(replace(problem, start=first.final), case.steps - first_steps)
    joined = Trace(
        train_risk=np.append(first.train_risk[:-1], second.train_risk),
        heldout_risk=np.append(first.heldout_risk[:-1], second.heldout_risk),
        final=second.final,
    )
    compare_traces(trial, joined, whole, allowed)


def _row_order(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    if problem.n < 2:
        return
    cycle = np.random.default_rng(case.seed).permutation(problem.n)
    order = np.roll(cycle, 1)[np.argsort(cycle)]  # every row moves
    start = replace(problem.start, m=problem.start.m[order])
    shuffled = replace(
        problem, phi_train=problem.phi_train[order], y_train=problem.y_train[order], start=start
    )
    _compare_transformed(trial, case, shuffled, lambda final: replace(final, m=final.m[np.argsort(order)]))


def _rule_basis(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    if problem.k < 2:
        return
    rotation = np.linalg.qr(np.random.default_rng(case.seed).standard_normal((problem.k, problem.k))).Q
    phi, theta = problem.phi_train @ rotation, None if problem.theta is None else problem.theta @ rotation
    rotated = replace(
        problem,
        phi_train=phi,
        y_train=problem.y_train if theta is None else phi @ theta,
        phi_heldout=problem.phi_heldout @ rotation,
        theta=theta,
        start=replace(problem.start, q=problem.start.q @ rotation),
    )
    _compare_transformed(trial, case, rotated, lambda final: replace(final, q=rotation @ final.q))


def _compare_transformed(trial: Trial, case: Case, other: Problem, back: Callable[[State], State]) -> None:
    base, got = trial.run(case.problem, case.steps), trial.run(other, case.steps)
    with np.errstate(all="ignore"):
        got = replace(got, final=back(got.final))
    compare_traces(trial, got, base, allowance(case.problem, case.steps, trial.rounding))


def _property(
    name: str, claim: str, test: Callable[[Trial, Case], None], drawn: Choices, count: int
) -> Property:
    return Property(
        name=name,
        claim=claim,
        test=test,
        cases=drawn.strategy(),
        examples=6,
        planned=lambda random: drawn.planned(random, count),
        fuzz_weight=0.5,
    )


_FEW = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 7), ((7, 2, 7), 33)])
_TALL = cases.runs(
    [((7, 2, 7), 33), ((129, 41, 65), 9), ((257, 36, 300), 4), ((515, 21, 513), 67)],
    start=["zero", "no memory"],
)
_STILL = cases.runs(cases.SHORT_RUNS, target=["in span"], start=["zero"], phase=["converged"], depth=[0.0])
_HALVES = cases.runs([((5, 3, 4), 2), ((1, 1, 1), 10), ((33, 17, 129), 7), ((4, 7, 1), 3), ((3, 3, 3), 64)])

PROPERTIES = [
    _property(
        "heldout-invariance",
        "Appending, removing, permuting or wrecking held-out rows and labels leaves training unchanged.",
        _heldout_invariance,
        _FEW,
        10,
    ),
    _property(
        "span", "B m stays in the span of Phi, or of Phi and y for a target out of span.", _span, _TALL, 13
    ),
    _property(
        "fixed-point", "The zero-risk point stays where it is.", _fixed_point, _STILL.map(_at_fixed_point), 19
    ),
    _property("resuming", "A run split in two equals the whole.", _resuming, _HALVES, 16),
    _property("row-order", "Permuting the training rows only permutes the memory.", _row_order, _FEW, 10),
    _property("rule-basis", "Rotating the rule basis only rotates the rule.", _rule_basis, _FEW, 10),
]
