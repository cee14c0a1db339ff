"""Running one float64 operation as if it had been rounded, with random errors in place of the real ones."""

import math
import random
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from gateclock.properties.pair.dispatch_mode import Mode
from gateclock.properties.pair.float_formats import FLOAT16, FLOAT32, FLOAT64, rounded
from gateclock.properties.pair.operations import (
    SOFTMAXES,
    Operation,
    describe,
    hidden_terms,
    is_inexact,
    mapped,
    summed_terms,
    tensors_in,
)

_BITS, _BLOCK_BITS = 19, 15
_POOL, _BLOCK = 2**_BITS, 2**_BLOCK_BITS
_FLOAT16_SPACING = 2.0**-24
_FLOAT32_TINY, _FLOAT64_TINY = 2.0**-126, 2.0**-1022
# Enough to put an exact zero on either side of a kink, and too small to change a value.
_NUDGE = 1e-200
# The largest error of a logit that is put into an exponential.
_WILDEST = 8.0
# A typed constant is short. A longer one came from arithmetic in Python.
_TYPED_LENGTH = 12


@cache
def _pool(device: torch.device) -> Tensor:
    """Drawing is slower than the operations themselves, so every run takes slices of one draw."""
    draws = torch.rand(
        2 * _POOL, dtype=torch.float64, generator=torch.Generator().manual_seed(0), device="cpu"
    )
    return draws.mul_(2).sub_(1).to(device)


@lru_cache(96)
def _factors(device: torch.device, size: float) -> Tensor:
    return _pool(device)[: 2 * _BLOCK] * size + 1


@lru_cache(4096)
def _dense_strides(shape: torch.Size) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Noise:
    """The errors of one noisy run.

    Each rounding is `boost` times its worst real size, so that near ties flip often enough to be seen.
    No operation is charged a unit roundoff above `coarsest`, though its constants may be.
    With `marks_poles`, a quotient whose divisor is swamped by noise becomes NaN, and `marked` counts those.
    """

    def __init__(self, seed: int, boost: float, coarsest: float = 1.0, *, marks_poles: bool = False) -> None:
        self.marks_poles, self.marked = marks_poles, 0
        self._random = random.Random(seed)
        self._boost, self._coarsest = boost, coarsest
        self._constants: dict[tuple[float, float], float] = {}
        self._cancellation = self._last_product = 0.0

    def run(
        self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], units: dict[int, float], unit: float
    ) -> Any:
        """`op(*args, **kwargs)` rounded at `unit`. `units` has each operand's own, by its id."""
        operation = describe(op)
        if operation.is_view or operation.is_exact:
            return op(*args, **kwargs)
        if operation.is_taken_apart and op in decomposition_table:
            with _Parts(self, unit):
                return decomposition_table[op](*args, **kwargs)
        constants_unit, unit = unit, min(unit, self._coarsest)
        # A running sum of n terms errs by about 0.3 sqrt(n) roundings. Kernels keep it in float32 at least.
        summing = min(unit, FLOAT32) * math.sqrt(summed_terms(operation, args)) / 4
        if operation.multiplies_matrices:
            self._last_product = summing
        written = operation.written(args, kwargs)
        overwritten = set(map(id, written))

        def operand(value: Any) -> Any:
            if isinstance(value, float):
                return self._constant(value, constants_unit)
            if operation.is_product or not is_inexact(value):
                return value
            # Fresh at each use, which charges a sum for its terms, and not for what is left of them.
            own = max(min(units.get(id(value), unit), unit), summing)
            if is_whole(value, own):
                return value
            return self._rounded(value, own, in_place=id(value) in overwritten)

        args = mapped(operand, args)
        result = op(*args, **{name: mapped(operand, value) for name, value in kwargs.items()})
        for value in written or tensors_in(result):
            if is_inexact(value) and value.numel():
                self._round_result(operation, args, value, max(unit, summing))
        return result

    def nudges(self, operation: Operation) -> bool:
        return operation.is_kink

    def nudge(self, values: Tensor, unit: float) -> None:
        """Break the ties among values that are about to be compared. A comparison may also swallow a NaN."""
        self._rounded(values.nan_to_num_(0.0, math.inf, -math.inf), min(unit, self._coarsest), in_place=True)
        values.add_(self._draw(values), alpha=_NUDGE)

    def jitter(self, values: Tensor, unit: float) -> None:
        """Round an input once more."""
        values.mul_(self._draw(values) * unit + 1)

    def _round_result(self, operation: Operation, args: Sequence[Any], value: Tensor, unit: float) -> None:
        terms = hidden_terms(operation, args, value)
        if terms is not None:
            errors = self._draw(value)
            if value.ndim:  # a row shares the error of its sum
                errors = errors + self._draw(value[..., :1])
            # A fused backward pass forms the logits again, with other errors than the forward pass had.
            errors = (errors * terms).mul_(
                max(unit, self._last_product * (operation.name in SOFTMAXES)) * self._boost
            )
            if operation.name in SOFTMAXES:
                # Logits whose last digit is worth a factor of 1,000 decide nothing.
                value.mul_(errors.clamp_(-_WILDEST, _WILDEST).exp_()).masked_fill_(
                    torch.as_tensor(terms, device=value.device) * unit > 7, math.nan
                )
            else:
                value.add_(errors)
        if operation.keeps_whole and is_whole(value, unit):
            return
        self._rounded(value, unit, in_place=True)
        if unit == FLOAT16 and not value.is_complex():
            value.addcmul_(value.abs().clamp_max_(_FLOAT16_SPACING * self._boost), self._draw(value))
        if operation.underflows:
            value.add_(self._draw(value).abs(), alpha=_FLOAT64_TINY if unit < FLOAT32 else _FLOAT32_TINY)

    def _rounded(self, value: Tensor, unit: float, *, in_place: bool) -> Tensor:
        """Each entry times one plus a rounding error."""
        pool, count = _factors(value.device, unit * self._boost), value.numel()
        if count <= _BLOCK:
            factors = pool.as_strided(
                value.shape, _dense_strides(value.shape), self._random.getrandbits(_BLOCK_BITS)
            )
            return value.mul_(factors) if in_place else value * factors
        # Block by block, in the order of memory, since making a second array costs more than the work.
        result = torch.empty_like(value)
        is_dense = result.stride() == value.stride() and not value.is_conj()
        source = value if is_dense else result.copy_(value)
        result = source if in_place else result
        blocks = (one.as_strided((count,), (1,)).split(_BLOCK) for one in (source, result))
        for old, new in zip(*blocks, strict=True):
            torch.mul(old, pool.narrow(0, self._random.getrandbits(_BLOCK_BITS), len(old)), out=new)
        return value.copy_(result) if in_place and not is_dense else result

    def _draw(self, like: Tensor) -> Tensor:
        """A number between -1 and 1 for each entry."""
        pool, count = _pool(like.device), like.numel()
        if count <= _POOL:
            return pool.as_strided(like.shape, _dense_strides(like.shape), self._random.getrandbits(_BITS))
        starts = [self._random.getrandbits(_BITS) for _ in range(0, count, _POOL)]
        return torch.cat([pool.narrow(0, start, _POOL) for start in starts])[:count].view(like.shape)

    def _constant(self, value: float, unit: float) -> float:
        """A Python number as the candidate may hold it. As a rounding would be, it is the same each time."""
        if (value, unit) not in self._constants:
            size = 0.0
            if abs(value) < 1e38 and (error := abs(rounded(value, unit) - value)):
                size = max(
                    error, unit * min(abs(value), abs(1 - value)), abs(value) * self._lost(value, unit)
                )
            self._constants[value, unit] = value + size * self._random.choice((-1, -0.6, 0.6, 1))
        return self._constants[value, unit]

    def _lost(self, value: float, unit: float) -> float:
        """The relative error of a constant that Python computed in float64, if a port computes it in float32.

        1 - 0.999 shows its origin, since it has no bits below those of 1. Constants that are computed after
        it, such as Adam's bias correction, are charged for the same cancellation.
        """
        if len(repr(value)) <= _TYPED_LENGTH:
            return 0.0
        if 0 < value < 0.25 and (value / FLOAT64).is_integer():
            self._cancellation = max(self._cancellation, 0.5 / value)
        return min(min(unit, FLOAT32) * self._cancellation, 0.5)


class TieBreaks(Noise):
    """No rounding, but each maximum and sort breaks its ties at random."""

    def run(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], *_: Any) -> Any:
        return op(*args, **kwargs)

    def nudges(self, operation: Operation) -> bool:
        return operation.selects


class _Parts(Mode):
    """Adds noise to each part of an operation that was taken apart."""

    def __init__(self, noise: Noise, unit: float) -> None:
        super().__init__()
        self._noise, self._unit = noise, unit

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._noise.run(op, args, kwargs or {}, {}, self._unit)


def is_whole(value: Tensor, unit: float) -> bool:
    """Whether it holds only small whole numbers, as masks and counts do. Every format has those exactly."""
    if not value.numel():
        return True
    if value.is_complex() or not value.as_strided((), ()).item().is_integer():
        return False
    return torch.equal(value, value.round().clamp_(-1 / (8 * unit), 1 / (8 * unit)))
