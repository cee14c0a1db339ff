"""Each step of a job as one pytest test."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel

from gateclock.checking.job import Job, Step
from gateclock.report.records import UNASKED, CheckPlan, StepOutcome
from gateclock.report.text import failure_text
from gateclock.support.errors import InputError
from gateclock.support.terminal import inert


class Destination(BaseModel):
    """What the process that writes a job's report must know. Under xdist it travels as JSON."""

    name: str
    test_file: Path
    plan: CheckPlan
    folders: list[Path]
    cases_in: Path


@dataclass
class Check:
    """One suite, or the main job."""

    destination: Destination
    job: Job | None
    refusal: InputError | None = None
    loaded: bool = False

    def load(self) -> None:
        if self.job and not self.loaded and not self.refusal:
            self.loaded = True
            try:
                self.job.load_engines()
            except InputError as error:
                self.refusal = error


@dataclass
class StepTest:
    check: Check
    step: Step | None
    outcome: StepOutcome | None = None

    def __call__(self) -> None:
        __tracebackhide__ = True
        self.check.load()
        try:
            self.outcome = outcome = self.step.run() if self.step and not self.check.refusal else None
        except InputError as error:
            outcome, self.check.refusal = None, error
        if outcome is None:
            pytest.fail(inert(f"gateclock: {self.check.refusal}"), pytrace=False)
        if outcome.status in (*UNASKED, "not run"):
            pytest.skip(outcome.status)
        if outcome.status != "pass":
            pytest.fail(inert(_complaint(outcome)), pytrace=False)


def _complaint(outcome: StepOutcome) -> str:
    if outcome.proof:
        return f"{outcome.proof.label} is {outcome.proof.verdict}, and should be {outcome.proof.expected}"
    if outcome.result is None:
        return "sympy did not prove: " + ", ".join(one.name for one in outcome.identities if not one.proved)
    if outcome.result.failure:
        return failure_text(outcome.result.failure)
    reasons = [*outcome.result.shortfalls, *outcome.result.declined]
    return f"{outcome.result.name} is undecided: {'; '.join(reasons)}"


def step_test_of(item: pytest.Item) -> StepTest | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in values if isinstance(value, StepTest)), None)
