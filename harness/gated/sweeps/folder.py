"""A sweep's folder: what was asked, the batches done so far, and at last the whole table."""

import hashlib
import shutil
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import polars as pl

from gateclock.files import read_json, reading, write_json, writing
from gateclock.gated.run_keys import is_archive
from gateclock.gated.sweeps.batches import PART
from gateclock.gated.sweeps.grid import Grid
from gateclock.models.errors import InputError

PLAN, CELLS, PICTURE, PARTS = "sweep.json", "cells.csv", "sweep.png", "sweep-parts"
_ELSEWHERE = "results are never overwritten, so choose another folder with --out"
_MOST_BYTES = 2**33  # 2 kB for each cell of the largest sweep


class Folder:
    """Opening it claims the folder for this grid. The caller holds the folder's lock."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self._size = path, grid.size
        archives = [task for task in grid.axes.get("task", [grid.run.task]) if is_archive(task)]
        asked: dict[str, Any] = {
            "run": {key: value for key, value in vars(grid.run).items() if key not in grid.axes},
            "vary": [{"key": key, "values": values} for key, values in grid.axes.items()],
            "archives": {task: _sha256(Path(task)) for task in archives},
        }
        if (path / PLAN).exists():
            self._plan = read_json(path / PLAN, {"sweep-plan": 1})
            for part, what in (("vary", "grid"), ("run", "run"), ("archives", ".npz")):
                if self._plan.get(part) != asked[part]:
                    raise InputError(f"{path} holds a sweep of another {what}; {_ELSEWHERE}")
        elif taken := [name for name in (CELLS, PICTURE, PARTS) if (path / name).exists()]:
            raise InputError(f"{path / taken[0]} exists already; {_ELSEWHERE}")
        else:
            self._plan = {"kind": "sweep-plan", "version": 1, **asked, "cells_sha256": None}
            write_json(path / PLAN, self._plan, replace=False)

    def finished(self, schema: dict[str, Any]) -> pl.DataFrame | None:
        """The whole table, if the sweep has written it."""
        path = self.path / CELLS
        if not path.exists():
            return None
        if _sha256(path) != self._plan.get("cells_sha256"):
            raise InputError(f"{path} is not as this sweep wrote it; {_ELSEWHERE}")
        shutil.rmtree(self.path / PARTS, ignore_errors=True)
        return _read(path, schema)

    def parts(self) -> pl.DataFrame:
        """The cells that earlier runs finished."""
        found = [_read(path, PART) for path in sorted((self.path / PARTS).glob("cells-*.csv"))]
        table = pl.concat([pl.DataFrame(schema=PART), *found])
        cells = table["cell"]
        if not cells.is_between(0, self._size - 1).all(ignore_nulls=False) or cells.is_duplicated().any():
            raise InputError(f"{self.path / PARTS} holds cells of another sweep; delete it to start again")
        return table

    def add(self, part: pl.DataFrame) -> None:
        _write(self.path / PARTS / f"cells-{part['cell'][0]}.csv", part)

    def finish(self, cells: pl.DataFrame) -> None:
        def record(scratch: Path) -> None:  # first, so that a cells.csv of ours always has its hash
            write_json(self.path / PLAN, self._plan | {"cells_sha256": _sha256(scratch)}, replace=True)

        _write(self.path / CELLS, cells, record)
        shutil.rmtree(self.path / PARTS, ignore_errors=True)


def _sha256(path: Path) -> str:
    with reading(path, _MOST_BYTES) as file:
        return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def _write(
    path: Path, table: pl.DataFrame, before_publishing: Callable[[Path], None] = lambda _: None
) -> None:
    with writing(path, replace=False) as scratch:
        with scratch.open("wb") as file:
            table.write_csv(file)
        before_publishing(scratch)


def _read(path: Path, schema: dict[str, Any]) -> pl.DataFrame:
    with reading(path, _MOST_BYTES) as file:
        data = file.read()
    try:
        # Our files have this header and end in a line break; polars would pad a row that was cut short.
        if data.startswith(",".join(schema).encode() + b"\n") and data.endswith(b"\n"):
            return pl.read_csv(data, schema=schema)
    except pl.exceptions.PolarsError:
        pass
    raise InputError(f"{path} is damaged; delete it, and the sweep will compute its cells again")
