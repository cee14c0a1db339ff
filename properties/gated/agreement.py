"""The parts of a gated problem and its trace, and how two traces of one run are compared."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from inspect import unwrap

import numpy as np

from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated.problem import Problem, State, Trace
from gateclock.properties.anatomy import Anatomy, Bounds
from gateclock.properties.gated.bounds import MAX_LOGIT, DerivedAllowance, allowance
from gateclock.properties.gated.cases import LONGEST_RUN, with_arrays
from gateclock.properties.trial import Trial, norm

RISKS = ("train_risk", "heldout_risk")
PAPER_TOLERANCE = 2e-10
PAPER_FIGURE = "largest gap as a share of the paper's atol = rtol = 2e-10"
_LATER_STEPS = 4
# The two longest named runs are the same problems for every engine, and cost as much as all other cases.
_remembered = lru_cache(maxsize=4)(allowance)


def bounds_of(allowed: DerivedAllowance) -> Bounds:
    """The gaps in `allowed`, by the path of each part of a trace. A curve's end where they give out."""
    state = {f"final.{name}": getattr(allowed, name) for name in "qmz"}
    return state | {name: getattr(allowed, name)[: allowed.decided_steps] for name in RISKS}


def _bounds(trial: Trial, problem: Problem, steps: int, resumed_at: int) -> Bounds:
    return bounds_of(allowance(problem, steps, trial.rounding, resumed_at=resumed_at))


ANATOMY = Anatomy(
    arrays={
        "start.m": "rows",
        "start.q": "rules",
        "phi_train": "rows rules",
        "phi_heldout": "heldout rules",
        "y_train": "rows",
        "y_heldout": "heldout",
        "theta": "rules",
    },
    settings={"p": 1}
    | dict.fromkeys(["lambda_q", "lambda_m", "lambda_z", "start.z"], 0.0)
    | dict.fromkeys(["mu", "eta", "beta"], 1.0),
    state={f"start.{name}": f"final.{name}" for name in "qmz"},
    outputs=dict.fromkeys(RISKS, "steps"),
    heldout_outputs=["heldout_risk"],
    bounds=_bounds,
    rebuild=with_arrays,
)


def compare_traces(
    trial: Trial,
    got: Trace,
    expected: Trace,
    allowed: DerivedAllowance,
    but: Sequence[str] = (),
    note: str = "",
) -> None:
    """Compare `got` with `expected` under `allowed`, leaving out the paths in `but`."""
    bounds = {path: bound for path, bound in bounds_of(allowed).items() if path not in but}
    ANATOMY.compare(trial, got, expected, bounds, len(allowed.train_risk) - 1, note)


def reference_run(trial: Trial, problem: Problem, steps: int) -> tuple[Trace, DerivedAllowance]:
    """The reference's run of `steps` updates of `problem`, and its allowance at the precision of `trial`."""
    allowed = (_remembered if steps > LONGEST_RUN[1] else allowance)(problem, steps, trial.rounding)
    # The allowance has made the reduced engine's run already.
    made = unwrap(trial.reference) is reduced
    return allowed.path.trace if made else trial.reference(problem, steps), allowed


def against_reference(
    trial: Trial, problem: Problem, steps: int, got: Trace | None = None, note: str = ""
) -> tuple[Trace, Trace, DerivedAllowance]:
    """Compare the engine's run, or `got`, with the reference's. Returns both, and the allowance."""
    got = got or trial.run(problem, steps)
    expected, allowed = reference_run(trial, problem, steps)
    compare_traces(trial, got, expected, allowed, note=note)
    return got, expected, allowed


def whole_run(trial: Trial, problem: Problem, steps: int) -> tuple[Trace, Trace, DerivedAllowance]:
    """The same, going on by single steps from later states where the dynamics amplify rounding."""
    got, expected, allowed = against_reference(trial, problem, steps)
    count, path = allowed.decided_steps, allowed.path
    if count > steps:
        trial.regimes.add("compared to its end")
        return got, expected, allowed
    trial.regimes.add("rounding amplified: later steps compared singly")
    for t in np.unique(np.linspace(count, steps, _LATER_STEPS, dtype=int)).tolist():
        state = State(q=path.q[t], m=path.a[t] @ path.memory_basis, z=float(path.z[t]))
        in_range = norm(state.q) + norm(state.m) < trial.rounding.huge**0.25
        if in_range and abs(problem.beta * state.z) <= MAX_LOGIT:
            against_reference(trial, replace(problem, start=state), 1, note=f" (going on from step {t})")
    return got, expected, allowed


def note_paper_criterion(trial: Trial, got: Trace, expected: Trace) -> None:
    pairs = [(getattr(got, name), getattr(expected, name)) for name in RISKS]
    pairs += [(getattr(got.final, name), getattr(expected.final, name)) for name in ("q", "m", "z")]
    shares = [
        np.max(np.abs(ours - theirs) / (1 + np.abs(theirs))) / PAPER_TOLERANCE for ours, theirs in pairs
    ]
    trial.figures[PAPER_FIGURE] = float(max(*shares, trial.figures.get(PAPER_FIGURE, 0.0)))
