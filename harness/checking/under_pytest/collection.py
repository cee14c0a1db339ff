"""Making tests of the suites and the main job, and refusing a run that cannot check what it names."""

import re
from pathlib import Path

import pytest

from gateclock.checking.job import Job, targets_of
from gateclock.checking.under_pytest import stray_suites
from gateclock.checking.under_pytest.reporting import Reporter, refuse
from gateclock.checking.under_pytest.step_tests import Check, Destination, StepTest, step_test_of
from gateclock.checking.under_pytest.suites import DeclaredSuite
from gateclock.report.folders import withdraw_pass
from gateclock.report.records import CheckPlan
from gateclock.support.errors import InputError

_MAIN_JOB_OPTIONS = ("engine", "model", "precision", "timeout")
_MAIN_JOB = ""


class Collector:
    """A pytest plug-in. It registers the `Reporter` too."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._checks: dict[str, Check] = {}
        self.reporter = Reporter(config, folder)
        config.pluginmanager.register(self.reporter)
        self._error: InputError | None = None

    def parametrize(self, metafunc: pytest.Metafunc, argument: str) -> None:
        declared: DeclaredSuite | None = getattr(metafunc.function, "gateclock_suite", None)
        stray_suites.note_collected(declared)
        name = metafunc.definition.nodeid if declared else _MAIN_JOB
        if name not in self._checks:
            self._checks[name] = self._check(name, metafunc.definition.path, declared)
        check = self._checks[name]
        wanted = {"gateclock_proof": [True], "gateclock_property": [False]}.get(argument, [True, False])
        if check.job and check.job.steps:
            tests = [StepTest(check, step) for step in check.job.steps if step.is_proof in wanted]
        else:
            # The refusal waits for a test to run, since the suite may be marked to be skipped.
            check.refusal = check.refusal or InputError("the model has no properties")
            tests = [StepTest(check, None)]
        metafunc.parametrize(argument, tests, ids=[test.step.id if test.step else "load" for test in tests])

    def _check(self, name: str, test_file: Path, declared: DeclaredSuite | None) -> Check:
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
            job = self.reporter.held.enter_context(Job(targets, seed=seed, out=cases_in))
        except InputError as error:
            refusal = error
        plan = job.plan if job else CheckPlan(seed=0, steps=[])
        destination = Destination(
            name=name, test_file=test_file, plan=plan, folders=[folder], cases_in=cases_in
        )
        return Check(destination, job, refusal)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = self._config.getoption
        tests = [test for item in session.items if (test := step_test_of(item))]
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
            if not (tests and self.reporter.is_worker):
                self.reporter.drafts.clear()
                refuse(error)
            for check in self._checks.values():
                check.refusal = error

    def _open_folders(self, selected: list[Check]) -> None:
        """The main folder holds the main job's report, or else a copy of the only suite's."""
        sharing = [
            check.destination for check in self._checks.values() if check.destination.cases_in == self._folder
        ]
        if len(sharing) == 1 and self._folder not in sharing[0].folders:
            sharing[0].folders.insert(0, self._folder)
        if not self.reporter.is_worker and not self._error:
            for check in selected:
                self.reporter.draft(check.destination)
        used = {folder for check in selected for folder in check.destination.folders}
        for folder in used | ({self._folder} if sharing or not selected else set()):
            withdraw_pass(folder, "a later pytest run has not confirmed it")
