"""Logs made of named values: JSON, JSON Lines, and in Python columns, rows, a data frame or a `Trace`."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from gateclock.models.gated.problem import Trace
from gateclock.studies.logs.names import meaning
from gateclock.studies.logs.sheet import Cells, Sheet
from gateclock.support import limits
from gateclock.support.arrays import as_array
from gateclock.support.errors import InputError


def read_json(data: bytes, lines: int, named: Iterable[str]) -> Sheet:
    """NaN and Infinity are read as Python writes them. `named` holds the names that the user gave."""
    start = data.rfind(b"\n", 0, max(data.find(b"{"), 0)) + 1
    end = data.find(b"\n", start) + 1 or len(data)
    if data[:start].lstrip().startswith(b"[") or data.find(b"{", end) < 0 or _row(data[start:end]) is None:
        limits.within("its size in bytes, as one JSON document,", len(data), limits.MAX_JSON_LOG_BYTES)
        try:
            document = from_json(data)
        except ValueError as error:
            raise InputError(f"it is not whole JSON ({error}); mend it, or save it again") from None
        return read_object(document)
    data, notes = b"\n" * data.count(b"\n", 0, start) + data[start:], []  # titles become empty lines
    if _row(last_line := data[data.rfind(b"\n") + 1 :] or b"{}") is None:
        data, notes = data[: -len(last_line)], [f"line {lines} is cut short, and was left out"]
    # A shape is a line less its numbers. A log has few, so every key is found without parsing every line.
    shapes, file = dict[bytes, bytes](), io.BytesIO(data)
    while block := file.read(2**18) + file.readline():
        if not shapes.keys() >= set(found := block.translate(None, b"0123456789.-").split(b"\n")):
            shapes.update(zip(found, block.split(b"\n"), strict=True))
    names = _names_in(filter(None, map(_row, shapes.values())))
    names += [name for name in named if name not in names and f'"{name}":'.encode(errors="replace") in data]

    def rows() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in ((n, line) for n, line in enumerate(io.BytesIO(data), 1) if line.strip()):
            if (row := _row(line)) is None:
                raise InputError(f"line {number} is not a whole JSON object; mend or delete that line")
            yield number, row

    def read(numbers: Sequence[str], labels: Sequence[str]) -> Cells:
        schema = dict.fromkeys(numbers, pl.Float64) | dict.fromkeys(labels, pl.String)
        # Polars reads no NaN, no text in a column of numbers and no nested name, and names no line.
        if not any(f'"{n.partition("/")[0]}":'.encode(errors="replace") in data for n in schema if "/" in n):
            with suppress(pl.exceptions.PolarsError):
                return pl.read_ndjson(data, schema=schema).to_dict()
        return _gathered((row for _, row in rows()), numbers, labels)

    return Sheet(names, read, lambda row: f"line {next(islice(rows(), row, None))[0]}", tuple(notes))


def read_object(log: Any) -> Sheet:
    if isinstance(log, Trace):
        log = {name: getattr(log, name) for name in ("train_risk", "heldout_risk")}
        log["step"] = np.arange(len(log["train_risk"]))
    elif hasattr(log, "columns"):
        if set(getattr(getattr(log, "index", None), "names", ())) - {None, *log.columns}:
            log = log.reset_index()  # pandas, indexed by step
        log = {str(name): log[name] for name in log.columns}
    elif _is_rows(log):
        limits.within("its number of rows", len(log), limits.MAX_LOG_ROWS)
        return Sheet(_names_in(log), partial(_gathered, log))
    elif not isinstance(log, Mapping):
        raise InputError(f"a log is a path, named columns or a list of rows, not this {type(log).__name__}")
    members = _flat(log).items()
    lists = {n: c for n, c in members if isinstance(c, list | tuple | range) or getattr(c, "shape", None)}
    columns = {name: cells for name, cells in lists.items() if not _is_rows(cells)}
    if len(lists) == len(columns) + 1 and not any(meaning(name).side for name in columns):
        return read_object(*filter(_is_rows, lists.values()))  # as in the trainer_state.json of Transformers
    limits.within("its number of rows", max(map(len, columns.values()), default=0), limits.MAX_LOG_ROWS)
    return Sheet(list(columns), partial(_read, columns))


def _row(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        return row if isinstance(row := from_json(line), dict) else None
    return None


def _is_rows(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(row, dict) for row in value)


def _names_in(rows: Iterable[Mapping[Any, Any]]) -> list[str]:
    names = dict.fromkeys(n for row in rows for n in (_flat(row) if dict in map(type, row.values()) else row))
    limits.within("its number of columns", len(names), limits.MAX_LOG_COLUMNS)
    return [name for name in names if isinstance(name, str)]


def _flat(row: Mapping[Any, Any], levels: int = 3) -> dict[str, Any]:
    """Up to `levels` of {"train": {"loss": ...}} become one name, "train/loss"."""
    flat = {}
    for key, value in row.items():
        if not (isinstance(value, dict) and levels):
            flat[str(key)] = value
        elif "0" in value and all(str(inner).isdecimal() for inner in value):
            flat[str(key)] = list(value.values())  # a column, as pandas' to_json writes it
        else:
            flat |= {f"{key}/{name}": cell for name, cell in _flat(value, levels - 1).items()}
    return flat


def _gathered(rows: Iterable[Mapping[Any, Any]], numbers: Sequence[str], labels: Sequence[str]) -> Cells:
    columns: dict[str, list[Any]] = {name: [] for name in (*numbers, *labels)}
    for row in map(_flat, rows) if any("/" in name for name in columns) else rows:
        for name, cells in columns.items():
            cells.append(row.get(name))
    return _read(columns, numbers, labels)


def _read(columns: Mapping[str, Any], numbers: Sequence[str], labels: Sequence[str]) -> Cells:
    return {name: _numbers(columns[name]) for name in numbers} | {n: _texts(columns[n]) for n in labels}


def _numbers(cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series) and cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    with suppress(InputError, OverflowError, TypeError):
        # Masked arrays and pandas' nullable types mark empty cells in ways of their own.
        if hasattr(cells, "shape") and not (np.ma.isMaskedArray(cells) or str(cells.dtype)[0].isupper()):
            return pl.Series(as_array("it", cells[:, 0] if cells.shape[1:] == (1,) else cells, (None,)))
        if set(map(type, cells)) <= {float, int, type(None)}:
            return pl.Series(cells, dtype=pl.Float64)
    return _texts(cells)


def _texts(cells: Any) -> pl.Series:
    plain = cells.tolist() if hasattr(cells, "tolist") else cells
    plain = (cell.item() if getattr(cell, "shape", None) in ((), (1,)) else cell for cell in plain)
    texts = [None if cell is None else str(cell)[:1000].encode(errors="replace").decode() for cell in plain]
    return pl.Series(texts, dtype=pl.String)
