"""What is kept of a run, predicted or observed: its endpoint, its hash and a few points of its curves."""

import math

import numpy as np

from gateclock.models.gated.endpoint import Endpoint, Thresholds, endpoint_of
from gateclock.models.gated.problem import Problem, Trace
from gateclock.studies.gated.registry.records import RunOutcome, StoredCurves
from gateclock.support.arrays import Array
from gateclock.support.hashing import array_sha256


def outcome_of(problem: Problem, trace: Trace, thresholds: Thresholds) -> RunOutcome:
    found = endpoint_of(problem, trace, thresholds)
    steps = _telling_steps(len(trace.train_risk) - 1, found)
    return RunOutcome(
        **{name: getattr(found, name) for name in ("category", "t_mem", "t10", "t50", "t90", "w")},
        risks_sha256=array_sha256(np.stack([trace.train_risk, trace.heldout_risk])),
        curves=StoredCurves(
            steps=steps, train=_rounded(trace.train_risk[steps]), heldout=_rounded(trace.heldout_risk[steps])
        ),
    )


def _telling_steps(last: int, found: Endpoint) -> list[int]:
    """Enough to draw the run on a logarithmic axis, with more in the transition."""
    spans = [np.geomspace(1, last + 1, 50) - 1, np.linspace(0, last, 30)]
    if found.t10 is not None and found.t90 is not None:
        width = found.t90 - found.t10
        spans.append(np.linspace(found.t10 - width / 2, found.t90 + width / 2, 50))
    return sorted({round(step) for step in np.concatenate(spans).clip(0, last).tolist()})


def _rounded(risks: Array) -> list[float | None]:
    rounded = (float(f"{risk:.4g}") for risk in risks)
    return [risk if math.isfinite(risk) else None for risk in rounded]
