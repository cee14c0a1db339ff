"""Every command under one name, and the one line in which any of them refuses."""

import sys
import traceback
from typing import Annotated
lazy from importlib.metadata import version

import typer

from gateclock.cli import checks, gated_runs, logs, registry, reproduce
from gateclock.support.errors import InputError
from gateclock.support.terminal import inert

BAD_INPUT, INTERNAL_ERROR = 2, 3

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for commands in (checks, gated_runs, logs):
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
    3: an internal error, which says nothing of what was being checked.
    """
    if show_version or context.invoked_subcommand is None:
        print(version("gateclock") if show_version else context.get_help())
        raise typer.Exit


def run() -> int:
    """Run the command that `sys.argv` names, and return its exit code."""
    try:
        return int(app(prog_name="gateclock", standalone_mode=False) or 0)
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
        if context := getattr(error, "ctx", None):
            message += f" (see {context.command_path} --help)"
    except MemoryError:
        message = "out of memory"
    except OSError as error:
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    except Exception:
        # Python would exit 1, which a script must be able to read as a verdict.
        print(inert(traceback.format_exc()), end="", file=sys.stderr)
        print("gateclock: internal error, so there is no verdict; please report the above", file=sys.stderr)
        return INTERNAL_ERROR
    print("gateclock:", inert(" ".join(message.splitlines())), file=sys.stderr)
    return BAD_INPUT
