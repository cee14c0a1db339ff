"""A sweep's folder: what was asked, the batches done so far, and at last the whole table."""

import hashlib
import shutil
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import polars as pl

from gateclock.studies.gated.run_keys import is_archive
from gateclock.studies.gated.sweeps.batches import PART
from gateclock.studies.gated.sweeps.grid import Grid
from gateclock.support.errors import InputError
from gateclock.support.files import read_bytes, reading, write_json, write_text, writing
from gateclock.support.store import Store

PLAN, CELLS, PICTURE, PARTS = "sweep.json", "cells.csv", "sweep.png", "sweep-parts"
_ELSEWHERE = "results are never overwritten, so choose another folder with --out"
_MOST_BYTES = 2**33  # 2 kB for each cell of the largest sweep


class Folder:
    """Opening it claims the folder for this grid. The caller holds the folder's lock."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self._size, self._store = path, grid.size, Store(path, _ELSEWHERE)
        archives = [task for task in grid.axes.get("task", [grid.run.task]) if is_archive(task)]
        asked: dict[str, Any] = {
            "vary": [{"key": key, "values": values} for key, values in grid.axes.items()],
            "run": {key: value for key, value in vars(grid.run).items() if key not in grid.axes},
            "archives": {task: _sha256(Path(task)) for task in archives},
        }
        taken = [name for name in (PLAN, CELLS, PICTURE, PARTS) if (path / name).exists()]
        if taken and PLAN not in taken:
            raise InputError(f"{path / taken[0]} exists already; {_ELSEWHERE}")
        self._plan = self._store.claim(PLAN, {"kind": "sweep-plan", "version": 1, **asked}, cells_sha256=None)

    def finished(self, schema: dict[str, Any]) -> pl.DataFrame | None:
        """The whole table, if the sweep has written it."""
        path = self.path / CELLS
        if not path.exists():
            return None
        if _sha256(path) != self._plan.get("cells_sha256"):
            raise InputError(f"{path} is not as this sweep wrote it; {_ELSEWHERE}")
        shutil.rmtree(self.path / PARTS, ignore_errors=True)
        return self._store.read(CELLS, partial(_parse, schema))

    def parts(self) -> pl.DataFrame:
        """The cells that earlier runs finished."""
        names = sorted(f"{PARTS}/{path.name}" for path in (self.path / PARTS).glob("cells-*.csv"))
        found = (self._store.read(name, partial(_parse, PART)) for name in names)
        table = pl.concat([pl.DataFrame(schema=PART), *(part for part in found if part is not None)])
        cells = table["cell"]
        if not cells.is_between(0, self._size - 1).all(ignore_nulls=False) or cells.is_duplicated().any():
            raise InputError(f"{self.path / PARTS} holds cells of another sweep; delete it to start again")
        return table

    def add(self, part: pl.DataFrame) -> None:
        write_text(self.path / PARTS / f"cells-{part['cell'][0]}.csv", part.write_csv(), replace=False)

    def finish(self, cells: pl.DataFrame) -> None:
        with writing(self.path / CELLS, replace=False) as scratch:
            with scratch.open("wb") as file:
                cells.write_csv(file)
            # Before the table takes its name, so that a cells.csv of ours always has its hash.
            write_json(self.path / PLAN, self._plan | {"cells_sha256": _sha256(scratch)}, replace=True)
        shutil.rmtree(self.path / PARTS, ignore_errors=True)


def _sha256(path: Path) -> str:
    with reading(path, _MOST_BYTES) as file:
        return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def _parse(schema: dict[str, Any], path: Path) -> pl.DataFrame:
    data = read_bytes(path, _MOST_BYTES)
    # Our files have this header and end in a line break; polars would pad a row that was cut short.
    if not (data.startswith(",".join(schema).encode() + b"\n") and data.endswith(b"\n")):
        raise ValueError("it is not a whole table of cells")
    return pl.read_csv(data, schema=schema)
