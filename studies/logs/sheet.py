"""What every kind of log is first read into: named columns of cells, and those cells as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from gateclock.studies.logs.names import listed
from gateclock.support.errors import InputError

Cells = dict[str, pl.Series]
_EMPTY = ["", "-", "--", "na", "n/a", "#n/a", "<na>", "null", "none"]
# For each decimal mark: what may set thousands apart, and a number in which it does.
_APART = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
_GROUPED = {mark: rf"^[-+]?[1-9]\d{{0,2}}(?:{_APART[mark]}\d{{3}})+(?:[{mark}]\d*)?$" for mark in _APART}


@dataclass(frozen=True)
class Sheet:
    """`read(numbers, labels)` gives those columns. Labels are text, as are numbers that need a close look."""

    names: Sequence[str]
    read: Callable[[Sequence[str], Sequence[str]], Cells]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: tuple[str, ...] = ()
    open_ended: str | None = None  # the column whose last cell ends the file, and so may be cut short

    def find(self, wanted: str) -> str:
        """The column that the user named, in whatever letter case."""
        alike = [name for name in self.names if name.lower() == wanted.strip().lower()]
        if wanted not in alike and len(alike) != 1:
            raise InputError(f"no one column is named {wanted!r}; choose from {listed(self.names)}")
        return wanted if wanted in alike else alike[0]

    def as_numbers(self, cells: Cells) -> tuple[Cells, Cells]:
        """Each column as numbers, null where there is none; and the cells that hold text instead."""
        texts = {n: c.str.strip_chars(' \t\r"\u00a0') for n, c in cells.items() if c.dtype == pl.String}
        mark, numbers, unread = self._decimal_mark(texts), {n: c.rechunk() for n, c in cells.items()}, {}
        for name, text in texts.items():
            bare = text.str.to_lowercase().str.replace("\u2212", "-").str.replace(r"(\d)\s*%$", "${1}e-2")
            plain = bare.str.replace_all(_APART[mark], "").zip_with(bare.str.contains(_GROUPED[mark]), bare)
            numbers[name] = plain.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
            unread[name] = text.set(numbers[name].is_not_null() | bare.is_in(_EMPTY).fill_null(True), None)
        return numbers, unread

    def _decimal_mark(self, texts: Cells) -> str:
        """One mark serves a whole log. A witness of a mark is a cell that can be read in no other way."""
        witnesses, doubtful = dict[str, str](), None
        for text in texts.values():
            numeral = text.str.contains(r"^[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+|\s*%)?$")
            for mark, other in (",", "."), (".", ","):
                marked = numeral & text.str.contains(mark, literal=True)
                for row in (marked & ~text.str.contains(_GROUPED[other])).arg_true()[:1]:
                    witnesses.setdefault(mark, f"{text[row]!r} at {self.place(row)}")
                for row in marked.arg_true()[:1] if mark == "," else ():
                    doubtful = doubtful or f"{text[row]!r} at {self.place(row)}"
        if len(witnesses) == 2:
            raise InputError(f"it mixes decimal commas and points: {', '.join(witnesses.values())}; use one")
        if doubtful and not witnesses:
            raise InputError(f"the comma of {doubtful} may mark decimals or thousands; use decimal points")
        return next(iter(witnesses), ".")
