"""Start-up of every command: its smallest job in a fresh process, with numba's cache empty and then full.

`reproduce quasiregular` has no small job; bench_quasiregular.py times it, and its start-up.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import Row, Timing, command

CASE = Path(__file__).parents[1] / "tests/formats/case-1.json"
PLAN = "[tasks.scalar]\n[profiles.p1]\n"
# Each command's job, and its arguments. {given} holds the inputs; {made} holds what earlier rows wrote.
JOBS = {
    "--help": ("nothing", ""),
    "predict": ("p1", "p1"),
    "certify": ("p1", "p1 --out {made}"),
    "verify": ("p1's certificate", "{made}/certificate.json"),
    "run": ("1,000 steps of autograd", "p1 --set steps=1000"),
    "classify": ("100 rows", "{given}/log.csv"),
    "sweep": ("2 cells, 1,000 steps", "p1 --set steps=1000 --vary beta=8,16"),
    "registry seal": ("1 cell", "{made}/registry --from {given}/plan.toml"),
    "registry observe": ("1 cell, with reduced", "{made}/registry --engine reduced"),
    "registry judge": ("1 cell", "{made}/registry"),
    "replay": ("one case", "{case} reduced"),
    "fuzz": ("1 second of search", "reduced --seconds 1 --seed 0"),
    "check": ("the whole check of one engine", "reduced"),
    "reproduce gate-clock": ("all of it", ""),
}


def rows() -> Iterator[Row]:
    yield Row("start-up: python", "nothing", command("-c", "pass"), note="the floor")
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder)
        (given / "plan.toml").write_text(PLAN)
        (given / "log.csv").write_text(
            "step,train_loss,val_loss\n" + "".join(f"{100 * t},{0.5**t},{0.9**t}\n" for t in range(100))
        )
        for name, (job, arguments) in JOBS.items():
            with patch.dict(os.environ, NUMBA_CACHE_DIR=str(given / "caches" / name)):
                cold, warm = (_once(name, arguments, given, given / lap) for lap in ("cold", "warm"))
            yield Row(f"start-up: {name}", job, Timing(warm.seconds, cold.seconds, warm.peak_mb))


def _once(name: str, arguments: str, given: Path, made: Path) -> Timing:
    words = [word.format(given=given, made=made, case=CASE) for word in arguments.split()]
    # A second of fuzzing may end inconclusive, which is exit 1, and so does a run this short.
    exits = (0, 1) if name in ("fuzz", "run") else (0,)
    return command("-m", "gateclock", *name.split(), *words, exits=exits)
