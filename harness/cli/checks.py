"""check, fuzz and replay."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import gateclock
from gateclock.checking.pair_options import settings_of
from gateclock.cli.common import JsonOption, Result, SchedulerOption, SeedOption, finish, keywords_of
from gateclock.cli.process import hosting_users_code
from gateclock.engines.adapter import Precision
from gateclock.support.errors import InputError
lazy from gateclock.report.folders import withdraw_pass

app = typer.Typer()

_ENGINE_HELP = "A built-in name, file.py:function, module:function, or an entry point."
EngineArgument = Annotated[str, typer.Argument(metavar="ENGINE", help=_ENGINE_HELP)]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="MODEL", help="gated (the default), quasiregular, or file.py:name."),
]
ReferenceOption = Annotated[
    str | None,
    typer.Option(
        "--reference", metavar="NAME", help="The torch function that ENGINE is to match, named as ENGINE is."
    ),
]
InputsOption = Annotated[
    str | None,
    typer.Option("--inputs", metavar="NAME", help="The function that returns the arguments of both."),
]
PinOption = Annotated[
    list[str] | None,
    typer.Option("--pin", metavar="NAME", help="An argument or a size that must not be varied."),
]
SettingOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting of an optimizer, such as fused=true."),
]
PrecisionOption = Annotated[
    Precision | None,
    typer.Option(
        "--precision",
        case_sensitive=False,
        help="Scales the bounds (by default, as the engine declares), or is an optimizer's dtype.",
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


class _Withdrawing(TyperCommand):
    """A refused command line withdraws the pass in its folder, as any check that cannot start does."""

    def parse_args(self, context: Any, words: list[str]) -> list[str]:
        try:
            rest = super().parse_args(context, [*words])
            settings_of(context.params["settings"] or ())
            return rest
        except typer.TyperException, InputError:
            lenient = typer.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, words)
            withdraw_pass(Path(lenient.params["out"]), "a later check in this folder could not start")
            raise


def _call(verb: Callable[..., Result], context: typer.Context, **more: Any) -> Result:
    typed = {"pin": context.params["pin"] or (), "settings": settings_of(context.params["settings"] or ())}
    with hosting_users_code():
        return verb(**keywords_of(context) | typed | more)


@app.command(
    cls=_Withdrawing,
    epilog="Example: gateclock check mine.py:fused --reference mine.py:eager --inputs mine.py:inputs",
)
def check(
    context: typer.Context,
    engine: Annotated[str | None, typer.Argument(metavar="[ENGINE]", help=_ENGINE_HELP)] = None,
    reference: ReferenceOption = None,
    inputs: InputsOption = None,
    pin: PinOption = None,
    settings: SettingOption = None,
    model: ModelOption = None,
    precision: PrecisionOption = None,
    timeout: TimeoutOption = None,
    seed: SeedOption = 0,
    out: OutOption = Path("reports"),
    as_json: JsonOption = False,
) -> None:
    """Check a candidate against its reference, or an engine against a model, and write the report."""
    report = _call(gateclock.check, context, progress=True)
    if not as_json:
        typer.echo(f"Report: {out / 'certificate.html'}\n", err=True)
    finish(report, as_json=as_json)


@app.command(epilog="Example: gateclock fuzz my_engine.py:train --seconds 300")
def fuzz(
    context: typer.Context,
    engine: EngineArgument,
    seconds: Annotated[float, typer.Option("--seconds", metavar="N", help="How long to search.")] = 60.0,
    reference: ReferenceOption = None,
    inputs: InputsOption = None,
    pin: PinOption = None,
    settings: SettingOption = None,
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
    finish(_call(gateclock.fuzz, context, progress=True), as_json=as_json)


@app.command(
    epilog="Example: gateclock replay reports/cases/gated-single-step-1a2b3c4d5e6f.json my_engine.py:train"
)
def replay(
    context: typer.Context,
    case: Annotated[Path, typer.Argument(metavar="CASE", help="A case file that check or fuzz saved.")],
    engine: EngineArgument,
    reference: ReferenceOption = None,
    inputs: InputsOption = None,
    pin: PinOption = None,
    settings: SettingOption = None,
    model: ModelOption = None,
    precision: PrecisionOption = None,
    timeout: TimeoutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one saved case on an engine."""
    finish(_call(gateclock.replay, context), as_json=as_json)
