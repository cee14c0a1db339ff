"""`certify`: the pre-run gate of one run, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.certificates.gated.clock.records import TIMES
from gateclock.certificates.gated.criteria import Verdict
from gateclock.certificates.gated.gate import certify_problem
from gateclock.certificates.gated.records import GateCertificate
from gateclock.files import write_json
from gateclock.gated.run_files import RunSource, load_problem, load_run
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Problem
from gateclock.terminal import Printable

KIND, VERSION = "gateclock.gate-certificate", 1


@dataclass(frozen=True)
class Certification(Printable):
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
        return clock and clock.model_dump(mode="json", include={*TIMES, "category"})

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
    run: RunSource | Problem, *, prove: bool = False, out: Path | str | None = None, **keys: Any
) -> Certification:
    """Decide whether a run's step size passes the gate, for the doubles given.

    `keys` override the run's own. `prove` adds the proof of the clock, for which a Problem needs `steps=`.
    With `out`, the certificate is written to `out`/certificate.json.
    """
    if isinstance(run, Problem):
        problem, label, steps = run, "problem", keys.pop("steps", None)
        if keys:
            raise InputError(f"a Problem takes no overrides, so {next(iter(keys))} cannot be set")
    else:
        loaded = load_run(run, keys)
        problem, steps = load_problem(loaded), loaded.steps
        name = Path(run).name if isinstance(run, str | Path) else "run"
        label = ", ".join([name, *(f"{key}={value}" for key, value in keys.items())])
    certificate = certify_problem(problem, label=label, steps=steps, prove=prove)
    if out is None:
        return Certification(certificate)
    path = Path(out) / "certificate.json"
    write_json(
        path,
        {"kind": KIND, "version": VERSION, "certificates": [certificate.model_dump(mode="json")]},
        replace=True,
    )
    return Certification(certificate, path)
