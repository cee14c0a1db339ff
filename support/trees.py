"""Problems and results of any model, seen as trees: dataclasses, dicts and sequences over arrays."""

import copy
import dataclasses
import hashlib
import types
import typing
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.support.arrays import as_array, large_integers
from gateclock.support.errors import InputError
from gateclock.support.tensors import (
    Storages,
    as_integers,
    is_jax_array,
    is_tensor,
    same_array_bits,
    same_tensor_bits,
    split_array,
)

# Most leaves are of these types. A check walks some ten thousand trees, so they are tested for first.
_ATOMS = {float, int, str, types.NoneType}
_PLAIN = (np.ndarray, *_ATOMS)


def branches_of(tree: Any) -> dict[Any, Any] | None:
    """The children of `tree`, by field name, key or position; or None if it is a leaf."""
    if isinstance(tree, _PLAIN):
        return None
    kind: type = type(tree)
    if (names := _field_names(kind)) is not None:
        return {name: getattr(tree, name) for name in names}
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, list | tuple):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    return None


def leaves(tree: Any, path: str = "") -> list[tuple[str, Any]]:
    """Each tensor, array, number, text or None in `tree`, with its path below `path`, such as `start.q`."""
    branches = branches_of(tree)
    if branches is None:
        return [(path, tree)]
    found: list[tuple[str, Any]] = []
    for name, branch in branches.items():
        if isinstance(branch, _PLAIN):
            found.append((f"{path}.{name}" if path else str(name), branch))
        else:
            found += leaves(branch, _joined(path, name))
    return found


def first_difference(one: Any, other: Any, path: str = "") -> str | None:
    """The path below `path` of the first place where the trees `one` and `other` differ, or None.

    Leaves differ if their dtypes, shapes or bits do, so NaN equals itself and -0.0 is not 0.0.
    Layouts are not compared. The path of the root is empty, so test the result with `is None`.
    """
    if type(one) is type(other) is np.ndarray:
        return None if same_array_bits(one, other) else path
    ours, theirs = branches_of(one), branches_of(other)
    if ours is None or theirs is None:
        return None if ours is theirs and _same_bits(one, other) else path
    for name, branch in ours.items():
        if name not in theirs:
            return _joined(path, name)
        # In a copy, numbers and text are the same objects.
        if (
            branch is not theirs[name]
            and (found := first_difference(branch, theirs[name], str(name))) is not None
        ):
            return _joined(path, found)
    return (
        _joined(path, next(name for name in theirs if name not in ours)) if len(theirs) > len(ours) else None
    )


def copied[TreeT](tree: TreeT) -> TreeT:
    """A copy of `tree` that shares no memory with it.

    Arrays keep their dtype and strides. Tensors also keep their storage offset, device, `requires_grad` and
    `grad`, and those that share memory in `tree` share it in the copy. No copy is part of an autograd graph.
    """
    storages = Storages()
    made: dict[int, Any] = {}

    def copy_tensor(tensor: Any) -> Any:
        layout, memory, grad = storages.split(tensor)
        if id(memory) not in made:
            made[id(memory)] = memory.clone()
        return layout.over(made[id(memory)], None if grad is None else copy_tensor(grad))

    def copy_of(node: Any) -> Any:
        if id(node) in made:
            return made[id(node)]
        if is_strided_array(node):
            layout, memory = split_array(node)
            twin = layout.over(memory)
        elif type(node) is np.ndarray and not node.dtype.hasobject:
            twin = node.copy()
        elif is_tensor(node):
            twin = copy_tensor(node)
        else:
            parts = {
                name: copy_of(b) for name, b in (branches_of(node) or {}).items() if type(b) not in _ATOMS
            }
            if tuple(getattr(node, "__dict__", ())) == _field_names(node.__class__):
                vars(twin := node.__new__(type(node))).update(vars(node), **parts)
            else:  # deepcopy is slower, but rebuilds any container, from the parts that it finds in its memo
                twin = copy.deepcopy(node, made)
        made[id(node)] = twin
        return twin

    return typing.cast(TreeT, copy_of(tree))


def replaced[TreeT](
    tree: TreeT, changes: Mapping[str, Any], rebuild: Callable[..., Any] = dataclasses.replace, path: str = ""
) -> TreeT:
    """`tree`, found at `path`, with the numbers in `changes` at their paths, each in its old leaf's type.

    `rebuild` makes the outermost dataclass, as `dataclasses.replace` does.
    """
    branches = branches_of(tree)
    if branches is None:
        return typing.cast(TreeT, _like(tree, changes[path])) if path in changes else tree
    new = {name: replaced(branch, changes, path=_joined(path, name)) for name, branch in branches.items()}
    kind: Any = type(tree)
    if dataclasses.is_dataclass(tree):
        made = rebuild(tree, **{name: one for name, one in new.items() if one is not branches[name]})
    else:
        made = (
            kind(**new) if hasattr(tree, "_fields") else kind(new if hasattr(tree, "keys") else new.values())
        )
    return typing.cast(TreeT, made)


def numpy_of(leaf: Any) -> NDArray[Any]:
    """The number, array or tensor `leaf` as a NumPy array. A tensor of floats becomes float64."""
    if is_tensor(leaf):
        leaf = (leaf.double() if leaf.is_floating_point() else leaf).numpy(force=True)
    return np.asarray(leaf)


def is_strided_array(leaf: object) -> bool:
    """Whether `leaf` is a NumPy array whose layout an ordinary copy would lose."""
    return type(leaf) is np.ndarray and not (leaf.flags.c_contiguous or leaf.dtype.hasobject)


def shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    """The shape of each array and tensor in `tree`, by its path."""
    return {path: tuple(leaf.shape) for path, leaf in leaves(tree) if _is_array(leaf)}


def hash_into(digest: hashlib._Hash, tree: Any) -> None:
    """Add the bits of each leaf of `tree` to `digest`."""
    for _, leaf in leaves(tree):
        if not _is_array(leaf):
            digest.update(repr(leaf).encode())
        elif is_tensor(leaf):
            digest.update(as_integers(leaf).cpu().contiguous().numpy().reshape(-1).data)
        else:
            digest.update(np.asarray(leaf).tobytes())


def read_any(result: Any, problem: object, steps: int, name: str = "the result") -> Any:
    """A copy of any result, with its arrays and numbers as float64 NumPy. Very large integers stay whole."""
    branches = branches_of(result)
    if branches is None:
        array = as_array(name, result, (None,) * np.ndim(result))
        whole = large_integers(result, array)
        return (array if whole is None else whole)[()]
    copies = {key: read_any(branch, problem, steps, str(key)) for key, branch in branches.items()}
    if dataclasses.is_dataclass(result) or hasattr(result, "_fields"):
        return type(result)(**copies)
    return copies if isinstance(result, Mapping) else list(copies.values())


def to_plain(tree: Any) -> Any:
    """The tree as JSON values. Python prints a float so that it reads back to the same bits."""
    branches = branches_of(tree)
    if branches is None:
        return tree.tolist() if isinstance(tree, np.ndarray | np.generic) else tree
    plain = {name: to_plain(branch) for name, branch in branches.items()}
    return list(plain.values()) if isinstance(tree, list | tuple) else plain


def hints_of(kind: type) -> dict[str, Any]:
    """The annotations of the class `kind`. A name that only a type checker imports stays a name."""
    return typing.get_type_hints(kind, format=Format.FORWARDREF)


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
            hints = hints_of(kind)
            return kind(**{key: from_plain(hints.get(key), value, key) for key, value in plain.items()})
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{name} is malformed: {error}") from None
    return plain


@lru_cache(maxsize=256)
def _field_names(kind: type) -> tuple[str, ...] | None:
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else None


def _is_array(leaf: object) -> bool:
    return type(leaf) not in _ATOMS and (
        isinstance(leaf, np.ndarray) or is_tensor(leaf) or is_jax_array(leaf)
    )


def _joined(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _like(old: Any, new: Any) -> Any:
    if is_tensor(old):
        return old.new_tensor(new, requires_grad=old.requires_grad)
    if isinstance(old, np.ndarray) or is_jax_array(old):
        return old.__array_namespace__().asarray(new, dtype=old.dtype)
    return int(new) if isinstance(old, int | np.integer) and new % 1 == 0 else float(new)


def _same_bits(one: Any, other: Any) -> bool:
    if all(isinstance(leaf, np.ndarray | np.generic | float) or is_jax_array(leaf) for leaf in (one, other)):
        return same_array_bits(np.asarray(one), np.asarray(other))
    if is_tensor(one) and is_tensor(other):
        return same_tensor_bits(one, other)
    return type(one) is type(other) and repr(one) == repr(other)
