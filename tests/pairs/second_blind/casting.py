"""The cast that kernels make on loading and storing."""

from functools import wraps

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def upcast(function):
    """Compute in at least float32, and store results in the dtype of the first floating argument."""

    @wraps(function)
    def kernel(*args):
        dtype = next(a.dtype for a in tree_leaves(args) if torch.is_tensor(a) and a.is_floating_point())
        return _cast(function(*_cast(args, torch.promote_types(dtype, torch.float32))), dtype)

    return kernel


def _cast(nest, dtype):
    return tree_map_only(torch.Tensor, lambda a: a.to(dtype) if a.is_floating_point() else a, nest)
