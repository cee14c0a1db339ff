"""The pair check on a real model of 82 million weights. It needs the `bench` extra."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_pair import check_command
from benchmarks.measure import Row


def rows() -> Iterator[Row]:
    sides = (f"{Path(__file__).with_name('distilgpt2.py')}:{name}" for name in ("sdpa", "eager", "inputs"))
    yield Row("pair, command", "one AdamW step of distilgpt2", check_command(*sides))
