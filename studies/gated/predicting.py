"""`predict`: the exact clock of a run, with its step size's verdict and the approximate clock."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from gateclock.certificates.gated.criteria import Verdict
from gateclock.certificates.gated.quick_verdict import step_size_verdict
from gateclock.models.gated.endpoint import Endpoint
from gateclock.models.gated.problem import Problem
from gateclock.studies.gated.clock_plots import clock_figure
from gateclock.studies.gated.curve_follower import Outline, follow_modal
from gateclock.studies.gated.run_files import LabelledProblem, RunSource, load_labelled
from gateclock.studies.gated.slow_clock import ApproximateClock, approximate_clock
from gateclock.support import terminal
from gateclock.support.files import output_path, write_text
from gateclock.support.pages import PICTURE_MARK, write_picture
lazy from gateclock.studies.gated.state_table import state_table  # which loads polars, and that is slow

_VERDICT_NOTES = {
    "certified": "",
    "refused": " (the run may turn unstable, and correct trainers then part; `gateclock certify` says why)",
    "undecided": " (`gateclock certify` says why)",
    "not-applicable": " (an ablated gate is not gradient descent on the objective)",
}
_LONG_WORK = 2e10  # in steps times (K + 16)^2: about a second


@dataclass(frozen=True, kw_only=True)
class Prediction(Endpoint, terminal.Printable):
    """The endpoint of the exact recurrence in float64."""

    label: str
    steps: int
    gate_verdict: Verdict
    approximate: ApproximateClock
    outline: Outline = field(repr=False, compare=False)

    def plot(self) -> Figure:
        """Both risks, the gate and the events."""
        return clock_figure(f"{self.label}: {self.category}", self, self.outline)

    def to_json(self) -> dict[str, Any]:
        clock = super().to_json()
        head = {"kind": "prediction", "version": 1, "run": self.label, "steps": self.steps}
        return head | clock | {"gate_verdict": self.gate_verdict, "approximate": self.approximate.to_json()}

    def __str__(self) -> str:
        clock, *criteria = super().__str__().splitlines()
        events = {"train relapse": self.train_relapse, "test relapse": self.test_relapse}
        events["nonfinite risk"] = self.nonfinite
        lines = [
            clock,
            "",
            f"run          {self.label}, {self.steps:,} steps",
            f"step size    {self.gate_verdict}{_VERDICT_NOTES[self.gate_verdict]}",
            f"approximate  {self.approximate}",
            *(f"event        {name} at step {step:,}" for name, step in events.items() if step is not None),
            "",
        ]
        return "\n".join([*lines, *criteria])


def predict(
    run: RunSource | Problem = "p1",
    /,
    *,
    out: Path | str | None = None,
    progress: bool = False,
    **overrides: Any,
) -> Prediction:
    """The clock of a run, before anything is trained: `predict("p1", beta=12)`, `predict(problem, steps=N)`.

    Args:
        run, overrides: As for `problem`. A `Problem` may stand for the run, and takes only `steps`.
        out: A folder for `prediction.png` and `prediction.csv`.
        progress: Shows a bar on stderr if the wait is long.

    Returns:
        The run's category and times, with the verdict on its step size.
    """
    labelled, picture = load_labelled(run, overrides), output_path(out, "prediction.png", PICTURE_MARK)
    table = output_path(out, "prediction.csv", b"step,train_risk,heldout_risk,g,z,memory_norm,")
    prediction = predict_labelled(labelled, progress=progress)
    if picture and table:
        write_picture(picture, prediction.plot())
        times = prediction.t_mem, prediction.t10, prediction.t50, prediction.t90
        states = state_table(labelled.problem, labelled.steps, [time for time in times if time is not None])
        write_text(table, states.write_csv(), replace=True)
    return prediction


def predict_labelled(labelled: LabelledProblem, *, progress: bool = False) -> Prediction:
    label, problem, steps = labelled
    is_long = steps * (problem.k + 16) ** 2 > _LONG_WORK
    with terminal.progress("predicting", steps + 1, shown=progress and is_long) as advance:
        follower = follow_modal(problem, steps, advance)
    exact = follower.endpoint()
    return Prediction(
        **vars(exact),
        label=label,
        steps=steps,
        gate_verdict=step_size_verdict(problem, steps),
        approximate=approximate_clock(problem, steps, exact),
        outline=follower.outline,
    )
