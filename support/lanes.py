"""Short vectors of doubles as values inside numba kernels, which LLVM keeps in SIMD registers.

numba's own vectoriser reorders sums as it likes and gives up on `exp`. Here every lane gets exactly the
operations written, so a result has the same bits at any width. A width is part of a type: Python hands it
to a kernel as `width(n)`, and any lanes can then stand for their own width, as the argument `like`.
"""

import math
import operator
import platform
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from gateclock.support.arrays import Array

Lanes = Any  # to a type checker; to numba it is a LanesType
Width = tuple[float, ...]
_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)


def width(count: int) -> Width:
    """`count` should be a power of two: LLVM takes other vectors apart."""
    return (0.0,) * count


def aligned_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + 7)
    return spare[-spare.ctypes.data % 64 // 8 :][:size].reshape(shape)


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes({count})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(_DOUBLE, kind.count))  # type: ignore[no-untyped-call]


def _primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *values)`, whose type is `result(*types)`.

    An array reaches `emit` as numba's array structure, a number as a double or an int64.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            ]
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        def typed(typing_context: Any, *kinds: Any) -> Any:
            if all(kind.is_c_contig for kind in kinds if isinstance(kind, types.Array)):
                plain = [types.unliteral(kind) for kind in kinds]
                return result(*plain)(types.StarArgTuple.from_types(plain)), lower
            return None

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define


def _widest(*kinds: Any) -> LanesType:
    return LanesType(max(kind.count for kind in kinds if isinstance(kind, LanesType)))


def _like_last(*kinds: Any) -> LanesType:
    return LanesType(kinds[-1].count)


def _nothing(*kinds: Any) -> Any:
    return types.none


def _pick(builder: Any, vector: Any, indices: Sequence[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT, len(indices)), list(indices))
    )


def _pieces(builder: Any, lanes: Any, like: Any) -> list[Any]:
    size = like.type.count
    return [_pick(builder, lanes, range(start, start + size)) for start in range(0, lanes.type.count, size)]


def _spread(builder: Any, value: Any, count: int) -> Any:
    """A number in every lane, or narrower lanes repeated."""
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INT(0))
    return _pick(builder, value, [lane % value.type.count for lane in range(count)])


def _matched(builder: Any, *values: Any) -> list[Any]:
    count = max(getattr(value.type, "count", 1) for value in values)
    return [_spread(builder, value, count) for value in values]


def _address(builder: Any, array: Any, index: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), ir.VectorType(_DOUBLE, count).as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


@_primitive(_like_last)
def full(builder: Any, value: Any, like: Any) -> Any:
    return _spread(builder, value, like.type.count)


@_primitive(lambda like: types.int64)
def count(builder: Any, like: Any) -> Any:
    """A width, as a constant. A plain integer stands for itself, and is not known when compiling."""
    return like if isinstance(like.type, ir.IntType) else ir.IntType(64)(like.type.count)


@_primitive(lambda lanes, index: types.float64)
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@_primitive(_like_last)
def load(builder: Any, array: Any, index: Any, like: Any) -> Any:
    """From a flat index on. As in every kernel, bounds are not checked."""
    return builder.load(_address(builder, array, index, like.type.count), align=8)


@_primitive(_nothing)
def store(builder: Any, array: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, array, index, lanes.type.count), align=8)


@_primitive(_nothing)
def store_apart(builder: Any, array: Any, index: Any, stride: Any, lanes: Any, like: Any) -> None:
    """Store each piece of the width of `like`, `stride` after the one before."""
    for piece in _pieces(builder, lanes, like):
        builder.store(piece, _address(builder, array, index, like.type.count), align=8)
        index = builder.add(index, stride)


@_primitive(_like_last)
def folded(builder: Any, lanes: Any, like: Any) -> Any:
    """The sum, from first to last, of the pieces of the width of `like`."""
    return reduce(builder.fadd, _pieces(builder, lanes, like))


@_primitive(_widest)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once where the processor can."""
    a, b, c = _matched(builder, a, b, c)
    return _call(builder, f"llvm.fmuladd.v{a.type.count}f64", a.type, a, b, c)


@_primitive(_widest)
def at_most(builder: Any, lanes: Any, bound: Any) -> Any:
    """NaN in `lanes` is kept, and NaN in `bound` is no bound. The same holds of `at_least`."""
    lanes, bound = _matched(builder, lanes, bound)
    return builder.select(builder.fcmp_ordered("<", bound, lanes), bound, lanes)


@_primitive(_widest)
def at_least(builder: Any, lanes: Any, bound: Any) -> Any:
    lanes, bound = _matched(builder, lanes, bound)
    return builder.select(builder.fcmp_ordered(">", bound, lanes), bound, lanes)


@_primitive(_widest)
def as_exponent(builder: Any, lanes: Any) -> Any:
    """The double whose sign and exponent are the lowest twelve bits of each lane."""
    integers = ir.VectorType(ir.IntType(64), lanes.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(lanes, integers), integers(52)), lanes.type)


# Subnormal numbers cost x86 processors up to a hundred times the usual. These two bits flush them to zero.
FLUSH_SUBNORMALS = 0x8040


@_primitive(lambda bits: types.int64)
def swap_flushing(builder: Any, bits: Any) -> Any:
    """Set this thread's handling of subnormals to FLUSH_SUBNORMALS or 0, and return what it was."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return bits
    slot = cgutils.alloca_once(builder, _INT)
    pointer = builder.bitcast(slot, cgutils.voidptr_t)
    _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), pointer)
    before = builder.load(slot)
    builder.store(builder.or_(builder.and_(before, _INT(~FLUSH_SUBNORMALS)), builder.trunc(bits, _INT)), slot)
    _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), pointer)
    return builder.zext(builder.and_(before, _INT(FLUSH_SUBNORMALS)), bits.type)


def _define_operator(function: Any, instruction: str, arity: int) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            return _widest(*kinds)(*kinds) if any(isinstance(kind, LanesType) for kind in kinds) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_matched(builder, *values))

    pairs = (LanesType, LanesType), (LanesType, types.float64), (types.float64, LanesType)
    for kinds in pairs if arity == 2 else [(LanesType,)]:
        lower_builtin(function, *kinds)(lower)


_define_operator(operator.add, "fadd", 2)
_define_operator(operator.sub, "fsub", 2)
_define_operator(operator.mul, "fmul", 2)
_define_operator(operator.truediv, "fdiv", 2)
_define_operator(operator.neg, "fneg", 1)
