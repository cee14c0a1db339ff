"""The commands that set a paper's results beside ours."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gateclock.cli import common

app = typer.Typer(help="Set a paper's results beside ours.", epilog="Example: gateclock reproduce gate-clock")


@app.command("gate-clock", epilog="Example: gateclock reproduce gate-clock --out reports")
def gate_clock(
    out: common.OutOption = Path("reports"), seed: common.SeedOption = 0, as_json: common.JsonOption = False
) -> None:
    """Compute every figure and negative control of the gate-clock paper.

    Prints them beside the paper's, and writes gate-clock.html with plots. Exits 0 if each one matches, or
    differs for a reason that the run shows.
    """
    from gateclock.studies.gated.reproduction.reproducing import reproduce

    common.finish(reproduce(out=out, seed=seed, progress=True), as_json=as_json)


@app.command(epilog="Example: gateclock reproduce quasiregular --seeds 5")
def quasiregular(
    seeds: Annotated[int, typer.Option("--seeds", metavar="N", help="Seeds for each condition.")] = 20,
    out: common.OutOption = Path("reports"),
    seed: common.SeedOption = 0,
    draw: Annotated[
        Literal["probability", "count"],
        typer.Option(
            "--draw", help="Meet a prevalence by probability, as the paper does, or by an exact count."
        ),
    ] = "probability",
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Run the quasiregular paper's three experiments and, for each regularity, a control without exceptions.

    Prints each depth beside the paper's, says where they differ, and writes quasiregular.html, four figures
    and the curves. Finished runs are kept, so the same command goes on after a stop. Exits 0 when done.
    """
    from gateclock.studies.quasiregular.reproducing import reproduce

    result = reproduce(out or ".", seeds=seeds, seed=seed, draw=draw, scheduler=scheduler, progress=True)
    common.finish(result, as_json=as_json)
