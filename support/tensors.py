"""Arrays and tensors as memory and a layout, so that a copy keeps strides, offsets and bits.

torch is imported only to rebuild a tensor. To recognise one, it must have been imported already.
"""

import sys
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
lazy import torch
lazy from torch import Tensor

from gateclock.support.errors import InputError

Bytes = NDArray[np.uint8]
# Up to this many bytes, copying two arrays out is the quickest way to compare them.
_SMALL_BYTES = 2**14


def is_tensor(value: object) -> TypeGuard[Tensor]:
    """Whether `value` is a torch tensor."""
    return "torch" in sys.modules and isinstance(value, Tensor)


def is_jax_array(value: object) -> bool:
    """Whether `value` is a JAX array."""
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


@dataclass(frozen=True)
class TensorLayout:
    """All of a tensor but its memory. Strides and the offset count entries, as in torch."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    device: str
    requires_grad: bool
    parameter: bool

    def over(self, memory: Tensor, grad: Tensor | None = None) -> Tensor:
        """The tensor with this layout over `memory`, a tensor of bytes, with `grad` as its gradient."""
        dtype, storage = torch_dtype(self.dtype), memory.untyped_storage()
        last = self.offset + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        # torch would grow the storage to fit, and leave the new part uninitialised.
        if all(self.shape) and (last + 1) * dtype.itemsize > storage.nbytes():
            raise ValueError("a tensor's layout reaches past its bytes")
        tensor = torch.empty(0, dtype=dtype, device=memory.device)
        tensor.set_(storage, self.offset, self.shape, self.strides)
        tensor = torch.nn.Parameter(tensor, requires_grad=False) if self.parameter else tensor
        tensor.requires_grad_(self.requires_grad).grad = grad
        return tensor


def torch_dtype(name: str) -> Any:
    """The torch dtype called `name`, such as "bfloat16"."""
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise ValueError(f"torch has no dtype {name!r}")
    return dtype


class Storages:
    """Takes tensors apart. Tensors that share memory get one and the same tensor of bytes."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, int, int], Tensor] = {}

    def split(self, tensor: Tensor) -> tuple[TensorLayout, Tensor, Tensor | None]:
        """The layout of `tensor`, a view of its whole storage as bytes, and its gradient if it holds one."""
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested or tensor.is_meta:
            raise InputError("sparse, quantized, nested and meta tensors are not supported")
        plain = tensor.detach().resolve_conj().resolve_neg()
        layout = TensorLayout(
            dtype=str(plain.dtype).removeprefix("torch."),
            shape=tuple(plain.shape),
            strides=plain.stride(),
            offset=int(plain.storage_offset()),
            device=str(plain.device),
            requires_grad=tensor.requires_grad,
            parameter=isinstance(tensor, torch.nn.Parameter),
        )
        storage = plain.untyped_storage()
        key = (layout.device, storage.data_ptr(), storage.nbytes())
        if key not in self._seen:
            self._seen[key] = torch.empty(0, dtype=torch.uint8, device=plain.device).set_(storage)
        return layout, self._seen[key], tensor.grad if tensor.is_leaf else None


def tensor_memory(data: Bytes, device: str) -> Tensor:
    """A copy of the writable array `data` as a tensor of bytes on `device`, aligned as torch aligns."""
    return torch.from_numpy(data).to(device, copy=True)


@dataclass(frozen=True)
class ArrayLayout:
    """All of a NumPy array but its memory. Strides count bytes, and may be zero or negative."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def over(self, memory: Bytes) -> NDArray[Any]:
        """The array with this layout over `memory`. NumPy refuses a layout that reaches outside it."""
        if not all(self.shape):
            return np.empty(self.shape, self.dtype)
        first = -sum((n - 1) * min(step, 0) for n, step in zip(self.shape, self.strides, strict=True))
        return np.ndarray(self.shape, self.dtype, memory, first, self.strides)


def split_array(array: NDArray[Any]) -> tuple[ArrayLayout, Bytes]:
    """The layout of `array`, and a copy of the bytes from its lowest address to its highest."""
    layout = ArrayLayout(array.dtype, array.shape, array.strides)
    if not array.size:
        return layout, np.empty(0, np.uint8)
    lowest = array[(*(slice(-1, None) if step < 0 else slice(1) for step in array.strides), None)]
    span = sum((n - 1) * abs(step) for n, step in zip(array.shape, array.strides, strict=True))
    return layout, as_strided(lowest.view(np.uint8), (span + array.itemsize,), (1,)).copy()


def same_array_bits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Whether the arrays `one` and `other` have the same dtype and shape, and the same bits in each entry."""
    if one.dtype != other.dtype or one.shape != other.shape:
        return False
    if one.nbytes <= _SMALL_BYTES or one.itemsize not in (1, 2, 4, 8):
        return one.tobytes() == other.tobytes()
    return bool(np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}")))


def same_tensor_bits(one: Tensor, other: Tensor) -> bool:
    """The same for the tensors `one` and `other`. Neither is copied, unless their devices differ."""
    alike = (one.dtype, one.shape) == (other.dtype, other.shape)
    return alike and as_integers(one).equal(as_integers(other).to(one.device))


def as_integers(tensor: Tensor) -> Tensor:
    """A view of `tensor` with each real number read as an integer of its width."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    real = torch.view_as_real(plain) if plain.is_complex() else plain
    return real.view(torch_dtype(f"int{8 * real.element_size()}"))
