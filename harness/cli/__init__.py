"""The command line: a thin shell over the Python verbs. Each command imports its verb when it runs."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from gateclock.cli import certificates, checks, clock, logs, registry, reproduce, sweeps
from gateclock.models.errors import InputError
from gateclock.terminal import inert

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for commands in (checks, certificates, clock, logs, sweeps):
    app.add_typer(commands.app)
app.add_typer(registry.app, name="registry")
app.add_typer(reproduce.app, name="reproduce")


@app.callback(invoke_without_command=True, epilog="Example: gateclock check my_engine.py:train")
def overview(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Check training engines, and predict, certify and sweep the gated model.

    Exit 0: what was checked holds. 1: it does not, or could not be shown. 2: bad usage or input.
    """
    if show_version or context.invoked_subcommand is None:
        print(version("gateclock") if show_version else context.get_help())
        raise typer.Exit


def main() -> None:
    try:
        sys.exit(app(prog_name="gateclock", standalone_mode=False))
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    print("gateclock:", inert(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(2)
