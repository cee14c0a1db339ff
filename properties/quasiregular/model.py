"""The quasiregular model, as the harness sees it."""

from collections.abc import Iterator

import numpy as np

from gateclock.engines.quasiregular import BUILT_IN
from gateclock.models.quasiregular.problem import Problem, read_trace
from gateclock.properties.model import Case, Model
from gateclock.properties.quasiregular import cases, closure
from gateclock.properties.quasiregular.agreement import ANATOMY
from gateclock.properties.quasiregular.diagnosis import explain


def _regimes(case: Case) -> Iterator[str]:
    problem: Problem = case.problem
    start = problem.start
    flags = {
        "first update": start.count == 0,
        "count > 1000": start.count > 1000,
        "starts with moments": start.m.w2.any(),
        "saturated units": abs(start.weights.w1).max() > 20,
        "a beta of 0": not problem.beta1 or not problem.beta2,
        "epsilon > 1e-4": problem.epsilon > 1e-4,
        "n > 128": problem.n > 128,
        "the paper's network": problem.widths == (128, 128),
        "no steps": case.steps == 0,
        "over 1000 steps": case.steps > 1000,
    }
    yield from (name for name, met in flags.items() if met)


_LARGEST = np.max([cases.PAPER, cases.TALL, *cases.WIDE], axis=0)

MODEL = Model(
    name="quasiregular",
    precisions=("float64", "float32"),
    problem_type=Problem,
    properties=closure.PROPERTIES,
    references=("backprop", "autograd"),
    engines=BUILT_IN,
    checked=("autograd", "backprop"),
    read_result=read_trace,
    referee="exact",
    regimes=_regimes,
    simpler=ANATOMY.simpler,
    least_steps=0,
    explain=explain,
    estimated=True,
    not_checked=(
        "the step size: no step-size certificate applies to Adam",
        "a step count past a million",
        f"the paper's network past {closure.PAPER_STEPS} epochs (a tiny one runs {closure.LONGEST:,})",
        "sizes past n = {}, h = {} and widths {} and {}, and most sizes below; fuzzing visits others".format(
            *_LARGEST
        ),
    ),
)
