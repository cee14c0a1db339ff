"""Ports to NumPy, numba and JAX. The last two are imported on the first call."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from ..entry import BFLOAT16, FLOAT32, FLOAT64, Rewrites, normal
from .casting import upcast

GAMMA, LAMBDA = 0.99, 0.95


def rollout_inputs(dtype, steps=16, envs=4):
    return normal(dtype, steps, envs), normal(dtype, steps + 1, envs), torch.rand(steps, envs) < 0.1


def advantages(rewards, values, done):
    running, out = torch.zeros_like(rewards[0]), []
    for t in reversed(range(len(rewards))):
        alive = ~done[t]
        running = rewards[t] + GAMMA * values[t + 1] * alive - values[t] + GAMMA * LAMBDA * running * alive
        out.append(running)
    return torch.stack(out[::-1])


ADVANTAGES = Rewrites("advantages", advantages, rollout_inputs)


def advantage_loops(rewards, values, done, horizon):
    out = np.zeros_like(rewards)
    for env in range(rewards.shape[1]):
        for t in range(len(rewards)):
            total, discount = 0.0, 1.0
            for s in range(t, min(t + horizon, len(rewards))):
                following = 0.0 if done[s, env] else GAMMA * values[s + 1, env]
                total += discount * (rewards[s, env] + following - values[s, env])
                discount *= GAMMA * LAMBDA
                if done[s, env]:
                    break
            out[t, env] = total
    return out


@cache
def advantage_kernel():
    import numba

    return numba.njit(advantage_loops)


def arrays(*tensors):
    return (np.ascontiguousarray(t.numpy()) for t in tensors)


@ADVANTAGES.correct(FLOAT32, slow=True)
def numba_loops(rewards, values, done):
    return advantage_kernel()(*arrays(rewards, values, done), len(rewards))


@ADVANTAGES.faulty(FLOAT32, slow=True)
def numba_short_horizon(rewards, values, done):
    return advantage_kernel()(*arrays(rewards, values, done), 32)


@ADVANTAGES.faulty(FLOAT32)
def numpy_memory_order(rewards, values, done):
    """Flattening in memory order scrambles a transposed array."""
    rewards = rewards.numpy().ravel(order="K").reshape(rewards.shape)
    return advantages(torch.from_numpy(rewards), values, done).numpy()


def head_inputs(dtype, n=6, d=12, classes=5):
    return normal(dtype, n, d), normal(dtype, classes, d, std=0.3), torch.randint(classes, (n,))


@upcast
def head(x, weight, labels):
    weight = weight.detach().requires_grad_()
    loss = F.cross_entropy(F.layer_norm(x, x.shape[-1:]) @ weight.T, labels)
    return loss.detach(), *torch.autograd.grad(loss, weight)


HEAD = Rewrites("jax-head", head, head_inputs)


@cache
def jitted_head(eps, floor):
    import jax
    import jax.numpy as jnp

    def loss_of(weight, x, labels):
        unit = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + eps)
        log_p = jnp.take_along_axis(jax.nn.log_softmax(unit @ weight.T), labels[:, None], 1)
        return -jnp.maximum(log_p, floor).mean()

    return jax.jit(jax.value_and_grad(loss_of))


def jax_head(x, weight, labels, eps=1e-5, floor=-np.inf, x64=True):
    import jax

    with jax.enable_x64(x64 and x.dtype == torch.float64):
        results = jitted_head(eps, floor)(*arrays(weight, x, labels))
    return tuple(torch.tensor(np.asarray(result), dtype=x.dtype) for result in results)


@HEAD.correct(slow=True)
@upcast
def port(x, weight, labels):
    return jax_head(x, weight, labels)


@HEAD.faulty(slow=True)
@upcast
def flax_eps(x, weight, labels):
    return jax_head(x, weight, labels, eps=1e-6)


@HEAD.faulty(BFLOAT16, slow=True)
@upcast
def probabilities_clipped(x, weight, labels):
    """Keras clips probabilities at 1e-7, and a clipped row has no gradient."""
    return jax_head(x, weight, labels, floor=float(np.log(1e-7)))


@HEAD.faulty(FLOAT64, slow=True)
def x64_off(x, weight, labels):
    return jax_head(x, weight, labels, x64=False)
