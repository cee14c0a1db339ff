"""The step-size verdict alone, for predictions and sweeps.

The start and the fixed point are decided in float64 with a rigorous margin, at O(K) a cell. Only a cell that
the margin leaves open meets exact arithmetic.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.criteria import PAPER_LIMIT, STABLE_LIMIT, Verdict, verdict
from gateclock.certificates.gated.flow import resting_points
from gateclock.certificates.gated.margins import below, fixed_point_radius
from gateclock.certificates.gated.modes import CellColumns, Mask, Modes
from gateclock.certificates.gated.sizes import require_certifiable
from gateclock.models.gated.problem import Problem, State
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError
lazy from gateclock.certificates.gated.clock.path import PathWatch
lazy from gateclock.certificates.gated.sharpness import Sharpness

_ENTRIES = 2**14  # modes times cells in one block, which then stays in the processor's cache


class Ends(NamedTuple):
    """The last state of each of many runs, a column each. Its memory is `memories` times `m`."""

    stable: Mask
    q: Array
    memories: Array
    m: Array
    z: Array


def step_size_verdict(problem: Problem, steps: int) -> Verdict:
    """What `certify_problem` would say, without its certificate.

    Args:
        problem: The data, the settings and the start.
        steps: The horizon, through which the path is proved.

    Returns:
        The verdict of all three criteria.
    """
    if problem.gate != "learned":
        return "not-applicable"
    closed_form = problem.lambda_q == 0 and problem.theta is not None
    if closed_form and (ends := _at_both_ends(problem, problem.start)) == "refused":
        return ends
    path = PathWatch(problem, steps).finish()
    along = path.proof.criterion(problem.eta)
    if along is False:
        return "refused"
    if not closed_form:
        ends = _at_both_ends(problem, path.end or problem.start)
    return verdict(along) if ends == "certified" else ends


def _at_both_ends(problem: Problem, last: State) -> Verdict:
    """At the start, and at the fixed point that `last` leads to, which is the start or ends a stable path."""
    there = problem if last is problem.start else replace(problem, start=last)
    modes = Modes(there)
    [(found, guess)] = _in_floats(modes, modes.cell(there), start_passes=there is not problem)
    return found or _exactly(problem, guess)


def two_point_verdicts(task: Task, runs: Sequence[Run], ends: Ends | None = None) -> list[Verdict]:
    """The verdict at the start and at the fixed point alone, which says nothing of the path between them.

    Args:
        task: The data that the runs share.
        runs: Any number of valid runs.
        ends: Where they end. A stable run's fixed point is sought from there, and any other's from its start.

    Returns:
        A verdict for each run.
    """
    modes = Modes(Run().problem(task))
    verdicts: list[Verdict] = ["not-applicable"] * len(runs)
    learned = [at for at, run in enumerate(runs) if run.gate == "learned"]
    for block in map(list, batched(learned, _ENTRIES // len(modes.singular), strict=False)):
        cells = modes.cells([runs[at] for at in block])
        answers = _in_floats(modes, cells, ends and _moved(modes, cells, ends, block))
        for at, (found, guess) in zip(block, answers, strict=True):
            verdicts[at] = found or _exactly(runs[at].problem(task), guess)
    return verdicts


@np.errstate(all="ignore")
def _moved(modes: Modes, cells: CellColumns, ends: Ends, block: list[int]) -> CellColumns:
    """The cells of a block, with each stable one at its end."""
    q = np.pad(modes.rotation @ ends.q[:, block], ((0, 2), (0, 0)))
    m = modes.of_memory(ends.memories) @ ends.m[:, block]
    pairs = (q, cells.q), (m, cells.m), (ends.z[block], cells.z)
    q, m, z = (np.where(ends.stable[block], end, start) for end, start in pairs)
    return cells._replace(q=q, m=m, z=z)


@np.errstate(all="ignore")
def _in_floats(
    modes: Modes, cells: CellColumns, later: CellColumns | None = None, *, start_passes: bool = False
) -> list[tuple[Verdict | None, Array | None]]:
    """Each cell's verdict, or None if floats cannot tell; and the (q, z) where its flow ends, if followed."""
    at_start: list[bool | None] = [True] * len(cells.z) if start_passes else below(modes, cells, STABLE_LIMIT)
    closed_form = (cells.lambda_q == 0) & modes.in_span
    zero_risk = cells._replace(q=cells.theta * 2**cells.p, m=0 * cells.m, z=0 * cells.z)
    at_fixed_point = below(modes, zero_risk, PAPER_LIMIT, np.where(closed_form, 0, np.inf))
    guesses: list[Array | None] = [None] * len(at_start)
    if sought := [at for at, start in enumerate(at_start) if start is not False and not closed_form[at]]:
        ends = resting_points(modes.singular, (later or cells).only(sought))
        answers = below(modes, ends, PAPER_LIMIT, fixed_point_radius(modes, ends))
        for at, answer, guess in zip(sought, answers, modes.rule_and_gate(ends), strict=True):
            at_fixed_point[at], guesses[at] = answer, guess
    verdicts = map(verdict, at_fixed_point, at_start, strict=True)
    return [(None if v == "undecided" else v, guess) for v, guess in zip(verdicts, guesses, strict=True)]


def _exactly(problem: Problem, guess: Array | None) -> Verdict:
    try:
        require_certifiable(problem.phi_train)
    except InputError:
        return "undecided"
    sharpness = Sharpness(problem, guess)
    return verdict(sharpness.paper_criterion(problem.eta), sharpness.start_criterion(problem.eta))
