"""Floating-point formats, by the names that `declare(precision=...)` takes."""

import math
from functools import cache

import torch

from gateclock.engines.adapter import PRECISIONS
from gateclock.properties.trial import Rounding

FLOAT64, FLOAT32, FLOAT16 = 2.0**-53, 2.0**-24, 2.0**-11
_UNITS = {name: Rounding.of(name).unit for name in sorted(PRECISIONS)}


@cache
def unit_of(dtype: torch.dtype) -> float:
    """The unit roundoff: the largest relative error of one rounding."""
    return torch.finfo(dtype).eps / 2


def name_of_unit(unit: float) -> str:
    return next((name for name, known in _UNITS.items() if known == unit), "float8")


def rounded(value: float, unit: float) -> float:
    """The nearest number of the format with this unit roundoff, if its range had no end."""
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction / unit) * unit, exponent)
