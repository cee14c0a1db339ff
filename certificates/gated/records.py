"""What a step-size certificate claims, as it is stored. docs/reference/formats.md describes each field."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from gateclock.certificates.gated.clock.records import ClockProof, PathProof
from gateclock.certificates.gated.criteria import Verdict
from gateclock.certificates.gated.sizes import require_certifiable
from gateclock.certificates.records import Certificate
from gateclock.models.gated.problem import Gate, Problem, State, require_size
from gateclock.support import limits
from gateclock.support.errors import InputError
from gateclock.support.hashing import array_sha256, json_sha256
from gateclock.support.trees import leaves, to_plain

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Digits = Annotated[
    str, StringConstraints(pattern=r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?$", max_length=4200)
]

TWO_POINTS = "This version 1 certificate covers the start and the fixed point only, and not the path."


def _encodable(label: object) -> object:
    """A file's name need not be UTF-8, but JSON must."""
    return label.encode(errors="backslashreplace").decode() if isinstance(label, str) else label


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Start(_Record):
    q: list[Number]
    m: list[Number]
    z: Number


class Inputs(_Record):
    """The fields of a Problem. The held-out rows are kept only for a proof of the clock, which needs them."""

    phi_train: list[list[Number]]
    y_train: list[Number]
    phi_heldout: list[list[Number]] | None = None
    y_heldout: list[Number] | None = None
    theta: list[Number] | None
    p: int = Field(strict=True, ge=1, le=limits.MAX_POWER)
    beta: Number = Field(gt=0)
    mu: Number = Field(gt=0)
    eta: Number = Field(gt=0)
    lambda_q: Number = Field(ge=0)
    lambda_m: Number = Field(ge=0)
    lambda_z: Number = Field(ge=0)
    start: Start
    gate: Gate

    @classmethod
    def of(cls, problem: Problem, *, heldout: bool) -> Self:
        kept = {name: value for name, value in vars(problem).items() if heldout or "heldout" not in name}
        return cls(**to_plain(kept))

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        n, k = len(self.phi_train), len(self.start.q)
        require_size("phi_train", n, k)
        rules = [*self.phi_train, *(self.phi_heldout or []), *([] if self.theta is None else [self.theta])]
        if any(len(row) != k for row in rules):
            raise InputError(f"theta and each row of features must have {k} entries, as start.q has")
        if not n == len(self.y_train) == len(self.start.m):
            raise InputError(f"y_train and start.m must have {n} entries, one for each row of phi_train")
        require_certifiable(np.array(self.phi_train))
        return self

    def problem(self) -> Problem:
        fields: dict[str, Any] = dict(self) | {"start": State(**dict(self.start))}
        return Problem(**fields)

    def sha256(self) -> str:
        """Of each field's own hash, taken as a float64 array."""
        fields = dict(self) | {"start": dict(self.start)}
        arrays = {
            name: np.array(value, float) for name, value in fields.items() if isinstance(value, list | float)
        }
        start = {name: np.array(value, float) for name, value in fields["start"].items()}
        return json_sha256(
            {
                name: array_sha256(leaf) if isinstance(leaf, np.ndarray) else leaf
                for name, leaf in leaves(fields | arrays | {"start": start})
            }
        )


class Box(_Record):
    """Exactly one fixed point lies within `radius` of (q, m, z), where B m = memory[0] y - memory[1] Phi q.

    `curvature` is below every eigenvalue of the Hessian at that centre.
    """

    q: list[Digits]
    memory: tuple[Digits, Digits]
    z: Digits
    radius: Digits
    curvature: Digits


FixedPoint = Literal["zero-risk"] | Box


class StepSizeCertificate(Certificate):
    """The step-size verdict on one problem, with all that is needed to check it. None claims nothing."""

    model_config = _Record.model_config

    version: Literal[1, 2] = 1  # version 1 has no such field, and makes no claim about the path
    label: Annotated[str, BeforeValidator(_encodable)]
    verdict: Verdict
    fixed_point: FixedPoint | None = None
    lambda_max: tuple[Digits, Digits] | None = None
    start_lambda_max: tuple[Digits, Digits] | None = None
    paper_criterion: bool | None = None  # eta lambda_max <= 1.5 at the fixed point
    start_criterion: bool | None = None  # eta lambda_max < 2 at the start
    path_criterion: bool | None = None  # eta lambda_max < 2 at every step of the horizon
    path_proof: PathProof | None = None
    converges: Literal[True] | None = None  # the run, continued for ever, converges to the fixed point
    unstable: bool | None = None  # eta lambda_max >= 2 at the fixed point
    definite: bool | None = None  # False: the Hessian at the fixed point is only semidefinite
    eta_max: Number | None = None  # a step size that is certified, in the sense of this version
    eta_max_fixed_point: FixedPoint | None = None  # where that step leads, if not to `fixed_point`
    obstacle: str | None = None  # why something is undecided; no claim
    clock: ClockProof | None = None
    inputs_sha256: str
    inputs: Inputs = Field(repr=False)

    @model_validator(mode="after")
    def _fits_its_version(self) -> Self:
        of_the_path = self.path_criterion, self.path_proof, self.converges, self.eta_max_fixed_point
        if self.version == 1 and any(field is not None for field in of_the_path):
            raise InputError("a version 1 certificate makes no claim about the path")
        if self.version > 1 and self.inputs.gate == "learned" and self.path_proof is None:
            raise InputError("path_proof is missing, and with it the number of steps")
        return self

    @property
    def eta_lambda_max(self) -> float | None:
        return self._times_eta(self.lambda_max)

    @property
    def start_eta_lambda_max(self) -> float | None:
        return self._times_eta(self.start_lambda_max)

    @property
    def reason(self) -> str:
        """The verdict's grounds, in a few words."""
        if self.verdict == "not-applicable":
            return f"the {self.inputs.gate} gate is not gradient descent on the objective"
        fixed, start = (
            f"eta lambda_max = {value or 0:.4g}" for value in (self.eta_lambda_max, self.start_eta_lambda_max)
        )
        grounds = {
            True: f"{fixed} at the fixed point, within 1.5",
            False: f"{fixed} at the fixed point, above 1.5",
            None: self.obstacle or "the fixed point is undecided",
        }[self.paper_criterion]
        if self.paper_criterion is False and self.unstable is not None:
            grounds += " and not even below 2" if self.unstable else " though below 2"
        if self.start_criterion is False:
            grounds += f"; {start} at the start, not below 2"
        if self.start_criterion is None:
            grounds += "; the start is undecided"
        if self.path_proof and self.start_criterion:
            grounds += f"; {self.path_proof.summary(self.inputs.eta)}"
        if self.verdict != "certified" and self.eta_max is not None:
            grounds += f"; the largest step found to pass is {self.eta_max!r}"
        return grounds

    @property
    def notes(self) -> list[str]:
        """What a reader should not take the certificate to say."""
        if self.fixed_point is None:
            return []
        notes = [TWO_POINTS] if self.version == 1 else []
        if self.path_criterion and not self.converges:
            notes.append("Nothing is claimed of the path past the run's last step.")
        if self.definite is False:
            notes.append(
                "The Hessian is only semidefinite: along its flat directions nothing pulls the run back."
            )
        if self.fixed_point == "zero-risk" and 0 in (self.inputs.lambda_m, self.inputs.lambda_z):
            notes.append(
                "With lambda_m = 0 or lambda_z = 0 this is one fixed point of a continuum. The run may "
                "approach another, which can be sharper."
            )
        if self.definite is None:
            notes.append("The Hessian was not shown to be definite, and may be only semidefinite.")
        if isinstance(self.fixed_point, Box) and not self.converges:
            notes.append(
                "The fixed point is proved to exist. That the run approaches this one was found numerically, "
                "by following the gradient flow, and is not proved."
            )
        return notes

    @property
    def fixed_point_summary(self) -> str:
        if isinstance(box := self.fixed_point, Box):
            return f"z = {Decimal(box.z):.6g}, alone in a ball of radius {Decimal(box.radius):.1e}"
        return "q = 2^p theta, m = 0, z = 0" if self.fixed_point else "not proved"

    def summary(self) -> str:
        """The verdict and its grounds, in one line."""
        return f"{self.label}: {self.verdict}: {self.reason}"

    def facts(self) -> dict[str, str]:
        """What was proved, by heading."""
        facts = {
            "fixed point": self.fixed_point and self.fixed_point_summary,
            "lambda_max there": self.lambda_max and f"[{', '.join(self.lambda_max)}]",
            "at the start": self.start_lambda_max and f"[{', '.join(self.start_lambda_max)}]",
            "eta": self.eta_max and f"{self.inputs.eta!r}; the largest found to pass is {self.eta_max!r}",
            "along the path": self.path_proof and self.path_proof.summary(self.inputs.eta),
            "in the end": self.converges and "the run is proved to converge to the fixed point",
            "clock": self.clock and self.clock.summary(),
        }
        return {heading: fact for heading, fact in facts.items() if fact}

    def page_rows(self) -> dict[str, str]:
        run = self.inputs
        problem = f"n = {len(run.y_train)}, K = {len(run.start.q)}, p = {run.p}, eta = {run.eta}"
        rows = {"reason": self.reason, "problem": problem, **self.facts(), "notes": " ".join(self.notes)}
        return rows | {"SHA-256 of the inputs": self.inputs_sha256}

    def _times_eta(self, bounds: tuple[str, str] | None) -> float | None:
        return None if bounds is None else float(Decimal(bounds[1]) * Decimal(self.inputs.eta))


class CertificateFile(_Record):
    """What `certify --out` writes."""

    kind: Literal["gateclock.gate-certificate"] = "gateclock.gate-certificate"
    version: Literal[1, 2] = 2
    certificates: list[StepSizeCertificate]
