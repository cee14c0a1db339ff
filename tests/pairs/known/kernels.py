"""NumPy and numba kernels, and updates made in place."""

import math
from functools import cache

import numpy as np
import torch

from ..entry import BFLOAT16, FLOAT32, FLOAT64, Rewrites, normal


@cache
def jitted(function):
    import numba

    return numba.njit(function)


def softmax_inputs(dtype, n=8, d=32):
    return (normal(dtype, n, d),)


def softmax(x):
    return x.softmax(-1)


SOFTMAX = Rewrites("softmax", softmax, softmax_inputs)


def softmax_rows(x, first_top):
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        top = first_top
        for value in x[i]:
            top = max(top, value)
        total = 0.0
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        out[i] /= total
    return out


@SOFTMAX.correct(FLOAT32 + FLOAT64)
def numpy(x):
    weights = np.exp(x.numpy() - x.numpy().max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@SOFTMAX.correct()
def base_two(x):
    weights = torch.exp2((x.float() - x.float().amax(-1, keepdim=True)) * math.log2(math.e))
    return (weights * weights.sum(-1, keepdim=True).reciprocal()).to(x.dtype)


@SOFTMAX.correct(FLOAT32, slow=True)
def numba(x):
    return jitted(softmax_rows)(np.ascontiguousarray(x.numpy()), -np.inf)


@SOFTMAX.faulty(FLOAT32, slow=True)
def numba_maximum_from_zero(x):
    """A row that lies far below zero underflows."""
    return jitted(softmax_rows)(np.ascontiguousarray(x.numpy()), 0.0)


def matmul_inputs(dtype, n=8, k=32, m=8):
    return normal(dtype, n, k), normal(dtype, k, m)


def matmul(a, b):
    return a @ b


MATMUL = Rewrites("matmul", matmul, matmul_inputs)


def matmul_loops(a, b):
    out = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


@MATMUL.correct(FLOAT32, slow=True)
def numba_loops(a, b):
    return jitted(matmul_loops)(np.ascontiguousarray(a.numpy()), np.ascontiguousarray(b.numpy()))


@MATMUL.correct()
def split_k(a, b):
    parts = zip(a.float().split(16, 1), b.float().split(16), strict=True)
    return sum(left @ right for left, right in parts).to(a.dtype)


@MATMUL.faulty(BFLOAT16)
def accumulated_in_input_dtype(a, b):
    """A long sum of terms of one sign stops growing."""
    out = a.new_zeros(len(a), b.shape[1])
    for column, row in zip(a.T, b, strict=True):
        out.addr_(column, row)
    return out


@MATMUL.faulty(FLOAT64)
def numpy_float32(a, b):
    return (a.numpy().astype(np.float32) @ b.numpy().astype(np.float32)).astype(np.float64)


def average_inputs(dtype, n=8, d=16):
    return normal(dtype, n, d), normal(dtype, n, d)


def update_average(average, weights):
    average.mul_(0.9).add_(weights, alpha=0.1)


AVERAGE = Rewrites("moving-average", update_average, average_inputs)


@AVERAGE.correct()
def lerp(average, weights):
    average.lerp_(weights, 0.1)


@AVERAGE.faulty(FLOAT32)
def weights_overwritten(average, weights):
    average.mul_(0.9).add_(weights.mul_(0.1))


@AVERAGE.faulty(BFLOAT16)
def copy_updated(average, weights):
    """`reshape` copies a tensor that is not contiguous, and the update is lost."""
    average.reshape(-1).lerp_(weights.reshape(-1), 0.1)
