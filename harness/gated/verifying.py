"""`verify`: recheck the certificates in a file, from the file alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from gateclock.certificates.gated.checker.claims import Claim, check
from gateclock.certificates.gated.records import GateCertificate
from gateclock.files import read_json, validated
from gateclock.models.errors import InputError
from gateclock.terminal import Printable, inert, table

_REPORT = "gateclock.check-report"
_VERSIONS = {"gateclock.gate-certificate": 1, _REPORT: 1}
RERUN = "the prover, run again"


class _Certificates(BaseModel):
    certificates: list[GateCertificate]


@dataclass(frozen=True)
class Rechecked:
    label: str
    claimed_verdict: str
    claims: list[Claim]


@dataclass(frozen=True)
class Verification(Printable):
    """Each claim in a file with the kind of check that it got, and what got none."""

    path: Path
    certificates: list[Rechecked]
    not_rechecked: list[str]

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
        ending = [*(f"Not rechecked: {item}." for item in self.not_rechecked), f"{self.verdict}: {last}"]
        return "\n\n".join([*blocks, "\n".join(ending)])


def verify(path: Path | str) -> Verification:
    """Recheck every certificate in a file written by `certify`, `check` or `pytest -m equivalence`."""
    path = Path(path)
    document = read_json(path, _VERSIONS)
    certificates = validated(_Certificates, document, path).certificates
    not_rechecked = []
    if document["kind"] == _REPORT:
        not_rechecked.append(
            "the report's own verdict, property results and symbolic identities; run `gateclock check` for those"
        )
    elif extra := document.keys() - {"kind", "version", "certificates"}:
        raise InputError(f"{path} has the key {min(extra)!r}, which is no part of a certificate")
    if any(certificate.fixed_point not in (None, "zero-risk") for certificate in certificates):
        not_rechecked.append(
            "that the run approaches the fixed point in the box, which no certificate claims"
        )
    return Verification(path, [_recheck(certificate) for certificate in certificates], not_rechecked)


def _recheck(certificate: GateCertificate) -> Rechecked:
    intact = certificate.inputs.sha256() == certificate.inputs_sha256
    claims = [*check(certificate), Claim("inputs_sha256", "is the hash of the inputs", "SHA-256", intact)]
    if certificate.clock is not None:
        from gateclock.certificates.gated.clock.proving import recheck_clock

        try:
            wrong = recheck_clock(certificate.inputs.problem(), certificate.clock)
        except InputError as error:
            wrong = [f"inputs ({error})"]
        statement = f"not confirmed: {', '.join(wrong)}" if wrong else certificate.clock.summary()
        claims.append(Claim("clock", statement, RERUN, not wrong))
    return Rechecked(certificate.label, certificate.verdict, claims)
