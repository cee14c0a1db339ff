"""A 1,200-epoch run with its scores at every epoch, beside JAX `scan` on one core; and the reproduction."""

import os
import time
from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.measure import Row, Timing, command, timed
from gateclock.engines.quasiregular.backprop import backprop
from gateclock.quasiregular import EPOCHS, Experiment, Problem

ONE_RUN = f"""
from gateclock.engines.quasiregular.backprop import backprop
from gateclock.quasiregular import Experiment
backprop(Experiment().problem(), {EPOCHS})
"""


def jax_scan(problem: Problem, precision: str, steps: int) -> Timing:
    """optax's Adam under `jit` and `scan`, scoring every held-out point. Scaled from `steps` epochs."""
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", precision == "float64")
    adam = optax.adam(problem.eta)

    def network(layers, x):
        w1, b1, w2, b2, w3, b3 = layers
        return jnp.tanh(jnp.tanh(x[:, None] * w1[0] + b1) @ w2 + b2) @ w3[:, 0] + b3

    @jax.jit
    def train(layers, x, y, x_h, y_h, f_h, exceptional, interior):
        def epoch(carry, _):
            layers, state = carry
            risk, grad = jax.value_and_grad(lambda w: jnp.mean((network(w, x) - y) ** 2))(layers)
            output = network(layers, x_h)
            squares = (output - y_h) ** 2
            scores = squares.mean(where=~exceptional), squares.mean(where=exceptional)
            update, state = adam.update(grad, state)
            carry = optax.apply_updates(layers, update), state
            return carry, (risk, *scores, (output - f_h).mean(where=interior))

        return jax.lax.scan(epoch, (layers, adam.init(layers)), length=steps)

    data = problem.x_train, problem.y_train, problem.x_heldout, problem.y_heldout, problem.f_heldout
    arguments = (
        [jnp.asarray(array.T) for array in problem.start.weights],
        *map(jnp.asarray, (*data, problem.exceptional, problem.interior)),
    )
    start = time.perf_counter()
    compiled = train.lower(*arguments).compile()
    compiling = time.perf_counter() - start
    seconds = timed(lambda: jax.block_until_ready(compiled(*arguments)), 2).seconds * EPOCHS / steps
    return Timing(seconds, compiling + seconds)


def rows() -> Iterator[Row]:
    yield Row("quasiregular run, new process", f"{EPOCHS:,} epochs", command("-c", ONE_RUN, cold=True))
    whole = command("-m", "gateclock", "reproduce", "quasiregular", "--seeds", 1)
    yield Row("reproduce quasiregular", "15 runs", whole, note="all cores; figures included")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX sizes its thread pool
    sizes = (
        (Experiment(), ("float64", "float32"), 200, 2),
        (Experiment(regularity="f1", n=100, h=777, widths=(50, 70)), ("float64",), EPOCHS, 2),
        (Experiment(n=2560, h=20_000), ("float64",), 20, 0),
    )
    with threadpool_limits(1):
        for experiment, precisions, peer_steps, repeats in sizes:
            problem = experiment.problem()
            for precision in precisions:
                yield Row(
                    f"quasiregular run, {precision}",
                    "n = {:,}, {:,} scored, {} x {} units".format(problem.n, problem.h, *problem.widths),
                    timed(partial(backprop, problem, EPOCHS, precision=precision), repeats),
                    "JAX jit + scan",
                    jax_scan(problem, precision, peer_steps),
                    "one core"
                    + (f"; the peer is scaled from {peer_steps} epochs" if peer_steps < EPOCHS else ""),
                )
