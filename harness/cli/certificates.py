"""`gateclock certify` and `gateclock verify`."""

from pathlib import Path
from typing import Annotated

import typer

from gateclock.cli import common

app = typer.Typer()


@app.command(epilog="Example: gateclock certify p1 --set task=dense --prove --out proofs")
def certify(
    run: common.RunArgument,
    settings: common.SetOption = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Also prove t_mem, T10, T50, T90 and the category.")
    ] = False,
    out: common.OutOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Prove whether a run's step size is safe along its whole path. Exit 0 only if it is certified."""
    from gateclock.studies.gated.certifying import certify
    from gateclock.studies.gated.run_files import parse_settings

    result = certify(run, prove=prove, out=out, **parse_settings(settings))
    common.finish(result, as_json=as_json)


@app.command(epilog="Example: gateclock verify proofs/certificate.json")
def verify(
    certificate: Annotated[
        Path, typer.Argument(metavar="CERTIFICATE", help="A certificate.json, from certify, check or pytest.")
    ],
    as_json: common.JsonOption = False,
) -> None:
    """Recheck a certificate's proofs from the file alone. Exit 0 if all hold, even a refusal's."""
    from gateclock.studies.gated import verifying

    result = verifying.verify(certificate)
    common.finish(result, as_json=as_json)
