"""`certify`: the step-size certificate of one run, and its file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.certificates.gated.clock.records import TIMES
from gateclock.certificates.gated.criteria import Verdict
from gateclock.certificates.gated.records import CertificateFile, Inputs, StepSizeCertificate
from gateclock.certificates.gated.sizes import require_storable
from gateclock.certificates.gated.step_size import certify_problem
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import Run
from gateclock.studies.gated.npz import read_shapes
from gateclock.studies.gated.run_files import LabelledProblem, RunSource, load_labelled, load_run
from gateclock.studies.gated.run_keys import SHAPED_TASKS, is_archive
from gateclock.support.errors import InputError
from gateclock.support.files import output_path, read_record, write_text
from gateclock.support.terminal import Judged


@dataclass(frozen=True)
class Certification(Judged):
    """The step-size proof's answer. `certificate` is the whole record, arrays included."""

    certificate: StepSizeCertificate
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
            **c.model_dump(mode="json", exclude={"inputs"}),
            "eta": c.inputs.eta,
            "reason": c.reason,
            "notes": c.notes,
            **({"proved": self.proved} if c.clock else {}),
            "path": self.path and str(self.path),
        }

    def __str__(self) -> str:
        c = self.certificate
        facts = c.facts() | ({"certificate": str(self.path)} if self.path else {})
        return "\n".join([c.summary(), *(f"  {name:18}{fact}" for name, fact in facts.items()), *c.notes])


def certify(
    run: RunSource | Problem, /, *, prove: bool = False, out: Path | str | None = None, **overrides: Any
) -> Certification:
    """Decide whether a run's step size is provably safe, for the doubles given.

    Args:
        run: A built-in name, a run file, a `Run` or a `Problem`.
        prove: Whether to add the proof of the clock.
        out: A folder for certificate.json. Only an earlier certificate of the same run is replaced there.
        overrides: Keys of a run file, which replace the run's own.

    Returns:
        The verdict, with its certificate.
    """
    if not isinstance(run, Problem):
        _require_small(load_run(run, overrides), prove)
    labelled = load_labelled(run, overrides)
    path = output_path(out, "certificate.json")
    if path:
        _replaces_own_proof(path, labelled, prove)
    certificate = certify_problem(labelled.problem, label=labelled.label, steps=labelled.steps, prove=prove)
    if path:
        text = CertificateFile(certificates=[certificate]).model_dump_json(indent=1) + "\n"
        write_text(path, text, replace=_replaces_own_proof(path, labelled, prove))
    return Certification(certificate, path)


def _require_small(run: Run, prove: bool) -> None:
    """Refuse a task that no certificate could hold, before the memory is spent on making or reading it."""
    if run.task in SHAPED_TASKS:
        require_storable(run.n * (1 + prove), run.k)
    elif is_archive(run.task):
        shapes = read_shapes(Path(run.task))
        (n, k), (h, _) = shapes["phi_train"], shapes["phi_heldout"]
        require_storable(n + h * prove, k)


def _replaces_own_proof(path: Path, labelled: LabelledProblem, prove: bool) -> bool:
    """True if `path` holds only what the new certificate proves again, and False if it is free."""
    if not os.path.lexists(path):
        return False
    try:
        earlier = read_record(path, CertificateFile).certificates if path.is_file() else []
    except InputError:
        earlier = []
    if len(earlier) != 1:
        held = "is not a certificate that `certify` wrote"
    elif not _is_of(earlier[0], labelled):
        held = "holds the proof of another run"
    elif earlier[0].clock and not prove:
        held = "holds a proof of the clock, which only --prove would repeat"
    else:
        return True
    raise InputError(f"{path} {held}; choose another folder, or remove the file")


def _is_of(certificate: StepSizeCertificate, labelled: LabelledProblem) -> bool:
    inputs = Inputs.of(labelled.problem, heldout=certificate.clock is not None)
    horizons = {proof.steps for proof in (certificate.path_proof, certificate.clock) if proof}
    return certificate.inputs == inputs and horizons <= {labelled.steps}
