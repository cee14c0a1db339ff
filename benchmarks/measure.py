"""Timing a call or a command, and the row that reports it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass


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
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in exits:
            output.seek(0)
            raise RuntimeError(f"{arguments} exited {process.returncode}: {output.read().decode()[-2000:]}")
    return seconds, usage.ru_maxrss / 1024
