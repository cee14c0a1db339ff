"""The check of one optimizer, start-up included."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, command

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
