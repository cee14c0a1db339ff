"""A regression net and its training steps, ported to JAX and optax. JAX is imported on the first call."""

from functools import cache

import torch
import torch.nn.functional as F

from ..entry import FLOAT32, FLOAT64, Rewrites, normal

STEPS = 3


def inputs(dtype, n=12, d=6, hidden=8):
    weights = {
        "w1": normal(dtype, hidden, d, std=0.4),
        "b1": normal(dtype, hidden, std=0.1),
        "w2": normal(dtype, 2, hidden, std=0.4),
    }
    return weights, normal(dtype, n, d), normal(dtype, n, 2)


def train(weights, x, y, optimizer_for):
    weights = {name: w.detach().clone().requires_grad_() for name, w in weights.items()}
    optimizer, losses = optimizer_for(weights.values()), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = F.mse_loss(F.linear(F.gelu(F.linear(x, weights["w1"], weights["b1"])), weights["w2"]), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses), {name: w.detach() for name, w in weights.items()}


def adamw_steps(weights, x, y):
    return train(weights, x, y, lambda params: torch.optim.AdamW(params, lr=1e-2, weight_decay=0.01))


def momentum_steps(weights, x, y):
    return train(weights, x, y, lambda params: torch.optim.SGD(params, lr=0.05, momentum=0.9))


@cache
def jitted_steps(optimizer_name, approximate, **settings):
    import jax
    import optax

    optimizer = getattr(optax, optimizer_name)(**settings)

    def loss_of(w, x, y):
        hidden = jax.nn.gelu(x @ w["w1"].T + w["b1"], approximate=approximate)
        return ((hidden @ w["w2"].T - y) ** 2).mean()

    def steps(weights, x, y):
        def step(carry, _):
            weights, state = carry
            loss, grads = jax.value_and_grad(loss_of)(weights, x, y)
            updates, state = optimizer.update(grads, state, weights)
            return (optax.apply_updates(weights, updates), state), loss

        (weights, _), losses = jax.lax.scan(step, (weights, optimizer.init(weights)), length=STEPS)
        return losses, weights

    return jax.jit(steps)


def port(arguments, optimizer_name, approximate=False, x64=True, **settings):
    import jax

    arrays = jax.tree.map(lambda t: t.detach().numpy(), arguments)
    with jax.enable_x64(x64 and arguments[1].dtype == torch.float64):
        return jitted_steps(optimizer_name, approximate, **settings)(*arrays)


ADAMW = Rewrites("jax-adamw", adamw_steps, inputs)
MOMENTUM = Rewrites("jax-momentum", momentum_steps, inputs)


@ADAMW.correct(FLOAT32 + FLOAT64, slow=True)
def optax_adamw(weights, x, y):
    return port((weights, x, y), "adamw", learning_rate=1e-2, weight_decay=0.01)


@ADAMW.faulty(FLOAT32, slow=True)
def default_decay(weights, x, y):
    """The default decay is 1e-4 in optax, and 1e-2 in torch."""
    return port((weights, x, y), "adamw", learning_rate=1e-2)


@MOMENTUM.correct(FLOAT32 + FLOAT64, slow=True)
def optax_sgd(weights, x, y):
    return port((weights, x, y), "sgd", learning_rate=0.05, momentum=0.9)


@MOMENTUM.faulty(FLOAT32, slow=True)
def default_gelu(weights, x, y):
    """JAX's GELU is the tanh approximation unless it is told otherwise."""
    return port((weights, x, y), "sgd", approximate=True, learning_rate=0.05, momentum=0.9)


@MOMENTUM.faulty(FLOAT64, slow=True)
def without_x64(weights, x, y):
    return port((weights, x, y), "sgd", x64=False, learning_rate=0.05, momentum=0.9)
