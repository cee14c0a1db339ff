"""`certify`: the pre-run gate of one run, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.certificates.gated.clock.records import TIMES
from gateclock.certificates.gated.criteria import Verdict
from gateclock.certificates.gated.gate import certify_problem
from gateclock.certificates.gated.records import CertificateFile, GateCertificate
from gateclock.files import output_path, write_text
from gateclock.gated.run_files import RunSource
from gateclock.gated.subjects import Subject, load_subject
from gateclock.models.gated.problem import Problem
from gateclock.terminal import Judged


@dataclass(frozen=True)
class Certification(Judged):
    """The gate's answer. `certificate` is the whole record, arrays included."""

    certificate: GateCertificate
    path: Path | None = None

    @property
    def verdict(self) -> Verdict:
        return self.certificate.verdict

    @property
    def lambda_max(self) -> tuple[str, str] | None:
        return self.certificate.lambda_max

    @property
    def eta_max(self) -> float | None:
        return self.certificate.eta_max

    @property
    def proved(self) -> dict[str, Any] | None:
        """Each time as (low, high) or None, and the category; None if no proof of the clock was asked for."""
        clock = self.certificate.clock
        return None if clock is None else clock.model_dump(mode="json", include={*TIMES, "category"})

    def to_json(self) -> dict[str, Any]:
        c = self.certificate
        return {
            "kind": "gateclock.gate-verdict",
            "version": 1,
            **c.model_dump(mode="json", exclude={"inputs"}),
            "eta": c.inputs.eta,
            "reason": c.reason,
            "notes": c.notes,
            **({"proved": self.proved} if c.clock else {}),
            "path": self.path and str(self.path),
        }

    def __str__(self) -> str:
        c = self.certificate
        facts = {
            "fixed point": c.fixed_point and c.fixed_point_summary,
            "lambda_max there": c.lambda_max and f"[{', '.join(c.lambda_max)}]",
            "at the start": c.start_lambda_max and f"[{', '.join(c.start_lambda_max)}]",
            "eta": c.eta_max and f"{c.inputs.eta!r}; the largest that passes is {c.eta_max!r}",
            "clock": c.clock and c.clock.summary(),
            "along the path": c.clock and c.clock.sharpness and c.clock.sharpness_summary(),
            "certificate": self.path,
        }
        return "\n".join(
            [c.summary(), *(f"  {name:18}{fact}" for name, fact in facts.items() if fact), *c.notes]
        )


def certify(
    run: RunSource | Problem, /, *, prove: bool = False, out: Path | str | None = None, **overrides: Any
) -> Certification:
    """Decide whether a run's step size passes the gate, for the doubles given.

    `prove` adds the proof of the clock. With `out`, the certificate is written to `out`/certificate.json.
    """
    return certify_subject(load_subject(run, overrides), prove=prove, out=out)


def certify_subject(subject: Subject, *, prove: bool, out: Path | str | None) -> Certification:
    path = output_path(out, "certificate.json")
    certificate = certify_problem(subject.problem, label=subject.label, steps=subject.steps, prove=prove)
    if path:
        document = CertificateFile(certificates=[certificate])
        path.with_suffix(".html").unlink(missing_ok=True)  # a check's page would outlive its JSON
        write_text(path, document.model_dump_json(indent=1) + "\n", replace=True)
    return Certification(certificate, path)
