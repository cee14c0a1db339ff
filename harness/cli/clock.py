"""The commands that predict the clock, and that train to compare with it."""

from typing import Annotated

import typer

from gateclock.cli import common, process

app = typer.Typer()


@app.command(epilog="Example: gateclock predict p1 --set beta=12 --out plots")
def predict(
    source: common.RunArgument,
    settings: common.SetOption = None,
    out: common.OutOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Predict the step at which a run groks.

    Gives the gate's verdict too, and exits 0 whatever it finds. With --out, plots both risks, the gate and
    the events in prediction.png, and writes the curves and the state to prediction.csv.
    """
    from gateclock.studies.gated.predicting import predict
    from gateclock.studies.gated.run_files import parse_settings

    common.finish(predict(source, out=out, progress=True, **parse_settings(settings)), as_json=as_json)


@app.command(epilog="Example: gateclock run p1 --engine my_engine.py:train")
def run(
    source: common.RunArgument,
    engine: Annotated[
        str, typer.Option(metavar="ENGINE", help="A built-in name, file.py:function or module:function.")
    ] = "autograd",
    no_gate: Annotated[
        bool, typer.Option("--no-gate", help="Train even if the run is not certified.")
    ] = False,
    settings: common.SetOption = None,
    out: common.OutOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Gate a run, predict its clock, train it, and compare.

    Exits 0 if the category is as predicted, and all four times occur and are within two steps. A run that
    lacks a time is inconclusive. With --out, plots both in run.png.
    """
    from rich.console import Console

    from gateclock.studies.gated.run_files import load_run, parse_settings
    from gateclock.support.pool import apart

    keys = parse_settings(settings)
    load_run(source, keys)  # a bad run is refused before a process starts

    def train() -> common.Result:
        from gateclock.studies.gated.running import run

        with process.hosting_users_code():
            return run(source, engine, no_gate=no_gate, out=out, progress=True, **keys)

    try:
        result = apart(train)  # an engine that exits with status 0 must not pass for agreement
    finally:
        Console(stderr=True).show_cursor()  # a worker that is killed leaves its bar's cursor hidden
    common.finish(result, as_json=as_json)
