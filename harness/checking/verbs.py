"""`check` and `replay`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.checking.case_files import open_case, out_folder
from gateclock.checking.investigating import after, describe
from gateclock.checking.job import Job, targets_of
from gateclock.checking.subject import DEFAULT_TIMEOUT, Subject, Target
from gateclock.engines.adapter import Engine, Precision
from gateclock.files import read_record
from gateclock.models.errors import InputError
from gateclock.properties import BUILT_IN_MODELS
from gateclock.properties.model import Model
from gateclock.report.assembling import assemble
from gateclock.report.records import CaseRecord, Failure, Outcome, Report, Verdict
from gateclock.report.text import failure_text
from gateclock.report.writing import withdraw_report, write_report
from gateclock.terminal import Judged
from gateclock.terminal import progress as progress_bar


def check(
    engine: Engine | str | None = None,
    *,
    model: Model | str | None = None,
    precision: Precision | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    out: Path | str | None = None,
    fail_fast: bool = False,
    explain: bool = True,
    progress: bool = False,
) -> Report:
    """Run the gate, then every property, on one engine or on the built-in ones.

    A function runs in this process; a name runs in a worker, where `timeout` bounds each call. The report
    and failing cases go to `out`, if it is given, and cases saved there are tried first. `fail_fast` stops at
    the first failure, and `explain=False` leaves failures unshrunk and unexplained.
    """
    folder = out_folder(out, engine)
    outcomes: list[Outcome] = []
    with Job(targets_of(engine, model, precision, timeout), seed=seed, out=folder, explain=explain) as job:
        if folder:
            withdraw_report(folder, job.plan)
        job.load_engines()
        try:
            with progress_bar("checking", len(job.steps), shown=progress) as advance:
                for step in job.steps:
                    outcomes.append(outcome := step.run())
                    advance(1)
                    if outcome.status == "fail" and (fail_fast or outcome.identities):
                        break
        finally:
            report = assemble(job.plan, outcomes)
            if folder:
                write_report(folder, report)
    return report


@dataclass(frozen=True)
class Replay(Judged):
    verdict: Verdict
    reason: str
    failure: Failure | None = None

    def __str__(self) -> str:
        return f"{self.verdict.upper()}: " + (failure_text(self.failure) if self.failure else self.reason)

    def to_json(self) -> dict[str, Any]:
        failure = self.failure and self.failure.model_dump(mode="json")
        return {
            "kind": "gateclock.replay",
            "version": 1,
            "verdict": self.verdict,
            "reason": self.reason,
            "failure": failure,
        }


def replay(
    case: CaseRecord | Path | str,
    engine: Engine | str,
    *,
    model: Model | str | None = None,
    precision: Precision | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Replay:
    """Run one saved case, or a failure's `.case`, on an engine."""
    record = case if isinstance(case, CaseRecord) else read_record(Path(case), CaseRecord)
    # A file may choose among the built-in models, but never names code to load.
    if model is None and record.model not in BUILT_IN_MODELS:
        raise InputError(f"the case is of the model {record.model!r}; say where that is with --model")
    if precision is None and record.precision != "float64":
        precision = record.precision
    with Subject(Target(engine, model or record.model, precision, timeout)) as subject:
        prop, opened, before = open_case(record, subject.model, "the case" if record is case else case)
        if not subject.claims_cover(prop):
            return Replay("inconclusive", f"the engine does not claim {prop.needs}")
        tried = after(subject, prop, opened, before)
        if tried.fault:
            return Replay("fail", tried.fault.message, describe(subject, prop, tried))
    if tried.passed:
        return Replay("pass", f"{prop.name} holds on this case, in {subject.precision}")
    reason = (
        f"the engine declined it: {tried.declined}"
        if tried.declined
        else "the bounds decide nothing on this case"
    )
    return Replay("inconclusive", reason)
