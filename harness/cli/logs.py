"""The command for other people's training logs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gateclock.cli import common

app = typer.Typer()


@app.command(epilog="Example: gateclock classify metrics.csv --heldout val_loss")
def classify(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV, TSV, JSON Lines or JSON file.")],
    step: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of steps.")] = None,
    train: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of train loss.")] = None,
    heldout: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of held-out loss.")
    ] = None,
    window: Annotated[
        int | None, typer.Option(metavar="N", help="Steps for which a level must hold.  [default: 500]")
    ] = None,
    y_power: Annotated[
        float | None,
        typer.Option(metavar="X", help="Y_T, the scale of the loss.  [default: the first train loss]"),
    ] = None,
    reference_risk: Annotated[
        float, typer.Option(metavar="X", help="R_ref, the held-out loss of a perfect model.")
    ] = 0.0,
    every: Annotated[
        int | None, typer.Option(metavar="N", help="Steps between rows, for a log with no step column.")
    ] = None,
    nan: Annotated[
        Literal["divergence", "gap"] | None, typer.Option(help="What NaN means, where it comes and goes.")
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Find the grokking endpoint of any trainer's log.

    Columns are found by their usual names unless given. Exits 0 whatever the category.
    """
    from gateclock.logs.classifying import classify

    result = classify(
        log,
        step=step,
        train=train,
        heldout=heldout,
        window=window,
        y_power=y_power,
        reference_risk=reference_risk,
        every=every,
        nan=nan,
    )
    common.finish(result, as_json=as_json)
