"""Scans and recurrences."""

from functools import cache

import numpy as np
import torch

from ..entry import BFLOAT16, FLOAT32, Rewrites, normal
from .casting import upcast


def scan_inputs(dtype, t=12, d=4):
    return normal(dtype, t, d, grad=True), normal(dtype, t, d, grad=True)


def _scan(decay, x):
    states = [torch.zeros_like(x[0])]
    for a, b in zip(decay, x, strict=True):
        states.append(a * states[-1] + b)
    return torch.stack(states[1:])


@upcast
def gated_scan(gate, x):
    return _scan(gate.sigmoid(), x)


SCAN = Rewrites("gated-scan", gated_scan, scan_inputs)


@SCAN.correct()
@upcast
def doubling(gate, x):
    a, step = gate.sigmoid(), 1
    while step < len(x):
        x = torch.cat([x[:step], x[step:] + a[step:] * x[:-step]])
        a, step = torch.cat([a[:step], a[step:] * a[:-step]]), 2 * step
    return x + 0 * a


@SCAN.faulty(FLOAT32)
@upcast
def divided_by_cumulative_decay(gate, x):
    decay = gate.sigmoid().cumprod(0)
    return decay * (x / decay).cumsum(0)


def _chunked(gate, x, size, carry):
    out = [torch.zeros_like(x[:1])]
    for a, b in zip(gate.sigmoid().split(size), x.split(size), strict=True):
        out.append(_scan(a, b) + a.cumprod(0) * carry(out[-1]))
    return torch.cat(out[1:])


@SCAN.correct()
@upcast
def chunk_by_chunk(gate, x):
    return _chunked(gate, x, 8, lambda states: states[-1])


@SCAN.faulty(BFLOAT16)
@upcast
def carry_detached(gate, x):
    return _chunked(gate, x, 32, lambda states: states[-1].detach())


@SCAN.faulty(FLOAT32)
@upcast
def carry_in_bfloat16(gate, x):
    return _chunked(gate, x, 16, lambda states: states[-1].bfloat16())


def return_inputs(dtype, t=20):
    return normal(dtype, t), torch.rand(t) < 0.1


@upcast
def discounted_returns(reward, done):
    return _scan(0.99 * (~done).to(reward.dtype).flip(0), reward.flip(0)).flip(0)


RETURNS = Rewrites("discounted-returns", discounted_returns, return_inputs)


def _returns_loop(reward, done, block):
    out, running = np.empty_like(reward), 0.0
    for t in range(len(reward) - 1, -1, -1):
        running = reward[t] + (0.0 if done[t] or (t + 1) % block == 0 else 0.99 * running)
        out[t] = running
    return out


@cache
def _compiled_returns():
    import numba

    return numba.njit(_returns_loop)


@RETURNS.correct(slow=True)
@upcast
def numba_loop(reward, done):
    return torch.from_numpy(_compiled_returns()(reward.numpy(), done.numpy(), len(reward)))


@RETURNS.faulty(FLOAT32, slow=True)
@upcast
def numba_blocks_independent(reward, done):
    return torch.from_numpy(_compiled_returns()(reward.numpy(), done.numpy(), 128))


@RETURNS.faulty(BFLOAT16)
@upcast
def done_one_step_late(reward, done):
    return discounted_returns(reward, done.roll(-1))


@RETURNS.faulty(BFLOAT16)
@upcast
def rewards_clipped(reward, done):
    return discounted_returns(reward.clamp(-10, 10), done)


def cell_inputs(dtype, n=3, d=6):
    return (
        (normal(dtype, n, d, std=0.5), normal(dtype, n, d, std=0.5)),
        normal(dtype, n, 4 * d),
        normal(dtype, d, 4 * d, std=0.2),
    )


@upcast
def lstm_cell(state, x, weight):
    i, f, g, o = (x + state[0] @ weight).chunk(4, 1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


LSTM = Rewrites("lstm-cell", lstm_cell, cell_inputs)


@LSTM.correct()
@upcast
def fused_gates(state, x, weight):
    gates = torch.addmm(x, state[0], weight)
    i, f, _, o = gates.sigmoid().chunk(4, 1)
    c = torch.addcmul(f * state[1], i, gates.chunk(4, 1)[2].tanh())
    return o * c.tanh(), c


@LSTM.faulty(BFLOAT16)
@upcast
def cell_clipped(state, x, weight):
    h, c = lstm_cell(state, x, weight)
    return h, c.clamp(-3, 3)


@LSTM.faulty(FLOAT32)
@upcast
def tanh_from_exponentials(state, x, weight):
    i, f, g, o = (x + state[0] @ weight).chunk(4, 1)
    c = f.sigmoid() * state[1] + i.sigmoid() * torch.expm1(2 * g) / ((2 * g).exp() + 1)
    return o.sigmoid() * c.tanh(), c


def sequence(dtype, n=3, t=16):
    return (normal(dtype, n, t),)


@upcast
def log_prefix_sum(x):
    return x.logcumsumexp(1)


PREFIX = Rewrites("log-prefix-sum", log_prefix_sum, sequence)


@PREFIX.correct()
@upcast
def numpy_accumulate(x):
    return torch.from_numpy(np.logaddexp.accumulate(x.double().numpy(), 1))


@PREFIX.faulty(BFLOAT16)
@upcast
def shifted_by_the_last_maximum(x):
    top = x.amax(1, keepdim=True)
    return (x - top).exp().cumsum(1).log() + top


@PREFIX.faulty(FLOAT32, slow=True)
@upcast
def jax_without_shift(x):
    import jax.numpy as jnp

    return torch.tensor(np.asarray(jnp.log(jnp.cumsum(jnp.exp(jnp.asarray(x.numpy())), 1))))
