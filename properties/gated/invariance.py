"""What the mathematics says of an engine's own runs, with no reference to compare them with."""

from dataclasses import replace

import numpy as np

from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.properties.common import common_property
from gateclock.properties.gated import cases
from gateclock.properties.gated.agreement import ANATOMY, compare_traces
from gateclock.properties.gated.bounds import allowance
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Trial
from gateclock.support.trees import first_difference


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
    trial.compare("final.m", memory, projected, allowed.m, step=case.steps, note=note)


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
    compare_traces(trial, trial.run(problem, case.steps), still, allowed, but=["heldout_risk"])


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
    base, got = trial.run(problem, case.steps), trial.run(rotated, case.steps)
    with np.errstate(all="ignore"):
        got = replace(got, final=replace(got.final, q=rotation @ got.final.q))
    compare_traces(trial, got, base, allowance(problem, case.steps, trial.rounding))


_FEW = cases.runs([((5, 3, 4), 2), ((33, 17, 129), 7), ((7, 2, 7), 33)])
_TALL = cases.runs(
    [((7, 2, 7), 33), ((129, 41, 65), 9), ((257, 36, 300), 4), ((515, 21, 513), 67)],
    start=["zero", "no memory"],
)
_STILL = cases.runs(cases.SHORT_RUNS, target=["in span"], start=["zero"], phase=["converged"], depth=[0.0])
_HALVES = cases.runs([((5, 3, 4), 2), ((1, 1, 1), 10), ((33, 17, 129), 7), ((4, 7, 1), 3), ((3, 3, 3), 64)])

PROPERTIES = [
    common_property("heldout-invariance", ANATOMY, **_FEW.plan(10, 6)),
    Property(
        name="span",
        claim="B m stays in the span of Phi, or of Phi and y for a target out of span.",
        test=_span,
        **_TALL.plan(13, 6),
    ),
    Property(
        name="fixed-point",
        claim="The zero-risk point stays where it is.",
        test=_fixed_point,
        **_STILL.map(_at_fixed_point).plan(19, 6),
    ),
    common_property("resuming", ANATOMY, **_HALVES.plan(16, 6)),
    common_property("row-order", ANATOMY, **_FEW.plan(10, 6)),
    Property(
        name="rule-basis",
        claim="Rotating the rule basis only rotates the rule.",
        test=_rule_basis,
        **_FEW.plan(10, 6),
    ),
]
