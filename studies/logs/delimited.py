"""CSV and its kin: which line is the header, what separates the cells, and whether each row is whole."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise, product

import polars as pl

from gateclock.studies.logs.names import is_usual
from gateclock.studies.logs.sheet import Cells, Sheet
from gateclock.support import limits
from gateclock.support.errors import InputError

_TITLE_LINES, _LINE_BYTES = 200, 2**22  # how far down the header may be, and how long
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|[-+]?(?:nan|inf)", re.I)
_UNFINISHED = re.compile(r"[-+]?(?:[\d.,]+e[-+]?|n|i|in|infi\w{0,3})|[+.]|-[.na]+", re.I)
_PROSE = re.compile(rb"(?:step|epoch|iter)[a-z]*\W{1,3}\d.{0,200}(?:loss|acc)|(?:loss|acc\w*)'? ?[:=]", re.I)
_TOTALS = re.compile(rb'(\n"?(?:total|sum|mean|average|avg|median|min|max|std))\b.*', re.I)


def read_delimited(data: bytes, lines: int, named: Collection[str]) -> Sheet:
    """`named` holds the column names that the user gave, which help to tell the header from a title."""
    top, separator, names = _header(data, {name.lower() for name in named})
    limits.within("its number of columns", len(names), limits.MAX_LOG_COLUMNS)
    data = re.sub(rb"(?<![^\n ]) +", b"", data) if separator == " " else data  # columns lined up with spaces
    notes, open_ended, last_line = [], None, data[data.rfind(b"\n") + 1 :]
    if last_line.strip() and not last_line.endswith(b"\r") and lines > top:
        cells = _cells(last_line, separator)
        if len(cells) < len(names) or last_line.count(b'"') % 2 or _UNFINISHED.fullmatch(cells[-1]):
            notes.append(f"line {lines} is cut short, and was left out")
            data, lines = data[: -len(last_line)], lines - 1
        elif last_line[-1:].isdigit():
            open_ended = names[-1]
    for row in (row for row in _TOTALS.finditer(data[-2048:]) if data.count(row[1]) == 1):  # so no run's name
        data, notes = data.replace(row[0], b"\n "), [*notes, "a row of totals was left out"]
    if lines <= top:
        raise InputError("it has no rows below its header; give a log with at least two steps")

    def read(numbers: Sequence[str], labels: Sequence[str]) -> Cells:
        places = {name: names.index(name) for name in (*numbers, *labels)}
        for name in (name for name in places if names.count(name) > 1):
            raise InputError(f"two columns are named {name!r}; rename one")
        texts = {str(place): pl.String for place in range(len(names) + 1)}  # a sound row leaves one empty
        parse = partial(pl.read_csv, data, has_header=False, skip_lines=top, separator=separator)
        parse = partial(parse, columns=[*sorted(places.values()), len(names)], encoding="utf8-lossy")
        parse = partial(parse, missing_columns="insert", extra_columns="ignore", truncate_ragged_lines=True)
        frame = pl.DataFrame()
        for schema in texts | {str(places[name]): pl.Float64 for name in numbers}, texts:
            with suppress(pl.exceptions.PolarsError):
                frame = frame if frame.width else parse(schema=schema)
        if frame.height != lines - top and frame.height != (_count_rows(data, top, separator) or -1):
            raise InputError('a stray quote mark (") joins some of its rows; remove it, or quote its cell')
        _require_one_layout(frame[:, :-1], frame[:, -1], sorted(places, key=places.__getitem__), top)
        return {name: frame[str(place)] for name, place in places.items()}

    return Sheet(names, read, lambda row: f"line {top + row + 1}", tuple(notes), open_ended)


def _header(data: bytes, named: set[str]) -> tuple[int, str, list[str]]:
    """The first of the lines that name the most of what is sought, preferring one with numbers below it."""
    head = list(islice(iter(partial(io.BytesIO(data).readline, _LINE_BYTES), b""), _TITLE_LINES))
    limits.within("the length of a line in bytes", max(map(len, head)), _LINE_BYTES - 1)
    filled = [(number, line) for number, line in enumerate(head, 1) if line.strip(b' \t\r\n,;|"')]
    found, best = None, (0, False, False, 0)
    for ((number, line), (_, below)), separator in product(pairwise([*filled, (0, b"")]), ",\t;| "):
        names = _cells(line.removeprefix(b"# "), separator)  # numpy.savetxt marks its header so
        words = [name for name in names if name and not _NUMBER.fullmatch(name)]
        if len(words) > 1 and not (_NUMBER.fullmatch(names[0]) or (separator == " " and _PROSE.search(line))):
            sought = sum(name.lower() in named or is_usual(name) for name in set(words))
            has_numbers = any(map(_NUMBER.fullmatch, _cells(below, separator)))
            score = min(sought, 3), has_numbers, separator != " ", len(words)
            found, best = ((number, separator, names), score) if score > best else (found, best)
        if found and best >= (3, True, False, 0):
            return found
    if sum(bool(_PROSE.search(line)) for line in head) > 1 + len(head) // 10:
        raise InputError("it is free text, not a table; put its numbers in a CSV of step,train_loss,val_loss")
    if found is None:
        example = "'step,train_loss,val_loss', or 'step split loss' if each row holds one loss"
        raise InputError(f"it has no header; add a first line that names its columns, such as {example}")
    return found


def _cells(line: bytes, separator: str) -> list[str]:
    text, cells = line.decode("utf-8-sig", "replace").replace("\r", "").strip(" \n"), []
    with suppress(csv.Error):  # a cell too long to be a name or a number
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells] or [""]


def _count_rows(data: bytes, top: int, separator: str) -> int:
    """Count the rows where quoted cells run over line ends. Polars would also join rows at a stray quote."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="latin-1", newline="\n")
    rows = csv.reader(islice(text, top, None), delimiter=separator, strict=True)
    try:
        return sum(1 for _ in rows)
    except csv.Error as error:
        raise InputError(f"it is not sound CSV by line {top + rows.line_num} ({error}); mend it") from None


def _require_one_layout(cells: pl.DataFrame, extra: pl.Series, names: list[str], top: int) -> None:
    """Refuse rows whose cells would land in the wrong columns."""
    text = pl.all().cast(pl.String).str.strip_chars()
    if extra.count():
        numeric = cells.select(pl.any_horizontal(text.str.contains(r"^[-+.]?\d"))).to_series()
        for row in (numeric & (extra.str.strip_chars() != "")).arg_true()[:1]:
            raise InputError(f"line {top + row + 1} has extra cells; name them, or use decimal points")
    if set(cells.dtypes) == {pl.String}:
        same = pl.all_horizontal(pl.nth(at).str.strip_chars().eq_missing(n) for at, n in enumerate(names))
        for row in cells.select(pl.any_horizontal(text.is_in(names)) & ~same).to_series().arg_true()[:1]:
            raise InputError(f"line {top + row + 1} starts a table with other columns; split the file")
