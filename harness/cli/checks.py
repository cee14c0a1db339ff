"""check, fuzz and replay."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gateclock.cli.common import JsonOption, SchedulerOption, SeedOption, finish
from gateclock.cli.process import hosting_users_code
from gateclock.properties import DEFAULT_MODEL

app = typer.Typer()

_ENGINE_HELP = "A built-in name, file.py:function, module:function, or an entry point."
EngineArgument = Annotated[str, typer.Argument(metavar="ENGINE", help=_ENGINE_HELP)]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="MODEL", help="gated (the default), quasiregular, or file.py:name."),
]
PrecisionOption = Annotated[
    Literal["float64", "float32"] | None,
    typer.Option(
        "--precision", case_sensitive=False, help="Scales the bounds. By default, what the engine declares."
    ),
]
TimeoutOption = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="S",
        help="Seconds allowed to one engine call. By default 60, and more past 5,000 steps.",
    ),
]
OutOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Where the report and failing cases go.")
]


@app.command(epilog="Example: gateclock check my_engine.py:train --precision float32")
def check(
    engine: Annotated[str | None, typer.Argument(metavar="[ENGINE]", help=_ENGINE_HELP)] = None,
    model: ModelOption = None,
    precision: PrecisionOption = None,
    timeout: TimeoutOption = None,
    seed: SeedOption = 0,
    out: OutOption = Path("reports"),
    as_json: JsonOption = False,
) -> None:
    """Check an engine, or the built-in ones, and write the report."""
    from gateclock.checking import verbs

    with hosting_users_code():
        report = verbs.check(
            engine, model=model, precision=precision, seed=seed, timeout=timeout, out=out, progress=True
        )
    if not as_json:
        typer.echo(f"Report: {out / 'certificate.html'}\n", err=True)
    finish(report, as_json=as_json)


@app.command(epilog="Example: gateclock fuzz my_engine.py:train --seconds 300")
def fuzz(
    engine: EngineArgument,
    seconds: Annotated[float, typer.Option("--seconds", metavar="N", help="How long to search.")] = 60.0,
    model: ModelOption = None,
    precision: PrecisionOption = None,
    timeout: TimeoutOption = None,
    seed: Annotated[
        int | None, typer.Option("--seed", min=0, help="By default, a new one each time.")
    ] = None,
    out: OutOption = Path("reports"),
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for failures on all cores, and save a case of each."""
    from gateclock.checking import fuzzing

    with hosting_users_code():
        fuzzed = fuzzing.fuzz(
            engine,
            seconds=seconds,
            model=model or DEFAULT_MODEL,
            precision=precision,
            seed=seed,
            timeout=timeout,
            out=out,
            scheduler=scheduler,
            progress=True,
        )
    finish(fuzzed, as_json=as_json)


@app.command(
    epilog="Example: gateclock replay reports/cases/gated-single-step-1a2b3c4d5e6f.json my_engine.py:train"
)
def replay(
    case: Annotated[Path, typer.Argument(metavar="CASE", help="A case file that check or fuzz saved.")],
    engine: EngineArgument,
    model: ModelOption = None,
    precision: PrecisionOption = None,
    timeout: TimeoutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one saved case on an engine."""
    from gateclock.checking import verbs

    with hosting_users_code():
        replayed = verbs.replay(case, engine, model=model, precision=precision, timeout=timeout)
    finish(replayed, as_json=as_json)
