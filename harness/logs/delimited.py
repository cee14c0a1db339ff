"""CSV and its kin: which line is the header, what separates the cells, and whether each row is whole."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from gateclock.logs.names import meaning
from gateclock.logs.table import Table, count_lines, cut_short
from gateclock.models import limits
from gateclock.models.errors import InputError

_SEPARATORS = ",", "\t", ";", "|", " "
_TITLE_LINES = 200  # how far down the header may be
_LINE_BYTES = 2**22
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|[-+]?(?:nan|inf)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(rb"[\t;| ](?:0,\d+|\d+,\d{4,})[\t;| \r\n]")
_STRAY_QUOTE = 'a stray quote mark (") joins some of its rows; remove it, or quote its whole cell'
_EXTRA = "extra"  # one column past the header's last, which a sound row leaves empty


@dataclass(frozen=True)
class _Header:
    line: int  # counted from 1
    separator: str
    names: list[str]


def read_delimited(data: bytes, wanted: Collection[str]) -> Table:
    """`wanted` holds the column names that the user gave, which help to tell the header from a title."""
    lines = count_lines(data)
    header = _find_header(data, {name.lower() for name in wanted})
    limits.within("its number of columns", len(header.names), limits.MAX_LOG_COLUMNS)
    if header.separator == " ":  # columns lined up with spaces
        data = re.sub(rb"(?<![^\n ]) +", b"", data)
    notes, open_ended = [], None
    last_line = data[data.rfind(b"\n") + 1 :]
    if last_line.strip() and not last_line.endswith(b"\r") and lines > header.line:
        cells = _cells(last_line, header.separator)
        unfinished = re.fullmatch(r"[-+]?(?:[\d.,]+e[-+]?|n|i|in|infi\w{0,3})|[+.]|-[.na]+", cells[-1], re.I)
        if len(cells) < len(header.names) or last_line.count(b'"') % 2 or unfinished:
            notes.append(cut_short(lines))
            data, lines = data[: -len(last_line)], lines - 1
        elif len(cells) == len(header.names) and _NUMBER.fullmatch(cells[-1]) and last_line[-1:].isdigit():
            open_ended = header.names[-1]
    if lines <= header.line:
        raise InputError("it has no rows below its header")
    return Table(
        names=header.names,
        read=partial(_read, data, header, lines),
        place=lambda row: f"line {header.line + row + 1}",
        notes=notes,
        open_ended=open_ended,
    )


def _find_header(data: bytes, wanted: set[str]) -> _Header:
    """The first of the lines that name the most of what is sought, preferring one with numbers below it."""
    found, top = None, (0, False, 0)
    for header, below in _possible_headers(data):
        words = [name for name in header.names if name and not _NUMBER.fullmatch(name)]
        given = wanted.intersection(map(str.lower, words))
        sought = given | {role[0] for name in words if name.lower() not in given and (role := meaning(name))}
        score = len(sought), any(map(_NUMBER.fullmatch, below)), len(words)
        if len(words) >= 2 and score > top:
            found, top = header, score
        if top >= (3, True, 0):
            break
    if found is None:
        raise InputError("it has no header: a line of column names, such as step,train_loss,val_loss")
    return found


def _possible_headers(data: bytes) -> Iterator[tuple[_Header, list[str]]]:
    """Each of the first lines under each separator, with the cells of the next line that holds any."""
    head = islice(iter(partial(io.BytesIO(data).readline, _LINE_BYTES), b""), _TITLE_LINES)
    filled = [(number, line) for number, line in enumerate(head, 1) if line.strip(b' \t\r\n,;|"')]
    for (number, line), (_, below) in zip(filled, [*filled[1:], (0, b"")], strict=False):
        if len(line) == _LINE_BYTES:
            raise InputError(f"line {number} is longer than the limit of {_LINE_BYTES:,} bytes")
        for separator in _SEPARATORS:
            if separator.encode() in line:
                names = _cells(line.removeprefix(b"# "), separator)  # numpy.savetxt marks its header so
                yield _Header(number, separator, names), _cells(below, separator)


def _cells(line: bytes, separator: str) -> list[str]:
    text = line.decode("utf-8-sig", "replace").replace("\r", "").strip(" \n")
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long to be a name or a number
        cells = []
    return [cell.strip() for cell in cells] or [""]


def _read(data: bytes, header: _Header, lines: int, names: Sequence[str]) -> dict[str, pl.Series]:
    for name in names:
        if header.names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}; rename one")
    places = {name: header.names.index(name) for name in names}

    # Where a comma can only be a decimal one, polars reads it. Any doubt is settled on the cells as text.
    decimal_comma = header.separator != "," and b"." not in data and _DECIMAL_COMMA.search(data, 0, 2**16)

    def parse(cell_type: type[pl.DataType]) -> pl.DataFrame:
        schema = {str(place): cell_type for place in range(len(header.names))} | {_EXTRA: pl.String}
        return pl.read_csv(
            data,
            has_header=False,
            skip_lines=header.line,
            separator=header.separator,
            decimal_comma=bool(decimal_comma),
            schema=schema,
            columns=[*sorted(places.values()), len(header.names)],
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            encoding="utf8-lossy",  # numbers are ASCII, so other bytes can harm only text
        )

    try:
        frame = parse(pl.Float64)
    except pl.exceptions.PolarsError:
        try:
            frame = parse(pl.String)
        except pl.exceptions.PolarsError as error:
            _count_rows(data, header)  # which names the line, where it can
            cause = _STRAY_QUOTE if b'"' in data else str(error).splitlines()[0][:120]
            raise InputError(f"it is not sound CSV: {cause}") from None
    if frame.height != lines - header.line and frame.height != _count_rows(data, header):
        raise InputError(_STRAY_QUOTE)
    columns = {name: frame[str(place)] for name, place in places.items()}
    _require_one_layout(columns, frame[_EXTRA], header)
    return columns


def _count_rows(data: bytes, header: _Header) -> int:
    """Count the rows where quoted cells run over line ends. Polars would also join rows at a stray quote."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="latin-1", newline="\n")
    rows = csv.reader(islice(text, header.line, None), delimiter=header.separator, strict=True)
    try:
        return sum(1 for _ in rows)
    except csv.Error as error:
        raise InputError(f"it is not sound CSV, by line {header.line + rows.line_num}: {error}") from None


def _require_one_layout(columns: dict[str, pl.Series], extra: pl.Series, header: _Header) -> None:
    """Refuse rows whose cells would land in the wrong columns."""
    cells = pl.DataFrame({str(index): column for index, column in enumerate(columns.values())})
    if extra.null_count() < len(extra):
        numeric = pl.any_horizontal(pl.all().cast(pl.String).str.contains(r"^\s*[-+.]?\d"))
        for row in (cells.select(numeric).to_series() & (extra.str.strip_chars() != "")).arg_true()[:1]:
            hint = "; with decimal commas, separate cells by semicolons" * (header.separator == ",")
            raise InputError(f"line {header.line + row + 1} has more cells than the header{hint}")
    if pl.String in cells.dtypes:
        names = pl.all().str.strip_chars()
        same = [pl.nth(index).str.strip_chars().eq_missing(name) for index, name in enumerate(columns)]
        other_header = pl.any_horizontal(names.is_in(list(columns))) & ~pl.all_horizontal(same)
        for row in cells.select(other_header).to_series().arg_true()[:1]:
            raise InputError(
                f"line {header.line + row + 1} starts a table with other columns; split the file"
            )
