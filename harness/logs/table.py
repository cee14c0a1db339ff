"""What every kind of log is read into: named columns of cells, before any of them has a meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gateclock.models import limits


@dataclass(frozen=True, kw_only=True)
class Table:
    """`read` gives the columns asked for, each as Float64 or, if any cell needs a closer look, String."""

    names: Sequence[str]
    read: Callable[[Sequence[str]], dict[str, pl.Series]]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    open_ended: str | None = None  # the column whose last cell ends the file, and so may be cut short


def count_lines(data: bytes) -> int:
    """The number of lines, refused if it is past the limit."""
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[start : start + 2**18] for start in range(0, len(codes), 2**18))
    lines = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks) + (not data.endswith(b"\n"))
    limits.within("its number of lines", lines, limits.MAX_LOG_ROWS)
    return lines


def cut_short(line: int) -> str:
    return f"line {line} is cut short, and was left out"
