"""Tensors that the reference holds itself, such as a module's. A check must leave them as it found them."""

from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from gateclock.properties.pair.dispatch_mode import Mode
from gateclock.properties.pair.operations import describe, tensors_in


class HeldTensors(Mode):
    """Watches one run. It can then undo what any run does to the values and gradients of those tensors."""

    def __init__(self) -> None:
        super().__init__()
        self._own: WeakSet[Any] = WeakSet()
        self._values: dict[int, tuple[Tensor, Tensor]] = {}
        self._gradients: dict[int, tuple[Tensor, Tensor | None]] = {}

    def adopt(self, tensor: Any, *, exact: bool = True) -> None:
        if isinstance(tensor, Tensor) and tensor.layout is torch.strided:
            self._own.add(tensor.untyped_storage())

    def restore(self) -> None:
        # The earliest copy last, since two tensors may share their memory.
        for tensor, values in reversed(self._values.values()):
            tensor.data.copy_(values)
        for tensor, gradient in self._gradients.values():
            tensor.grad = _cloned(gradient)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation, kwargs = describe(op), kwargs or {}
        is_literal = operation.name == "lift_fresh"
        given = [] if is_literal else tensors_in([*args, *kwargs.values()])
        held = [
            one for one in given if one.layout is torch.strided and one.untyped_storage() not in self._own
        ]
        # Batch norm updates its running statistics without saying so.
        written = given if "batch_norm" in operation.name else operation.written(args, kwargs)
        for tensor in held:
            if tensor.requires_grad and tensor.is_leaf:
                self._gradients.setdefault(id(tensor), (tensor, _cloned(tensor.grad)))
            if id(tensor) not in self._values and any(tensor is one for one in written):
                self._values[id(tensor)] = tensor, tensor.clone()
        result = self.natively(op, args, kwargs)
        if is_literal or not (operation.is_view or operation.writes):
            for tensor in tensors_in(result):
                self.adopt(tensor)
        return result


def _cloned(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else gradient.clone()
