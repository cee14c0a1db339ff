"""`verify`: recheck the certificates in a file, from the file alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from gateclock.certificates.gated.checker.claims import ESTIMATED, LEADS, LOGIC, Claim, check
from gateclock.certificates.gated.records import Box, CertificateFile, StepSizeCertificate
from gateclock.support.files import format_of, read_json, validated
from gateclock.support.terminal import Judged, inert, table

_REPORT = "gateclock.check-report"
# The newest version of each kind of file that `verify` understands.
_VERSIONS = format_of(CertificateFile) | {_REPORT: 2}


class _Listed(BaseModel):
    label: str
    verdict: str


class _Report(BaseModel):
    """The parts of a check report that are rechecked, and its verdict, which is only repeated."""

    verdict: Literal["pass", "fail", "inconclusive"]
    certificates: list[StepSizeCertificate]
    gates: list[_Listed]


@dataclass(frozen=True)
class Rechecked:
    label: str
    claimed_verdict: str
    version: int
    eta: float
    steps: int | None  # of the path; a version 1 certificate has none
    claims: list[Claim]

    @property
    def heading(self) -> str:
        scope = "" if self.steps is None else f" for {self.steps:,} steps"
        scope += ", at two points only" if self.version == 1 else ""
        label = " ".join(inert(self.label).split())
        return f"{label} (claims: {self.claimed_verdict} at eta = {self.eta!r}{scope})"


@dataclass(frozen=True)
class Verification(Judged):
    """Each claim in a file with the kind of check that it got, and what got none."""

    path: Path
    certificates: list[Rechecked]
    not_rechecked: list[str]
    report_verdict: str | None = None  # of the check that wrote the file, if one did

    @property
    def failures(self) -> list[Claim]:
        return [claim for certificate in self.certificates for claim in certificate.claims if not claim.holds]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        return "fail" if self.failures else "pass" if self.certificates else "inconclusive"

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "gateclock.verification",
            "version": 1,
            "verdict": self.verdict,
            "report_verdict": self.report_verdict,
            "path": str(self.path),
            "certificates": [
                vars(c) | {"claims": [claim._asdict() for claim in c.claims]} for c in self.certificates
            ],
            "not_rechecked": self.not_rechecked,
        }

    def __str__(self) -> str:
        blocks = [
            f"{c.heading}\n"
            + table(
                ("result", "field", "claim", "checked by"),
                (("holds" if x.holds else "FAILS", x.field, x.statement, x.method) for x in c.claims),
            )
            for c in self.certificates
        ]
        count = sum(len(certificate.claims) for certificate in self.certificates)
        last = {
            "pass": f"all {count} claims hold",
            "fail": f"{len(self.failures)} of {count} claims are false or could not be confirmed",
            "inconclusive": "the file holds no certificate, so nothing was checked",
        }[self.verdict]
        left_out = [f"Not rechecked: {item}." for item in self.not_rechecked]
        if self.report_verdict is None:
            return "\n\n".join([*blocks, "\n".join([*left_out, f"{self.verdict}: {last}"])])
        opening = [
            f"The report's verdict is: {self.report_verdict}.",
            f"Rechecked: its {len(blocks)} step-size certificates, which say nothing about any engine.",
            *left_out,
        ]
        ending = f"Certificates: {last}. The report's verdict, not rechecked, is: {self.report_verdict}."
        return "\n\n".join(["\n".join(opening), *blocks, ending])


def verify(path: Path | str) -> Verification:
    """Recheck every certificate in a file written by `certify`, `check` or `pytest -m equivalence`.

    Args:
        path: The file. Nothing else is read, and none of the prover's arithmetic is used.

    Returns:
        Each claim with its check, what was not rechecked, and a verdict on the claims.
    """
    path = Path(path)
    document = read_json(path, _VERSIONS)
    report = validated(_Report, document, path) if document["kind"] == _REPORT else None
    certificates = (report or validated(CertificateFile, document, path)).certificates
    rechecked = [_recheck(certificate) for certificate in certificates]
    left_out = {
        "the report's verdict, property results and identities; `gateclock check` reruns those": report,
        "the path between the start and the fixed point, of which version 1 claims nothing": any(
            certificate.version == 1 for certificate in certificates
        ),
        "which minimum a run leads to, beyond the estimate that is marked above": any(
            claim.method == ESTIMATED for one in rechecked for claim in one.claims
        ),
        "which minimum a run leads to, where not even an estimate could be made": any(
            map(_has_unchecked_ball, certificates, rechecked, strict=True)
        ),
        "whether a step longer than eta_max would be certified too": any(
            certificate.version > 1 and certificate.eta_max for certificate in certificates
        ),
        "the labels, and the remarks on how a proof went or why something is undecided": certificates,
    }
    if report:
        _compare_listing(report.gates, rechecked)
    not_rechecked = [text for text, applies in left_out.items() if applies]
    return Verification(path, rechecked, not_rechecked, report.verdict if report else None)


def _recheck(certificate: StepSizeCertificate) -> Rechecked:
    intact = certificate.inputs.sha256() == certificate.inputs_sha256
    claims = [*check(certificate), Claim("inputs_sha256", "is the hash of the inputs", "SHA-256", intact)]
    c = certificate
    steps = c.path_proof.steps if c.path_proof else None
    return Rechecked(c.label, c.verdict, c.version, c.inputs.eta, steps, claims)


def _has_unchecked_ball(c: StepSizeCertificate, rechecked: Rechecked) -> bool:
    judged_at = {"fixed_point": not c.converges and c.fixed_point}
    if c.version > 1 and c.eta_max:
        judged_at["eta_max"] = c.eta_max_fixed_point or c.fixed_point
    checked = {claim.field for claim in rechecked.claims if claim.statement == LEADS}
    return any(isinstance(ball, Box) and field not in checked for field, ball in judged_at.items())


def _compare_listing(gates: list[_Listed], rechecked: list[Rechecked]) -> None:
    """A report repeats each verdict in `gates`, which is what its summary counts."""
    for at, one in enumerate(rechecked):
        same = len(gates) == len(rechecked) and gates[at] == _Listed(
            label=one.label, verdict=one.claimed_verdict
        )
        one.claims.append(Claim("gates", "lists each certificate's verdict, and no other", LOGIC, same))
