"""`verify`: recheck the certificates in a file, from the file alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from gateclock.certificates.gated.checker.claims import LOGIC, Claim, check
from gateclock.certificates.gated.clock.records import ClockProof
from gateclock.certificates.gated.records import Box, CertificateFile, GateCertificate, Inputs
from gateclock.files import read_json, validated
from gateclock.models.errors import InputError
from gateclock.models.gated.endpoint import PAPER
from gateclock.report.records import Report
from gateclock.terminal import Judged, inert, table

_REPORT = "gateclock.check-report"
_VERSIONS = {"gateclock.gate-certificate": 1, _REPORT: Report.model_fields["version"].default}


class _Listed(BaseModel):
    label: str
    verdict: str


class _Report(BaseModel):
    """The parts of a check report that are rechecked, and its verdict, which is only repeated."""

    verdict: Literal["pass", "fail", "inconclusive"]
    certificates: list[GateCertificate]
    gates: list[_Listed]


@dataclass(frozen=True)
class Rechecked:
    label: str
    claimed_verdict: str
    claims: list[Claim]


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
            f"{' '.join(inert(c.label).split())} (claims: {c.claimed_verdict})\n"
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
    """Recheck every certificate in a file written by `certify`, `check` or `pytest -m equivalence`."""
    path = Path(path)
    document = read_json(path, _VERSIONS)
    report = validated(_Report, document, path) if document["kind"] == _REPORT else None
    certificates = (report or validated(CertificateFile, document, path)).certificates
    left_out = {
        "the report's verdict, property results and identities; `gateclock check` reruns those": report,
        "that the run approaches the fixed point in a box, which no certificate claims": any(
            isinstance(certificate.fixed_point, Box) for certificate in certificates
        ),
        "the free text on why something is undecided, and the radius of a proof of the clock": any(
            certificate.obstacle or certificate.clock for certificate in certificates
        ),
    }
    rechecked = [_recheck(certificate) for certificate in certificates]
    if report:
        _compare_listing(report.gates, rechecked)
    not_rechecked = [text for text, applies in left_out.items() if applies]
    return Verification(path, rechecked, not_rechecked, report.verdict if report else None)


def _recheck(certificate: GateCertificate) -> Rechecked:
    intact = certificate.inputs.sha256() == certificate.inputs_sha256
    claims = [*check(certificate), Claim("inputs_sha256", "is the hash of the inputs", "SHA-256", intact)]
    if certificate.clock is not None:
        claims.append(_rerun(certificate.inputs, certificate.clock))
    return Rechecked(certificate.label, certificate.verdict, claims)


def _compare_listing(gates: list[_Listed], rechecked: list[Rechecked]) -> None:
    """A report repeats each verdict in `gates`, which is what its summary counts."""
    for at, one in enumerate(rechecked):
        same = len(gates) == len(rechecked) and gates[at] == _Listed(
            label=one.label, verdict=one.claimed_verdict
        )
        one.claims.append(Claim("gates", "lists each certificate's verdict, and no other", LOGIC, same))


def _rerun(inputs: Inputs, clock: ClockProof) -> Claim:
    from gateclock.certificates.gated.clock.proving import recheck_clock

    try:
        wrong = recheck_clock(inputs.problem(), clock)
    except InputError as error:
        wrong = [f"its inputs ({error})"]
    # The stored reason is free text, which the rerun does not confirm.
    statement = clock.model_copy(update={"reason": ""}).summary().removesuffix(": ")
    if clock.thresholds != PAPER:
        statement += f"; under {clock.thresholds}, which are not the paper's"
    if wrong:
        statement += f"; not confirmed: {', '.join(wrong)}"
    return Claim("clock", statement, "the prover, run again", not wrong)
