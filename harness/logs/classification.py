"""The result of classifying a log."""

from dataclasses import dataclass
from typing import Any

from gateclock.logs.names import ROLES, Role
from gateclock.models.gated.endpoint import Endpoint
from gateclock.terminal import Printable, inert

Bracket = tuple[int | None, int]


@dataclass(frozen=True, kw_only=True)
class Classification(Endpoint, Printable):
    """The endpoint of a log, with everything that was chosen or assumed to find it."""

    source: str | None  # the path, or None for columns in memory
    columns: dict[Role, str]
    brackets: dict[str, Bracket | None]  # for each time: the step logged before it, and the time itself
    y_power: float
    y_power_given: bool
    reference_risk: float
    window: int
    rows: int
    last_step: int
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {"kind": "classification", "version": 1} | super().to_json()

    def __str__(self) -> str:
        verdict, *criteria = super().__str__().splitlines()
        columns = ", ".join(f"{ROLES[role]} {name!r}" for role, name in self.columns.items())
        origin = "given" if self.y_power_given else "the first train loss"
        events = {"train relapse": self.train_relapse, "test relapse": self.test_relapse}
        facts = [
            ("log", f"{self.source or 'in memory'}: {self.rows:,} logged steps, to step {self.last_step:,}"),
            ("columns", columns),
            ("scales", f"Y_T = {self.y_power:.6g} ({origin}), R_ref = {self.reference_risk:.6g}"),
            ("window", f"{self.window:,} steps"),
            *(
                (name if name == "t_mem" else name.upper(), _between(bracket))
                for name, bracket in self.brackets.items()
                if bracket
            ),
            *(
                (event, f"at step {step:,}")
                for event, step in (events | {"nonfinite": self.nonfinite}).items()
                if step is not None
            ),
            *(("note", note) for note in self.notes),
        ]
        width = max(len(label) for label, _ in facts)
        return inert(
            "\n".join([verdict, "", *(f"{label:{width}}  {text}" for label, text in facts), "", *criteria])
        )


def _between(bracket: Bracket) -> str:
    before, time = bracket
    return f"by step {time:,}, the first logged" if before is None else f"after step {before:,}, by {time:,}"
