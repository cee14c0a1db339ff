"""A failure as a script that runs without gateclock. Whatever came from the user enters it through `repr`."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.findings import FailureKind
from gateclock.properties.model import Inquiry
from gateclock.properties.pair.baseline import CallBaseline
from gateclock.properties.pair.calls import upstream_gradient
from gateclock.properties.pair.judgement import Disagreement
from gateclock.properties.pair.nests import entries_in
from gateclock.support import limits
from gateclock.support.tensors import Storages

_WIDTH = 100


def script_of(inquiry: Inquiry, baseline: CallBaseline, fault: Disagreement | None) -> str | None:
    """The script of the call in `baseline`, or None if its arguments are too large to write out."""
    call = baseline.call
    if entries_in(call.arguments) > limits.MAX_SAVED_PAIR_ENTRIES:
        return None
    worst = fault.judgement.failing[0] if fault else None
    earlier = [problem.call.arguments for problem in inquiry.earlier if problem.call.arguments]
    upstream = {
        name: upstream_gradient(call, name, baseline.expected.values[name])
        for name in call.differentiated or ()
    }
    is_aliased = inquiry.fault.kind is FailureKind.ALIASED
    others = call.others if call.order != "alone" else None
    if is_aliased:
        others = baseline.pair.example.unlike(dict(call.arguments), call.arguments)
    values = {
        "finding": inquiry.fault.message,
        "candidate": inquiry.engine_name,
        "reference": inquiry.reference_name,
        "arguments": call.arguments,
        "upstream": upstream,
        "seed": call.seed,
        "order": "afterwards" if is_aliased else call.order,
        "others": others,
        "earlier": earlier,
        "repeats": max((inquiry.fault.step or 1) - 1, 0),
        "entry": worst and (worst.quantity, worst.index, worst.allowed),
        "in_float64": bool(fault and fault.judgement.is_wide),
    }
    template = Template(files(__package__).joinpath("standalone.txt").read_text(encoding="utf-8"))
    return template.substitute({name: literal(value) for name, value in values.items()})


def literal(value: Any, indent: str = "") -> str:
    """Python source for a nest of tensors, arrays and plain values."""
    inner = indent + "    "
    if isinstance(value, np.ndarray):
        return literal(torch.from_numpy(value), indent) + ".numpy()"
    if isinstance(value, Tensor):
        layout, memory, _ = Storages().split(value)
        text = base64.b64encode(memory.cpu().numpy().data).decode()
        lines = "".join(f"\n{inner}{text[at : at + _WIDTH]!r}" for at in range(0, len(text) or 1, _WIDTH))
        place = layout.shape, layout.strides, layout.offset, layout.device, layout.requires_grad
        return f"tensor(torch.{layout.dtype}, {', '.join(map(repr, place))},{lines})"
    if isinstance(value, Mapping):
        items = "".join(f"\n{inner}{key!r}: {literal(item, inner)}," for key, item in value.items())
        return f"{{{items}\n{indent}}}"
    if isinstance(value, list | tuple):
        items = "".join(f"{literal(item, indent)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    value = value.item() if isinstance(value, np.generic) else value
    return f"float({str(value)!r})" if isinstance(value, float) and not np.isfinite(value) else repr(value)
