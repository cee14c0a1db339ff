"""Closure exactness: the engine computes what the reference does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from gateclock.engines.adapter import Unsupported
from gateclock.models.gated.problem import Gate, Problem, State
from gateclock.properties.gated import cases, corners, named_runs, terms
from gateclock.properties.gated.agreement import (
    ANATOMY,
    RISKS,
    against_reference,
    compare_traces,
    note_paper_criterion,
    reference_run,
    whole_run,
)
from gateclock.properties.model import Case, Property
from gateclock.properties.trial import Curves, Trial
from gateclock.support.trees import first_difference

_NAMED_STEPS = 259
_P1, _P1_STEPS = "p1 on scalar", 70_000
# Measuring sensitivity takes three steps for each term, so one case in so many is measured.
_MEASURED = 6


def _single_step(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    got, expected, allowed = against_reference(trial, problem, case.steps)
    if case.steps == 1 and case.seed % _MEASURED == 0:
        trial.sensitivity.update(terms.sensitivity(problem, got, expected, allowed))


def _whole_run(trial: Trial, case: Case) -> None:
    whole_run(trial, case.problem, case.steps)


def _against_referee(trial: Trial, case: Case) -> None:
    assert trial.referee
    trial.reference = trial.referee
    against_reference(trial, case.problem, case.steps)


def _named_run(trial: Trial, case: Case) -> None:
    labels = [
        name for name in named_runs.RUNS if not first_difference(named_runs.problem_of(name), case.problem)
    ]
    if not labels or not named_runs.is_certified(labels[0]):
        return
    try:
        got, expected, allowed = whole_run(trial, case.problem, case.steps)
    except Unsupported:
        if labels[0] == named_runs.QUICK:
            trial.not_checked.add(f"the grokking transition of {labels[0]}: declined by the engine")
        raise
    note_paper_criterion(trial, got, expected)
    if expected.heldout_risk[-1] < 0.1 * expected.heldout_risk[0]:
        trial.regimes.add("through a transition")
        trial.exhibits[labels[0]] = [
            Curves(name, getattr(got, name), getattr(expected, name), getattr(allowed, name))
            for name in RISKS
        ]


def _named_cases(_: object = None) -> list[Case]:
    lengths = [(label, _NAMED_STEPS) for label in named_runs.PROFILE_RUNS]
    lengths += [(named_runs.QUICK, named_runs.RUNS[named_runs.QUICK].steps), (_P1, _P1_STEPS)]
    return [Case(named_runs.problem_of(label), steps) for label, steps in lengths]


def _divergence(trial: Trial, case: Case) -> None:
    problem: Problem = case.problem
    # With eta lambda >= 4 for q and m, a step is x -> -M x + c with M >= 3 I and |c| below `push`, whatever
    # the gate does. So from |x| >= push the state at least doubles each step, and must leave the range.
    push = problem.eta * np.sqrt(
        (np.sum(problem.phi_train**2) / problem.n + problem.mu) * np.mean(problem.y_train**2)
    )
    start = np.linalg.norm(np.append(problem.start.q, problem.start.m))
    robust = problem.eta * min(problem.lambda_q, problem.lambda_m) >= 4 and start >= max(push, 1.0)
    if not robust or case.steps < 1031:
        return
    got = trial.run(problem, case.steps)
    state = np.concatenate([got.final.q, got.final.m, [got.final.z]])
    hidden = [
        ("train_risk", np.isfinite(got.train_risk[-1])),
        ("final state", np.isfinite(state).all()),
        ("heldout_risk", np.isnan(got.final.z) and np.isfinite(got.heldout_risk[-1])),
    ]
    for name, finite in hidden:
        message = f"the run provably diverges, yet its {name} is finite after {case.steps} steps"
        trial.require(not finite, "divergence hidden", message, step=case.steps)
    # The state has no value to compare, but the curves do until they leave the range.
    compare_traces(trial, got, *reference_run(trial, problem, case.steps), but=list(ANATOMY.state.values()))


def _diverging(case: Case) -> Case:
    problem: Problem = case.problem
    decay, start = (4 + case.seed % 5 + 0.5) / problem.eta, problem.start
    far = State(q=start.q + 1e3 * (1 + problem.eta), m=start.m, z=start.z)
    return replace(case, problem=replace(problem, lambda_q=decay, lambda_m=1.25 * decay, start=far))


def _planned_steps(random: np.random.Generator) -> Iterator[Case]:
    yield from cases.single_steps().planned(random, 450)
    yield from cases.single_steps(cases.SMALL_SHAPES).planned(random, 150)
    yield from cases.runs([((5, 3, 4), 0), ((33, 17, 129), 0)]).planned(random, 16)
    # Where q starts at zero, it shows the gate's far tail, and nothing else hides an error there.
    shut = ["gate far shut", "gate shut"]
    yield from cases.single_steps([(5, 3, 4)], start=["zero"], phase=shut, p=[1], target=["in span"]).planned(
        random, 36
    )
    for logit in (-800.0, -745.0, -710.0, 710.0, 800.0, -5e-12, 5e-12, -1e-7, 1e-7, -5e-3, 5e-3):
        for case in cases.single_steps([(5, 3, 4)]).planned(random, 2):
            start = replace(case.problem.start, z=logit / case.problem.beta)
            yield replace(case, problem=replace(case.problem, start=start))
    yield from corners.planned_steps(random)


def _planned_runs(random: np.random.Generator) -> Iterator[Case]:
    yield from cases.runs(cases.SHORT_RUNS).planned(random, 90)
    yield from cases.runs(cases.LONG_RUNS).planned(random, 15)
    # These are still moving at their last step, so that a late slip is not forgotten by a converged run.
    yield from cases.runs([cases.LONGEST_RUN], pace=[0.125]).planned(random, 1)
    # Ports often have a path of their own for a target in span, and for a start without memory.
    for target, start in (("in span", "no memory"), ("out of span", "no memory"), ("out of span", "random")):
        yield from cases.runs([cases.WIDEST_RUN], pace=[0.125], target=[target], start=[start]).planned(
            random, 1
        )
    yield corners.plateau(random)


def _ablation(gate: Gate, claim: str) -> Property:
    drawn = cases.runs([*[(shape, 1) for shape in cases.SMALL_SHAPES], *cases.SHORT_RUNS], gate=[gate])
    longest = cases.runs([cases.LONGEST_RUN], pace=[0.125], gate=[gate])
    long = cases.runs(cases.LONG_RUNS[-3:-1], gate=[gate])
    return Property(
        name=f"{gate}-gate",
        claim=claim,
        test=_whole_run,
        needs=gate,
        cases=drawn.strategy(),
        examples=6,
        planned=lambda random: [
            *drawn.planned(random, 35),
            *longest.planned(random, 1),
            *long.planned(random, 1),
        ],
        fuzz_weight=0.5,
    )


_TINY = cases.runs(
    [*[(shape, 1) for shape in cases.SMALL_SHAPES], ((5, 3, 4), 2), ((1, 1, 1), 10), ((4, 7, 1), 3)]
)
_DIVERGING = cases.runs(
    [((9, 5, 33), 1031)],
    target_scale=[1.0],
    feature_scale=[1.0],
    phase=["takeover", "gate shut", "gate open"],
).map(_diverging)

PROPERTIES = [
    Property(
        name="single-step",
        claim="From any state, one step gives the reference's state and both of its risks.",
        test=_single_step,
        cases=cases.single_steps().strategy(),
        examples=60,
        planned=_planned_steps,
        fuzz_cases=(
            cases.single_steps().strategy() | cases.runs(cases.any_size(1)).strategy() | corners.drawn_steps()
        ),
        fuzz_weight=6,
    ),
    Property(
        name="whole-run",
        claim="Whole runs give the reference's curves and last state, in span and out of it.",
        test=_whole_run,
        cases=cases.runs(cases.SHORT_RUNS).strategy(),
        planned=_planned_runs,
        fuzz_cases=(cases.runs(cases.SHORT_RUNS).strategy() | cases.runs(cases.any_size(2500)).strategy()),
        fuzz_weight=3,
    ),
    Property(
        name="named-runs",
        claim="The certified named runs agree with the reference, through a whole grokking transition.",
        test=_named_run,
        cases=st.deferred(lambda: st.sampled_from(_named_cases())),
        examples=0,
        planned=_named_cases,
        fuzz_weight=0,
    ),
    Property(
        name="referee",
        claim="Short runs agree with 50-digit arithmetic on sympy's gradient.",
        test=_against_referee,
        **_TINY.plan(34, 10, fuzz_weight=1),
    ),
    Property(
        name="divergence",
        claim="A run that provably diverges returns nonfinite values.",
        test=_divergence,
        **_DIVERGING.plan(2, fuzz_weight=0.1),
    ),
    _ablation("decay-only", "A gate that gets weight decay alone agrees with the reference."),
    _ablation("frozen", "A frozen gate agrees with the reference."),
]
