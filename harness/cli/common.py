"""The options that commands share, and the one way in which a command ends."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn, Protocol

import typer

from gateclock.support.terminal import inert

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
OutOption = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where files go.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="Fixes whatever is random.")]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
]


class Result(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def keywords_of(context: typer.Context) -> dict[str, Any]:
    """What a command was given, for a verb whose keywords have the same names. Only the command prints."""
    return {name: value for name, value in context.params.items() if name != "as_json"}


def finish(result: Result, *, as_json: bool) -> NoReturn:
    """Print the result, and exit 0 if what was checked holds, otherwise 1."""
    text = json.dumps(result.to_json(), allow_nan=False) if as_json else inert(str(result))
    try:
        print(text, flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()  # or Python tries again at exit, and reports it with a code of its own
        raise
    raise typer.Exit(0 if result else 1)
