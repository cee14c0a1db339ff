"""`check` through each interface, beside the fixed-tolerance test that it replaces."""

import sys
from collections.abc import Iterator
from pathlib import Path

import gateclock
from benchmarks.harness_share import shares
from benchmarks.measure import Row, Timing, command, timed

ROOT = Path(__file__).parents[1]
PLAIN = "--gateclock-engine", f"{ROOT}/tests/catalogue/plain.py:train"
PEER = "100 random trials at 2e-10"


def rows() -> Iterator[Row]:
    main_job = command("-m", "pytest", "--pyargs", "gateclock.properties", "-m", "equivalence", cold=True)
    yield Row("pytest -m equivalence", "five engines, with the proofs", main_job)
    for name, file, code in (
        ("plain NumPy, passing", "tests/catalogue/plain.py", 0),
        ("plain NumPy, failing", "examples/subtly_broken.py", 1),
        ("the JAX example", "examples/jax_engine.py", 0),
    ):
        yield Row(
            "check, command", name, command("-m", "gateclock", "check", f"{ROOT / file}:train", exits=(code,))
        )

    suite = command("-m", "pytest", "--pyargs", "gateclock.properties", "-m", "equivalence", *PLAIN)
    yield Row("pytest -m equivalence", "plain NumPy, passing", suite)
    [(fresh, warm)] = shares([sys.executable])
    yield Row("check, Python", "the plain engine's share", Timing(warm[2], fresh[2]))
    cpu = f"{warm[1]:.2f} s of CPU, and {fresh[1]:.2f} s in a fresh process with numba's cache full"
    yield Row("check, Python", "the harness's share", Timing(warm[0], fresh[0]), note=cpu)

    sys.path.insert(0, str(ROOT / "tests"))
    from catalogue.plain import train
    from mutation.rules import RULES

    ours, peer = timed(lambda: gateclock.check(train), 1), timed(lambda: RULES[PEER](train), 1)
    yield Row(
        "check, Python", "plain NumPy, passing", ours, PEER, peer, "the peer misses most of the catalogue"
    )
