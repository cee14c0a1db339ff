"""`check` and `replay`."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateclock.checking.attempts import Tally
from gateclock.checking.case_files import open_case, out_folder
from gateclock.checking.engine_under_test import Subject, Target
from gateclock.checking.failure_analysis import after, describe
from gateclock.checking.isolated_engine import Isolated
from gateclock.checking.job import Job, targets_of
from gateclock.checking.pair_options import Function, Inputs, Settings, Strategies, model_or_pair
from gateclock.engines.adapter import Precision
from gateclock.properties import BUILT_IN_MODELS
from gateclock.properties.model import Model
from gateclock.report.folders import ReportFolder, withdraw_pass
from gateclock.report.from_outcomes import assemble
from gateclock.report.pass_rule import verdict_of
from gateclock.report.records import CaseRecord, Failure, StepOutcome, Verdict
from gateclock.report.result import Report
from gateclock.report.text import failure_text
from gateclock.support.errors import InputError
from gateclock.support.files import read_record
from gateclock.support.terminal import Judged
from gateclock.support.terminal import progress as progress_bar


def check(
    engine: Function | str | None = None,
    *,
    reference: Function | str | None = None,
    inputs: Inputs | None = None,
    pin: Iterable[str] = (),
    vary: Strategies | None = None,
    settings: Settings | None = None,
    model: Model | str | None = None,
    precision: Precision | None = None,
    seed: int = 0,
    timeout: float | None = None,
    out: Path | str | None = None,
    fail_fast: bool = False,
    explain: bool = True,
    progress: bool = False,
) -> Report:
    """Check a candidate against a torch reference, or an engine against a model.

    Args:
        engine: A function, which runs in this process, or a name, which runs in a worker.
        reference: The torch function that `engine` is to match, or its name.
        inputs: A function that returns the arguments of both, or a tuple of them. Its parameters with
            whole-number defaults are sizes, and get varied. With none, both sides make optimizers.
        pin: The names of arguments and sizes that must not be varied.
        vary: A Hypothesis strategy for any parameter of `inputs`, by its name.
        settings: The fixed settings of an optimizer, such as `{"fused": True}`.
        model: With no reference, the model, or its name. By default it is the gated one;
            with no engine, every built-in one.
        precision: The format that the bounds scale to. By default it is what the engine declares.
            For an optimizer it is the dtype of the weights, by default float32.
        seed: Fixes the cases.
        timeout: The seconds allowed to one call in a worker. By default 60, and more past 5,000 steps.
        out: The folder for the report and the failing cases. Cases already saved there are tried first.
        fail_fast: Whether to stop at the first failure.
        explain: Whether to shrink each failure and look for its cause.
        progress: Whether to show a progress bar.

    Returns:
        The report, which is true only if its verdict is a pass.
    """
    path = out_folder(out, engine)
    outcomes: list[StepOutcome] = []
    with ExitStack() as held:
        try:
            against = model_or_pair(model, reference, inputs, pin, vary, settings, precision)
            # A pair's worker imports torch while this process does.
            is_early = isinstance(engine, str) and reference is not None
            worker = held.enter_context(closing(Isolated("torch"))) if is_early else None
            targets = targets_of(engine, against, precision, timeout)
            job = held.enter_context(Job(targets, seed=seed, out=path, explain=explain))
        except BaseException:
            if path:
                withdraw_pass(path, "a later check in this folder could not start")
            raise
        folder = held.enter_context(ReportFolder(path, job.plan)) if path else None
        job.load_engines(worker)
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
                report = folder.publish(report)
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
    engine: Function | str,
    *,
    reference: Function | str | None = None,
    inputs: Inputs | None = None,
    pin: Iterable[str] = (),
    vary: Strategies | None = None,
    settings: Settings | None = None,
    model: Model | str | None = None,
    precision: Precision | None = None,
    timeout: float | None = None,
) -> Replay:
    """Run one saved case on an engine.

    Args:
        case: A case file, or the `case` of a failure.
        engine, reference, inputs, pin, vary, settings, model, precision, timeout: As for `check`.
            The model and precision default to the case's.

    Returns:
        The verdict on that case, with the reason or the failure.
    """
    record = case if isinstance(case, CaseRecord) else read_record(Path(case), CaseRecord)
    # A file may choose among the built-in models, but never names code to load.
    against = model_or_pair(model, reference, inputs, pin, vary, settings, precision)
    if against is None and record.model not in BUILT_IN_MODELS:
        how = "--reference and --inputs" if record.scope else "--model"
        raise InputError(f"the case is of the model {record.model!r}; say where that is with {how}")
    if precision is None and record.precision != "float64":
        precision = record.precision
    with Subject(Target(engine, against or record.model, precision, timeout)) as subject:
        prop, opened, before, _ = open_case(
            record, subject.model, "the case" if isinstance(case, CaseRecord) else case
        )
        if not subject.claims_cover(prop):
            return Replay(verdict_of(["not claimed"]), f"the engine does not claim {prop.needs}")
        tally = Tally(subject, prop)
        tally.add(tried := after(subject, prop, opened, before))
        result = tally.result(describe(subject, prop, tried) if tried.fault else None)
    reason = (
        "; ".join(result.shortfalls) or f"{prop.name} holds on this case, in {subject.coarsest_precision}"
    )
    if result.failure:
        reason = result.failure.message
    elif tried.trial.dropped:
        reason = "the reference rejects this case"
    elif tried.trial.inapplicable:
        reason = f"{prop.name} does not apply to it"
    elif tried.declined:
        reason = f"the engine declined it: {tried.declined}"
    return Replay(verdict_of([result.status]), reason, result.failure)
