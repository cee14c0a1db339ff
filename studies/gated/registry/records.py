"""What a registry's files hold. Every later release must read these, so fields are only ever added."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from gateclock.certificates.gated.clock.records import ClockProof
from gateclock.support import limits

Hashes = dict[str, str]
Count = Annotated[int, Field(strict=True, ge=0, le=limits.MAX_STEPS)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(Record):
    """The least number of cells that must be predicted genuine, and observed within `tolerance` of T90."""

    genuine: Count
    genuine_per_task: Count
    genuine_per_profile: Count
    on_time: Count
    on_time_per_task: Count
    on_time_per_profile: Count
    tolerance: Count
    certified_only: bool


class CellFailure(Record):
    """A recorded failure: the cell counts against every requirement, and nothing replaces it."""

    cause: Literal["rank", "gate", "nonfinite", "hash"]
    detail: str


class SealedTask(Record):
    """The arrays' hashes; and for a family, the hash of its split and how its rules were chosen."""

    arrays: Hashes = {}
    shape: tuple[Count, Count, Count] | None = None  # training rows, held-out rows, rules
    split: str | None = None
    dropped: list[str] = []
    target: dict[str, int] = {}


class SealedCell(Record):
    task: str
    profile: str
    run: dict[str, Any]
    failure: CellFailure | None


class Seal(Record):
    """All that the trainer may know. Of the predictions it holds only hashes."""

    kind: Literal["registry-seal"] = "registry-seal"
    version: Literal[1] = 1
    name: str
    gateclock: str
    authorised: bool
    chunk_steps: int = Field(ge=1, le=limits.MAX_STEPS)
    thresholds: dict[str, Any]
    rule: Rule
    tasks: dict[str, SealedTask]
    cells: dict[str, SealedCell] = Field(min_length=1, max_length=limits.MAX_REGISTRY_CELLS)
    sources: Hashes
    predictions: Hashes

    @model_validator(mode="after")
    def _cells_have_tasks(self) -> Self:
        if missing := {cell.task for cell in self.cells.values()} - set(self.tasks):
            raise ValueError(f"the task {min(missing)!r} is not described")
        return self


class StoredCurves(Record):
    """Both risks at some of the steps, to four digits, for pictures. A nonfinite risk is None."""

    steps: list[Count]
    train: list[FiniteFloat | None]
    heldout: list[FiniteFloat | None]

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if not len(self.steps) == len(self.train) == len(self.heldout):
            raise ValueError("the curves differ in length")
        return self


class RunOutcome(Record):
    """The endpoint of a whole run, and the hash of its two whole curves."""

    category: str
    t_mem: Count | None
    t10: Count | None
    t50: Count | None
    t90: Count | None
    w: FiniteFloat | None
    risks_sha256: str
    curves: StoredCurves


class SealedPrediction(Record):
    gate_verdict: str
    gate_reason: str
    gate_covers_path: bool = False  # in version 1 the verdict is of the start and the fixed point alone
    lambda_max: tuple[str, str] | None
    proof: ClockProof | None
    outcome: RunOutcome


class Predictions(Record):
    kind: Literal["registry-predictions"] = "registry-predictions"
    version: Literal[1, 2] = 2
    cells: dict[str, SealedPrediction]


class Observation(Record):
    arrays: Hashes  # of what the engine held when it returned
    outcome: RunOutcome


class Observer(Record):
    """The engine, and what else decides its bits."""

    name: str
    source_sha256: str | None
    precision: str
    libraries: dict[str, str]
    modules: Hashes | None = None  # the user's own, by name; version 1 did not record them


class Observations(Record):
    kind: Literal["registry-observations"] = "registry-observations"
    version: Literal[1, 2] = 2
    seal: str  # the seal's digest
    engine: Observer
    cells: dict[str, Observation]
