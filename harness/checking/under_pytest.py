"""A job's steps as pytest tests, and the reports of those that ran."""

import re
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import pytest
from pydantic import BaseModel

from gateclock.checking import stray_suites
from gateclock.checking.job import Job, Step, targets_of
from gateclock.checking.pairings import Function, Inputs, Settings, Strategies, model_or_pairing
from gateclock.checking.subject import Target
from gateclock.engines.adapter import Precision
from gateclock.models.errors import InputError
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Model
from gateclock.report.assembling import assemble
from gateclock.report.folders import ReportFolder, withdraw_pass
from gateclock.report.records import UNASKED, Outcome, Plan, Report
from gateclock.report.suites import Placed, note_reports
from gateclock.report.text import failure_text, report_text
from gateclock.report.writing import PAGE_NAME
from gateclock.terminal import inert

_MAIN_JOB_OPTIONS = ("engine", "model", "precision", "timeout")
_MAIN_JOB = ""


@dataclass(frozen=True, eq=False)
class _Suite:
    target: Target
    out: Path | str | None
    seed: int | None


def suite(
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
    out: Path | str | None = None,
    seed: int | None = None,
) -> Callable[..., None]:
    """Every check as a test of your own suite: `test_my_engine = gateclock.suite(my_engine)`.

    Args:
        engine, reference, inputs, pin, vary, settings, model, precision, timeout: As for `check`.
            The engine is not loaded until a test of it runs.
        out: The folder for this suite's report and failing cases, relative to where pytest was started.
            By default the report goes to a folder named after the test, inside `--gateclock-report`.
        seed: Fixes the cases. By default it is `--gateclock-seed`.

    Returns:
        A test function, to be bound to a name that starts with `test`, in a module or a class.
    """

    def test(self: object = None, /, *, gateclock_step: Callable[[], None]) -> None:
        gateclock_step()

    vars(test)["gateclock_suite"] = _Suite(
        Target(
            engine,
            model_or_pairing(model, reference, inputs, pin, vary, settings, precision) or DEFAULT_MODEL,
            precision,
            timeout,
        ),
        out,
        seed,
    )
    stray_suites.note_made(vars(test)["gateclock_suite"], sys._getframe(1))
    return pytest.mark.equivalence(test)


class _Destination(BaseModel):
    """What the process that writes a job's report must know. Under xdist it travels as JSON."""

    name: str
    test_file: Path
    plan: Plan
    folders: list[Path]
    cases_in: Path


@dataclass
class _Check:
    """One suite, or the main job."""

    destination: _Destination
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
class _Test:
    check: _Check
    step: Step | None
    outcome: Outcome | None = None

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


def _complaint(outcome: Outcome) -> str:
    if outcome.gate:
        return f"{outcome.gate.label} is {outcome.gate.verdict}, and should be {outcome.gate.expected}"
    if outcome.result is None:
        return "sympy did not prove: " + ", ".join(one.name for one in outcome.identities if not one.proved)
    if outcome.result.failure:
        return failure_text(outcome.result.failure)
    reasons = [*outcome.result.shortfalls, *outcome.result.declined]
    return f"{outcome.result.name} is undecided: {'; '.join(reasons)}"


def _refuse(error: InputError) -> NoReturn:
    pytest.exit(inert(f"gateclock: {error}"), returncode=2)


@dataclass
class _Draft:
    """A report in the making."""

    destination: _Destination
    folders: list[ReportFolder]
    outcomes: list[Outcome] = field(default_factory=list)
    report: Report | None = None


class Session:
    """A pytest plug-in. Under xdist the workers collect and run, and the controller writes the reports."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._checks: dict[str, _Check] = {}
        self._drafts: dict[str, _Draft] = {}
        self._held = ExitStack()
        self._is_worker, self._refused = hasattr(config, "workerinput"), False
        self._error: InputError | None = None

    def parametrize(self, metafunc: pytest.Metafunc, argument: str) -> None:
        declared: _Suite | None = getattr(metafunc.function, "gateclock_suite", None)
        stray_suites.note_collected(declared)
        name = metafunc.definition.nodeid if declared else _MAIN_JOB
        if name not in self._checks:
            self._checks[name] = self._check(name, metafunc.definition.path, declared)
        check = self._checks[name]
        wanted = {"gateclock_gate": [True], "gateclock_property": [False]}.get(argument, [True, False])
        if check.job and check.job.steps:
            tests = [_Test(check, step) for step in check.job.steps if step.is_gate in wanted]
        else:
            # The refusal waits for a test to run, since the suite may be marked to be skipped.
            check.refusal = check.refusal or InputError("the model has no properties")
            tests = [_Test(check, None)]
        metafunc.parametrize(argument, tests, ids=[test.step.id if test.step else "load" for test in tests])

    def _check(self, name: str, test_file: Path, declared: _Suite | None) -> _Check:
        option = self._config.getoption
        seed = declared.seed if declared and declared.seed is not None else option("gateclock_seed")
        folder = cases_in = self._folder
        if declared and declared.out is not None:
            folder = cases_in = self._config.invocation_params.dir / declared.out
        elif declared:
            folder = self._folder / re.sub(r"[^\w]+", "-", name.replace(".py::", "-")).strip("-")
        job, refusal = None, None
        try:
            if any(folder in other.destination.folders for other in self._checks.values()):
                self._error = InputError(
                    f"two suites would write their reports to {folder}; give each an `out`"
                )
            given = (option(f"gateclock_{name}") for name in _MAIN_JOB_OPTIONS)
            targets = [declared.target] if declared else targets_of(*given)
            job = self._held.enter_context(Job(targets, seed=seed, out=cases_in))
        except InputError as error:
            refusal = error
        plan = job.plan if job else Plan(seed=0, steps=[])
        destination = _Destination(
            name=name, test_file=test_file, plan=plan, folders=[folder], cases_in=cases_in
        )
        return _Check(destination, job, refusal)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = self._config.getoption
        tests = [test for item in session.items if (test := _test_of(item))]
        given = [name for name in _MAIN_JOB_OPTIONS if option(f"gateclock_{name}") is not None]
        if option("collectonly") or not (tests or given or option("markexpr") == "equivalence"):
            return
        selected = {test.check.destination.name: test.check for test in tests} or self._checks
        try:
            self._open_folders(list(selected.values()))
            if self._error:
                raise self._error
            if given and _MAIN_JOB not in self._checks:
                raise InputError(
                    f"--gateclock-{given[0]} is for the main job, which this run does not collect; "
                    "add --pyargs gateclock.properties, or give it to gateclock.suite"
                )
            if main := selected.get(_MAIN_JOB):
                main.load()
                if main.refusal:
                    raise main.refusal
        except InputError as error:
            # The message of an xdist worker that ends here is lost, so its first test carries it.
            if not (tests and self._is_worker):
                self._drafts.clear()
                _refuse(error)
            for check in self._checks.values():
                check.refusal = error

    def _open_folders(self, selected: list[_Check]) -> None:
        """The main folder holds the main job's report, or else a copy of the only suite's."""
        sharing = [
            check.destination for check in self._checks.values() if check.destination.cases_in == self._folder
        ]
        if len(sharing) == 1 and self._folder not in sharing[0].folders:
            sharing[0].folders.insert(0, self._folder)
        if not self._is_worker and not self._error:
            for check in selected:
                self._draft(check.destination)
        used = {folder for check in selected for folder in check.destination.folders}
        for folder in used | ({self._folder} if sharing or not selected else set()):
            withdraw_pass(folder, "a later pytest run has not confirmed it")

    def _draft(self, destination: _Destination) -> _Draft:
        if destination.name not in self._drafts:
            folders = [
                self._held.enter_context(ReportFolder(folder, destination.plan, destination.cases_in))
                for folder in destination.folders
            ]
            placed = [Placed(one, destination.test_file, destination.cases_in) for one in destination.folders]
            note_reports(self._folder, placed)
            self._drafts[destination.name] = _Draft(destination, folders)
        return self._drafts[destination.name]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if test := _test_of(item):
            outcome = test.outcome if call.when == "call" else None
            refused = call.when == "call" and bool(test.check.refusal)
            sent = outcome and outcome.model_dump_json()
            vars(report)["gateclock"] = [test.check.destination.model_dump_json(), sent, refused]
            if refused:
                item.session.shouldfail = inert(f"gateclock: {test.check.refusal}")
            elif outcome and outcome.identities and outcome.status == "fail":
                item.session.shouldfail = "a symbolic proof failed"
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "gateclock") and not self._is_worker:
            destination, outcome, refused = report.gateclock
            self._refused |= refused
            try:
                draft = self._draft(_Destination.model_validate_json(destination))
            except InputError as error:
                _refuse(error)
            draft.outcomes += [Outcome.model_validate_json(outcome)] if outcome else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._held:
            try:
                self._publish()
            except InputError as error:
                _refuse(error)
        if self._refused:
            session.exitstatus = 2
        elif session.exitstatus == 0 and any(map(_looks_better_than_it_is, self._drafts.values())):
            session.exitstatus = 1

    def _publish(self) -> None:
        drafts = self._drafts.values()
        results = [outcome.result for draft in drafts for outcome in draft.outcomes if outcome.result]
        saved = [
            result.failure.case_file for result in results if result.failure and result.failure.case_file
        ]
        for draft in drafts:
            report = assemble(draft.destination.plan, draft.outcomes)
            for folder in draft.folders:
                draft.report = folder.publish(report, saved)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        yield
        for name, draft in self._drafts.items():
            if draft.report is not None:
                terminalreporter.section(inert(f"gateclock {name}".strip()))
                terminalreporter.write_line(inert(report_text(draft.report, failures=False)))
                terminalreporter.write_line(inert(f"Report: {draft.folders[0].path / PAGE_NAME}"))

    def pytest_unconfigure(self) -> None:
        """A selection or a skip leaves pytest's last line green, so the verdict comes after that line."""
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        for name, draft in self._drafts.items():
            if reporter and draft.report is not None and draft.report.verdict == "inconclusive":
                line = f"gateclock: NO PASS for {name or 'the main job'}: {draft.report.reason}"
                reporter.write_line(inert(line), yellow=True, bold=True)


def _looks_better_than_it_is(draft: _Draft) -> bool:
    """Whether every test ran and none failed, and yet the verdict is no pass."""
    quiet = all(outcome.status in ("pass", *UNASKED) for outcome in draft.outcomes)
    return draft.report is not None and draft.report.complete and quiet and not draft.report


def _test_of(item: pytest.Item) -> _Test | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in values if isinstance(value, _Test)), None)
