"""The gated model, as the harness sees it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gateclock.engines.adapter import Unsupported
from gateclock.engines.gated import BUILT_IN
from gateclock.models.gated.problem import Problem, Trace, read_trace
from gateclock.properties.anatomy import plainer
from gateclock.properties.gated import calls, cases, closure, corners, invariance
from gateclock.properties.gated.agreement import ANATOMY
from gateclock.properties.gated.diagnosis import explain
from gateclock.properties.gated.named_runs import PROOFS
from gateclock.properties.model import Case, Model
lazy from gateclock.engines.gated.exact import exact, operations

_REFEREE_OPERATIONS = 300_000


def _referee(problem: Problem, steps: int) -> Trace:
    if operations(problem, steps) > _REFEREE_OPERATIONS:
        raise Unsupported("the case is too large to wait for the referee")
    return exact(problem, steps)


def _features(problem: Problem) -> Iterator[str]:
    if problem.theta is None:
        yield "out-of-span"
    if problem.gate != "learned":
        yield problem.gate


def _simpler(problem: Problem) -> Iterator[Problem]:
    yield from ANATOMY.simpler(problem)
    # A fault in the gate depends on the logit beta z, so these keep it, or bring it in by degrees.
    start = problem.start
    for beta in map(float, plainer(problem.beta, 1.0)):
        yield replace(problem, beta=beta, start=replace(start, z=problem.beta * start.z / beta))
    if abs(problem.beta * start.z) > 8:
        yield from (replace(problem, start=replace(start, z=share * start.z)) for share in (0.5, 0.8))


def _regimes(case: Case) -> Iterator[str]:
    problem: Problem = case.problem
    n, k, start = problem.n, problem.k, problem.start
    logit = problem.beta * start.z
    fixed = None if problem.theta is None else 2.0**problem.p * problem.theta
    if (
        fixed is not None
        and abs(logit) < 1e-3
        and np.abs(start.q - fixed).max() <= 1e-3 * np.abs(fixed).max()
    ):
        yield "phase: fixed point"
    else:
        yield "phase: " + next(
            (name for name, (low, high) in cases.PHASES.items() if low <= logit <= high), "far out"
        )
    yield "out of span" if problem.theta is None else "in span"
    yield "n < K" if n < k else "n = K" if n == k else "n > K"
    yield f"p = {problem.p}" if problem.p <= 3 else "p > 3"
    flags = {
        "n > 128": n > 128,
        "K > 32": k > 32,
        "h > 1000": problem.h > 1000,
        "lambda_q > 0": problem.lambda_q > 0,
        "starts with memory": start.m.any(),
        "no steps": case.steps == 0,
        "over 1000 steps": case.steps > 1000,
    }
    yield from (name for name, met in flags.items() if met)


_LARGEST = np.max([*cases.SHAPES, cases.LARGE_SHAPE], axis=0)

MODEL = Model(
    name="gated",
    precisions=("float64", "float32"),
    problem_type=Problem,
    properties=[*closure.PROPERTIES, *invariance.PROPERTIES, *calls.PROPERTIES],
    references=("reduced", "modal"),
    engines=BUILT_IN,
    checked=("autograd", "reduced", "modal"),
    read_result=read_trace,
    referee=_referee,
    features=_features,
    standard=("out-of-span",),
    optional=("decay-only", "frozen"),
    regimes=_regimes,
    simpler=_simpler,
    least_steps=0,
    explain=explain,
    proofs=PROOFS,
    not_checked=(
        "sizes past n = {}, K = {} and h = {}, and most sizes below; fuzzing visits others".format(*_LARGEST),
        f"runs past {cases.LONGEST_RUN[1]:,} steps, but for the named ones; p past {corners.LARGEST_POWER}; "
        f"data of a scale outside {corners.LEAST_SCALE:g} to {corners.LARGEST_SCALE:g}",
        "whether and when a run near the edge of stability overflows, on which correct engines differ",
        "held-out labels that are not Phi theta while theta is given, except that training ignores them",
    ),
)
