"""The check of one optimizer, through each interface."""

from collections.abc import Iterator
from pathlib import Path

import torch

import gateclock
from benchmarks.measure import Row, command, suite_under_pytest, timed
from gateclock.support.loading import load

EXAMPLE = Path(__file__).parents[1] / "examples" / "optimizers" / "my_adamw.py"


def rows() -> Iterator[Row]:
    for name, words, code in (
        ("a hand-written AdamW, passing", [f"{EXAMPLE}:AdamW"], 0),
        ("the same in bfloat16", [f"{EXAMPLE}:AdamW", "--precision", "bfloat16"], 0),
        ("optax's AdamW, passing", ["optax:adamw"], 0),
        ("late decay, failing", [f"{EXAMPLE}:LateDecay"], 1),
    ):
        seconds = command(
            "-m", "gateclock", "check", *words, "--reference", "torch.optim:AdamW", exits=(code,)
        )
        yield Row("check an optimizer, command", name, seconds)
    suite = suite_under_pytest(f"{EXAMPLE}:AdamW", reference="torch.optim:AdamW")
    yield Row("check an optimizer, pytest", "a hand-written AdamW", suite)
    adamw = load("optimizer", f"{EXAMPLE}:AdamW", {})
    call = timed(lambda: gateclock.check(adamw, reference=torch.optim.AdamW), 1)
    yield Row("check an optimizer, Python", "a hand-written AdamW", call)
