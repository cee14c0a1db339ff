"""The modal recurrence, written once for one cell and for many.

In mode k the rule path is sigma q, the memory path is a, and the target is y; with d = sigma q - a,

    e = a - y + g d                        train risk = sum of e^2
    q <- (1 - eta lambda_q) q - eta g sigma e
    a <- (1 - eta lambda_m) a - eta mu (1 - g) e
    z <- (1 - eta lambda_z) z - eta p beta g (1 - s) (sum of d (a - y) + g sum of d^2)

The last two sums do not wait for g, so a step's sigmoid overlaps with the previous step's modes.
Arrays hold a row for each mode and a column for each cell. A tile of lanes is `depth` rows of all the
`cells`, so one cell is vectorised across its modes and many across the cells, with the same bits.
"""

import numpy as np

from gateclock.models.arrays import Array
from gateclock.models.jit import kernel
from gateclock.models.lanes import (
    FLUSH_SUBNORMALS,
    Lanes,
    Width,
    as_exponent,
    at_least,
    at_most,
    count,
    fma,
    folded,
    full,
    load,
    repeated,
    store,
    store_apart,
    swap_flushing,
    width,
)

SIGMA, TARGET, RULE, MEMORY = range(4)  # the planes of `modes`
Z, BETA, KEEP_Q, KEEP_M, KEEP_Z, RATE_Q, RATE_M, RATE_Z = range(8)  # the rows of `scalars`
TRAIN, HELDOUT, GATE = range(3)  # the planes of `curves`
STRIP = 24  # states scored at once: two rows of misses for these fill twelve 256-bit registers
BLOCK = 4 * STRIP  # states kept between scorings, few enough to stay in the first-level cache
_STRIP = width(STRIP)

_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has 32 bits, so k times it is exact
_ROUNDER = 1.5 * 2.0**52 + 1023  # added to x, it leaves round(x) + 1023 in the lowest bits


@kernel
def advance(
    modes: Array,
    scalars: Array,
    scorer: Array,
    p: int,
    curves: Array,
    first: int,
    last: int,
    cells: Width,
    depth: Width,
) -> None:
    """Fill rows `first` to `last - 1` of the curves, with an update after each.

    The curves need STRIP spare entries past the last row.
    """
    size = count(cells)
    history = np.zeros((modes.shape[1], BLOCK + 4))
    flushing = swap_flushing(FLUSH_SUBNORMALS)
    for start in range(first * size, last * size, BLOCK):
        states = min(BLOCK, last * size - start)
        _train(modes, scalars, p, history, curves, start, states, cells, depth)
        _score(scorer, history, curves, start, states)
    swap_flushing(flushing)


@kernel(inline="always")
def _train(
    modes: Array,
    scalars: Array,
    p: int,
    history: Array,
    curves: Array,
    start: int,
    states: int,
    cells: Width,
    depth: Width,
) -> None:
    size = count(cells)
    z, beta = load(scalars, Z * size, cells), load(scalars, BETA * size, cells)
    keep_q, keep_m = load(scalars, KEEP_Q * size, cells), load(scalars, KEEP_M * size, cells)
    rate_q, rate_m = load(scalars, RATE_Q * size, cells), load(scalars, RATE_M * size, cells)
    keep_z, rate_z = load(scalars, KEEP_Z * size, cells), load(scalars, RATE_Z * size, cells)
    zero = repeated(full(0.0, cells), depth)
    plane, curve, stride = modes.shape[1] * size, curves.shape[1], history.shape[1]

    cross = square = zero
    for at in range(0, plane, count(zero)):
        sigma, y = load(modes, SIGMA * plane + at, zero), load(modes, TARGET * plane + at, zero)
        q, a = load(modes, RULE * plane + at, zero), load(modes, MEMORY * plane + at, zero)
        cross, square = _gate_sums(sigma, y, q, a, cross, square)
    next_g, next_s = _gate(z, beta, p)

    for state in range(0, states, size):
        g, s = next_g, next_s
        pull = fma(g, folded(square, cells), folded(cross, cells))
        z = fma(fma(rate_z, s, -rate_z) * g, pull, keep_z * z)
        next_g, next_s = _gate(z, beta, p)

        step_q, step_m = -rate_q * g, fma(rate_m, g, -rate_m)
        risk = cross = square = zero
        kept = state
        for at in range(0, plane, count(zero)):
            sigma, y = load(modes, SIGMA * plane + at, zero), load(modes, TARGET * plane + at, zero)
            q, a = load(modes, RULE * plane + at, zero), load(modes, MEMORY * plane + at, zero)
            store_apart(history, kept, stride, g * q, cells)
            kept += count(depth) * stride
            e = fma(g, fma(sigma, q, -a), a - y)
            risk = fma(e, e, risk)
            q, a = fma(step_q, sigma * e, keep_q * q), fma(step_m, e, keep_m * a)
            store(modes, RULE * plane + at, q)
            store(modes, MEMORY * plane + at, a)
            cross, square = _gate_sums(sigma, y, q, a, cross, square)
        store(curves, TRAIN * curve + start + state, folded(risk, cells))
        store(curves, GATE * curve + start + state, g)
    store(scalars, Z * size, z)


@kernel(inline="always")
def _gate_sums(
    sigma: Lanes, y: Lanes, q: Lanes, a: Lanes, cross: Lanes, square: Lanes
) -> tuple[Lanes, Lanes]:
    d = fma(sigma, q, -a)
    return fma(d, a - y, cross), fma(d, d, square)


@kernel(inline="always")
def _gate(z: Lanes, beta: Lanes, p: int) -> tuple[Lanes, Lanes]:
    s = sigmoid(beta * z)
    g = s
    for _ in range(p - 1):
        g = g * s
    return g, s


@kernel(forceinline=True)
def sigmoid(x: Lanes) -> Lanes:
    """1 / (1 + exp(-x)), to a few units of roundoff relatively, until it underflows.

    With x = k ln 2 + r, exp(r) is its [6/6] Pade approximant (even + odd) / (even - odd), which is off by
    under 2e-19 for |r| <= ln 2 / 2. The sigmoid's own division then serves for both.
    """
    x = at_most(at_least(x, -709.9), 708.0)  # the first gives 2^-k = inf, and so 0
    rounded = fma(x, -_LOG2_E, _ROUNDER)
    minus_k = rounded - _ROUNDER
    r = fma(minus_k, _LN2_LOW, fma(minus_k, _LN2_HIGH, x))
    r2 = r * r
    even = fma(fma(fma(r2, 1 / 665280, 1 / 792), r2, 5 / 44), r2, 1.0)
    odd = fma(fma(r2, 1 / 15840, 1 / 66), r2, 0.5) * r
    rising = even + odd
    return rising / fma(as_exponent(rounded), even - odd, rising)


@kernel(inline="always")
def _score(scorer: Array, history: Array, curves: Array, start: int, states: int) -> None:
    """Held-out risk: the squared length of `scorer` times (g q, 1). The scorer is upper triangular."""
    rules, stride = scorer.shape[1] - 1, history.shape[1]
    for state in range(0, states, STRIP):
        risk = full(0.0, _STRIP)
        for row in range(0, scorer.shape[0], 2):
            upper, lower = full(scorer[row, rules], _STRIP), full(scorer[row + 1, rules], _STRIP)
            for rule in range(row, rules):
                gq = load(history, rule * stride + state, _STRIP)
                upper, lower = fma(scorer[row, rule], gq, upper), fma(scorer[row + 1, rule], gq, lower)
            risk = fma(lower, lower, fma(upper, upper, risk))
        store(curves, HELDOUT * curves.shape[1] + start + state, risk)
