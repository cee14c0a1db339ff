"""One call of either side of a pair, and all that can be observed of it."""

import sys
import warnings
import zlib
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from gateclock.engines.adapter import Unsupported
from gateclock.properties.pair.dispatch_mode import Mode, TooMuchWork
from gateclock.properties.pair.layouts import relaid
from gateclock.properties.pair.nests import entries_in, named, rebuilt, same_bits, tensor_of
from gateclock.properties.pair.shadow import Shadow
from gateclock.support.trees import copied

Side = Callable[..., Any]
RESULT = "result"
# Past its usual limit of 8, torch.compile runs the original function in silence, and nothing is checked.
_RECOMPILATIONS = 256
_THREADED_ENTRIES = 200_000


@dataclass(frozen=True)
class CallInputs:
    """The arguments of a call, by name, and how it is made. It is plain data, as a saved case must be."""

    arguments: Any
    # Seeds torch before the call, and draws the upstream gradients.
    seed: int = 0
    # The inputs that the reference writes to. They are reported whether or not their bits change.
    written: tuple[str, ...] = ()
    # The results that get an upstream gradient (None for all that can), and its scale and layout.
    differentiated: tuple[str, ...] | None = ()
    upstream_scale: float = 1.0
    upstream_layout: str = "dense"
    # Whether it has so few digits that a result of any precision gets the same one.
    is_upstream_short: bool = False
    # Other values of the same shapes. "refilled": the side is called on these first, and the same tensors are
    # then overwritten. "interleaved": it is called on these between the forward and the backward pass.
    others: Any = None
    order: str = "alone"
    # If set, the results are read from the float64 shadow, and this is the pair's unit roundoff.
    shadowed_at: float = 0.0
    # How many operations the shadow may follow before it gives up.
    most_operations: int = 0


@dataclass
class Observed:
    """What a call gave, by name. Numbers and arrays have become tensors."""

    values: dict[str, Any] = field(default_factory=dict)
    # The names of those that were Python numbers, and of those that were arrays of another library.
    numbers: list[str] = field(default_factory=list)
    arrays: list[str] = field(default_factory=list)
    # The names of the gradients, and of the tensors that the call wrote to, each with its input's name.
    gradients: dict[str, str] = field(default_factory=dict)
    writes: dict[str, str] = field(default_factory=dict)
    # The results that have a backward pass.
    differentiable: list[str] = field(default_factory=list)
    # Of a shadowed call; see `Shadow`.
    saw_all: bool = True
    outside: float = 0.0
    coarsest: float = 0.0

    @property
    def results(self) -> list[str]:
        """The names of the values that the call returned."""
        return [name for name in self.values if name not in self.gradients and name not in self.writes]


@dataclass(frozen=True)
class CandidateAsEngine:
    """The candidate in the form that the harness calls."""

    candidate: Side

    def __call__(self, problem: Any, steps: int) -> Observed:
        call: CallInputs = problem.call
        if call.arguments is None:
            raise Unsupported("the arguments of this earlier call were too large to keep")
        if not call.shadowed_at:
            return observe(self.candidate, call)
        try:
            return observe(self.candidate, call, Shadow(call.shadowed_at, guard=call.most_operations))
        except TooMuchWork:
            return Observed()
        except Exception:  # it has run without the shadow, so this is no fault of its own
            return Observed(saw_all=False)

    def own_arguments(self, problem: Any, steps: int) -> tuple[Any, ...]:
        return tuple(problem.call.arguments.values())


def read_observed(result: Observed, problem: object, steps: int) -> Observed:
    """A copy, so that the harness can tell whether a later call changes the original."""
    values = {name: v.clone() if isinstance(v, Tensor) else v for name, v in result.values.items()}
    return replace(result, values=values)


def observe(
    side: Side,
    call: CallInputs,
    shadow: Shadow | None = None,
    related: Container[str] = (),
    watcher: Mode | None = None,
) -> Observed:
    """Call a side on a copy of the arguments, and run its backward pass.

    With a `shadow`, the values are the shadow's. `related` names inputs that it should round once more.
    A `watcher`, in its place, only sees each operation.
    """
    arguments = copied(call.others if call.order == "refilled" else call.arguments)
    with ExitStack() as stack:
        stack.enter_context(isolated_state())
        # On small tensors a second thread only spins, and on a busy machine that slows a check fivefold.
        if (threads := torch.get_num_threads()) > 1 and entries_in(arguments) < _THREADED_ENTRIES:
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        if call.order == "refilled":
            _forward_and_back(side, arguments, call)
            arguments = _refilled(arguments, call.arguments)
        inputs = named(arguments)
        upstream = _Upstream(call, shadow)
        if mode := shadow or watcher:
            for name, value in inputs.items():
                mode.adopt(value, exact=name not in related)
            stack.enter_context(mode.following())
        results = _forward_and_back(side, arguments, call, upstream)

    observed = Observed(differentiable=[n for n, v in results.items() if getattr(v, "grad_fn", None)])
    raw = dict(results)
    for name, value in inputs.items():
        if isinstance(value, Tensor) and value.grad is not None:
            raw[key := f"the gradient of {name}"], observed.gradients[key] = value.grad, name
    # Looked up again, since a side may also put a new tensor into a list or dict that it was given.
    before = named(call.arguments)
    written = {
        name: value
        for name, value in named(arguments).items()
        if name in call.written or not same_bits(value, before.get(name))
    }
    for name, value in (written | upstream.overwritten()).items():
        raw[key := f"{name} after the call"], observed.writes[key] = value, name
    for name, value in raw.items():
        if isinstance(value, bool | int | float):
            observed.numbers.append(name)
        elif not isinstance(value, Tensor) and hasattr(value, "__array__"):
            observed.arrays.append(name)
        value = tensor_of(value)
        observed.values[name] = shadow.of(value) if shadow and name not in observed.numbers else value
    if shadow:
        return replace(observed, saw_all=shadow.saw_all, outside=shadow.outside, coarsest=shadow.coarsest)
    return observed


@contextmanager
def isolated_state() -> Iterator[None]:
    """Leave the caller's random numbers and warnings as they were."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(torch.enable_grad())
        if compiler := sys.modules.get("torch._dynamo.config"):
            limit = "recompile_limit" if hasattr(compiler, "recompile_limit") else "cache_size_limit"
            stack.enter_context(compiler.patch({limit: _RECOMPILATIONS}))
        yield


def seed_torch(seed: int) -> None:
    # `torch.manual_seed` alone takes longer than a small kernel.
    if torch.accelerator.is_available():
        torch.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def upstream_gradient(call: CallInputs, name: str, result: Tensor) -> Tensor:
    """A random gradient for the `result` called `name`, the same on any device."""
    random = torch.Generator().manual_seed(call.seed + zlib.crc32(name.encode()))
    kind = torch.complex128 if result.is_complex() else torch.float64
    drawn = torch.randn(result.shape, generator=random, dtype=kind, device="cpu") * call.upstream_scale
    drawn = drawn.bfloat16() if call.is_upstream_short and not result.is_complex() else drawn
    return relaid(drawn.to(result.device, result.dtype), call.upstream_layout)


class _Upstream:
    """Hands out upstream gradients, and remembers them, since a backward pass must not write to them."""

    def __init__(self, call: CallInputs, shadow: Shadow | None) -> None:
        self._call, self._shadow = call, shadow
        self._handed: dict[str, tuple[Tensor, Tensor]] = {}

    def of(self, name: str, result: Tensor) -> Tensor:
        with _disable_current_modes():
            gradient = upstream_gradient(self._call, name, result)
            self._handed[name] = gradient, gradient.clone()
            if self._shadow:
                self._shadow.adopt(gradient)
        return gradient

    def overwritten(self) -> dict[str, Tensor]:
        return {
            f"the upstream gradient of {name}": used
            for name, (used, kept) in self._handed.items()
            if not same_bits(used, kept)
        }


def _forward_and_back(
    side: Side, arguments: Mapping[str, Any], call: CallInputs, upstream: _Upstream | None = None
) -> dict[str, Any]:
    seed_torch(call.seed)
    results = named({RESULT: side(*arguments.values())})
    if call.order == "interleaved":
        side(*copied(call.others).values())
    upstream = upstream or _Upstream(call, None)
    wanted = results if call.differentiated is None else call.differentiated
    roots = {name: results[name] for name in wanted if getattr(results.get(name), "grad_fn", None)}
    if roots:
        torch.autograd.backward(list(roots.values()), [upstream.of(*root) for root in roots.items()])
    return results


def _refilled(used: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    earlier = named(used)

    def refill(name: str, value: Any) -> Any:
        old = earlier.get(name)
        if not isinstance(old, Tensor) or (old.shape, old.stride()) != (value.shape, value.stride()):
            return value
        old.grad = value.grad
        old.detach().copy_(value.detach())
        return old

    return rebuilt(copied(arguments), refill)
