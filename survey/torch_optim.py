"""Each optimizer of torch.optim: its loop against its foreach, fused and compiled forms.

LBFGS and SparseAdam have no other forms, and Muon has only a compiled one.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import torch

from survey.entry import Entry

DTYPES = ("float32", "bfloat16", "float64", "float16")
NAMES = "ASGD Adadelta Adafactor Adagrad Adam AdamW Adamax Muon NAdam RAdam RMSprop Rprop SGD"
MAKERS = {name: getattr(torch.optim, name) for name in NAMES.split()}
# The first case of `steps` that has decay, and momentum where there is any.
_LIVELY = 1


def entries() -> Iterator[Entry]:
    for precision in DTYPES:
        for name, maker in MAKERS.items():
            for form in ("foreach", "fused"):
                if form in inspect.signature(maker).parameters:
                    yield Entry(f"torch {name}, {form}", maker, maker, precision, {"settings": {form: True}})


def compiled_entries() -> Iterator[Entry]:
    for precision in DTYPES:
        for name, maker in MAKERS.items():
            yield Entry(
                f"torch {name}, compiled", globals()[f"compiled_{name}"], maker, precision, {}, _LIVELY
            )


def _compiled(maker: Any) -> Any:
    def make(params: Any, **settings: Any) -> Any:
        torch.compiler.reset()
        optimizer = maker(params, **settings)
        optimizer.step = torch.compile(optimizer.step)
        return optimizer

    return make


# A standalone script loads its candidate by name.
globals().update({f"compiled_{name}": _compiled(maker) for name, maker in MAKERS.items()})
