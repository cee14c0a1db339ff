"""The records of a check. `ReportRecord` is certificate.json, and `CaseRecord` is a case file."""

import builtins
import math
from typing import Any, Literal

from pydantic import BaseModel, Field, SerializeAsAny

from gateclock.certificates.records import Certificate, Identity
from gateclock.engines.adapter import Precision
from gateclock.properties.findings import CauseKind, ErrorMap, FailureKind

Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "undecided", "not run", "not claimed", "not applicable"]
# The statuses of properties that were never asked of the engine. They are listed as not checked.
UNASKED = ("not claimed", "not applicable")
# The bound keeps every state of a case's run, so a case is far shorter than a run may be.
MAX_CASE_STEPS = 1_000_000


class CallRecord(BaseModel):
    problem: Any
    steps: int = Field(ge=0, le=MAX_CASE_STEPS)


class CaseRecord(CallRecord):
    """One input to one property, and any calls that must be made before it."""

    kind: Literal["gateclock.case"] = "gateclock.case"
    version: Literal[1, 2] = 2
    model: str
    property: str
    precision: Precision
    seed: int = Field(ge=0)
    scope: str = Field(default="", description="Tells apart the pairs that share a folder of cases.")
    before: list[CallRecord] = []


class Gap(BaseModel):
    """A comparison. Values are text, since JSON has no NaN; a gap that is not finite is null."""

    quantity: str
    step: int
    index: list[int]
    got: str
    expected: str
    gap: float | None
    allowed: float

    @property
    def ratio(self) -> float:
        if self.gap == 0:
            return 0.0
        return self.gap / self.allowed if self.gap and self.allowed else math.inf


class Failure(BaseModel):
    property: str
    kind: str
    message: str
    cause: str | None
    cause_kind: CauseKind | None = None
    about: str = Field(default="", description="What the cause concerns, or an exception's type and line.")
    recurs: bool
    gap: Gap | None
    referee: str | None
    case: CaseRecord
    case_file: str | None = None
    replay: str | None = None
    trigger: str | None = Field(default=None, description="The least change from the example that shows it.")
    picture: ErrorMap | None = None
    script: str | None = Field(default=None, description="Python source that repeats it without gateclock.")
    script_file: str | None = None

    @builtins.property
    def finding(self) -> tuple[str, str]:
        """What failures with one cause share."""
        return self.cause_kind or self.kind, self.about

    @builtins.property
    def blames_engine(self) -> bool:
        return self.kind != FailureKind.REFERENCE_AT_FAULT


class Series(BaseModel):
    quantity: str
    steps: list[int]
    got: list[float | None]
    expected: list[float | None]
    gap: list[float | None]
    allowed: list[float | None]


class Exhibit(BaseModel):
    title: str
    series: list[Series]


class PropertyResult(BaseModel):
    model: str
    engine: str
    name: str
    claim: str
    status: Status
    cases: int = Field(description="Cases on which something was compared.")
    undecided: int = Field(description="Cases on which the bounds allowed no comparison.")
    dropped: int = Field(default=0, description="Cases that the reference rejected.")
    declined: dict[str, int] = Field(description="Cases that the engine declined, by its reason.")
    shortfalls: list[str] = Field(default=[], description="Why too little was compared for a pass.")
    regimes: dict[str, int]
    worst: Gap | None = Field(description="The comparison whose gap is the largest share of what is allowed.")
    sensitivity: dict[str, float] = Field(
        description="The least relative error that would have shown, by term."
    )
    figures: dict[str, float]
    exhibits: list[Exhibit]
    not_checked: list[str]
    failure: Failure | None
    inputs_sha256: str


class EngineRecord(BaseModel):
    model: str
    name: str
    precision: str
    estimated: bool = Field(
        default=False, description="Whether its allowances are estimates, and not derived."
    )
    isolated: bool
    reference: str
    source_sha256: str | None
    reference_sha256: str | None
    modules: dict[str, str] = Field(
        default={}, description="The SHA-256 of each module of the user's that was loaded."
    )
    printed: str = Field(description="The end of what an isolated engine wrote to stdout and stderr.")
    not_checked: list[str]

    def own(self, results: list[PropertyResult]) -> list[PropertyResult]:
        """Those of `results` that are of this engine."""
        return [result for result in results if (result.model, result.engine) == (self.model, self.name)]


class ProofResult(BaseModel):
    label: str
    expected: str
    verdict: str


class CheckPlan(BaseModel):
    """The steps that a complete check has."""

    seed: int
    steps: list[str]


class StepOutcome(BaseModel):
    """What one step adds to the report. Under xdist it travels as JSON."""

    step: str
    status: Status
    identities: list[Identity] = []
    derivation: str | None = None
    proof: ProofResult | None = None
    certificate: SerializeAsAny[Certificate] | None = None
    page_rows: dict[str, str] = {}
    engine: EngineRecord | None = None
    result: PropertyResult | None = None


class ReportRecord(BaseModel):
    """The fields of certificate.json. `Report` adds the ways of showing them."""

    kind: Literal["gateclock.check-report"] = "gateclock.check-report"
    version: Literal[1, 2] = 2
    verdict: Verdict
    complete: bool
    reason: str
    steps_not_run: list[str]
    engines: list[EngineRecord]
    results: list[PropertyResult]
    not_checked: list[str]
    identities: list[Identity]
    derivations: list[str] = Field(description="The derived Hessian, as MathML.")
    gates: list[ProofResult] = Field(description="The verdict of each step-size proof.")
    certificates: list[SerializeAsAny[Certificate]]
    # What the page shows of each certificate, by its label. The file holds the certificates themselves.
    page_rows: dict[str, dict[str, str]] = Field(default={}, exclude=True)
    seed: int
    created: str
    versions: dict[str, str]

    @property
    def failures(self) -> list[Failure]:
        return [result.failure for result in self.results if result.failure]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
