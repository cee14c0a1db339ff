"""`gateclock registry seal`, `observe` and `judge`."""

from pathlib import Path
from typing import Annotated

import typer

import gateclock
from gateclock.cli import process
from gateclock.cli.common import JsonOption, OutOption, finish

app = typer.Typer(
    help="Seal predictions, observe, then judge: the paper's protocol.",
    epilog="Example: gateclock registry seal my-registry",
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The registry's folder.")]


@app.command(epilog="Example: gateclock registry seal my-registry --from registry.toml")
def seal(
    folder: Folder,
    plan: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Your own registry's TOML, not the paper's.")
    ] = None,
    prove: Annotated[bool, typer.Option(help="Also prove each cell's times.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Certify and predict every cell, and seal the predictions. Exit 1 if the rule cannot be met."""
    finish(gateclock.seal(folder, plan, prove=prove, progress=True), as_json=as_json)


@app.command(epilog="Example: gateclock registry observe my-registry --engine mine.py:train")
def observe(
    folder: Folder,
    engine: Annotated[str, typer.Option("--engine", metavar="ENGINE", help="What trains.")] = "autograd",
    as_json: JsonOption = False,
) -> None:
    """Train every sealed cell, or resume doing so. Exit 1 if a cell has a recorded failure."""
    from gateclock import observe

    with process.hosting_users_code():
        result = observe(folder, engine, progress=True)
    finish(result, as_json=as_json)


@app.command(epilog="Example: gateclock registry judge my-registry --out reports")
def judge(folder: Folder, out: OutOption = None, as_json: JsonOption = False) -> None:
    """Apply the sealed rule. Writes verdict.json and verdict.html to DIR, or to --out."""
    finish(gateclock.judge(folder, out=out), as_json=as_json)
