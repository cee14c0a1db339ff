"""Floating-point formats, by the names that `declare(precision=...)` takes."""

import math
from functools import cache

import torch

FLOAT64, FLOAT32, FLOAT16 = 2.0**-53, 2.0**-24, 2.0**-11
_UNITS = {"float64": FLOAT64, "float32": FLOAT32, "float16": FLOAT16, "tfloat32": FLOAT16, "bfloat16": 2.0**-8}


@cache
def unit_of(form: torch.dtype | str) -> float:
    """The unit roundoff: the largest relative error of one rounding."""
    return _UNITS[form] if isinstance(form, str) else torch.finfo(form).eps / 2


def name_of_unit(unit: float) -> str:
    return next((name for name, known in _UNITS.items() if known == unit), "float8")


def rounded(value: float, unit: float) -> float:
    """The nearest number of the format with this unit roundoff, if its range had no end."""
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction / unit) * unit, exponent)
