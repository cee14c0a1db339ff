"""Logs as Python objects: columns, a data frame, a list of rows or a `Trace`. Parsed JSON is one too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from gateclock.logs.names import meaning
from gateclock.logs.table import Table
from gateclock.models import limits
from gateclock.models.arrays import as_array
from gateclock.models.errors import InputError
from gateclock.models.gated.problem import Trace

_NESTING = 3  # how many levels of {"train": {"loss": ...}} become one name, "train/loss"


def read_object(log: Any) -> Table:
    if isinstance(log, Trace):
        risks = {name: as_array(name, getattr(log, name), (None,)) for name in ("train_risk", "heldout_risk")}
        return _columns({"step": np.arange(len(risks["train_risk"]))} | risks)
    if hasattr(log, "columns"):
        if getattr(getattr(log, "index", None), "name", None) not in (None, *log.columns):
            log = log.reset_index()  # pandas, indexed by step
        return _columns({str(name): log[name] for name in log.columns})
    if _is_rows(log):
        return _rows(log)
    if not isinstance(log, Mapping):
        raise InputError(f"a log is a path, named columns or a list of rows, not this {type(log).__name__}")
    members = flattened(log)
    columns = {name: cells for name, cells in members.items() if _is_column(cells) and not _is_rows(cells)}
    tables = [rows for rows in members.values() if _is_rows(rows)]
    if len(tables) == 1 and not any(map(meaning, columns)):
        return _rows(tables[0])  # as in the trainer_state.json of Transformers
    return _columns(columns)


def flattened(row: Mapping[Any, Any], levels: int = _NESTING) -> dict[str, Any]:
    flat = {}
    for key, value in row.items():
        if not (isinstance(value, dict) and levels):
            flat[str(key)] = value
        elif value and all(str(inner).isdecimal() for inner in value) and "0" in value:
            flat[str(key)] = list(value.values())  # a column, as pandas' to_json writes it
        else:
            flat |= {f"{key}/{name}": cell for name, cell in flattened(value, levels - 1).items()}
    return flat


def gathered(rows: Iterable[Mapping[Any, Any]], names: Sequence[str]) -> dict[str, pl.Series]:
    """The named columns of some rows. A row that lacks a name has an empty cell there."""
    columns: dict[str, list[Any]] = {name: [] for name in names}
    nested = any("/" in name for name in names)
    for given in rows:
        row = flattened(given) if nested else given
        for name, cells in columns.items():
            cells.append(row.get(name))
    return {name: _series(name, cells) for name, cells in columns.items()}


def names_in(rows: Iterable[Mapping[Any, Any]]) -> list[str]:
    names: dict[str, Any] = {}
    for row in rows:
        names |= flattened(row) if dict in map(type, row.values()) else row
        limits.within("its number of columns", len(names), limits.MAX_LOG_COLUMNS)
    return [name for name in names if isinstance(name, str)]


def _is_rows(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(row, dict) for row in value)


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) > 0


def _rows(rows: Sequence[Mapping[Any, Any]]) -> Table:
    limits.within("its number of rows", len(rows), limits.MAX_LOG_ROWS)
    return Table(names=names_in(rows), read=lambda names: gathered(rows, names))


def _columns(columns: Mapping[str, Any]) -> Table:
    def read(names: Sequence[str]) -> dict[str, pl.Series]:
        limits.within("its number of rows", max(len(columns[name]) for name in names), limits.MAX_LOG_ROWS)
        return {name: _series(name, columns[name]) for name in names}

    return Table(names=list(columns), read=read)


def _series(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells.cast(pl.Float64) if cells.dtype.is_numeric() else _series(name, cells.to_list())
    if np.ma.isMaskedArray(cells) or str(getattr(cells, "dtype", ""))[:3] in ("Int", "Flo", "obj", "str"):
        cells = cells.tolist()  # these mark empty cells in ways of their own, or hold text
    if hasattr(cells, "shape"):
        return pl.Series(as_array(name, cells[:, 0] if cells.shape[1:] == (1,) else cells, (None,)))
    try:
        if set(map(type, cells)) <= {float, int, type(None)}:
            return pl.Series(cells, dtype=pl.Float64)
    except (OverflowError, TypeError):
        pass
    return pl.Series([_text(cell) for cell in cells], dtype=pl.String)


def _text(cell: Any) -> str | None:
    if getattr(cell, "shape", None) in ((), (1,)):  # a NumPy scalar, or a tensor of one number
        cell = cell.item()
    return None if cell is None else str(cell)[:100].encode(errors="replace").decode()
