"""The gate's verdict alone, for predictions and sweeps: float64 with a rigorous margin.

Only a cell inside the margin, or one whose fixed point must first be proved, meets exact arithmetic.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gateclock.certificates.gated.criteria import PAPER_LIMIT, STABLE_LIMIT, Verdict, verdict
from gateclock.certificates.gated.flow import resting_points
from gateclock.certificates.gated.modes import EPS, Cells, Factors, Local, Modes
from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task

EXP_ERROR = 2.0**-44  # assumed of NumPy's exp and power, relatively: 256 units in the last place
_ENTRIES = 2**16  # modes times cells in one block


def gate_verdict(problem: Problem) -> Verdict:
    """What `certify_problem` would say."""
    if problem.gate != "learned":
        return "not-applicable"
    modes = Modes(problem)
    return _verdicts(modes, modes.cell(problem), lambda _: problem)[0]


def gate_verdicts(task: Task, runs: Sequence[Run]) -> list[Verdict]:
    """`gate_verdict(run.problem(task))` for each of many valid runs, at O(K) a run."""
    modes = Modes(Run().problem(task))
    verdicts: list[Verdict] = ["not-applicable"] * len(runs)
    learned = [index for index, run in enumerate(runs) if run.gate == "learned"]
    size = _ENTRIES // len(modes.singular)
    for first in range(0, len(learned), size):
        indices = learned[first : first + size]
        block = [runs[index] for index in indices]
        found = _verdicts(modes, modes.cells(block), lambda at, block=block: block[at].problem(task))  # type: ignore[misc]
        for index, answer in zip(indices, found, strict=True):
            verdicts[index] = answer
    return verdicts


@np.errstate(all="ignore")
def _verdicts(modes: Modes, cells: Cells, problem_at: Callable[[int], Problem]) -> list[Verdict]:
    at_start = _below(modes, cells, STABLE_LIMIT)
    at_fixed_point: list[bool | None] = [None] * len(at_start)
    if modes.in_span:
        closed_form = cells._replace(q=cells.theta * 2**cells.p, m=0 * cells.m, z=0 * cells.z)
        at_fixed_point = _below(modes, closed_form, PAPER_LIMIT)
    sought = np.flatnonzero(((cells.lambda_q > 0) | (not modes.in_span)) & (np.array(at_start) != False))  # noqa: E712
    ends = resting_points(modes.singular, cells.only(sought))
    guesses = {
        int(at): np.append(modes.to_rules(q), z) for at, q, z in zip(sought, ends.q.T, ends.z, strict=True)
    }
    verdicts = []
    for at, (fixed, start) in enumerate(zip(at_fixed_point, at_start, strict=True)):
        found = verdict(None if at in guesses else fixed, start)
        verdicts.append(found if found != "undecided" else _exactly(problem_at(at), guesses.get(at), start))
    return verdicts


def _below(modes: Modes, cells: Cells, limit: float) -> list[bool | None]:
    """Whether eta lambda_max is below the limit at each cell's state; None within the margin."""
    local, sigma = Local(modes.singular, cells), limit / cells.eta
    margin = _margin(modes, cells, sigma)
    usable = margin < 1e100  # so that nothing on the way to a pivot has overflowed
    below = usable & Factors(local, sigma - margin, -1).positive
    above = usable & ~Factors(local, sigma + margin, -1).positive
    return list(np.where(below, True, np.where(above, False, None)))


def _margin(modes: Modes, cells: Cells, sigma: Array) -> Array:
    """How far the eigenvalues that the float pivots speak of can be from those of the true Hessian."""
    top, count = modes.singular[0], len(modes.singular)
    q, m, y, theta = (np.linalg.norm(values, axis=0) for values in (cells.q, cells.m, cells.y, cells.theta))
    size = 1 + top * (1 + q + theta) + np.sqrt(cells.mu) * (1 + m) + y
    scale = 2 * ((1 + cells.p * cells.beta) * size) ** 2
    return np.asarray(
        8 * scale * (modes.error + (cells.p + 4) * EXP_ERROR)
        + 32 * count**2 * EPS * (scale + sigma + cells.lambda_q + cells.lambda_m + cells.lambda_z)
    )


def _exactly(problem: Problem, guess: Array | None, start: bool | None) -> Verdict:
    from gateclock.certificates.gated.sharpness import Sharpness

    sharpness = Sharpness(problem, guess)
    return verdict(sharpness.paper_criterion(problem.eta), start or sharpness.start_criterion(problem.eta))
