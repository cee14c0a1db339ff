"""The commands that set a paper's results beside ours."""

from pathlib import Path

import typer

from gateclock.cli import common, quasiregular

app = typer.Typer(help="Set a paper's results beside ours.", epilog="Example: gateclock reproduce gate-clock")


@app.command("gate-clock", epilog="Example: gateclock reproduce gate-clock --out reports")
def gate_clock(
    out: common.OutOption = Path("reports"), seed: common.SeedOption = 0, as_json: common.JsonOption = False
) -> None:
    """Compute every figure and negative control of the gate-clock paper.

    Prints them beside the paper's, and writes gate-clock.html with plots. Exits 0 if each one matches, or
    differs for a reason that the run shows.
    """
    from gateclock.gated.reproduction.reproducing import reproduce

    result = reproduce(out=out, seed=seed, progress=True)
    common.finish(result, as_json=as_json)


app.command("quasiregular", epilog="Example: gateclock reproduce quasiregular --seeds 5")(
    quasiregular.command
)
