"""The gated model in JAX, under `jit` and `scan`.

gateclock check examples/jax_engine.py:train
"""

from functools import partial

import jax
import jax.numpy as jnp

from gateclock import Problem, State, Trace

jax.config.update("jax_enable_x64", True)  # without this, JAX silently computes in float32

Arrays = dict[str, jax.Array]
Risks = tuple[jax.Array, jax.Array]
FIELDS = ("phi_train", "y_train", "phi_heldout", "y_heldout", "p", "beta", "mu", "eta")
FIELDS += ("lambda_q", "lambda_m", "lambda_z")


def objective(state: Arrays, given: Arrays) -> tuple[jax.Array, Risks]:
    """J, with both risks beside it."""
    q, m, z = state["q"], state["m"], state["z"]
    g = jax.nn.sigmoid(given["beta"] * z) ** given["p"]
    memory = jnp.sqrt(given["mu"] * len(m)) * m
    risk = jnp.mean(((1 - g) * memory + g * (given["phi_train"] @ q) - given["y_train"]) ** 2)
    heldout_risk = jnp.mean((g * (given["phi_heldout"] @ q) - given["y_heldout"]) ** 2)
    penalty = given["lambda_q"] * (q @ q) + given["lambda_m"] * (m @ m) + given["lambda_z"] * z**2
    return (risk + penalty) / 2, (risk, heldout_risk)


# Hyperparameters are arguments, not constants, so only a new shape or step count compiles again.
@partial(jax.jit, static_argnames="steps")
def descend(start: Arrays, given: Arrays, steps: int) -> tuple[Arrays, Risks]:
    def step(state: Arrays, t: jax.Array) -> tuple[Arrays, Risks]:
        gradient, risks = jax.grad(objective, has_aux=True)(state, given)
        # The last pass only scores the final state.
        return jax.tree.map(
            lambda x, dx: jnp.where(t < steps, x - given["eta"] * dx, x), state, gradient
        ), risks

    return jax.lax.scan(step, start, jnp.arange(steps + 1))


def train(problem: Problem, steps: int) -> Trace:
    given = {name: getattr(problem, name) for name in FIELDS}
    final, (train_risk, heldout_risk) = descend(vars(problem.start), given, steps)
    return Trace(train_risk=train_risk, heldout_risk=heldout_risk, final=State(**final))
