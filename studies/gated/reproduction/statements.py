"""Every figure and negative control of the paper's section 7. Only the paper's side is written down here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gateclock.models.gated.endpoint import PAPER, Endpoint
from gateclock.models.gated.runs import PROFILES
from gateclock.studies.gated.chunked_training import ChunkedTrainer
from gateclock.studies.gated.predicting import Prediction, predict
from gateclock.studies.gated.run_files import problem
from gateclock.studies.gated.running import RunResult, run

# Each setting, as changes to the development point.
SETTINGS: dict[str, dict[str, Any]] = {
    "development point": {},
    "gate gets decay only": {"gate": "decay-only"},
    "beta = 12": {"beta": 12},
    "lambda_m = .006": {"lambda_m": 0.006},
    "lambda_z = .06": {"lambda_z": 0.06},
    "q0 = .1": {"q0": 0.1},
    "q0 = -2": {"q0": -2},
    "lambda_z = 0": {"lambda_z": 0},
    "frozen gate": {"gate": "frozen"},
    "lambda_q = lambda_m": {"lambda_q": 0.01},
    "theta = 2": {"target_scale": 2},
}
# The paper omits the development point's settings. They were fitted to these six steps.
FITTED = {
    "development point": ((10089, 12682, 12985), 0.223),
    "gate gets decay only": ((922, 1420, 2983), 0.691),
}
NEARBY = {"beta = 12": 0.338, "lambda_m = .006": 0.323, "lambda_z = .06": 0.302, "q0 = .1": 0.263}
PAPER_TOLERANCE = 2e-10
TEACHERS = {task: {f"{task} teacher, {one}": one for one in PROFILES} for task in ("sign", "dense")}

Outcome = Literal["matches", "differs", "no-figure", "unexplained"]


@dataclass(frozen=True)
class Statement:
    """One statement of the paper beside our result. `difference` numbers the explanation of a `differs`."""

    setting: str
    role: Literal["calibration", "confirmation", "negative control", "engines", "context"]
    paper: str
    ours: str
    outcome: Outcome
    difference: int | None = None

    @property
    def remark(self) -> str:
        return f"{self.outcome} ({self.difference})" if self.difference else self.outcome


def predictions(seed: int) -> Iterator[tuple[str, Prediction]]:
    for name, keys in SETTINGS.items():
        yield name, predict("dev", **keys)
    for task, names in TEACHERS.items():
        for name, profile in names.items():
            yield name, predict(profile, task=task, task_seed=seed)


def confirm_with_autograd(predicted: Endpoint) -> RunResult:
    """Train the development point as far as its category needs, which is short of its instability."""
    tail = next(criterion.limit for criterion in predicted.criteria if criterion.name == "tail")
    return run("dev", "autograd", no_gate=True, steps=(predicted.t90 or 0) + (tail or 0))


def engine_gap(profile: str, seed: int) -> float:
    """The least atol = rtol at which the two engines agree over 1,000 steps, in state and both risks."""
    # From the registered start nothing but the memory would move, so the gate starts ajar.
    start = problem(profile, task="dense", task_seed=seed, z0=-0.05, q0=0.1)
    traces = (ChunkedTrainer(name).engine(start, 1000) for name in ("reduced", "autograd"))
    one, other = (np.hstack([t.train_risk, t.heldout_risk, t.final.q, t.final.m, t.final.z]) for t in traces)
    return float(np.max(np.abs(one - other) / (1 + np.abs(other))))


def compare(
    clocks: dict[str, Prediction], autograd: RunResult, gaps: dict[str, float]
) -> Iterator[Statement]:
    for name, (steps, w) in FITTED.items():
        clock = clocks[name]
        same = _outcome((clock.t10, clock.t50, clock.t90) == steps)
        yield Statement(name, "calibration", " / ".join(f"{t:,}" for t in steps), times(clock), same)
        yield _width(name, "calibration", clock, w, sudden=name == "development point")
    for name, w in NEARBY.items():
        yield _width(name, "confirmation", clocks[name], w, sudden=False)

    base, scaled = clocks["development point"], clocks["theta = 2"]
    changed = _outcome(scaled.t90 is not None and scaled.t90 != base.t90 and scaled.w != base.w)
    yield Statement("theta = 2", "confirmation", "time and suddenness change", _summary(scaled), changed)
    yield from _controls(clocks)

    observed = autograd.observed
    assert observed is not None  # it is trained even though it is not certified
    published = FITTED["development point"][0]
    same = _outcome(autograd.verdict == "agrees" and (observed.t10, observed.t50, observed.t90) == published)
    yield Statement("development point, autograd", "engines", "the same steps", times(observed), same)
    for profile, gap in gaps.items():
        setting, within = f"reduced and autograd, {profile}", _outcome(gap <= PAPER_TOLERANCE)
        yield Statement(setting, "engines", "within 2e-10", f"within {gap:.1e}", within)
    for name, clock in clocks.items():
        if name in TEACHERS["dense"]:
            yield Statement(name, "context", "table missing from our copy", _summary(clock), "no-figure")


def _controls(clocks: dict[str, Prediction]) -> Iterator[Statement]:
    for name in ("lambda_z = 0", "frozen gate", "lambda_q = lambda_m", "q0 = -2"):
        clock = clocks[name]
        paper = "often no 90% progress" if name == "lambda_q = lambda_m" else "no takeover"
        if name == "q0 = -2" and clock.t90 is not None:
            yield Statement(name, "negative control", paper, _summary(clock), "differs", 5)
        else:
            censored = _outcome(clock.category == "no-stable-t90")
            yield Statement(name, "negative control", paper, _summary(clock), censored)
    for name, clock in clocks.items():
        if name in TEACHERS["sign"]:
            gradual = clock.w is not None and clock.w > PAPER.max_width
            outcome = _outcome(gradual or clock.category == "no-stable-t90")
            yield Statement(name, "negative control", "gradual or censored", _summary(clock), outcome)


def _width(
    name: str, role: Literal["calibration", "confirmation"], clock: Endpoint, w: float, *, sudden: bool
) -> Statement:
    category = "genuine" if sudden else "not-sudden"
    paper, ours = f"W = {w:.3f}, {category}", f"W = {clock.w or np.nan:.4f}, {clock.category}"
    if clock.w is None or clock.category != category:
        return Statement(name, role, paper, ours, "unexplained")
    if round(clock.w, 3) != w and round(width_over_t90(clock), 3) == w:
        return Statement(name, role, paper, ours, "differs", 4)
    return Statement(name, role, paper, ours, _outcome(round(clock.w, 3) == w))


def width_over_t90(clock: Endpoint) -> float:
    """W with T90 in place of D, which is how two of the paper's figures come out."""
    return np.nan if clock.t10 is None or clock.t90 is None else (clock.t90 - clock.t10) / clock.t90


def times(clock: Any) -> str:
    return " / ".join("-" if t is None else f"{t:,}" for t in (clock.t10, clock.t50, clock.t90))


def _summary(clock: Endpoint) -> str:
    return clock.category if clock.t90 is None else f"T90 = {clock.t90:,}, W = {clock.w:.3f}"


def _outcome(matches: bool) -> Outcome:
    return "matches" if matches else "unexplained"
