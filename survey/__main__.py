"""`python -m survey [PART ...]` checks what has no result yet, and prints every result.

Each part runs in one process of its own. Results are kept in reports/survey; delete it to start again.
"""

import contextlib
import io
import json
import os
import re
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import gateclock
from gateclock.properties.optimizer.model import optimizer_model
from gateclock.support.files import write_text
from gateclock.support.loading import load
from survey.entry import Entry

RESULTS = Path("reports/survey")
PARTS = {
    "torch": "survey.torch_optim:entries",
    "counterparts": "survey.counterparts:entries",
    "liger-0.6.4": "survey.liger:entries",
    "liger-0.8.7": "survey.liger:entries",
    "compiled": "survey.torch_optim:compiled_entries",
}


def main(parts: list[str]) -> int:
    for part in parts:
        # Each version of Liger-Kernel lies in a folder of its part's name.
        path = (
            {"PYTHONPATH": str(Path(sys.prefix) / part), "TRITON_INTERPRET": "1"} if "liger" in part else {}
        )
        command = [sys.executable, "-c", f"from survey.__main__ import run; run({part!r})"]
        subprocess.run(command, env=os.environ | path | {"OMP_NUM_THREADS": "1"}, check=True)
    results = [json.loads(path.read_text()) for path in sorted(RESULTS.glob("*/result.json"))]
    print(*(line for result in results for line in _lines(result)), sep="\n")
    verdicts = [result["verdict"] for result in results]
    print(", ".join(f"{verdicts.count(one)} {one}" for one in ("pass", "fail", "inconclusive")))
    return int(not all(one["is_confirmed"] for result in results for one in result["failures"]))


def run(part: str) -> None:
    for entry in load("part", PARTS[part], {})():
        folder = RESULTS / re.sub(r"[^\w.]+", "-", entry.key)
        if not (folder / "result.json").exists():
            print(entry.key, file=sys.stderr, flush=True)
            write_text(folder / "result.json", json.dumps(_result(entry, folder), indent=1), replace=False)


def _result(entry: Entry, folder: Path) -> dict[str, Any]:
    started = time.process_time()
    options = entry.options | {"reference": entry.reference, "precision": entry.precision}
    if (at := entry.only_case) is not None:
        model = optimizer_model(entry.reference, {}, entry.precision)
        steps = model.properties[0]
        one = replace(steps, planned=lambda random: islice(steps.planned(random), at, at + 1))
        options = {"model": replace(model, properties=[one], narrow=lambda retry, case, fault: (case, ""))}
    report = gateclock.check(entry.candidate, out=folder, **options)
    failures = list(report.failures)
    # A difference at the first steps shows again in the later properties. Other ones are each a finding.
    if failures and failures[0].property == report.results[0].name:
        del failures[1:]
    failures[1:] = [gateclock.replay(one.case, entry.candidate, **options).failure for one in failures[1:]]
    findings = [
        failure.model_dump(include={"property", "kind", "message", "cause", "trigger"})
        | {"is_confirmed": _is_confirmed(entry, failure, folder / f"{failure.property}.py")}
        for failure in failures
    ]
    return {
        "name": entry.key,
        "verdict": report.verdict,
        "reason": report.reason,
        "failures": findings,
        "cpu_seconds": round(time.process_time() - started, 1),
    }


def _is_confirmed(entry: Entry, failure: Any, script: Path) -> bool:
    """Whether the failure's standalone script, which uses nothing of gateclock, shows it too."""
    if not failure.script:
        return False
    write_text(script, failure.script, replace=True)
    with contextlib.redirect_stdout(io.StringIO()):
        repeat = runpy.run_path(str(script))["main"]
        try:
            return bool(repeat(entry.candidate, entry.reference) == 1) and failure.kind != "exception"
        except Exception:
            return bool(failure.kind == "exception")


def _lines(result: dict[str, Any]) -> Iterator[str]:
    failed = ", ".join(
        one["property"] + " (NOT CONFIRMED)" * (not one["is_confirmed"]) for one in result["failures"]
    )
    yield f"{result['verdict']:13}{result['name']}" + f": {failed}" * bool(failed)
    for one in result["failures"]:
        yield from (f"{'':15}{one[part]}" for part in ("message", "trigger", "cause") if one[part])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
