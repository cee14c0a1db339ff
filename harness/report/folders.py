"""A report's folder. A pass stays there only while nothing speaks against it."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from gateclock.report.from_outcomes import assemble
from gateclock.report.page_and_json import JSON_NAME, PAGE_NAME, write_report
from gateclock.report.records import CheckPlan
from gateclock.report.result import Report
from gateclock.report.suite_index import placed_reports
from gateclock.support.errors import InputError
from gateclock.support.files import locked, read_bytes, read_json, read_record

CASES = "cases"
# Every page of a check has these words near its top.
_PAGE_MARK = b"gateclock certificate report"


def case_files(folder: Path | None) -> list[Path]:
    """The saved failures of the report folder `folder`, in a fixed order."""
    return sorted((folder / CASES).glob("[!.]*.json")) if folder else []


def withdraw_pass(folder: Path, why: str) -> None:
    """If `folder` holds a passing report, make it inconclusive, and say `why`. Leave anything else alone."""
    try:
        report = read_record(folder / JSON_NAME, Report)
    except InputError:
        return
    if report.verdict == "pass":
        write_report(folder, _withdrawn(report, why), page=_is_our_page(folder / PAGE_NAME))


def withdraw_sharing(folder: Path, why: str) -> None:
    """Withdraw each pass whose failing cases are kept in `folder`, and say `why`."""
    suites = [one.folder for one in placed_reports(folder) if one.cases_in == folder.resolve()]
    for one in (folder, *suites):
        withdraw_pass(one, why)


def withdraw_uncollected(main: Path, place: Path | None, *, asked: bool) -> None:
    """Withdraw the passes of the suites in `place`, or of all, that the report folder `main` knows of.

    If the run `asked` for gateclock's checks, a pass in `main` that no suite wrote is withdrawn too.
    """
    placed = placed_reports(main)
    stale = [one.folder for one in placed if place is None or one.test_file.is_relative_to(place.resolve())]
    if asked and all(one.folder != main.resolve() for one in placed):
        stale.append(main)
    for folder in stale:
        withdraw_pass(folder, "a later pytest run could not collect its tests")


class ReportFolder(ExitStack):
    """Holds `path` for one check, whose failures are saved in `cases_in`. Closing it frees the folder."""

    def __init__(self, path: Path, plan: CheckPlan, cases_in: Path | None = None) -> None:
        super().__init__()
        self.path, self._cases_in = path, cases_in or path
        self._known = set(case_files(self._cases_in))
        with ExitStack() as held:
            held.enter_context(locked(path))
            _require_replaceable(path)
            # An incomplete report takes the old one's place, so that a killed run leaves no pass behind.
            write_report(path, assemble(plan, []))
            self.push(held.pop_all())

    def publish(self, report: Report, own_cases: Iterable[str] = ()) -> Report:
        """Write `report`, and return it as written.

        It is no pass if a failure has been saved meanwhile, as by fuzzing, other than the files `own_cases`.
        """
        known = self._known.union(map(Path, own_cases))
        if report.verdict == "pass" and (
            new := [one for one in case_files(self._cases_in) if one not in known]
        ):
            report = _withdrawn(report, f"a failure was saved in {new[0]} while this check ran")
        write_report(self.path, report)
        return report


def _require_replaceable(folder: Path) -> None:
    """A report replaces an earlier check's report, and never a proof or a file of the user's own."""
    if not _is_report(taken := folder / JSON_NAME) or not _is_our_page(taken := folder / PAGE_NAME):
        withdraw_pass(folder, "a later check in this folder could not start")
        raise InputError(
            f"{taken} is not the report of a check; move it, or write the report to another folder"
        )


def _is_report(path: Path) -> bool:
    try:
        return not path.exists() or bool(read_json(path, {Report.model_fields["kind"].default: sys.maxsize}))
    except InputError:
        return False


def _is_our_page(path: Path) -> bool:
    return not path.exists() or _PAGE_MARK in read_bytes(path)


def _withdrawn(report: Report, why: str) -> Report:
    return report.model_copy(update={"verdict": "inconclusive", "reason": f"the pass is withdrawn: {why}"})
