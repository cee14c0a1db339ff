"""Other people's optimisers, behind the adapter."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

from gateclock.quasiregular import State, Trace


def network(w, x):
    w1, b1, w2, b2, w3, b3 = w
    return (jnp.tanh(jnp.tanh(x[:, None] @ w1.T + b1) @ w2.T + b2) @ w3.T + b3)[:, 0]


@partial(jax.jit, static_argnames="optimiser")
def one_epoch(optimiser, settings, weights, state, x, y, x_h, y_h, f_h, exceptional, interior):
    risk, gradient = jax.value_and_grad(lambda w: jnp.mean((network(w, x) - y) ** 2))(weights)
    output = network(weights, x_h)
    squares = (output - y_h) ** 2
    risks = risk, squares.mean(where=~exceptional), squares.mean(where=exceptional)
    updates, state = optimiser(*settings).update(gradient, state, weights)
    return (
        jnp.stack([*risks, (output - f_h).mean(where=interior)]),
        optax.apply_updates(weights, updates),
        state,
    )


def optax_engine(optimiser, *, x64=True):
    def train(p, steps):
        with jax.enable_x64(x64):
            settings, weights = (p.eta, p.beta1, p.beta2, p.epsilon), p.start.weights
            adam, *rest = optimiser(*settings).init(weights)
            state = adam._replace(count=jnp.int32(p.start.count), mu=p.start.m, nu=p.start.v), *rest
            data = p.x_train, p.y_train, p.x_heldout, p.y_heldout, p.f_heldout, p.exceptional, p.interior
            after, rows = jax.device_put((weights, state)), []
            for _ in range(steps + 1):
                weights, state = after
                row, *after = one_epoch(optimiser, settings, weights, state, *data)
                rows.append(row)
            train, regular, exceptional, offset = zip(*jax.device_get(rows), strict=True)
        final = State(weights=weights, m=state[0].mu, v=state[0].nu, count=state[0].count)
        return Trace(
            train_risk=train, regular_risk=regular, exceptional_risk=exceptional, offset=offset, final=final
        )

    return train
