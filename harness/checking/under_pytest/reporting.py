"""From the outcomes of the tests that ran to the reports, the summary and pytest's exit code."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import pytest

from gateclock.checking.under_pytest.step_tests import Destination, step_test_of
from gateclock.report.folders import ReportFolder
from gateclock.report.from_outcomes import assemble
from gateclock.report.page_and_json import PAGE_NAME
from gateclock.report.records import UNASKED, StepOutcome
from gateclock.report.result import Report
from gateclock.report.suite_index import Placed, note_reports
from gateclock.report.text import report_text
from gateclock.support.errors import InputError
from gateclock.support.terminal import inert


def refuse(error: InputError) -> NoReturn:
    pytest.exit(inert(f"gateclock: {error}"), returncode=2)


@dataclass
class _Draft:
    """A report in the making."""

    destination: Destination
    folders: list[ReportFolder]
    outcomes: list[StepOutcome] = field(default_factory=list)
    report: Report | None = None


class Reporter:
    """A pytest plug-in. Under xdist the workers run the tests, and the controller writes the reports."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self.drafts: dict[str, _Draft] = {}
        # The jobs and the report folders, which stay open until the session ends.
        self.held = ExitStack()
        self.is_worker, self._refused = hasattr(config, "workerinput"), False

    def draft(self, destination: Destination) -> _Draft:
        if destination.name not in self.drafts:
            folders = [
                self.held.enter_context(ReportFolder(folder, destination.plan, destination.cases_in))
                for folder in destination.folders
            ]
            placed = [Placed(one, destination.test_file, destination.cases_in) for one in destination.folders]
            note_reports(self._folder, placed)
            self.drafts[destination.name] = _Draft(destination, folders)
        return self.drafts[destination.name]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if test := step_test_of(item):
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
        if hasattr(report, "gateclock") and not self.is_worker:
            destination, outcome, refused = report.gateclock
            self._refused |= refused
            try:
                draft = self.draft(Destination.model_validate_json(destination))
            except InputError as error:
                refuse(error)
            draft.outcomes += [StepOutcome.model_validate_json(outcome)] if outcome else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self.held:
            try:
                self._publish()
            except InputError as error:
                refuse(error)
        if self._refused:
            session.exitstatus = 2
        elif session.exitstatus == 0 and any(map(_looks_better_than_it_is, self.drafts.values())):
            session.exitstatus = 1

    def _publish(self) -> None:
        drafts = self.drafts.values()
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
        for name, draft in self.drafts.items():
            if draft.report is not None:
                terminalreporter.section(inert(f"gateclock {name}".strip()))
                terminalreporter.write_line(inert(report_text(draft.report, failures=False)))
                terminalreporter.write_line(inert(f"Report: {draft.folders[0].path / PAGE_NAME}"))

    def pytest_unconfigure(self) -> None:
        """A selection or a skip leaves pytest's last line green, so the verdict comes after that line."""
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        for name, draft in self.drafts.items():
            if reporter and draft.report is not None and draft.report.verdict == "inconclusive":
                line = f"gateclock: NO PASS for {name or 'the main job'}: {draft.report.reason}"
                reporter.write_line(inert(line), yellow=True, bold=True)


def _looks_better_than_it_is(draft: _Draft) -> bool:
    """Whether every test ran and none failed, and yet the verdict is no pass."""
    quiet = all(outcome.status in ("pass", *UNASKED) for outcome in draft.outcomes)
    return draft.report is not None and draft.report.complete and quiet and not draft.report
