"""Cases from a table of choices: drawn by Hypothesis, or planned so that every choice is visited."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gateclock.properties.model import Case


@dataclass(frozen=True)
class Choices:
    """`build` takes one choice from each row, and a generator for the numbers that fill the arrays."""

    table: Mapping[str, Sequence[Any]]
    build: Callable[[dict[str, Any], np.random.Generator], Case]

    def map(self, change: Callable[[Case], Case]) -> Choices:
        return Choices(self.table, lambda choice, random: change(self.build(choice, random)))

    def strategy(self) -> st.SearchStrategy[Case]:
        rows = st.fixed_dictionaries({name: st.sampled_from(row) for name, row in self.table.items()})
        return st.builds(self.build, rows, st.integers(0, 2**32 - 1).map(np.random.default_rng))

    def plan(self, count: int, examples: int = 0, fuzz_weight: float = 0.5) -> dict[str, Any]:
        """The fields of a Property with `count` planned cases, `examples` drawn ones and `fuzz_weight`."""
        planned = partial(self.planned, count=count)
        return {
            "cases": self.strategy(),
            "planned": planned,
            "examples": examples,
            "fuzz_weight": fuzz_weight,
        }

    def planned(self, random: np.random.Generator, count: int) -> Iterator[Case]:
        """The plainest case first; then each row is dealt out like a shuffled deck, again and again."""
        decks: dict[str, list[int]] = {name: [0] for name in self.table}
        for _ in range(count):
            for name, deck in decks.items():
                if not deck:
                    deck.extend(random.permutation(len(self.table[name])).tolist())
            yield self.build({name: self.table[name][deck.pop()] for name, deck in decks.items()}, random)
