"""The paper's two rules: what must be predicted before anything is observed, and what counts as success."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gateclock.certificates.gated.clock.records import Time
from gateclock.studies.gated.registry.folder import differing
from gateclock.studies.gated.registry.records import (
    CellFailure,
    Observation,
    Rule,
    RunOutcome,
    Seal,
    SealedPrediction,
)


@dataclass(frozen=True)
class Cell:
    """What one command knows of one task under one profile."""

    task: str
    profile: str
    failure: CellFailure | None = None
    prediction: SealedPrediction | None = None
    observed: RunOutcome | None = None

    @property
    def name(self) -> str:
        return f"{self.task}/{self.profile}"

    @property
    def predicted(self) -> RunOutcome | None:
        return self.prediction.outcome if self.prediction else None

    @property
    def genuine(self) -> bool:
        return self.predicted is not None and self.predicted.category == "genuine"

    @property
    def same_category(self) -> bool:
        return bool(self.predicted and self.observed and self.predicted.category == self.observed.category)

    @property
    def t90_gap(self) -> int | None:
        """Observed less predicted. Two missing times do not agree: there is no step to compare."""
        predicted, observed = (
            outcome.t90 if outcome else None for outcome in (self.predicted, self.observed)
        )
        return None if predicted is None or observed is None else observed - predicted

    def proved(self, time: Time) -> str | None:
        """What the proof says of one time, which is nothing about the steps after the horizon."""
        proof = self.prediction.proof if self.prediction else None
        return proof.describe(time) if proof else None

    def on_time(self, rule: Rule) -> bool:
        return self.t90_gap is not None and abs(self.t90_gap) <= rule.tolerance


@dataclass(frozen=True)
class Requirement:
    """`found` of `cells` cells met it. For a requirement on each task or profile, that is the worst one."""

    name: str
    needed: int
    found: int
    cells: int
    short: tuple[str, ...] = ()  # the tasks or profiles that fall short

    @property
    def holds(self) -> bool:
        return self.found >= self.needed


def before_observing(cells: Sequence[Cell], rule: Rule) -> list[Requirement]:
    counts = rule.genuine, rule.genuine_per_task, rule.genuine_per_profile
    return _spread("predicted genuine", cells, lambda cell: cell.genuine, *counts)


def for_success(cells: Sequence[Cell], rule: Rule) -> list[Requirement]:
    agreeing = _count(cells, lambda cell: cell.same_category)
    counts = rule.on_time, rule.on_time_per_task, rule.on_time_per_profile
    return [
        Requirement("category as predicted", len(cells), agreeing, len(cells)),
        *_spread(f"T90 within {rule.tolerance}", cells, lambda cell: cell.on_time(rule), *counts),
    ]


def out_of_reach(cells: Sequence[Cell], rule: Rule) -> list[Requirement]:
    """The requirements for success that would fail even if every cell were observed exactly as predicted."""
    best = for_success([replace(cell, observed=cell.predicted) for cell in cells], rule)
    return [replace(each, name=f"at best, {each.name}") for each in best if not each.holds]


def observed_cell(seal: Seal, name: str, seen: Observation | None) -> Cell:
    """The cell with its observation and its recorded failure, a hash taking precedence as in the paper."""
    sealed = seal.cells[name]
    failure = sealed.failure
    if seen and (other := differing(seal.tasks[sealed.task].arrays, seen.arrays)):
        failure = CellFailure(
            cause="hash", detail=f"the engine trained on another {', '.join(other)} than was sealed"
        )
    elif seen and seen.outcome.category == "nonfinite":
        failure = CellFailure(cause="nonfinite", detail="the observed run has a nonfinite risk")
    return Cell(sealed.task, sealed.profile, failure, observed=seen.outcome if seen else None)


def _spread(
    name: str, cells: Sequence[Cell], meets: Callable[[Cell], bool], in_all: int, a_task: int, a_profile: int
) -> list[Requirement]:
    requirements = [Requirement(name, in_all, _count(cells, meets), len(cells))]
    for axis, needed in (("task", a_task), ("profile", a_profile)):
        groups: dict[str, list[Cell]] = {}
        for cell in cells:
            groups.setdefault(getattr(cell, axis), []).append(cell)
        found = {label: _count(group, meets) for label, group in groups.items()}
        short = tuple(label for label in found if found[label] < needed)
        size = len(cells) // len(groups)
        requirements.append(Requirement(f"{name}, each {axis}", needed, min(found.values()), size, short))
    return requirements


def _count(cells: Sequence[Cell], meets: Callable[[Cell], bool]) -> int:
    return sum(cell.failure is None and meets(cell) for cell in cells)
