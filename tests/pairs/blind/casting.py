"""The casts that kernels make on loading and storing."""

from functools import wraps

import torch
from torch.utils._pytree import tree_leaves, tree_map


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def upcast(function):
    """Compute in float32 or better, and store the results in the dtype of the first floating argument."""

    @wraps(function)
    def kernel(*arguments):
        dtype = next(filter(is_float, tree_leaves(arguments))).dtype
        wide = torch.promote_types(dtype, torch.float32)
        results = function(*tree_map(lambda t: t.to(wide) if is_float(t) else t, arguments))
        return tree_map(lambda t: t.to(dtype) if is_float(t) else t, results)

    return kernel
