"""What `seal`, `observe` and `judge` return."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gateclock.studies.gated.registry.records import Observer, RunOutcome
from gateclock.studies.gated.registry.rules import Cell, Requirement
from gateclock.support.terminal import Judged, table

Stage = Literal["seal", "observe", "judge"]


@dataclass(frozen=True, kw_only=True)
class RegistryResult(Judged):
    """`digests` identifies the stored files; `changed` names their parts that differ from their hashes.

    `observable` says that the predictions meet the rule for observing, whether or not the claim can succeed.
    """

    stage: Stage
    name: str
    cells: list[Cell]
    requirements: list[Requirement]
    digests: dict[str, str]
    changed: list[str] = field(default_factory=list)
    engine: Observer | None = None
    observable: bool = False

    @property
    def verdict(self) -> Literal["success", "failure"]:
        holds = not self.changed and all(requirement.holds for requirement in self.requirements)
        return "success" if holds else "failure"

    @property
    def failed_cells(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.failure]

    @property
    def headline(self) -> str:
        if self.changed:
            return f"Changed since it was written: {'; '.join(self.changed)}."
        if self.stage == "observe":
            return (
                f"Observed, with recorded failures in {len(self.failed_cells)} of {len(self.cells)} cells."
                if self.failed_cells
                else "Every cell is observed. The next step is to judge."
            )
        if self.verdict == "failure":
            unmet = "; ".join(each.name for each in self.requirements if not each.holds)
            if self.observable:
                return f"Sealed, but the claim cannot succeed, whatever is observed. Not met: {unmet}."
            unseen = "" if self.engine else " Nothing may be observed."
            return f"Not met: {unmet}.{unseen}"
        if self.stage == "seal":
            return "Sealed. Publish the digest, then observe."
        return "Every requirement of the sealed rule is met."

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "registry-result",
            "version": 1,
            "stage": self.stage,
            "name": self.name,
            "verdict": self.verdict,
            "headline": self.headline,
            "digests": self.digests,
            "changed": self.changed,
            "engine": self.engine and self.engine.model_dump(exclude_defaults=True),
            "requirements": [vars(each) | {"holds": each.holds} for each in self.requirements],
            "cells": [_cell_json(cell) for cell in self.cells],
        }

    def __str__(self) -> str:
        rows = [_cell_row(cell) for cell in self.cells]
        shown = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        requirements = [
            (
                each.name,
                f"{each.found} of {each.cells}",
                each.needed,
                "holds" if each.holds else " ".join(["FAILS", *each.short]),
            )
            for each in self.requirements
        ]
        parts = [
            table(shown, ([row[name] for name in shown] for row in rows)),
            "\n".join(f"{cell.name}: {cell.failure.detail}" for cell in self.cells if cell.failure),
            table(("requirement", "cells", "needed", ""), requirements),
            "\n".join(f"{name} digest: {digest}" for name, digest in self.digests.items()),
            f"{self.name}: {self.verdict}. {self.headline}",
        ]
        return "\n\n".join(filter(None, parts))


def _cell_row(cell: Cell) -> dict[str, object]:
    return {
        "cell": cell.name,
        "step size": cell.prediction and cell.prediction.gate_verdict,
        "predicted": cell.predicted and cell.predicted.category,
        "observed": cell.observed and cell.observed.category,
        "T90 predicted": _t90(cell.predicted),
        "T90 proved": cell.proved("t90"),
        "T90 observed": _t90(cell.observed),
        "gap": cell.t90_gap,
        "failure": cell.failure and cell.failure.cause,
    }


def _t90(outcome: RunOutcome | None) -> str | None:
    return None if outcome is None or outcome.t90 is None else f"{outcome.t90:,}"


def _cell_json(cell: Cell) -> dict[str, Any]:
    proof = cell.prediction and cell.prediction.proof
    return {
        "task": cell.task,
        "profile": cell.profile,
        "failure": cell.failure and cell.failure.model_dump(),
        "gate_verdict": cell.prediction and cell.prediction.gate_verdict,
        "predicted": cell.predicted and cell.predicted.model_dump(exclude={"curves"}),
        "proved": proof and proof.model_dump(mode="json", include={"category", "t_mem", "t10", "t50", "t90"}),
        "observed": cell.observed and cell.observed.model_dump(exclude={"curves"}),
        "t90_gap": cell.t90_gap,
    }
