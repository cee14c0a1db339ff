"""The command for other people's training logs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import gateclock
from gateclock.cli import common
lazy from gateclock.models.gated.endpoint import PAPER

app = typer.Typer()


def _column(text: str) -> Any:
    return typer.Option(metavar="NAME", help=text)


def _paper(text: str, default: object, metavar: str = "X") -> Any:
    return typer.Option(metavar=metavar, help=f"The paper's {text}.  [default: {default}]")


@app.command(epilog="Example: gateclock classify metrics.csv --heldout val_loss")
def classify(
    context: typer.Context,
    log: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="CSV, JSON, .npz or TensorBoard files, or MLflow folders."),
    ],
    step: Annotated[str | None, _column("The column of steps.")] = None,
    train: Annotated[str | None, _column("The train loss.")] = None,
    heldout: Annotated[str | None, _column("The held-out loss.")] = None,
    train_accuracy: Annotated[str | None, _column("The train accuracy.")] = None,
    heldout_accuracy: Annotated[str | None, _column("The held-out accuracy.")] = None,
    run: Annotated[list[str] | None, _column("A column that tells runs apart. Repeat it for more.")] = None,
    one_run: Annotated[bool, typer.Option("--one-run", help="Take all that is given as one run.")] = False,
    every: Annotated[
        int | None, typer.Option(metavar="N", help="Steps between rows, in place of a step column.")
    ] = None,
    nan: Annotated[
        Literal["divergence", "gap"] | None, typer.Option(help="What NaN means, where it comes and goes.")
    ] = None,
    overlap: Annotated[
        Literal["first", "last", "sort"] | None,
        typer.Option(help="Which rows stand where steps are logged again; last is a resumed run."),
    ] = None,
    log_base: Annotated[
        Literal["e", "2", "10"] | None, typer.Option(help="The base, if the losses are logarithms.")
    ] = None,
    y_power: Annotated[
        float | None,
        typer.Option(metavar="X", help="Y_T, the scale of the loss.  [default: the first train loss]"),
    ] = None,
    reference_risk: Annotated[
        float, typer.Option(metavar="X", help="R_ref, the held-out loss of a perfect model.")
    ] = 0.0,
    window: Annotated[int | None, _paper("steps for which a level must hold", 500, "N")] = None,
    memorization: Annotated[float | None, _paper("share of Y_T that counts as memorised", 0.01)] = None,
    progress: Annotated[
        tuple[float, float, float] | None, _paper("levels of T10, T50 and T90", "0.1 0.5 0.9", "X X X")
    ] = None,
    min_delay: Annotated[int | None, _paper("least delay, in steps", 1000, "N")] = None,
    max_width: Annotated[float | None, _paper("greatest width W", 0.25)] = None,
    min_tail: Annotated[int | None, _paper("least steps after T90", 500, "N")] = None,
    tail_share: Annotated[float | None, _paper("least tail, as a share of T90", 0.25)] = None,
    out: common.OutOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Say whether and when the runs in any trainer's logs grokked.

    A plain reading comes first, then the paper's endpoint. Metrics are found by their usual names unless
    given. Exits 0 whatever the result.
    """
    given = {name: value for name, value in common.keywords_of(context).items() if value is not None}
    changed = {name: given.pop(name) for name in vars(PAPER) if name in given and name != "window"}
    common.finish(gateclock.classify(**given, thresholds=replace(PAPER, **changed)), as_json=as_json)
