"""What the allowances assume of each torch operation. One that is not listed is taken to round."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SEQUENCES = (list, tuple)
_INEXACT = frozenset(
    one
    for one in vars(torch).values()
    if isinstance(one, torch.dtype) and (one.is_floating_point or one.is_complex)
)
SOFTMAXES = _names("_softmax _safe_softmax")
_COMPARISONS = _names("lt le gt ge")
# These choose between branches, so a tie has no single right gradient, or no single right index.
_ORDERING = _names("topk sort kthvalue median cummax cummin")
_SELECTING = _ORDERING | _names(
    "amax amin aminmax max min max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d "
    "adaptive_max_pool3d"
)
_KINKS = _SELECTING | _names(
    "relu abs clamp clamp_min clamp_max hardtanh threshold maximum minimum fmax fmin"
)
_ROUNDING_KINKS = _names("leaky_relu _prelu_kernel elu hardswish hardsigmoid hardshrink softshrink")
# These move, choose or make values, and round nothing.
_EXACT = (_KINKS | _COMPARISONS) | _names(
    "clone copy _to_copy convert_element_type cat stack index index_select _unsafe_index gather take where "
    "embedding masked_fill masked_select masked_scatter tril triu flip roll repeat repeat_interleave neg "
    "constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d im2col sign sgn "
    "select_backward slice_backward select_scatter slice_scatter diagonal_backward diag_embed index_copy "
    "index_fill threshold_backward hardtanh_backward nan_to_num floor ceil round trunc zero fill zeros ones "
    "full zeros_like ones_like full_like new_zeros new_ones new_full scalar_tensor eye eq ne isnan isinf "
    "argmax argmin any all equal allclose nonzero _local_scalar_dense lift_fresh_copy view_copy"
)
_UNWRITTEN = _names("empty empty_like empty_strided new_empty new_empty_strided empty_permuted")
# An error in an operand of these is the same as one in the result, so the result alone gets noise.
_PRODUCTS = _names("mul div reciprocal sqrt rsqrt")
# These are exact on small whole numbers, so masks and counts pass through them unchanged.
_KEEPS_WHOLE = _names(
    "add sub rsub mul div pow sum cumsum prod cumprod mm bmm mv dot arange linspace remainder fmod "
    "floor_divide index_put index_add scatter scatter_add convolution"
)
# Fused operations whose terms cancel inside them. They are taken apart, so that each term is charged.
_TAKEN_APART = _names(
    "gelu gelu_backward silu_backward mish_backward sigmoid_backward tanh_backward glu_backward "
    "native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward "
    "native_batch_norm native_batch_norm_backward _fused_rms_norm _fused_rms_norm_backward "
    "binary_cross_entropy_with_logits"
)
_UNDERFLOWING = _names("exp exp2 sigmoid _softmax _safe_softmax softplus")
# These are infinite where an operand is zero. The number is that operand's position.
_POLES = {"div": 1, "addcdiv": 2, "reciprocal": 0, "rsqrt": 0, "pow": 0, "log": 0, "log2": 0, "log10": 0}
_REDUCTIONS = _names("sum mean nansum var std var_mean std_mean linalg_vector_norm logsumexp prod mse_loss")
_MATRIX_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
_ALONG_AN_AXIS = _names("cumsum cumprod logcumsumexp _softmax _safe_softmax _log_softmax")
_SCATTERED_SUMS = _names("index_add scatter_add embedding_dense_backward nll_loss_forward")


@dataclass(frozen=True)
class Operation:
    name: str
    # Whether it only makes another view of the same numbers.
    is_view: bool
    is_random: bool
    # Whether it is torch's own, and so can be run in float64.
    is_builtin: bool
    is_exact: bool
    is_product: bool
    multiplies_matrices: bool
    keeps_whole: bool
    is_kink: bool
    # Whether it picks among many entries, and whether it returns their order.
    selects: bool
    gives_order: bool
    is_unwritten: bool
    is_taken_apart: bool
    underflows: bool
    # The position and name of each argument that it writes to.
    writes: tuple[tuple[int, str], ...]

    def written(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        if not self.writes:
            return []
        given = (args[at] if at < len(args) else kwargs.get(name) for at, name in self.writes)
        return tensors_in(list(given))


@cache
def describe(op: Any) -> Operation:
    schema = op._schema
    name = schema.name.partition("::")[2].removeprefix("_foreach_").removesuffix("_")
    return Operation(
        name=name,
        is_view=op.is_view or torch.Tag.inplace_view in op.tags or name in ("_unsafe_view", "set", "resize"),
        is_random=torch.Tag.nondeterministic_seeded in op.tags and not name.endswith("attention_for_cpu"),
        is_builtin=op.namespace in ("aten", "prims"),
        is_exact=name in _EXACT | _UNWRITTEN,
        is_product=name in _PRODUCTS,
        multiplies_matrices=name in _MATRIX_PRODUCTS,
        keeps_whole=name in _KEEPS_WHOLE,
        is_kink=name in _KINKS | _ROUNDING_KINKS | _COMPARISONS,
        selects=name in _SELECTING,
        gives_order=name in _ORDERING,
        is_unwritten=name in _UNWRITTEN,
        is_taken_apart=name in _TAKEN_APART and op.namespace == "aten",
        underflows=name in _UNDERFLOWING,
        writes=tuple(
            (at, argument.name)
            for at, argument in enumerate(schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ),
    )


# The three below run several times for each operation, so they test types in the quickest way.
def tensors_in(value: Any) -> list[Tensor]:
    """The tensors among an operation's arguments or results."""
    if not isinstance(value, _SEQUENCES):
        return [value] if isinstance(value, Tensor) else []
    found: list[Tensor] = []
    for item in value:
        if isinstance(item, _SEQUENCES):
            found += tensors_in(item)
        elif isinstance(item, Tensor):
            found.append(item)
    return found


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, _SEQUENCES):
        return change(value)
    return [mapped(change, item) if isinstance(item, _SEQUENCES) else change(item) for item in value]


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _INEXACT


def summed_terms(operation: Operation, args: Sequence[Any]) -> int:
    """How many terms the operation adds up for one entry of its result."""
    name = operation.name
    if name in _MATRIX_PRODUCTS:
        return int(args[_MATRIX_PRODUCTS[name]].shape[-1])
    if name in ("norm", "powsum") and isinstance(args[0], list | tuple):  # their foreach forms
        return int(max(tensor.numel() for tensor in args[0]))
    if not isinstance(args[0] if args else None, Tensor) or not args[0].ndim:
        return 1
    shape = args[0].shape
    if name in _ALONG_AN_AXIS:
        return int(shape[args[1]])
    if name in _REDUCTIONS:
        axes = next((given for given in args[1:] if isinstance(given, list | tuple) and given), None)
        return math.prod(shape[axis] for axis in axes) if axes else math.prod(shape)
    if name == "convolution":
        return math.prod(args[1].shape[1:])
    if name == "convolution_backward":
        return max(math.prod(shape) // max(shape[1], 1), math.prod(args[2].shape[1:]))
    return int(shape[0]) if name in _SCATTERED_SUMS else 1


def divisors(operation: Operation, args: Sequence[Any]) -> list[Tensor]:
    """For each result of `operation`, the tensor among `args` at whose zeros it is infinite, if any."""
    if operation.name == "pow" and not (isinstance(args[1], int | float) and args[1] < 0):
        return []
    return tensors_in(args[_POLES[operation.name]]) if operation.name in _POLES else []


def hidden_terms(operation: Operation, args: Sequence[Any], result: Any) -> Tensor | float | None:
    """The size of the terms that another stable formula would round. For a softmax they are logits."""
    name = operation.name
    if (name in SOFTMAXES or name == "_log_softmax") and result.numel():
        # exp(x - logsumexp(x)) errs in proportion to the largest logit.
        largest: Tensor = args[0].amax(args[1], keepdim=True).abs().nan_to_num(posinf=0.0) + 1
        # A row's logits may be small by chance where their terms are not, so none is charged less than most.
        return largest.clamp_min_(largest.nanmedian())
    if name == "_softmax_backward_data":
        # Fused attention subtracts two separately rounded sums, each as large as a typical gradient.
        gradient, probability = args[0], args[1]
        typical: Tensor = gradient.square().mean(tuple(range(gradient.ndim))[-2:], keepdim=True).sqrt()
        return (typical + gradient.abs()) * probability  # type: ignore[no-any-return]
    # The slope of ELU or softplus is often formed from its result, as y + 1 or 1 - exp(-y).
    if name in ("_log_softmax_backward_data", "elu_backward", "softplus_backward"):
        return args[0].abs()  # type: ignore[no-any-return]
    return None
