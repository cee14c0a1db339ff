"""Where pytest's suites have put their reports, so that a pass can be withdrawn when its suite cannot run."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from gateclock.support.errors import InputError
from gateclock.support.files import read_record, write_text

INDEX_NAME = ".suites.json"


class Placed(NamedTuple):
    """A report's folder, the test file that it came from, and the folder that keeps its failing cases."""

    folder: Path
    test_file: Path
    cases_in: Path


class _Index(BaseModel):
    kind: Literal["gateclock.suites"] = "gateclock.suites"
    version: Literal[1] = 1
    # Relative to the index, so that a copy of a project never touches the original's reports.
    reports: list[tuple[str, str, str]]


def placed_reports(main: Path) -> list[Placed]:
    """The reports that pytest runs with the report folder `main` have written."""
    try:
        index = read_record(main / INDEX_NAME, _Index)
    except InputError:  # it is derived, and the next run writes it again
        return []
    return [Placed(*((main / path).resolve() for path in paths)) for paths in index.reports]


def note_reports(main: Path, reports: Iterable[Placed]) -> None:
    """Add `reports` to those known in the report folder `main`."""
    latest = {one.folder.resolve(): one for one in (*placed_reports(main), *reports)}
    rows = [[os.path.relpath(path.resolve(), main.resolve()) for path in one] for one in latest.values()]
    write_text(
        main / INDEX_NAME, _Index.model_validate({"reports": rows}).model_dump_json() + "\n", replace=True
    )
