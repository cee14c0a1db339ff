"""Correct engines, which must pass at every seed."""

from functools import partial

import numpy as np

from gateclock import declare

from .edits import FLOAT32, Edit, declaring, first, gate, gradient, last, scores, swap, updated
from .formulations import eigen, gram, lanes, singular

COUPLED_DECAY = (
    swap("(1 - eta * lambda_q) * q - eta * dq", "q - eta * (dq + lambda_q * q)")
    + swap("(1 - eta * lambda_m) * m - eta * dm", "m - eta * (dm + lambda_m * m)")
    + swap("(1 - eta * lambda_z) * z - eta * dz", "z - eta * (dz + lambda_z * z)")
)
LOG_SIGMOID = (
    gate("log_s = -np.logaddexp(0, -beta * z)", "g = np.exp(p * log_s)")
    + swap("g * (1 - s)", "g * sigmoid(-beta * z)")
    + swap("(1 - g) * b * r", "-np.expm1(p * log_s) * b * r")
)
# Summed one term at a time from the far end, the least accurate order in common use.
BACKWARD_SUMS = (
    swap("r @ r / n", "np.cumsum((r * r / n)[::-1])[-1]")
    + swap("r_h @ r_h / h", "np.cumsum((r_h * r_h)[::-1])[-1] / h")
    + swap("(phi.T @ r)", "np.cumsum(phi[::-1] * r[::-1, None], axis=0)[-1]")
    + swap("((rule - memory) @ r)", "(np.cumsum(rule * r)[-1] - np.cumsum(memory * r)[-1])")
)
FLUSH_TO_ZERO = (
    swap("sigmoid(beta * z)", "flush(1 / (1 + np.exp(-beta * z)))")
    + first("def flush(x): return x * (abs(x) >= np.finfo(x.dtype).tiny)")
    + gate("g = flush(g)")
    + updated("q, m, z = flush(q), flush(m), flush(z)")
    + last("train_risk, heldout_risk = flush(train_risk), flush(heldout_risk)")
)
# As on a GPU, where atomic adds land in any order.
NOISE = first(
    "order = random.permutation(n)",
    "phi, y, m = phi[order], y[order], m[order]",
    "jitter = 1 + random.integers(-1, 2, (steps + 1, 2)) * 2.0**-52",
) + (gradient("dq, dz = dq * jitter[t, 0], dz * jitter[t, 1]") + last("m = m[np.argsort(order)]"))
# The state is held as B m and beta z, and the mixture is one fused interpolation.
RESCALED = (
    first("m, z = b * m, beta * z")
    + swap("sigmoid(beta * z)", "sigmoid(z)")
    + swap("memory = b * m", "memory = m")
    + swap("(1 - g) * memory + g * rule", "memory + g * (rule - memory)")
    + swap("p * beta * g * (1 - s)", "p * beta**2 * s ** (p - 1) * (s - s * s)")
    + swap("(1 - g) * b * r / n", "mu * (r - g * r)")
    + last("m, z = m / b, z * (1 / beta)")
)
LONG_DOUBLE = first(
    "phi, y, phi_h, y_h, q, m, z = map(np.longdouble, (phi, y, phi_h, y_h, q, m, z))",
    "eta, b = np.longdouble(eta), np.sqrt(np.longdouble(mu) * n)",
)
STOPS_ONCE_NONFINITE = scores(
    "if not np.isfinite(train_risk[t]):",
    "    train_risk[t:] = heldout_risk[t:] = z = np.nan; q, m = q * z, m * z; break",
)
DECLINES = first("if problem.theta is None: raise Unsupported('the target must be in span')")


def declared(engine, **claims):
    return lambda: declare(**claims)(partial(engine))


CORRECT = {
    "plain_trainer": Edit(),
    "coupled_decay_and_log_sigmoid": COUPLED_DECAY + LOG_SIGMOID + declaring(deterministic=True),
    "backward_sums": BACKWARD_SUMS,
    "flush_to_zero_and_stop_once_nonfinite": FLUSH_TO_ZERO + STOPS_ONCE_NONFINITE,
    "last_bit_noise": NOISE,
    "rescaled_state": RESCALED,
    "long_double": LONG_DOUBLE,
    "in_span_by_unsupported": DECLINES,
    "gram_matrix": declared(gram),
    "singular_vectors": declared(singular),
    "eigenbasis_in_span_by_declaration": declared(eigen, excludes="out-of-span"),
    "batch_with_ablations": declared(
        lambda problem, steps: lanes([problem], steps)[0], batch=lanes, supports=("decay-only", "frozen")
    ),
    "float32_flush_to_zero": FLOAT32 + FLUSH_TO_ZERO,
    "float32_log_sigmoid_backward_sums": FLOAT32 + COUPLED_DECAY + LOG_SIGMOID + BACKWARD_SUMS,
    "float32_gram_matrix": declared(partial(gram, dtype=np.float32), precision="float32"),
}
