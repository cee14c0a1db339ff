"""The command that draws phase diagrams."""

from pathlib import Path
from typing import Annotated

import typer

from gateclock.cli import common

app = typer.Typer()


@app.command(epilog="Example: gateclock sweep p1 --vary beta=4:24:64 --vary eta=0.01,0.02")
def sweep(
    source: common.RunArgument,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=VALUES",
            help="A run key, and LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or a list A,B,C. Once for each key.",
        ),
    ],
    settings: common.SetOption = None,
    out: common.OutOption = Path("sweep"),
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Predict every cell of a grid of runs.

    Writes cells.csv and a picture. After a kill, the same command resumes. Exits 0 whatever the cells hold.
    """
    from gateclock.studies.gated.run_files import parse_settings
    from gateclock.studies.gated.sweeps.sweeping import sweep

    result = sweep(source, vary, out=out, scheduler=scheduler, progress=True, **parse_settings(settings))
    common.finish(result, as_json=as_json)
