"""Problems and results of any model, seen as trees: dataclasses, dicts and sequences over arrays."""

import dataclasses
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.models.arrays import as_array
from gateclock.models.errors import InputError


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array, number, text or None in the tree, with a path such as `start.q`."""
    branches = _branches(tree)
    if branches is None:
        yield path, tree
    for name, branch in (branches or {}).items():
        yield from leaves(branch, f"{path}.{name}" if path else str(name))


def first_difference(one: Any, other: Any) -> str | None:
    """The path of the first leaf whose bits differ, or None if there is none."""
    ours, theirs = dict(leaves(one)), dict(leaves(other))
    return next((path for path in ours | theirs if _bits(ours.get(path)) != _bits(theirs.get(path))), None)


def shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {path: leaf.shape for path, leaf in leaves(tree) if isinstance(leaf, np.ndarray)}


def read_any(result: Any, problem: object, steps: int, name: str = "the result") -> Any:
    """A copy of any result, with its arrays and numbers as float64 NumPy."""
    branches = _branches(result)
    if branches is None:
        return as_array(name, result, (None,) * np.ndim(result))[()]
    copies = {key: read_any(branch, problem, steps, str(key)) for key, branch in branches.items()}
    if dataclasses.is_dataclass(result) or hasattr(result, "_fields"):
        return type(result)(**copies)
    return copies if isinstance(result, Mapping) else list(copies.values())


def to_plain(tree: Any) -> Any:
    """The tree as JSON values. Python prints a float so that it reads back to the same bits."""
    branches = _branches(tree)
    if branches is None:
        return tree.tolist() if isinstance(tree, np.ndarray | np.generic) else tree
    plain = {name: to_plain(branch) for name, branch in branches.items()}
    return list(plain.values()) if isinstance(tree, list | tuple) else plain


def from_plain(kind: Any, plain: Any, name: str) -> Any:
    """Rebuild a value of the annotated type `kind`. Only the annotations say what is constructed."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return None if plain is None and type(None) in arguments else from_plain(arguments[0], plain, name)
    try:
        if origin in (np.ndarray, NDArray):
            array = np.array(plain)
            return array if array.dtype.kind in "biuf" else as_array(name, array, array.shape)
        if origin in (list, tuple) and arguments:
            return origin(from_plain(arguments[0], item, name) for item in plain)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            hints = typing.get_type_hints(kind)
            return kind(**{key: from_plain(hints.get(key), value, key) for key, value in plain.items()})
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{name} is malformed: {error}") from None
    return plain


def _branches(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, np.ndarray | float):  # most nodes, and much the quickest test
        return None
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, list | tuple):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    return None


def _bits(leaf: Any) -> object:
    if isinstance(leaf, np.ndarray | np.generic | float):
        array = np.asarray(leaf)
        return array.dtype.str, array.shape, array.tobytes()
    return repr(leaf)
