"""The results of classifying a log, for one run and for many, and their table and picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from gateclock.models.gated.endpoint import Endpoint
from gateclock.studies.logs.curves import Curve
from gateclock.studies.logs.plain_reading import PlainReading
from gateclock.support.files import write_text
from gateclock.support.pages import RISK_COLOURS, new_figure, write_picture
from gateclock.support.terminal import Printable, inert, table

_EVENT_COLOURS = {"memorised": "#566173", "generalised": "#2e8b57", "spike": "#b3261e"}


@dataclass(frozen=True, kw_only=True)
class Classification(Endpoint, Printable):
    """The plain reading and the endpoint of one run, with all that was chosen or assumed to find them."""

    reading: PlainReading
    run: str = ""
    source: str | None = None  # the paths, or None for columns in memory
    columns: dict[str, str]
    brackets: dict[str, tuple[int | None, int] | None]  # the step logged before each time, and the time
    y_power: float
    y_power_given: bool
    reference_risk: float
    window: int
    rows: int
    last_step: int
    notes: tuple[str, ...]
    curves: tuple[Curve, Curve] = field(repr=False, compare=False)  # those of the reading

    def to_json(self) -> dict[str, Any]:
        found = {key: value for key, value in vars(self).items() if key != "curves"} | super().to_json()
        reading = vars(self.reading) | {"text": str(self.reading), "metrics": [c.name for c in self.curves]}
        return {"kind": "classification", "version": 1} | found | {"reading": reading}

    def __str__(self) -> str:
        verdict, *criteria = super().__str__().splitlines()
        origin = "given" if self.y_power_given else "the first train value"
        events = {name: getattr(self, name) for name in ("train_relapse", "test_relapse", "nonfinite")}
        facts = [
            ("read from", " and ".join(repr(curve.name) for curve in self.curves)),
            ("log", f"{self.source or 'in memory'}: {self.rows:,} logged steps, to step {self.last_step:,}"),
            *(("note", note) for note in self.notes),
            ("the paper", verdict),
            ("columns", ", ".join(f"{role} {name!r}" for role, name in self.columns.items())),
            ("scales", f"Y_T = {self.y_power:.6g} ({origin}), R_ref = {self.reference_risk:.6g}"),
            ("window", f"{self.window:,} steps"),
            *((name, f"after step {b[0] or 0:,}, by {b[1]:,}") for name, b in self.brackets.items() if b),
            *((name.replace("_", " "), f"at step {at:,}") for name, at in events.items() if at is not None),
        ]
        return inert("\n".join([str(self.reading), "", *(f"{a:14} {b}" for a, b in facts), "", *criteria]))


@dataclass(frozen=True)
class Classifications(Printable):
    """Several runs. They have no category in common."""

    runs: tuple[Classification, ...]
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        runs = [run.to_json() for run in self.runs]
        return {"kind": "classifications", "version": 1, "runs": runs, "notes": self.notes}

    def __str__(self) -> str:
        rows = table(("run", "reading", "the paper"), [(r.run, r.reading, r.category) for r in self.runs])
        notes = dict.fromkeys([*self.notes, *(note for run in self.runs for note in run.notes)])
        return inert("\n".join([rows, *(f"note: {note}" for note in notes)]))


def write_table(path: Path, runs: Sequence[Classification]) -> None:
    """A CSV with a row for each run."""
    rows = []
    for run in runs:
        name, said = inert(run.run or run.source or "").strip(), run.reading
        row = {"run": "'" * name.startswith(tuple("=+-@")) + name, "reading": said.outcome}  # never a formula
        times = {"memorised": said.t_mem, "generalised": said.t90, "spikes": len(said.spikes)}
        rows.append(row | times | {key: getattr(run, key) for key in ("category", *run.brackets, "w")})
    write_text(path, pl.DataFrame(rows, infer_schema_length=None).write_csv(), replace=True)


def write_plots(path: Path, runs: Sequence[Classification]) -> None:
    """A picture of the curves and events of the first 36 runs."""
    across, down = min(len(runs), 3), -(-len(runs[:36]) // 3)
    figure = new_figure(max(5.5 * across, 8), 3.6 * down + 0.4)
    figure.suptitle(f"The first 36 of {len(runs):,} runs" * (len(runs) > 36))
    for index, run in enumerate(runs[:36], 1):
        axes, said = figure.add_subplot(down, across, index), run.reading
        is_score = all(curve.is_accuracy for curve in run.curves)
        axes.set_title(inert(f"{run.run[-60:]}\n{said}".strip()), fontsize=9, parse_math=False)
        axes.set(xlabel="step", ylabel=("error", "accuracy")[is_score], yscale=("log", "linear")[is_score])
        for curve, (side, colour) in zip(run.curves, RISK_COLOURS.items(), strict=True):
            values = 1 - curve.values if is_score else curve.values.clip(1e-12, 1e100)
            axes.plot(curve.steps, values, colour, label=side)
        events: tuple[Sequence[int | None], ...] = [said.t_mem], [said.t90], said.spikes
        for (event, colour), steps in zip(_EVENT_COLOURS.items(), events, strict=True):
            if known := [step for step in steps if step is not None]:
                axes.vlines(known, 0, 1, colour, ":", label=event, transform=axes.get_xaxis_transform())
        axes.legend(fontsize=8, loc="center left")
    write_picture(path, figure)
