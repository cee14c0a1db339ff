"""The peer of `modal` and of sweeps: the reduced recurrence in JAX, with both risks at every step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.measure import Timing, timed
from gateclock.models.gated.problem import Problem

jax.config.update("jax_enable_x64", True)


def risks_by_scan(
    problem: Problem, steps: int, block: int | None = None, unroll: int = 1
) -> Callable[[Any, Any], Any]:
    """A function from (beta, lambda_m) to both curves, to be given to `jit` and `vmap`.

    With `block`, it keeps only the extremes of each block of steps, which is less than an endpoint needs.
    """
    gram = jnp.asarray(problem.phi_train.T @ problem.phi_train / problem.n)
    heldout_gram = jnp.asarray(problem.phi_heldout.T @ problem.phi_heldout / problem.h)
    theta, p, eta, mu = jnp.asarray(problem.theta), problem.p, problem.eta, problem.mu

    def run(beta: Any, lambda_m: Any) -> Any:
        def step(state: Any, _: None) -> Any:
            q, a, z = state
            s = jax.nn.sigmoid(beta * z)
            g = s**p
            e, miss = (1 - g) * a + g * q - theta, g * q - theta
            gram_e = e @ gram
            return (
                (1 - eta * problem.lambda_q) * q - eta * g * gram_e,
                (1 - eta * lambda_m) * a - eta * mu * (1 - g) * e,
                z - eta * (p * beta * g * (1 - s) * ((q - a) * gram_e).sum() + problem.lambda_z * z),
            ), ((e * gram_e).sum(), (miss * (miss @ heldout_gram)).sum())

        def extremes(state: Any, _: None) -> Any:
            state, curves = jax.lax.scan(step, state, length=block, unroll=unroll)
            return state, [(curve.min(), curve.max()) for curve in curves]

        start = jnp.asarray(problem.start.q), jnp.zeros(problem.k), jnp.float64(problem.start.z)
        if block:
            return jax.lax.scan(extremes, start, length=steps // block)[1]
        return jax.lax.scan(step, start, length=steps + 1, unroll=unroll)[1]

    return run


def timed_scaled(call: Callable[[], Any], factor: float) -> Timing:
    """The time of a call `factor` times as long. The compilation in its first time is not scaled."""
    short = timed(lambda: jax.block_until_ready(call()))
    return Timing(short.seconds * factor, short.first_seconds + short.seconds * (factor - 1))
