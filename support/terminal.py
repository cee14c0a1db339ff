"""Text for a terminal: tables, progress, and users' words kept as words."""

import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
lazy from rich.table import Column, Table
lazy from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain-text table. None is shown as a dash, and no cell is read as markup."""
    grid = Table(*(Column(Text(inert(name)), overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text("-" if cell is None else inert(str(cell))) for cell in row))
    text = io.StringIO()
    width = max(shutil.get_terminal_size((110, 24)).columns, 80)
    Console(file=text, width=width, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


@contextmanager
def progress(label: str, total: float, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar on stderr. Yields the function that advances it."""
    if not shown:  # then rich, which is slow to load, is not needed
        yield lambda amount: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    remaining = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, remaining, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(inert(label), total=total)
        try:
            yield lambda amount: bar.advance(task, amount)
        except Exception, SystemExit:
            bar.console.quiet = not bar.console.is_terminal  # in a log, the error's one line stands alone
            raise


class Printable:
    """A result whose `__str__` is its summary, which a notebook then shows too."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(inert(str(self)))


class Judged(Printable):
    """A result with a `verdict`. It is true only where its command exits 0, so an `assert` of it can fail."""

    def __bool__(self) -> bool:
        return cast(Any, self).verdict in ("pass", "certified", "agrees", "success", "reproduced")
