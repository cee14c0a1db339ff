"""How a check of the plain NumPy trainer divides its time between the engine and the harness.

    python -m benchmarks.harness_share [OTHER_PYTHON ...]

It measures this interpreter's gateclock, and in turn with it that of each other interpreter, such as one
that has an older release. The harness's share is the total, imports included, less the time in the engine.
"""

import json
import subprocess
import sys
from pathlib import Path

CALLS = ("fresh process", "second call")
_ROUNDS = 5
# As pip does at install, the first line compiles the package, even where no import may write bytecode.
_PREPARE = """
import compileall, os, pkgutil, gateclock
for name in ("", ".certificates", ".engines", ".models", ".properties", ".support"):
    try:
        compileall.compile_dir(pkgutil.resolve_name("gateclock" + name).__path__[0], quiet=1)
    except AttributeError:  # an older release lacks this folder
        pass
"""
_MEASURE = """
import json, sys, time
clocks = time.perf_counter, time.process_time
start = [clock() for clock in clocks]
sys.path.insert(0, sys.argv[1])
import gateclock, plain

def train(problem, steps):
    before = [clock() for clock in clocks]
    trace = plain.train(problem, steps)
    inside[:] = [spent + clock() - then for spent, clock, then in zip(inside, clocks, before)]
    return trace

for call in range(2):
    inside = [0.0, 0.0]
    assert gateclock.check(train).verdict == "pass"
    harness = [clock() - then - spent for clock, then, spent in zip(clocks, start, inside)]
    print(json.dumps([*harness, inside[0]]))
    start = [clock() for clock in clocks]
"""


def shares(pythons: list[str], rounds: int = _ROUNDS) -> list[list[list[float]]]:
    """For each of `pythons` and each of CALLS: the harness's wall and CPU seconds, and the engine's seconds.

    They are those of the quickest of `rounds` processes. An earlier one fills numba's cache.
    """

    def output(python: str, script: str) -> list[str]:
        command = [python, "-P", "-c", script, str(Path(__file__).parents[1] / "tests/catalogue")]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    for python in pythons:
        output(python, _PREPARE + _MEASURE)
    laps = [[list(map(json.loads, output(python, _MEASURE))) for python in pythons] for _ in range(rounds)]
    return [[min(call) for call in zip(*runs, strict=True)] for runs in zip(*laps, strict=True)]


if __name__ == "__main__":
    pythons = [sys.executable, *sys.argv[1:]]
    results = shares(pythons)
    for python, calls in zip(pythons, results, strict=True):
        print(python)
        for name, (wall, cpu, engine), ours in zip(CALLS, calls, results[0], strict=True):
            ratios = f"; ours is {ours[0] / wall:.2f} of it ({ours[1] / cpu:.2f} in CPU)" * (
                calls is not results[0]
            )
            print(f"  {name}: engine {engine:.2f} s, harness {wall:.2f} s ({cpu:.2f} s of CPU){ratios}")
