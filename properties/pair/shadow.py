"""Running torch code as it is, while a float64 copy of every tensor, its shadow, follows each operation.

The code sees its own dtypes, strides and random numbers, so it takes the path that it always takes. Casts
leave the shadow alone. Whatever is not a float (a comparison, an index, `.item()`) is read from the shadow.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gateclock.properties.pair.allowances import SATURATED
from gateclock.properties.pair.dispatch_mode import Mode, TooMuchWork
from gateclock.properties.pair.float_formats import FLOAT32, FLOAT64, unit_of
from gateclock.properties.pair.noise import Noise, is_whole
from gateclock.properties.pair.operations import (
    SOFTMAXES,
    Operation,
    describe,
    divisors,
    is_inexact,
    mapped,
    tensors_in,
)

# (op, args, kwargs) -> result. It stands in for the float64 operation, to try out a change to it.
Edit = Callable[[Any, Sequence[Any], dict[str, Any]], Any]


@dataclass(slots=True)
class _Copy:
    """The shadow of one storage."""

    values: Tensor
    dtype: torch.dtype
    # The coarsest unit roundoff of anything that it was computed from.
    unit: float
    nudged: bool = False
    # Of the native bits when torch last wrote them.
    checksum: int = 0


class Shadow(Mode):
    """Use it through `following`, and read a tensor's shadow with `of`.

    `precision` is the pair's unit roundoff, and `declared` is one that the candidate uses on wider tensors.
    `noise` makes the run a noisy one. With `guard`, the run is the candidate's: a cast to a format coarser
    than `precision` rounds its shadow too, a write that torch did not make is noticed, and it ends with
    `TooMuchWork` after that many operations.
    """

    def __init__(
        self,
        precision: float,
        declared: float = 0.0,
        noise: Noise | None = None,
        *,
        guard: int = 0,
        nudges_all: bool = False,
        watches_range: bool = False,
        edit: Edit | None = None,
    ) -> None:
        super().__init__()
        self._precision, self._declared, self._noise, self._edit = precision, declared, noise, edit
        self._guarded, self._operations_left, self._nudges_all = bool(guard), guard, nudges_all
        self._copies: WeakKeyDictionary[Any, _Copy] = WeakKeyDictionary()
        self._watches_range = watches_range
        # With `watches_range`: whether some value grew so large that another formula could overflow.
        self.neared_overflow = False
        self.coarsest = 0.0
        # False once some arithmetic has happened where the shadow could not follow.
        self.saw_all = True
        # The sum of squares of the values that were neither inputs nor computed here, such as stored weights.
        self.outside = 0.0

    def adopt(self, tensor: Any, *, exact: bool = True) -> None:
        """Take this as an input. One that is not `exact` was rounded from values with some relation."""
        if _has_shadow(tensor) and tensor.untyped_storage() not in self._copies:
            copy = self._fresh(tensor, self._declared)
            if self._noise and not exact:
                self._noise.jitter(copy.values, copy.unit)

    def of(self, tensor: Any) -> Any:
        if not _has_shadow(tensor):
            return tensor
        return _view(self._copy(tensor).values, tensor)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation, kwargs = describe(op), kwargs or {}
        if operation.is_view:
            if operation.name == "lift_fresh" and _has_shadow(args[0]):
                self._literal(args[0])
            return op(*args, **kwargs)
        self._operations_left -= 1
        if self._guarded and self._operations_left < 0:
            raise TooMuchWork
        floats = [tensor for tensor in tensors_in([*args, *kwargs.values()]) if _has_shadow(tensor)]
        if operation.name == "add" and operation.writes and torch._C._current_graph_task_id() >= 0:
            self.adopt(args[0])  # a stored weight's gradient, which no result is computed from
        copies = [self._copy(tensor) for tensor in floats]
        is_stable_sort = kwargs.get("stable")  # it gives equal entries one right order
        if (
            self._noise
            and not is_stable_sort
            and (self._noise.nudges(operation) or (self._nudges_all and operation.name in SOFTMAXES))
        ):
            self._nudge(operation, floats, copies)
        views = {id(tensor): _view(copy.values, tensor) for tensor, copy in zip(floats, copies, strict=True)}
        near_poles = divisors(operation, args) if self._noise and self._noise.marks_poles else ()
        swamped = [_is_swamped(one, views.get(id(one), one)) for one in near_poles]

        result = self.natively(op, args, kwargs)
        written = operation.written(args, kwargs)
        made = written or tensors_in(result)
        formats = [unit_of(tensor.dtype) for tensor in made if _has_shadow(tensor)]
        for tensor in written:
            if not _has_shadow(tensor) and tensor.untyped_storage() in self._copies:
                del self._copies[tensor.untyped_storage()]
                self.saw_all = False  # a float's bits were changed through a view of another dtype
        if not floats and not formats:
            return result
        unit = max(min(self._precision, FLOAT32), *formats, *(copy.unit for copy in copies))
        if operation.is_unwritten:  # whatever is in it will be overwritten, so it says nothing of precision
            return self._keep_native([tensor.zero_() for tensor in made], FLOAT64, result)
        if operation.is_random or not operation.is_builtin:
            only_draws = not floats or bool(written) or operation.name.endswith("_like")
            self.saw_all &= operation.is_builtin and only_draws
            return self._keep_native(made, max(unit, self._declared), result)

        def widened(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return torch.float64 if value.is_floating_point else value
            return views.get(id(value), value)

        wide_args, wide_kwargs = mapped(widened, args), {k: mapped(widened, v) for k, v in kwargs.items()}
        if not floats and _takes_dtype(op):
            wide_kwargs["dtype"] = torch.complex128 if made[0].is_complex() else torch.float64
        elif not floats:  # such as an integer tensor times a Python float
            wide_args = mapped(
                lambda value: value.double() if isinstance(value, Tensor) else value, wide_args
            )
        # The operation has written to these already, and must not do so twice.
        once = {id(tensor): tensor.clone() for tensor in written if not _has_shadow(tensor)}
        if once:
            wide_args = mapped(lambda value: once.get(id(value), value), wide_args)
        units = {id(views[id(tensor)]): copy.unit for tensor, copy in zip(floats, copies, strict=True)}
        before = _largest(wide_args) if self._watches_range else 0.0
        try:
            if self._noise:
                wide = self._noise.run(op, wide_args, wide_kwargs, units, unit)
            else:
                wide = self._edit(op, wide_args, wide_kwargs) if self._edit else op(*wide_args, **wide_kwargs)
        except RuntimeError, NotImplementedError:  # it has no float64 form
            self.saw_all = False
            return self._keep_native(made, unit, result)
        if swamped or (self._watches_range and not operation.is_exact):
            wide_results = [views[id(one)] for one in written if id(one) in views] or tensors_in(wide)
            if swamped:
                self._mark_poles(wide_results, swamped)
            else:
                self._watch_range(made, wide_results, before)
        if not made:
            return wide
        nudged = operation.is_exact and bool(copies) and all(copy.nudged for copy in copies)
        if written:
            for tensor in filter(_has_shadow, written):
                self._rewritten(tensor, views[id(tensor)], unit, nudged)
            return result
        return self._paired(result, wide, unit, nudged)

    def _mark_poles(self, quotients: list[Tensor], swamped: list[Tensor]) -> None:
        """The margin assumes that an error is linear in the noise. Near a pole, an error has no such limit.

        Real rounding often cancels a swamped divisor to exactly 0, where random noise never lands.
        """
        assert self._noise
        # One divisor may serve a whole list of tensors.
        for quotient, mask in zip(filter(is_inexact, quotients), cycle(swamped)):
            if mask.any():
                quotient.masked_fill_(mask, math.nan)
                self._noise.marked += int(mask.expand_as(quotient).sum())

    def _watch_range(self, made: list[Tensor], wide: list[Tensor], before: float) -> None:
        """A value that was huge already, such as a mask's, does not count."""
        for tensor in filter(_has_shadow, made[:1]):
            largest = torch.finfo(tensor.dtype).max
            # A square must fit; but in float16 that would rule out ordinary values.
            limit = largest / 8 if largest < 1e5 else math.sqrt(largest)
            self.neared_overflow |= before < limit < _largest(wide)

    def _paired(self, result: Any, wide: Any, unit: float, nudged: bool) -> Any:
        if isinstance(result, list | tuple):
            pairs = zip(result, wide, strict=True)
            return type(result)([self._paired(one, other, unit, nudged) for one, other in pairs])
        if not isinstance(result, Tensor) or not isinstance(wide, Tensor):
            return result
        if not is_inexact(result):
            return wide
        if result.shape != wide.shape:
            wide = wide.reshape(result.shape) if wide.numel() == result.numel() else result
        # A few operations, such as `unsafe_split`, make views without saying so.
        if _has_shadow(result) and result.untyped_storage() not in self._copies:
            copy = _Copy(_laid_out(wide, result), _real(result), unit, nudged)
            self._copies[result.untyped_storage()] = copy
            self._settle(result, copy)
        return result

    def _rewritten(self, tensor: Tensor, wide: Tensor, unit: float, nudged: bool) -> None:
        copy = self._copies[tensor.untyped_storage()]
        if copy.values.numel() != _length(tensor):  # `out=` has resized it
            copy = self._fresh(tensor)
            _view(copy.values, tensor).copy_(wide)
        copy.unit, copy.nudged = unit, nudged
        self._settle(tensor, copy)

    def _keep_native(self, made: list[Tensor], unit: float, result: Any) -> Any:
        for tensor in filter(_has_shadow, made):
            if tensor.untyped_storage() not in self._copies:
                self._fresh(tensor)
            copy = self._copies[tensor.untyped_storage()]
            fits = copy.values.numel() == _length(tensor)
            wide = _view(copy.values, tensor).copy_(tensor.detach()) if fits else tensor.detach()
            self._rewritten(tensor, wide, unit, False)
        return result

    def _settle(self, tensor: Tensor, copy: _Copy) -> None:
        # A count or a mask that is kept in float32 does not make a float64 computation coarser.
        if self._precision == FLOAT64 and copy.unit == FLOAT32 and is_whole(copy.values, FLOAT32):
            copy.unit = FLOAT64
        self.coarsest = max(self.coarsest, copy.unit)
        if self._guarded:
            copy.checksum = _checksum(tensor)
            if unit_of(tensor.dtype) > self._precision and copy.values.numel() >= tensor.numel():
                copy.values.copy_(_native(tensor))

    def _nudge(self, operation: Operation, floats: list[Tensor], copies: list[_Copy]) -> None:
        assert self._noise
        # An exact tie in a mask or a threshold has one right answer, unless a gradient passes through it.
        if self._nudges_all or operation.gives_order or any(tensor.requires_grad for tensor in floats):
            for copy in copies:
                if not copy.nudged:
                    self._noise.nudge(copy.values, copy.unit)
                    copy.nudged = True

    def _literal(self, tensor: Tensor) -> None:
        """`torch.tensor(0.1)` is a constant in float32. A table, or `from_numpy`, may be anything."""
        if tensor.numel() <= 1 and unit_of(tensor.dtype) <= FLOAT32 and tensor.untyped_storage().resizable():
            self._fresh(tensor)

    def _copy(self, tensor: Tensor) -> _Copy:
        copy = self._copies.get(tensor.untyped_storage())
        if copy is None or copy.dtype != _real(tensor) or copy.values.numel() != _length(tensor):
            copy = self._fresh(tensor, self._declared)
            if not torch.equal(copy.values, copy.values.round()):
                self.outside += float(copy.values.square().sum())
        elif self._guarded and copy.checksum != _checksum(tensor):
            self.saw_all = False
        return copy

    def _fresh(self, tensor: Tensor, least_unit: float = 0.0) -> _Copy:
        native = _native(tensor)
        copy = _Copy(
            native.to(torch.float64, copy=True), native.dtype, max(unit_of(native.dtype), least_unit)
        )
        self._copies[tensor.untyped_storage()] = copy
        self._settle(tensor, copy)
        return copy


def _is_swamped(divisor: Tensor, noisy: Tensor) -> Tensor:
    """Code that divides by an exact 0, as a norm's backward pass does, has its own answer for that entry."""
    return ((noisy - divisor).abs() > SATURATED * divisor.abs()) & (divisor != 0)


def _has_shadow(value: Any) -> bool:
    return is_inexact(value) and value.layout == torch.strided and not (value.is_meta or value.is_nested)


def _real(tensor: Tensor) -> torch.dtype:
    return tensor.dtype.to_real()


def _largest(values: Sequence[Any]) -> float:
    """The largest finite size among tensors and Python floats."""
    sizes = [
        float(one.abs().nan_to_num(0.0, 0.0).max())
        for one in tensors_in(values)
        if is_inexact(one) and one.numel()
    ]
    return max([0.0, *sizes, *(abs(one) for one in values if isinstance(one, float))])


def _native(tensor: Tensor) -> Tensor:
    """The whole of its storage."""
    return torch.empty(0, dtype=_real(tensor), device=tensor.device).set_(tensor.untyped_storage())


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(_native(tensor).view(torch.uint8).to("cpu", copy=True).numpy().data)


def _length(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // _real(tensor).itemsize


def _takes_dtype(op: Any) -> bool:
    return any(argument.name == "dtype" and argument.kwarg_only for argument in op._schema.arguments)


def _view(values: Tensor, like: Tensor) -> Tensor:
    if like.is_complex():
        values = values[: len(values) // 2 * 2].view(torch.complex128)
    view = values.as_strided(like.shape, like.stride(), like.storage_offset())
    view = view.conj() if like.is_conj() else view
    return torch._neg_view(view) if like.is_neg() else view


def _laid_out(wide: Tensor, like: Tensor) -> Tensor:
    """The flat values of a storage in which `wide` lies as `like` does in its own."""
    length = _length(like)
    fits = wide.dtype == torch.float64 and wide.stride() == like.stride() and wide._base is None
    if fits and not wide.storage_offset() and wide.untyped_storage().nbytes() == 8 * length:
        return wide.as_strided((length,), (1,))
    values = torch.zeros(length, dtype=torch.float64, device=like.device)
    _view(values, like).copy_(wide)
    return values
