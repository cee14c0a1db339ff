"""A pair whose right verdict is known, and a short way to list many of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch

FLOAT32, FLOAT64 = (torch.float32,), (torch.float64,)
BFLOAT16, FLOAT16 = (torch.bfloat16,), (torch.float16,)
BOTH = FLOAT32 + BFLOAT16


@dataclass(frozen=True)
class Entry:
    """One pair. `slow` marks torch.compile, JAX and numba; `precision` is what the candidate declares."""

    name: str
    candidate: Callable
    reference: Callable
    inputs: Callable
    correct: bool
    slow: bool = False
    precision: str | None = None


@dataclass
class Rewrites:
    """The candidates for one reference. Decorating a function makes an entry for each dtype.

    `inputs` takes the dtype first, and then its sizes. An entry's `inputs` has the dtype filled in.
    """

    name: str
    reference: Callable
    inputs: Callable
    entries: list[Entry] = field(default_factory=list)

    def correct(self, dtypes=BOTH, **options):
        return partial(self._add, True, dtypes, options)

    def faulty(self, dtypes=BOTH, **options):
        return partial(self._add, False, dtypes, options)

    def _add(self, correct, dtypes, options, candidate):
        for dtype in dtypes:
            words = self.name, candidate.__name__.replace("_", "-"), str(dtype).removeprefix("torch.")
            inputs = partial(self.inputs, dtype)
            self.entries.append(Entry("-".join(words), candidate, self.reference, inputs, correct, **options))
        return candidate


def entries_of(*modules):
    """The entries of every `Rewrites` in the modules, in the order of their source."""
    groups = [value for module in modules for value in vars(module).values() if isinstance(value, Rewrites)]
    return [entry for group in groups for entry in group.entries]


def normal(dtype, *shape, std=1.0, mean=0.0, grad=False):
    """Normal draws, rounded to the dtype."""
    return (mean + std * torch.randn(shape)).to(dtype).requires_grad_(grad)
