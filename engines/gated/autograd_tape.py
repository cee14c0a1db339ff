"""Record the tensor operations of one call, autograd's backward pass included, and play them again.

At small sizes a torch step is nearly all bookkeeping: building the graph, walking it, allocating results.
A tape does that once. Playing it runs the same kernels into the same tensors, as a CUDA graph would, so it
gives the bits that a fresh call gives. Nothing here knows the model or differentiates anything.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# Operations whose public function takes the operator's arguments and `out`, which is the quickest call.
_TAKE_OUT = {"add", "addcmul", "bmm", "cat", "div", "mul", "neg", "pow", "sigmoid", "sub", "sum", "where"}


class Tape:
    """`function(variable)` is run once. Each `play()` then refreshes `results` from the variable's values.

    The function may not branch on a tensor's value, and whatever else it reads must stay unchanged.
    """

    def __init__(self, function: Callable[[Tensor], Sequence[Tensor]], variable: Tensor) -> None:
        with _Recorder() as recorder:
            self.results = function(variable)
        needed = _needed_for(self.results, _changed_by(variable, recorder.operations))
        self._calls = [operation.as_call() for operation in needed]

    def play(self) -> None:
        """Call this with gradients off."""
        for call in self._calls:
            call()


@dataclass
class _Operation:
    operator: Any
    arguments: Sequence[Any]
    options: dict[str, Any]
    result: Any

    def __post_init__(self) -> None:
        self.reads = _memory([*self.arguments, *self.options.values()])
        # A view makes no memory of its own: it follows its base without being played.
        self.makes = _memory([self.result]) - self.reads

    def as_call(self) -> Callable[[], object]:
        name = self.operator.overloadpacket.__name__
        if name in _TAKE_OUT:
            return partial(getattr(torch, name), *self.arguments, **self.options, out=self.result)
        return lambda: self.result.copy_(self.operator(*self.arguments, **self.options))


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[_Operation] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operation imports torch's compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func._schema.is_mutable:
            raise NotImplementedError(f"{func} works in place, and a tape cannot play that")
        result = func(*args, **(kwargs or {}))
        self.operations.append(_Operation(func, args, kwargs or {}, result))
        return result


def _changed_by(variable: Tensor, operations: Iterable[_Operation]) -> list[_Operation]:
    """The operations downstream of the variable. The others keep the results that they have."""
    changing, kept = _memory([variable]), []
    for operation in operations:
        # Autograd seeds the backward pass with ones_like(J), which reads the shape of J and not its value.
        if operation.reads & changing and operation.operator is not torch.ops.aten.ones_like.default:
            changing |= operation.makes
            kept.append(operation)
    return kept


def _needed_for(results: Sequence[Tensor], operations: Sequence[_Operation]) -> list[_Operation]:
    needed, kept = _memory(results), []
    for operation in reversed(operations):
        if operation.makes & needed:
            needed |= operation.reads
            kept.append(operation)
    return kept[::-1]


def _memory(values: Iterable[Any]) -> set[int]:
    """The storage addresses of the tensors among `values`. The recorder keeps them alive, so distinct."""
    addresses = set()
    for value in values:
        if isinstance(value, Tensor):
            addresses.add(value.untyped_storage().data_ptr())
        elif isinstance(value, list | tuple):
            addresses |= _memory(value)
    return addresses
