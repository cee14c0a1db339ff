"""`run`: certify, predict, train with any engine, and compare the two clocks."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
lazy from matplotlib.figure import Figure

from gateclock.engines.adapter import Engine, Unsupported
from gateclock.engines.gated.modal import modal
from gateclock.models.gated.endpoint import Endpoint
from gateclock.models.gated.problem import Problem
from gateclock.studies.gated.chunked_training import ChunkedTrainer, EngineError, can_resume
from gateclock.studies.gated.clock_plots import clock_figure
from gateclock.studies.gated.curve_follower import Follower, Outline
from gateclock.studies.gated.predicting import Prediction, predict_labelled
from gateclock.studies.gated.run_files import LabelledProblem, RunSource, load_labelled
from gateclock.support import terminal
from gateclock.support.files import output_path
from gateclock.support.loading import forget_edited
from gateclock.support.pages import PICTURE_MARK, write_picture
lazy from gateclock.certificates.gated.step_size import certify_problem

TOLERANCE = 2  # steps: section 6 of the paper
TIMES = {"t_mem": "t_mem", "t10": "T10", "t50": "T50", "t90": "T90"}


@dataclass(frozen=True, kw_only=True)
class RunResult(terminal.Judged):
    """A prediction, and what an engine did. `observed` is None if an uncertified step size stopped it.

    `is_predictor` says that the engine is the one which made the prediction.
    """

    engine: str
    predicted: Prediction
    observed: Endpoint | None = None
    is_predictor: bool = False
    notes: tuple[str, ...] = ()
    outline: Outline | None = field(default=None, repr=False, compare=False)

    @property
    def gaps(self) -> dict[str, int | None]:
        """Each observed time less the predicted one, where both exist."""
        pairs = {key: (getattr(self.observed, key, None), getattr(self.predicted, key)) for key in TIMES}
        return {key: None if None in pair else pair[0] - pair[1] for key, pair in pairs.items()}

    @property
    def differences(self) -> list[str]:
        return [] if self.observed is None else differences(self.predicted, self.observed)

    @property
    def verdict(self) -> Literal["agrees", "differs", "inconclusive", "not-trained"]:
        if self.observed is None:
            return "not-trained"
        if self.differences:
            return "differs"
        return "inconclusive" if self.is_predictor or None in self.gaps.values() else "agrees"

    def plot(self) -> Figure:
        """The prediction, with the observed risks dashed over it."""
        title = f"{self.predicted.label} with {self.engine}: {self.verdict}"
        return clock_figure(title, self.predicted, self.predicted.outline, self.outline)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "run-result",
            "version": 1,
            "verdict": self.verdict,
            "engine": self.engine,
            "gate_verdict": self.predicted.gate_verdict,
            "tolerance": TOLERANCE,
            "gaps": self.gaps,
            "differences": self.differences,
            "notes": list(self.notes),
            "predicted": self.predicted.to_json(),
            "observed": None if self.observed is None else self.observed.to_json(),
        }

    def __str__(self) -> str:
        predicted, observed = self.predicted, self.observed
        headline = {
            "agrees": f"agrees: the same category, and each time within {TOLERANCE} steps",
            "differs": f"differs: in {', '.join(self.differences)} (the tolerance is {TOLERANCE} steps)",
            "inconclusive": "inconclusive: no difference was found, but too little was compared to agree",
            "not-trained": "not trained: only a certified run is trained, unless --no-gate is given",
        }[self.verdict]
        rows: list[list[object]] = [["category", predicted.category, observed and observed.category, ""]]
        for key, gap in self.gaps.items():
            times = (getattr(clock, key, None) for clock in (predicted, observed))
            shown = [None if time is None else f"{time:,}" for time in times]
            rows.append([TIMES[key], *shown, "" if gap is None else f"{gap:+,}" if gap else "0"])
        widths = (getattr(clock, "w", None) for clock in (predicted, observed))
        rows.append(["W", *(None if w is None else f"{w:.4f}" for w in widths), ""])
        lines = [
            headline,
            "",
            f"run        {predicted.label}, {predicted.steps:,} steps",
            f"engine     {self.engine}",
            f"step size  {predicted.gate_verdict}",
            *(f"note       {note}" for note in self.notes),
            "",
        ]
        return "\n".join([*lines, terminal.table(["", "predicted", "observed", "gap"], rows)])


def differences(predicted: Endpoint, observed: Endpoint) -> list[str]:
    """The category if it differs, and each time that is past the tolerance or exists in only one."""
    found = [] if observed.category == predicted.category else ["category"]
    for key, name in TIMES.items():
        ours, theirs = getattr(predicted, key), getattr(observed, key)
        if ours != theirs and (None in (ours, theirs) or abs(theirs - ours) > TOLERANCE):
            found.append(name)
    return found


def run(
    run: RunSource | Problem = "p1",
    /,
    engine: Engine | str = "autograd",
    *,
    no_gate: bool = False,
    out: Path | str | None = None,
    progress: bool = False,
    **overrides: Any,
) -> RunResult:
    """Certify, predict, train and compare: `run("p1", my_engine, steps=100_000)`.

    Args:
        run, overrides: As for `predict`.
        engine: A function or its name. If it fails, `EngineError` is raised from its own exception.
        no_gate: Trains even if the step size is not certified.
        out: A folder for `run.png`.
        progress: Shows a bar on stderr.

    Returns:
        The predicted and the observed clock. It is true only if they agree.
    """
    if isinstance(engine, str):
        forget_edited()
    labelled, trainer = load_labelled(run, overrides), ChunkedTrainer(engine)
    trainer.require_claims(labelled.problem)
    picture = output_path(out, "run.png", PICTURE_MARK)
    predicted = predict_labelled(labelled, progress=progress)
    if no_gate or predicted.gate_verdict == "certified":
        follower, notes = _observe(trainer, labelled, progress)
        observed = follower.endpoint()
        notes += _cautions(trainer, predicted, observed)
        result = RunResult(
            engine=trainer.name,
            predicted=predicted,
            observed=observed,
            is_predictor=trainer.engine is modal,
            notes=tuple(notes),
            outline=follower.outline,
        )
    else:
        reason = certify_problem(labelled.problem, label=labelled.label, steps=labelled.steps).reason
        result = RunResult(engine=trainer.name, predicted=predicted, notes=(reason,))
    if picture:
        write_picture(picture, result.plot())
    return result


def _observe(
    trainer: ChunkedTrainer, labelled: LabelledProblem, progress: bool
) -> tuple[Follower, list[str]]:
    # Fixed by the horizon alone, so that a run repeats to the bit and a compiled engine meets two lengths.
    size = min(max(math.ceil(labelled.steps / 50), 1000), 100_000)
    try:
        return _train(trainer, labelled, size, progress)
    except EngineError as error:
        if not (error.step and isinstance(error.__cause__, Unsupported)):
            raise
        note = f"the engine declined to resume ({error.__cause__}), so it trained the whole run in one call"
    return _train(trainer, labelled, labelled.steps, progress)[0], [note]


def _train(
    trainer: ChunkedTrainer, labelled: LabelledProblem, size: int, progress: bool
) -> tuple[Follower, list[str]]:
    _, problem, steps = labelled
    follower, y_power = Follower(problem, steps), float(problem.y_train @ problem.y_train) / problem.n
    notes: list[str] = []
    state, last = problem.start, math.nan
    with terminal.progress(f"training with {trainer.name}", steps, shown=progress) as advance:
        for done in range(0, max(steps, 1), size):
            length = min(size, steps - done)
            if can_resume(state):
                (trace,) = trainer.train([replace(problem, start=state)], length, done)
                repeated = 1 if done else 0
                follower.add(trace.train_risk[repeated:], trace.heldout_risk[repeated:])
                # Far above even float32's rounding of one state. It explains a verdict, and decides none.
                if not notes and abs(float(trace.train_risk[0]) - last) > 1e-4 * (y_power + last):
                    jump = f"from {last:.4g} to {trace.train_risk[0]:.4g} at step {done:,}"
                    notes = [f"train risk jumped {jump}, on resuming: does the engine use all of `start`?"]
                state, last = trace.final, float(trace.train_risk[-1])
            else:
                follower.add(*np.full((2, length), np.nan))
            advance(length)
    return follower, notes


def _cautions(trainer: ChunkedTrainer, predicted: Prediction, observed: Endpoint) -> list[str]:
    differs = bool(differences(predicted, observed))
    missing = [name for key, name in TIMES.items() if vars(predicted)[key] is vars(observed)[key] is None]
    cautions = {
        f"neither run has {', '.join(missing)}, so there was no step to compare": bool(missing),
        "predictions use this same engine, so agreement shows only that it resumes": trainer.engine is modal,
        "the engine declares float32, and the tolerance is meant for float64": (
            differs and trainer.claims.precision == "float32"
        ),
        "the run is not certified; if it is unstable, correct engines part through rounding alone": (
            differs and predicted.gate_verdict != "certified"
        ),
        "`gateclock check` tells a fault in the engine from rounding, and finds its cause": differs,
        "`gateclock check` tests an engine step by step, and needs no run that groks": (
            bool(missing) and not differs
        ),
    }
    return [caution for caution, applies in cautions.items() if applies]
