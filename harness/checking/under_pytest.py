"""A job's steps as pytest tests, and the report of those that ran."""

from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import pytest

from gateclock.checking.job import Job, Step, targets_of
from gateclock.checking.subject import DEFAULT_TIMEOUT, Target
from gateclock.engines.adapter import Engine, Precision
from gateclock.models.errors import InputError
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Model
from gateclock.report.assembling import assemble
from gateclock.report.records import Outcome, Plan, Report
from gateclock.report.text import failure_text, report_text
from gateclock.report.writing import PAGE_NAME, withdraw_report, write_report
from gateclock.terminal import inert

_MAIN_JOB_OPTIONS = ("engine", "model", "precision", "timeout")


def suite(
    engine: Engine | str,
    *,
    model: Model | str = DEFAULT_MODEL,
    precision: Precision | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Callable[..., None]:
    """Every check as a test of your own suite: `test_my_engine = gateclock.suite(my_engine)`."""

    def test(gateclock_step: Callable[[], None]) -> None:
        gateclock_step()

    vars(test)["gateclock_target"] = Target(engine, model, precision, timeout)
    return pytest.mark.equivalence(test)


@dataclass
class _Test:
    job: Job
    step: Step
    outcome: Outcome | None = None
    refusal: InputError | None = None

    def __call__(self) -> None:
        __tracebackhide__ = True
        try:
            self.outcome = outcome = None if self.refusal else self.step.run()
        except InputError as error:
            outcome, self.refusal = None, error
        if outcome is None:
            pytest.fail(inert(f"gateclock: {self.refusal}"), pytrace=False)
        if outcome.status in ("not claimed", "not run"):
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
    return "; ".join([f"{outcome.result.name} met no case that it could decide", *outcome.result.declined])


def _refuse(error: InputError) -> NoReturn:
    pytest.exit(inert(f"gateclock: {error}"), returncode=2)


class Session:
    """A pytest plug-in. Under xdist the workers collect and run, and the controller writes the report."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folder = config.invocation_params.dir / config.getoption("gateclock_report")
        self._jobs: dict[int, Job] = {}
        self._workers = ExitStack()
        self._is_worker, self._refused = hasattr(config, "workerinput"), False
        self._error: InputError | None = None
        self._plan: Plan | None = None
        self._outcomes: list[Outcome] = []
        self._report: Report | None = None

    def parametrize(self, metafunc: pytest.Metafunc, argument: str) -> None:
        try:
            job = self._job(getattr(metafunc.function, "gateclock_target", None))
        except InputError as error:
            self._error = error
            raise pytest.UsageError(str(error)) from None
        wanted = {"gateclock_gate": [True], "gateclock_property": [False]}.get(argument, [True, False])
        tests = [_Test(job, step) for step in job.steps if step.is_gate in wanted]
        metafunc.parametrize(argument, tests, ids=[test.step.id for test in tests])

    def _job(self, target: Target | None) -> Job:
        key = id(target)
        if key not in self._jobs:
            option = self._config.getoption
            targets = (
                [target]
                if target
                else targets_of(
                    option("gateclock_engine"),
                    option("gateclock_model"),
                    option("gateclock_precision"),
                    DEFAULT_TIMEOUT if (timeout := option("gateclock_timeout")) is None else timeout,
                )
            )
            # Two suites may check functions of one name, and the report must keep them apart.
            if target and any(
                other.name == target.name for job in self._jobs.values() for other in job.targets
            ):
                targets = [replace(target, suffix=f" ({len(self._jobs) + 1})")]
            job = Job(targets, seed=option("gateclock_seed"), out=self._folder)
            self._jobs[key] = self._workers.enter_context(job)
        return self._jobs[key]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = self._config.getoption
        tests = [test for item in session.items if (test := _test_of(item))]
        given = [name for name in _MAIN_JOB_OPTIONS if option(f"gateclock_{name}") is not None]
        if option("collectonly") or not (tests or given or option("markexpr") == "equivalence"):
            return
        steps = dict.fromkeys(step for job in self._jobs.values() for step in job.plan.steps)
        self._plan = Plan(seed=option("gateclock_seed"), steps=list(steps))
        try:
            withdraw_report(self._folder, self._plan)
            if self._error:
                raise self._error
            if given and id(None) not in self._jobs:
                raise InputError(
                    f"--gateclock-{given[0]} is for the main job, which this run does not collect; "
                    "add --pyargs gateclock.properties, or give it to gateclock.suite"
                )
            for job in {test.job for test in tests}:
                job.load_engines()
        except InputError as error:
            # The message of an xdist worker that ends here is lost, so its first test carries it.
            if not (tests and self._is_worker):
                self._plan = None
                _refuse(error)
            for test in tests:
                test.refusal = error

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = _test_of(item)
        if call.when == "call" and test and self._plan:
            outcome = test.outcome and test.outcome.model_dump_json()
            vars(report)["gateclock"] = [self._plan.model_dump_json(), outcome, bool(test.refusal)]
            if test.refusal:
                item.session.shouldfail = inert(f"gateclock: {test.refusal}")
            elif test.outcome and test.outcome.identities and test.outcome.status == "fail":
                item.session.shouldfail = "a symbolic proof failed"
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "gateclock"):
            plan, outcome, refused = report.gateclock
            self._plan = Plan.model_validate_json(plan)
            self._outcomes += [Outcome.model_validate_json(outcome)] if outcome else []
            self._refused |= refused

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._workers.close()
        if self._plan and not self._is_worker:
            self._report = assemble(self._plan, self._outcomes)
            try:
                write_report(self._folder, self._report)
            except InputError as error:
                _refuse(error)
            if self._refused:
                session.exitstatus = 2

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        yield
        if self._report is not None:
            terminalreporter.section("gateclock")
            terminalreporter.write_line(inert(report_text(self._report, failures=False)))
            terminalreporter.write_line(inert(f"Report: {self._folder / PAGE_NAME}"))


def _test_of(item: pytest.Item) -> _Test | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in values if isinstance(value, _Test)), None)
