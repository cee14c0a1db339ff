"""Turning what users and engines hand over into float64 NumPy."""

import math
import numbers
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.support.errors import InputError

Array = NDArray[np.float64]


def as_array(name: str, value: Any, shape: tuple[int | None, ...]) -> Array:
    """A C-contiguous float64 copy of a NumPy, torch or JAX array. None in `shape` allows any length."""
    if hasattr(value, "detach"):  # torch refuses to convert a tensor on a GPU or in a graph
        value = value.detach().cpu().double().numpy()
    try:
        given = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if given.dtype.kind not in "biuf":
        kind = given.dtype.name if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(f"{name} must hold real numbers, not {kind}")
    if given.shape != shape and (
        given.ndim != len(shape)
        or any(want not in (None, got) for want, got in zip(shape, given.shape, strict=True))
    ):
        raise InputError(f"{name} has shape {given.shape}, not {str(shape).replace('None', 'any')}")
    with np.errstate(over="ignore") if given.itemsize > 8 else nullcontext():  # a long double may not fit
        return np.array(given, dtype=np.float64, order="C")


def large_integers(value: Any, rounded: Array) -> NDArray[Any] | None:
    """A NumPy copy of `value` if it holds integers that its float64 form, `rounded`, may not tell apart."""
    dtype = getattr(value, "dtype", "")  # NumPy is slow to print one
    is_whole = isinstance(value, int) or (
        dtype.kind in "iu" if isinstance(dtype, np.dtype) else "int" in str(dtype)
    )
    if not (is_whole and (np.abs(rounded) >= 2**53).any()):
        return None
    return np.array(value.cpu().numpy() if hasattr(value, "detach") else value)


def as_scalar(name: str, value: Any) -> float:
    return float(value if isinstance(value, float) else as_array(name, value, ()))


def finite_array(name: str, value: Any, shape: tuple[int | None, ...]) -> Array:
    array = as_array(name, value, shape)
    if not np.isfinite(array).all():
        where = ", ".join(str(index) for index in np.argwhere(~np.isfinite(array))[0])
        raise InputError(f"{name}{f'[{where}]' if where else ''} is not a finite number")
    return array


def finite_number(name: str, value: Any, *, least: float = -math.inf, above: float = -math.inf) -> float:
    if not math.isfinite(number := as_scalar(name, value)):
        raise InputError(f"{name} is not a finite number")
    if number < least:
        raise InputError(f"{name} must be at least {least:g}, not {number:g}")
    if number <= above:
        raise InputError(f"{name} must be above {above:g}, not {number:g}")
    return number


def whole_number(name: str, value: Any, *, least: int) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1 != 0 or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
