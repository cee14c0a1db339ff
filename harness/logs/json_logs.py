"""JSON Lines, and JSON of columns or of rows. NaN and Infinity are read as Python writes them."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import polars as pl
from pydantic_core import from_json

from gateclock.logs.objects import gathered, names_in, read_object
from gateclock.logs.table import Table, count_lines, cut_short
from gateclock.models import limits
from gateclock.models.errors import InputError

_BLOCK_BYTES = 2**18


def read_json_log(data: bytes, wanted: Collection[str]) -> Table:
    """`wanted` holds the column names that the user gave."""
    lines = count_lines(data)
    start = data.rfind(b"\n", 0, max(data.find(b"{"), 0)) + 1
    end = data.find(b"\n", start) + 1
    opens_a_list = data[:start].lstrip().startswith(b"[")
    if end and not opens_a_list and data.find(b"{", end) > 0 and _is_row(data[start:end]):
        return _json_lines(data[start:], data.count(b"\n", 0, start), lines, wanted)
    limits.within("its size in bytes, as one JSON document,", len(data), limits.MAX_JSON_LOG_BYTES)
    try:
        return read_object(from_json(data))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"it is not whole JSON: {error}") from None


def _json_lines(data: bytes, skipped: int, lines: int, wanted: Collection[str]) -> Table:
    notes = []
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
    if _ends_early(last_line):
        notes.append(cut_short(lines))
        data = data[: -len(last_line)]
    names = names_in(_row(line, skipped + number) for number, line in _one_line_of_each_shape(data))
    # Lines whose keys differ only in digits have one shape, so such a key may have gone unseen.
    names += [name for name in wanted if name not in names and f'"{name}":'.encode(errors="replace") in data]

    def place(row: int) -> str:
        return f"line {skipped + next(islice(_filled_lines(data), row, None))[0]}"

    return Table(names=names, read=partial(_read, data, skipped), place=place, notes=notes)


def _one_line_of_each_shape(data: bytes) -> Iterator[tuple[int, bytes]]:
    """A shape is a line less its numbers. A log has few, so every key is found without parsing every line."""
    seen, number, start = {b"", b"\r"}, 1, 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        block = data[start:end]
        shapes = block.translate(None, b"0123456789.-").split(b"\n")
        if not seen.issuperset(shapes):
            for offset, (shape, line) in enumerate(zip(shapes, block.split(b"\n"), strict=True)):
                if shape not in seen:
                    if len(seen) < 2**12:  # free text can make each line a new shape
                        seen.add(shape)
                    yield number + offset, line
        number, start = number + len(shapes) - 1, end


def _read(data: bytes, skipped: int, names: Sequence[str]) -> dict[str, pl.Series]:
    parents = (name.partition("/")[0] for name in names if "/" in name)
    if not any(f'"{parent}":'.encode(errors="replace") in data for parent in parents):
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data, schema=dict.fromkeys(names, pl.Float64))
            if all(column.null_count() < len(column) for column in frame):
                return frame.to_dict()
    # Polars reads no NaN, no text in a column of numbers and no nested name, and names no line.
    return gathered((_row(line, skipped + number) for number, line in _filled_lines(data)), names)


def _filled_lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(io.BytesIO(data), 1) if line.strip())


def _row(line: bytes, number: int) -> dict[str, Any]:
    try:
        row = from_json(line)
    except ValueError as error:
        if not line.strip():
            return {}
        raise InputError(f"line {number} is not whole JSON: {str(error).partition(' at line')[0]}") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not a JSON object")
    return row


def _is_row(line: bytes) -> bool:
    try:
        return isinstance(from_json(line), dict)
    except ValueError:
        return False


def _ends_early(line: bytes) -> bool:
    try:
        from_json(line.strip() or b"{}")
    except ValueError as error:
        return str(error).startswith("EOF")
    return False
