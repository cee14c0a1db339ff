"""`check` through each interface, beside the fixed-tolerance test that it replaces."""

import sys
from collections.abc import Iterator
from pathlib import Path

import gateclock
from benchmarks.measure import Row, command, timed

ROOT = Path(__file__).parents[1]
PEER = "100 random trials at 2e-10"


def rows() -> Iterator[Row]:
    main_job = command("-m", "pytest", "--pyargs", "gateclock.properties", "-m", "equivalence", cold=True)
    yield Row("pytest -m equivalence", "five engines, the gate and its proofs", main_job)
    for name, file, code in (
        ("plain NumPy, passing", "tests/catalogue/plain.py", 0),
        ("plain NumPy, failing", "examples/subtly_broken.py", 1),
        ("the JAX example", "examples/jax_engine.py", 0),
    ):
        yield Row(
            "check, command", name, command("-m", "gateclock", "check", f"{ROOT / file}:train", exits=(code,))
        )

    sys.path.insert(0, str(ROOT / "tests"))
    from catalogue.plain import train
    from mutation.rules import RULES

    ours, peer = timed(lambda: gateclock.check(train), 1), timed(lambda: RULES[PEER](train), 1)
    yield Row(
        "check, Python", "plain NumPy, passing", ours, PEER, peer, "the peer misses most of the catalogue"
    )
