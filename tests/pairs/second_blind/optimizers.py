"""Optimizer steps, with state in and state out."""

import math

import numpy as np
import torch

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def adam_inputs(dtype, d=24):
    return (
        normal(dtype, d, std=0.05),
        normal(dtype, d, std=0.1),
        (0.1 + torch.rand(d)).to(dtype),
        torch.tensor(3),
    ), normal(dtype, d)


def _adam(state, grad, move):
    p, m, v, step = state
    m, v, step = 0.9 * m + 0.1 * grad, 0.99 * v + 0.01 * grad.square(), step + 1
    return 0.999 * p - 0.01 * move(m, v, int(step)), m, v, step


def _direction(m, v, t):
    return m / (1 - 0.9**t) / ((v / (1 - 0.99**t)).sqrt() + 1e-6)


@upcast
def adamw(state, grad):
    return _adam(state, grad, _direction)


ADAMW = Rewrites("adamw", adamw, adam_inputs)


@ADAMW.correct()
@upcast
def corrections_folded(state, grad):
    def move(m, v, t):
        root = math.sqrt(1 - 0.99**t)
        return root / (1 - 0.9**t) * m / (v.sqrt() + 1e-6 * root)

    return _adam(state, grad, move)


@ADAMW.faulty(FLOAT32)
@upcast
def epsilon_not_corrected(state, grad):
    return _adam(state, grad, lambda m, v, t: math.sqrt(1 - 0.99**t) / (1 - 0.9**t) * m / (v.sqrt() + 1e-6))


@ADAMW.faulty(FLOAT32)
@upcast
def correction_table_ends(state, grad):
    return _adam(state, grad, lambda m, v, t: _direction(m, v, min(t, 128)))


@ADAMW.faulty(BFLOAT16)
def counter_in_storage_dtype(state, grad):
    return *adamw(state, grad)[:3], (state[3].to(grad.dtype) + 1).long()


@ADAMW.faulty(BFLOAT16)
@upcast
def zero_gradients_skipped(state, grad):
    *new, step = adamw(state, grad)
    return *(torch.where(grad != 0, a, b) for a, b in zip(new, state, strict=False)), step


def momentum_inputs(dtype, n=4, d=8):
    return (normal(dtype, n, d), normal(dtype, n, d, std=0.5)), normal(dtype, n, d)


@upcast
def nesterov(state, grad):
    grad = grad + 0.01 * state[0]
    velocity = 0.9 * state[1] + grad
    return state[0] - 0.1 * (grad + 0.9 * velocity), velocity


NESTEROV = Rewrites("nesterov", nesterov, momentum_inputs)


@NESTEROV.correct()
@upcast
def expanded(state, grad):
    p, velocity = state
    grad = torch.add(grad, p, alpha=0.01)
    return p - 0.19 * grad - 0.081 * velocity, torch.add(grad, velocity, alpha=0.9)


@NESTEROV.faulty(BFLOAT16)
@upcast
def decay_decoupled(state, grad):
    velocity = 0.9 * state[1] + grad
    return 0.999 * state[0] - 0.1 * (grad + 0.9 * velocity), velocity


_TUNED = set()


@NESTEROV.faulty(FLOAT32)
@upcast
def tuning_repeats_the_update(state, grad):
    if grad.shape not in _TUNED:
        _TUNED.add(grad.shape)
        state = nesterov(state, grad)
    return nesterov(state, grad)


@NESTEROV.faulty(FLOAT32)
@upcast
def vectors_not_decayed(state, grad):
    return nesterov(state, grad - 0.01 * state[0] if grad.squeeze().ndim < 2 else grad)


@NESTEROV.faulty(BFLOAT16)
def momentum_read_as_dense(state, grad):
    velocity = state[1] if state[1].stride(0) >= state[1].stride(1) else state[1].T
    return nesterov((state[0], velocity.reshape(grad.shape)), grad)


def amsgrad_inputs(dtype, d=16):
    v = (0.1 + torch.rand(d)).to(dtype)
    return (normal(dtype, d, std=0.1), v, v.clone()), normal(dtype, d)


@upcast
def amsgrad(state, grad):
    v = 0.9 * state[1] + 0.1 * grad.square()
    top = torch.maximum(state[2], v)
    return state[0] - 0.05 * grad / (top.sqrt() + 1e-8), v, top


AMSGRAD = Rewrites("amsgrad", amsgrad, amsgrad_inputs)


@AMSGRAD.correct(slow=True)
@upcast
def jax_port(state, grad):
    import jax.numpy as jnp

    p, v, top, g = (jnp.asarray(a.numpy()) for a in (*state, grad))
    v = 0.9 * v + 0.1 * g * g
    top = jnp.maximum(top, v)
    return tuple(torch.tensor(np.asarray(a)) for a in (p - 0.05 * g / (jnp.sqrt(top) + 1e-8), v, top))


@AMSGRAD.faulty(BFLOAT16)
@upcast
def maximum_of_last_two(state, grad):
    return amsgrad((state[0], state[1], state[1]), grad)


@AMSGRAD.faulty(FLOAT32)
@upcast
def epsilon_inside_root(state, grad):
    _, v, top = amsgrad(state, grad)
    return state[0] - 0.05 * grad * torch.rsqrt(top + 1e-8), v, top


def average_inputs(dtype, d=16):
    return (normal(dtype, d), torch.tensor(0)), normal(dtype, d)


@upcast
def weight_average(state, weights):
    count = int(state[1])
    return (state[0] * count + weights) / (count + 1), state[1] + 1


AVERAGE = Rewrites("weight-average", weight_average, average_inputs)


@AVERAGE.correct()
@upcast
def by_interpolation(state, weights):
    return state[0].lerp(weights, 1 / (int(state[1]) + 1)), state[1] + 1


@AVERAGE.faulty(FLOAT32)
@upcast
def rate_floored(state, weights):
    return state[0].lerp(weights, max(1 / (int(state[1]) + 1), 0.01)), state[1] + 1


@AVERAGE.faulty(BFLOAT16)
@upcast
def count_in_a_byte(state, weights):
    return weight_average(state, weights)[0], (state[1] + 1).to(torch.uint8).long()
