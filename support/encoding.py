"""A tree as self-describing JSON that reads back to the same types, layouts and bits.

What JSON has no value for is an object whose "$" key says what it is. docs/reference/formats.md lists them.
Decoding constructs only the classes that its caller offers, whatever the data names.
"""

import base64
import dataclasses
import math
import struct
import sys
import typing
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from fractions import Fraction
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
lazy import torch

from gateclock.support.errors import InputError
from gateclock.support.tensors import (
    ArrayLayout,
    Bytes,
    Storages,
    TensorLayout,
    is_jax_array,
    is_tensor,
    split_array,
    tensor_memory,
    torch_dtype,
)
from gateclock.support.trees import branches_of, hints_of, leaves

TAG, NAME = "$", "$name"
# An array of up to this many finite numbers is written out, for people to read.
_READABLE_ENTRIES = 64
_SCALARS = (type(None), int, float, str, complex, bytes, Fraction, Enum)


def require_encodable(tree: Any, name: str) -> None:
    """Raise InputError if `tree`, called `name`, holds anything that cannot be compared and saved."""
    for path, leaf in leaves(tree, name):
        if isinstance(leaf, np.ndarray | np.generic):
            known = not leaf.dtype.hasobject and leaf.dtype.names is None
        else:
            known = (
                isinstance(leaf, _SCALARS) or is_tensor(leaf) or is_jax_array(leaf) or _is_torch_name(leaf)
            )
        if not known:
            raise InputError(
                f"{path} is a {type(leaf).__name__} that a case file cannot hold; "
                "use numbers, text, arrays and tensors, in dataclasses, dicts, lists and tuples"
            )


def encode(tree: Any) -> Any:
    """`tree` as JSON values, which `decode` reads back. Raises InputError for a leaf of an unknown type."""
    require_encodable(tree, "problem")
    return _Encoder().node(tree)


def decode(plain: Any, classes: Iterable[type], name: str) -> Any:
    """The tree that `encode` wrote as `plain`. Raises InputError, which calls it `name`, if that is damaged.

    A dataclass, named tuple or enum is rebuilt as the class of its name among `classes` and the classes in
    their annotations. Any other dataclass or named tuple becomes a stand-in with the same fields.
    """
    offered = {kind.__qualname__: kind for kind in _reachable(classes, set())}
    try:
        return _Decoder(offered).node(plain)
    except InputError:
        raise
    except Exception as error:  # damaged data makes NumPy, torch and users' classes raise any of them
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{name} cannot be rebuilt: {type(error).__name__}: {reason}") from None


class _Encoder:
    def __init__(self) -> None:
        self._storages = Storages()
        self._memories: dict[int, int] = {}
        self._tensors: dict[int, int] = {}

    def node(self, tree: Any) -> Any:
        branches = branches_of(tree)
        if branches is None:
            return self._tensor(tree) if is_tensor(tree) else self._leaf(tree)
        children = {key: self.node(branch) for key, branch in branches.items()}
        if isinstance(tree, Mapping):
            if all(type(key) is str and not key.startswith(TAG) for key in children):
                return children
            require_encodable(list(children), "a key of the problem")
            return {TAG: "dict", "items": [[self.node(key), child] for key, child in children.items()]}
        if isinstance(tree, list):
            return list(children.values())
        if isinstance(tree, tuple) and not hasattr(tree, "_fields"):
            return {TAG: "tuple", "items": list(children.values())}
        tag = "namedtuple" if isinstance(tree, tuple) else "dataclass"
        return {TAG: tag, NAME: type(tree).__qualname__, **children}

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic) or is_jax_array(leaf):
            tag = "jax" if is_jax_array(leaf) else "array" if isinstance(leaf, np.ndarray) else "scalar"
            return {TAG: tag, **_array_fields(np.asarray(leaf))}
        if isinstance(leaf, Enum):
            return {TAG: "enum", NAME: type(leaf).__qualname__, "value": self.node(leaf.value)}
        if isinstance(leaf, float) and not math.isfinite(leaf):
            return {TAG: "float", "text": repr(leaf), "bytes": _text(struct.pack("<d", leaf))}
        if isinstance(leaf, complex):
            return {TAG: "complex", "items": [self._leaf(leaf.real), self._leaf(leaf.imag)]}
        if isinstance(leaf, Fraction):
            return {TAG: "fraction", "items": list(leaf.as_integer_ratio())}
        if isinstance(leaf, bytes):
            return {TAG: "bytes", "bytes": _text(leaf)}
        if _is_torch_name(leaf):
            return {TAG: f"torch.{type(leaf).__name__}", "text": str(leaf).removeprefix("torch.")}
        return leaf

    def _tensor(self, tensor: Any) -> dict[str, Any]:
        if id(tensor) in self._tensors:
            return {TAG: "same tensor", "number": self._tensors[id(tensor)]}
        layout, memory, grad = self._storages.split(tensor)
        fields: dict[str, Any] = {TAG: "tensor", **dataclasses.asdict(layout)}
        fields |= {"shape": list(layout.shape), "strides": list(layout.strides)}
        if id(memory) in self._memories:
            fields["shares"] = self._memories[id(memory)]
        else:
            self._memories[id(memory)] = len(self._memories)
            whole = tensor.is_contiguous() and tensor.nbytes == len(memory)
            if (
                whole
                and not tensor.is_complex()
                and (values := _readable(tensor, tensor.numel())) is not None
            ):
                fields["values"] = values
            else:
                fields["bytes"] = _text(memory.cpu().numpy())
        if grad is not None:
            fields["grad"] = self._tensor(grad)
        self._tensors[id(tensor)] = len(self._tensors)
        return fields


class _Decoder:
    def __init__(self, offered: dict[str, type]) -> None:
        self._offered = offered
        self._memories: list[Any] = []
        self._tensors: list[Any] = []

    def node(self, plain: Any) -> Any:
        if isinstance(plain, list):
            return [self.node(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        match plain.get(TAG):
            case None:
                return {key: self.node(value) for key, value in plain.items()}
            case "dataclass" | "namedtuple" as tag:
                fields = {key: self.node(value) for key, value in plain.items() if key not in (TAG, NAME)}
                return self._record(plain[NAME], fields, tag == "namedtuple")
            case "dict":
                # A value is encoded before its key, but keys hold no tensors, so the order does not matter.
                return {self.node(key): self.node(value) for key, value in plain["items"]}
            case "tuple":
                return tuple(self.node(plain["items"]))
            case "array":
                return _array(plain)
            case "scalar":
                return _array(plain)[()]
            case "jax":
                return import_module("jax.numpy").asarray(_array(plain))
            case "tensor":
                return self._tensor(plain)
            case "same tensor":
                return self._tensors[plain["number"]]
            case "enum":
                kind = self._offered.get(plain[NAME])
                if kind is None or not issubclass(kind, Enum):
                    raise InputError(f"it holds a {plain[NAME]!r}; list that enum in the model's `classes`")
                return kind(self.node(plain["value"]))
            case "float":
                return struct.unpack("<d", _bytes(plain).tobytes())[0]
            case "complex":
                return complex(*self.node(plain["items"]))
            case "fraction":
                numerator, denominator = plain["items"]
                return Fraction(numerator, denominator)
            case "bytes":
                return _bytes(plain).tobytes()
            case "torch.dtype":
                return torch_dtype(plain["text"])
            case "torch.device":
                return torch.device(plain["text"])
        raise ValueError(f"{plain[TAG]!r} is no kind of value")

    def _record(self, name: str, fields: dict[str, Any], is_tuple: bool) -> Any:
        kind = self._offered.get(name)
        if kind is None:
            return _stand_in(name, fields, is_tuple)
        derived = (
            [f.name for f in dataclasses.fields(kind) if not f.init] if dataclasses.is_dataclass(kind) else []
        )
        record = kind(**{key: value for key, value in fields.items() if key not in derived})
        for key in derived:
            object.__setattr__(record, key, fields[key])
        return record

    def _tensor(self, plain: dict[str, Any]) -> Any:
        layout = TensorLayout(**{field.name: plain[field.name] for field in dataclasses.fields(TensorLayout)})
        if "values" in plain:
            values = torch.tensor(plain["values"], dtype=torch_dtype(layout.dtype), device=layout.device)
            self._memories.append(values)
        elif "bytes" in plain:
            self._memories.append(tensor_memory(_bytes(plain), layout.device))
        memory = self._memories[plain.get("shares", -1)]
        grad = self.node(plain.get("grad"))
        self._tensors.append(layout.over(memory, grad))
        return self._tensors[-1]


def _array_fields(array: Any) -> dict[str, Any]:
    # The dtypes that other libraries add to NumPy, such as bfloat16, are known only by name.
    dtype = array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str
    fields = {"dtype": dtype, "shape": list(array.shape)}
    plain = array.flags.c_contiguous and array.dtype.kind in "biuf" and array.itemsize <= 8
    if plain and (values := _readable(array, array.size)) is not None:
        return fields | {"values": values}
    layout, memory = split_array(array)
    return fields | {"strides": list(layout.strides), "bytes": _text(memory)}


def _array(plain: dict[str, Any]) -> Any:
    dtype, shape = np.dtype(str(plain["dtype"])), tuple(plain["shape"])
    if dtype.hasobject:
        raise ValueError("an array of objects is not data")
    if "values" in plain:
        return np.array(plain["values"], dtype).reshape(shape)
    return ArrayLayout(dtype, shape, tuple(plain["strides"])).over(_bytes(plain))


def _readable(array: Any, entries: int) -> Any:
    """The entries as nested lists, if they are few and JSON holds them exactly; or else None."""
    if not 0 < entries <= _READABLE_ENTRIES:
        return None
    values = array.tolist()
    return values if all(math.isfinite(value) for _, value in leaves(values)) else None


def _text(data: Any) -> str:
    return base64.b64encode(data).decode()


def _bytes(plain: dict[str, Any]) -> Bytes:
    return np.frombuffer(base64.b64decode(plain["bytes"], validate=True), np.uint8).copy()


def _is_torch_name(leaf: object) -> bool:
    return "torch" in sys.modules and isinstance(leaf, torch.dtype | torch.device)


def _reachable(annotations: Iterable[Any], seen: set[type]) -> Iterator[type]:
    for kind in annotations:
        yield from _reachable(typing.get_args(kind), seen)
        if not isinstance(kind, type) or kind in seen:
            continue
        seen.add(kind)
        if issubclass(kind, Enum):
            yield kind
        elif dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            yield kind
            yield from _reachable(hints_of(kind).values(), seen)


def _stand_in(name: str, fields: dict[str, Any], is_tuple: bool) -> Any:
    return _stand_in_class(name.rpartition(".")[2], tuple(fields), is_tuple)(**fields)


@cache
def _stand_in_class(name: str, fields: tuple[str, ...], is_tuple: bool) -> Any:
    """Both factories refuse a field's name unless it is an identifier."""
    if not name.isidentifier() or any(field.startswith("__") for field in fields):
        raise ValueError(f"{name!r} is not a record of plain fields")
    return namedtuple(name, fields) if is_tuple else dataclasses.make_dataclass(name, fields, eq=False)
