"""Timing a call or a command, and the row that reports it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so the command is started by a small process of its own.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    first_seconds: float | None = None  # the cold call, compilation included
    peak_mb: float | None = None


@dataclass(frozen=True)
class Row:
    feature: str
    size: str
    ours: Timing
    peer_name: str | None = None
    peer: Timing | None = None
    note: str = ""


def timed(call: Callable[[], object], repeats: int = 3) -> Timing:
    """The first call apart, then the best of `repeats` more."""
    laps = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        laps.append(time.perf_counter() - start)
    return Timing(min(laps[1:]), laps[0]) if repeats else Timing(laps[0])


def command(*arguments: object, cold: bool = False, exits: tuple[int, ...] = (0,)) -> Timing:
    """Run `python ARGUMENTS` in an empty folder, with the peak memory of its largest process.

    `cold` runs it twice from an empty numba cache, and gives the first time apart.
    """
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cold else {})
        laps = [_process(arguments, environment, exits) for _ in range(1 + cold)]
    return Timing(laps[-1][0], laps[0][0] if cold else None, laps[-1][1])


def _process(
    arguments: tuple[object, ...], environment: dict[str, str], exits: tuple[int, ...]
) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    code, seconds, peak_kb = map(float, done.stdout.split())
    if code not in exits:
        raise RuntimeError(f"{arguments} exited {code:g}: {done.stderr[-2000:]}")
    return seconds, peak_kb / 1024


def suite_under_pytest(engine: str, **keywords: str) -> Timing:
    """The time that pytest takes over a file that holds one `gateclock.suite`."""
    with tempfile.TemporaryDirectory() as folder:
        source = f"import gateclock\ntest_it = gateclock.suite({engine!r}, **{keywords!r})\n"
        Path(folder, "test_it.py").write_text(source)
        return command("-m", "pytest", folder)
