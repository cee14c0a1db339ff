"""Arguments and results: nests of tuples, lists and dicts over tensors, arrays and numbers."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor


def named(nests: Mapping[str, Any]) -> dict[str, Any]:
    """Each leaf, under the expression that reaches it, such as `state['m'][0]`."""
    return {path: leaf for name, nest in nests.items() for path, leaf in _leaves(nest, name)}


def _leaves(nest: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(nest, Tensor):
        yield path, nest
    elif isinstance(nest, Mapping | list | tuple):
        for key, branch in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
            yield from _leaves(branch, f"{path}[{key!r}]")
    elif dataclasses.is_dataclass(nest):
        for field in dataclasses.fields(nest):
            yield from _leaves(getattr(nest, field.name), f"{path}.{field.name}")
    else:
        yield path, nest


def rebuilt(nests: Mapping[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    """The same nests, with `change(path, leaf)` in place of each leaf."""

    def visit(nest: Any, path: str) -> Any:
        if isinstance(nest, Mapping):
            return {key: visit(branch, f"{path}[{key!r}]") for key, branch in nest.items()}
        if isinstance(nest, list | tuple):
            branches = [visit(branch, f"{path}[{at}]") for at, branch in enumerate(nest)]
            return type(nest)(*branches) if hasattr(nest, "_fields") else type(nest)(branches)
        return change(path, nest)

    return {name: visit(nest, name) for name, nest in nests.items()}


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((outer + "[", outer + "."))


def entries_in(nests: Mapping[str, Any] | None) -> int:
    return sum(math.prod(getattr(leaf, "shape", ())) for leaf in named(nests or {}).values())


def tensor_of(value: Any) -> Any:
    """A number or an array as a tensor, outside any graph. Anything else is left as it is."""
    if isinstance(value, Tensor):
        return value.detach().to_dense() if value.layout != torch.strided else value.detach()
    if isinstance(value, bool | int | float):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu")
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.name == "bfloat16":  # JAX's, which NumPy does not know
            return torch.from_numpy(array.astype(np.float32)).bfloat16()
        if array.dtype == np.longdouble:  # which torch does not know
            array = array.astype(np.float64)
        shares = array.flags.writeable and min(array.strides, default=0) >= 0
        return torch.from_numpy(array if shares else array.copy())
    return value


def same_bits(one: Any, other: Any) -> bool:
    if not isinstance(one, Tensor | np.ndarray) or not isinstance(other, Tensor | np.ndarray):
        return type(one) is type(other) and repr(one) == repr(other)
    one, other = tensor_of(one), tensor_of(other)
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    other = other.to(one.device)
    return torch.equal(one, other) or bool(((one == other) | (one.isnan() & other.isnan())).all())
