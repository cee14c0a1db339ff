"""The commands that predict the clock, and that train to compare with it."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

from gateclock.cli import common

app = typer.Typer()


@app.command(epilog="Example: gateclock predict p1 --set beta=12 --out plots")
def predict(
    source: common.RunArgument,
    settings: common.SetOption = None,
    out: common.OutOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Predict the step at which a run groks, with the gate's verdict beside it.

    With --out, plots both risks, the gate and the events in prediction.png. Exits 0 whatever it finds.
    """
    # Importing numba makes long-lived objects; scanning them, then and at exit, costs a third of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from gateclock.gated.predicting import predict

    keys = _run_keys(source, settings)
    common.finish(predict(source, out=out, progress=True, **keys), as_json=as_json)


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

    Exits 0 if the category is as predicted and each time is within two steps. With --out, plots both in
    run.png.
    """
    from gateclock.gated.running import run

    keys = _run_keys(source, settings)
    with _stdout_kept_clear():
        result = run(source, engine, no_gate=no_gate, out=out, progress=True, **keys)
    common.finish(result, as_json=as_json, holds=result.verdict == "agrees")


def _run_keys(source: str, settings: list[str] | None) -> dict[str, str]:
    from gateclock.gated.run_files import load_run, parse_settings

    keys = parse_settings(settings)
    load_run(source, keys)  # so that `--set out=x` is an unknown key, and never an argument of the verb
    return keys


@contextmanager
def _stdout_kept_clear() -> Iterator[None]:
    """Send to stderr whatever an engine prints: from Python, from C, from a child process or at exit."""

    def divert() -> None:
        if sys.__stdout__:
            sys.__stdout__.flush()
        os.dup2(2, 1)

    saved = os.dup(1)
    divert()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        divert()
        os.dup2(saved, 1)
        os.close(saved)
        atexit.register(divert)  # runs before the engine's own handlers, and before C flushes its buffer
