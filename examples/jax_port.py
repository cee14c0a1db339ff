"""A training step ported from torch to JAX and optax: one port is right, and one is wrong.

gateclock check examples/jax_port.py:ported \
    --reference examples/jax_port.py:original --inputs examples/jax_port.py:inputs
"""

from functools import partial

import jax
import optax
import torch
import torch.nn.functional as F

OPTIMIZER = optax.sgd(learning_rate=0.1)


def inputs(n=16):
    weights = {"hidden": torch.randn(12, 6) / 3, "out": torch.randn(1, 12) / 3}
    return weights, torch.randn(n, 6), torch.randn(n, 1)


def original(weights, x, y):
    weights = {name: weight.clone().requires_grad_() for name, weight in weights.items()}
    loss = F.mse_loss(F.gelu(x @ weights["hidden"].T) @ weights["out"].T, y)
    loss.backward()
    torch.optim.SGD(weights.values(), lr=0.1).step()
    return weights, loss


@partial(jax.jit, static_argnames="approximate")
def step(weights, x, y, approximate):
    def loss_of(weights):
        hidden = jax.nn.gelu(x @ weights["hidden"].T, approximate=approximate)
        return ((hidden @ weights["out"].T - y) ** 2).mean()

    loss, gradients = jax.value_and_grad(loss_of)(weights)
    updates, _ = OPTIMIZER.update(gradients, OPTIMIZER.init(weights))
    return optax.apply_updates(weights, updates), loss


def ported(*arguments):
    return step(*jax.tree.map(torch.Tensor.numpy, arguments), approximate=False)


def ported_default_gelu(*arguments):
    """Wrong: JAX's GELU is the tanh approximation by default, and torch's is not."""
    return step(*jax.tree.map(torch.Tensor.numpy, arguments), approximate=True)
