"""The pytest plug-in. It loads in every pytest run of the environment, so it only declares options here.

The work is in `checking.under_pytest`, which is imported once a gateclock test is met. A lazy import would
not do, since pytest reads every name of a plug-in.
"""

import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

STEP_ARGUMENTS = ("gateclock_proof", "gateclock_property", "gateclock_step")
_NAME = "gateclock-collector"
# It has been imported if a suite may have been made.
_STRAYS = "gateclock.checking.under_pytest.stray_suites"


def pytest_addoption(parser: pytest.Parser) -> None:
    add: Callable[..., None] = parser.getgroup("gateclock").addoption
    add("--gateclock-engine", metavar="ENGINE", help="check this engine instead of the built-in ones")
    add("--gateclock-model", metavar="MODEL", help="gated, quasiregular, or file.py:name")
    add("--gateclock-precision", metavar="FORMAT", help="default: what the engine declares")
    add("--gateclock-timeout", metavar="S", type=float, help="seconds allowed to one engine call")
    add("--gateclock-seed", metavar="N", type=int, default=0, help="fixes the cases (default: 0)")
    add(
        "--gateclock-report",
        metavar="DIR",
        default="reports",
        help="where the report goes (default: reports)",
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    try:
        yield
    except Exception:
        _withdraw(early_config, None)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    strays = sys.modules.get(_STRAYS)
    module = collector.obj if strays and report.passed and type(collector) is pytest.Module else None
    if strays and module and (complaint := strays.complaint(strays.left_in(module))):
        report.outcome, report.longrepr = "failed", complaint
    if not report.passed:
        _withdraw(collector.config, collector.path)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None]:
    before = strays.waiting() if (strays := sys.modules.get(_STRAYS)) else set()
    yield
    if (strays := sys.modules.get(_STRAYS)) and (complaint := strays.complaint(strays.waiting() - before)):
        pytest.fail(complaint, pytrace=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "equivalence: gateclock's proofs and properties")
    if config.getoption("gateclock_engine") is not None:
        _collector(config)  # so that a run which never checks that engine is refused
    if config.getoption("dist", "no") != "no":
        config.pluginmanager.register(_Controller(config))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for argument in STEP_ARGUMENTS:
        if argument in metafunc.fixturenames:
            _collector(metafunc.config).parametrize(metafunc, argument)


class _Controller:
    """xdist's controller collects nothing, so it first learns of gateclock's tests from their reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "gateclock") and not self._config.pluginmanager.has_plugin(_NAME):
            _collector(self._config).reporter.pytest_runtest_logreport(report)


def _folder(config: pytest.Config) -> Path:
    return config.invocation_params.dir / str(config.known_args_namespace.gateclock_report)


def _withdraw(config: pytest.Config, place: Path | None) -> None:
    """The tests in `place`, or all of them, were not collected, so no pass that they earned may stand."""
    folder, options = _folder(config), config.known_args_namespace
    if (folder / "certificate.json").is_file() or (folder / ".suites.json").is_file():
        from gateclock.report.folders import withdraw_uncollected

        withdraw_uncollected(
            folder, place, asked=options.markexpr == "equivalence" or bool(options.gateclock_engine)
        )


def _collector(config: pytest.Config) -> Any:
    if not config.pluginmanager.has_plugin(_NAME):
        from gateclock.checking.under_pytest.collection import Collector

        config.pluginmanager.register(Collector(config, _folder(config)), _NAME)
    return config.pluginmanager.get_plugin(_NAME)
