"""Cells as numbers: which are empty, which are text, and what a comma in a number means."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gateclock.models.arrays import Array
from gateclock.models.errors import InputError

Mask = NDArray[np.bool_]

_EMPTY = ["", "-", "--", "na", "n/a", "#n/a", "<na>", "null", "none"]
_THOUSANDS_GAP = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_NUMERAL = r"^[-+]?[\d.,]*\d[\d.,]*(?:e[-+]?\d+)?$"
# Whole thousands set apart by the mark that is not the decimal one.
_GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?$",
}


@dataclass(frozen=True)
class Column:
    values: Array
    is_number: Mask  # NaN and infinity count: they are logged, unlike an empty cell
    text: pl.Series | None = None  # null, but for cells that are neither empty nor numbers

    def first_text(self, rows: Mask) -> tuple[int, str] | None:
        """The first of `rows` that holds text, and that text."""
        if self.text is not None:
            for row in np.flatnonzero(rows & self.text.is_not_null().to_numpy())[:1].tolist():
                return row, self.text[row]
        return None


def as_numbers(cells: Mapping[str, pl.Series], place: Callable[[int], str]) -> dict[str, Column]:
    """The columns together, since one decimal mark serves a whole log."""
    texts = {name: _tidied(series) for name, series in cells.items() if series.dtype == pl.String}
    mark = _decimal_mark(texts, place)
    columns = {}
    for name, series in cells.items():
        numbers, text = series, None
        if name in texts:
            numbers = _parsed(texts[name], mark)
            unread = numbers.is_null() & ~texts[name].is_in(_EMPTY).fill_null(True)
            text = series.set(~unread, None) if unread.any() else None
        filled = numbers.is_not_null().to_numpy() if numbers.null_count() else np.ones(len(numbers), bool)
        columns[name] = Column(numbers.to_numpy(), filled, text)
    return columns


def _tidied(series: pl.Series) -> pl.Series:
    tidy = series.str.strip_chars(' \t\r"\N{NO-BREAK SPACE}').str.to_lowercase()
    tidy = tidy.str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    spaced = tidy.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(?:{_THOUSANDS_GAP}\d{{3}})+(?:[.,]\d*)?$").fill_null(
        False
    )
    return tidy.str.replace_all(_THOUSANDS_GAP, "").zip_with(spaced, tidy) if spaced.any() else tidy


def _decimal_mark(texts: Mapping[str, pl.Series], place: Callable[[int], str]) -> str:
    numerals = {name: text for name, text in texts.items() if text.str.contains(",", literal=True).any()}
    if not numerals:
        return "."
    witnesses: dict[str, tuple[int, str]] = {}  # for each mark, a cell that can be read in no other way
    doubtful = None
    for text in texts.values():
        is_numeral = text.str.contains(_NUMERAL)
        for mark, other in (",", "."), (".", ","):
            marked = is_numeral & text.str.contains(mark, literal=True)
            for row in (marked & ~text.str.contains(_GROUPED[other])).arg_true()[:1]:
                witnesses.setdefault(mark, (row, text[row]))
            for row in marked.arg_true()[:1] if mark == "," else ():
                doubtful = doubtful or (row, text[row])
    if len(witnesses) == 2:
        both = " and ".join(f"{cell!r} at {place(row)}" for row, cell in witnesses.values())
        raise InputError(f"it mixes decimal commas and points: {both}")
    if not witnesses and doubtful:
        raise InputError(
            f"the comma of {doubtful[1]!r} at {place(doubtful[0])} may mark decimals or thousands; "
            "save the log with decimal points"
        )
    return next(iter(witnesses), ".")


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    cell = pl.first()
    thousands = "," if mark == "." else "."
    ungrouped = (
        pl.when(cell.str.contains(_GROUPED[mark]))
        .then(cell.str.replace_all(thousands, "", literal=True))
        .otherwise(cell)
    )
    plain = ungrouped.str.replace(mark, ".", literal=True)
    return text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()
