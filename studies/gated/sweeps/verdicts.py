"""A sweep's word for each cell's step size. Its path is tested in float64, so none is called certified."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gateclock.certificates.gated.quick_verdict import Ends, two_point_verdicts
from gateclock.engines.gated.modal_basis import Basis, ToExamples
from gateclock.engines.gated.modal_cells import Tallied
from gateclock.models.gated.runs import Run
from gateclock.models.gated.tasks import Task

# Only a table of version 1 holds "certified", which there means the start and the fixed point alone.
CellVerdict = Literal["seems-stable", "seems-unstable", "refused", "undecided", "not-applicable", "certified"]
PASSING: tuple[CellVerdict, ...] = "seems-stable", "certified"
MEANINGS: dict[CellVerdict, str] = {
    "seems-stable": "proved at the start and the fixed point, and tested in float64 along the path",
    "seems-unstable": "eta times the sharpness passed 2 in float64, and correct trainers may then part",
    "refused": "the start or the fixed point is proved too sharp, and correct trainers may then part",
    "certified": "found by gateclock 0.1, which tested the start and the fixed point, and not the path",
}


@np.errstate(all="ignore")
def cell_verdicts(
    task: Task, runs: Sequence[Run], basis: Basis, to_examples: ToExamples, tallied: Tallied
) -> list[CellVerdict]:
    """Join the proofs at each cell's two points with the test of its path.

    Args:
        task: The data that the runs share.
        runs: The cells.
        basis: The coordinates in which they were run.
        to_examples: The map from those coordinates back to the training examples.
        tallied: How each run went.

    Returns:
        A verdict for each cell.
    """
    ends = None
    if task.theta is None or any(run.lambda_q for run in runs):  # or the fixed point has a closed form
        (q, a), root_mu = tallied.state, np.sqrt([run.mu for run in runs])
        memories = np.column_stack([to_examples(mode) for mode in np.eye(len(a))])
        rules = basis.to_rules.T @ q[: len(basis.to_rules)]
        ends = Ends(tallied.stable, rules, memories, a / root_mu, tallied.z)
    verdicts: list[CellVerdict] = []
    for proved, stable in zip(two_point_verdicts(task, runs, ends), tallied.stable, strict=True):
        if proved in ("certified", "undecided") and not stable:
            verdicts.append("seems-unstable")
        else:
            verdicts.append("seems-stable" if proved == "certified" else proved)
    return verdicts
