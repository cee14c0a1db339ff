"""The gate's verdict alone, for predictions and sweeps: float64 with a rigorous margin, at O(K) a cell.

Only a cell that the margin leaves open meets exact arithmetic.
"""

from collections.abc import Sequence

import numpy as np

from gateclock.certificates.gated.criteria import PAPER_LIMIT, STABLE_LIMIT, Verdict, verdict
from gateclock.certificates.gated.flow import resting_points
from gateclock.certificates.gated.margins import below, fixed_point_radius
from gateclock.certificates.gated.modes import Cells, Modes
from gateclock.certificates.gated.sizes import require_certifiable
from gateclock.models.arrays import Array
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task

_ENTRIES = 2**14  # modes times cells in one block, which then stays in the processor's cache


def gate_verdict(problem: Problem) -> Verdict:
    """What `certify_problem` would say."""
    if problem.gate != "learned":
        return "not-applicable"
    modes = Modes(problem)
    [(found, guess)] = _in_floats(modes, modes.cell(problem))
    return found or _exactly(problem, guess)


def gate_verdicts(task: Task, runs: Sequence[Run]) -> list[Verdict]:
    """`gate_verdict(run.problem(task))` for each of many valid runs."""
    modes = Modes(Run().problem(task))
    verdicts: list[Verdict] = ["not-applicable"] * len(runs)
    learned = [at for at, run in enumerate(runs) if run.gate == "learned"]
    size = _ENTRIES // len(modes.singular)
    for first in range(0, len(learned), size):
        block = learned[first : first + size]
        answers = _in_floats(modes, modes.cells([runs[at] for at in block]))
        for at, (found, guess) in zip(block, answers, strict=True):
            verdicts[at] = found or _exactly(runs[at].problem(task), guess)
    return verdicts


@np.errstate(all="ignore")
def _in_floats(modes: Modes, cells: Cells) -> list[tuple[Verdict | None, Array | None]]:
    """Each cell's verdict, or None if floats cannot tell; and the (q, z) where its flow ends, if followed."""
    at_start = below(modes, cells, STABLE_LIMIT)
    closed_form = (cells.lambda_q == 0) & modes.in_span
    zero_risk = cells._replace(q=cells.theta * 2**cells.p, m=0 * cells.m, z=0 * cells.z)
    at_fixed_point = below(modes, zero_risk, PAPER_LIMIT, np.where(closed_form, 0, np.inf))
    guesses: list[Array | None] = [None] * len(at_start)
    if sought := [at for at, start in enumerate(at_start) if start is not False and not closed_form[at]]:
        ends = resting_points(modes.singular, cells.only(sought))
        answers = below(modes, ends, PAPER_LIMIT, fixed_point_radius(modes, ends))
        for at, answer, guess in zip(sought, answers, modes.rule_and_gate(ends), strict=True):
            at_fixed_point[at], guesses[at] = answer, guess
    verdicts = map(verdict, at_fixed_point, at_start)
    return [(None if v == "undecided" else v, guess) for v, guess in zip(verdicts, guesses, strict=True)]


def _exactly(problem: Problem, guess: Array | None) -> Verdict:
    from gateclock.certificates.gated.sharpness import Sharpness

    try:
        require_certifiable(problem.phi_train)
    except InputError:
        return "undecided"
    sharpness = Sharpness(problem, guess)
    return verdict(sharpness.paper_criterion(problem.eta), sharpness.start_criterion(problem.eta))
