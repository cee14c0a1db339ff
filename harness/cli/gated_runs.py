"""The commands about runs of the gated model: certify, verify, predict, run and sweep."""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console

import gateclock
from gateclock.cli.common import JsonOption, OutOption, Result, SchedulerOption, finish
from gateclock.cli.process import hosting_users_code
lazy from gateclock.studies.gated.run_files import load_run, parse_settings
lazy from gateclock.support.pool import apart

app = typer.Typer()
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run file, or dev, p1, p2 or p3.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the run.")
]


@app.command(epilog="Example: gateclock certify p1 --set task=dense --prove --out proofs")
def certify(
    run: RunArgument,
    settings: SetOption = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Also prove t_mem, T10, T50, T90 and the category.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Prove whether a run's step size is safe along its whole path. Exit 0 only if it is certified."""
    finish(gateclock.certify(run, prove=prove, out=out, **parse_settings(settings)), as_json=as_json)


@app.command(epilog="Example: gateclock verify proofs/certificate.json")
def verify(
    certificate: Annotated[
        Path, typer.Argument(metavar="CERTIFICATE", help="A certificate.json, from certify, check or pytest.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Recheck a certificate's proofs from the file alone. Exit 0 if all hold, even a refusal's."""
    finish(gateclock.verify(certificate), as_json=as_json)


@app.command(epilog="Example: gateclock predict p1 --set beta=12 --out plots")
def predict(
    source: RunArgument,
    settings: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict the step at which a run groks.

    Says too whether its step size is certified, and exits 0 whatever it finds. With --out, plots both risks,
    the gate and the events in prediction.png, and writes the curves and the state to prediction.csv.
    """
    finish(gateclock.predict(source, out=out, progress=True, **parse_settings(settings)), as_json=as_json)


@app.command(epilog="Example: gateclock run p1 --engine my_engine.py:train")
def run(
    source: RunArgument,
    engine: Annotated[
        str, typer.Option(metavar="ENGINE", help="A built-in name, file.py:function or module:function.")
    ] = "autograd",
    no_gate: Annotated[
        bool, typer.Option("--no-gate", help="Train even if the step size is not certified.")
    ] = False,
    settings: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Certify a run's step size, predict its clock, train it, and compare.

    Exits 0 if the category is as predicted, and all four times occur and are within two steps. A run that
    lacks a time is inconclusive. With --out, plots both in run.png.
    """
    keys = parse_settings(settings)
    load_run(source, keys)  # a bad run is refused before a process starts

    def train() -> Result:
        from gateclock import run  # loaded first, since imports are slower once user code is hosted

        with hosting_users_code():
            return run(source, engine, no_gate=no_gate, out=out, progress=True, **keys)

    try:
        result = apart(train)  # an engine that exits with status 0 must not pass for agreement
    finally:
        Console(stderr=True).show_cursor()  # a worker that is killed leaves its bar's cursor hidden
    finish(result, as_json=as_json)


@app.command(epilog="Example: gateclock sweep p1 --vary beta=4:24:64 --vary eta=0.01,0.02")
def sweep(
    source: RunArgument,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=VALUES",
            help="A run key, and LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or a list A,B,C. Once for each key.",
        ),
    ],
    settings: SetOption = None,
    out: OutOption = Path("sweep"),
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict every cell of a grid of runs.

    Writes cells.csv and a picture. After a kill, the same command resumes. Exits 0 whatever the cells hold.
    """
    result = gateclock.sweep(
        source, vary, out=out, scheduler=scheduler, progress=True, **parse_settings(settings)
    )
    finish(result, as_json=as_json)
