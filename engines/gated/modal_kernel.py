"""The modal recurrence, written once for one cell and for many.

In each mode the rule path is sigma q, the memory path is a, and the target is y. With d = sigma q - a,

    e = a - y + g d                        train risk = sum of e^2
    q <- (1 - eta lambda_q) q - eta g sigma e
    a <- (1 - eta lambda_m) a - eta mu (1 - g) e
    z <- (1 - eta lambda_z) z - eta p beta g (1 - s) (sum of d e)

The four lanes of an update hold four modes of one cell, or one mode of four cells. Either way a sum over
modes is taken as four interleaved parts, added in order, so a cell has the same bits alone as in a sweep.
"""

from typing import NamedTuple

from gateclock.support.arrays import Array
from gateclock.support.jit import kernel
from gateclock.support.lanes import (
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
    store,
    store_apart,
    swap_flushing,
    width,
)

PARTS = 4
STRIP = 16  # states scored at once: two rows of misses for these fill eight 256-bit registers
SIGMA, TARGET = range(2)
RULE, MEMORY = range(2)
# KEEP is 1 - eta lambda; RATE is -eta times 1, mu or p beta. G and STEP_Z pass from gate to update.
Z, BETA, KEEP_Q, KEEP_M, KEEP_Z, RATE_Q, RATE_M, RATE_Z, G, STEP_Z = SCALARS = range(10)
TRAIN, HELDOUT, GATE = range(3)
_ONE, _PARTS, _STRIP = width(1), width(PARTS), width(STRIP)


class Cells(NamedTuple):
    """What the kernel reads and writes."""

    task: Array  # (SIGMA or TARGET, mode)
    scorer: Array  # upper triangular, with an even number of rows: held-out risk is |scorer (g q, 1)|^2
    state: Array  # (RULE or MEMORY, mode, cell)
    scalars: Array  # (one of SCALARS, cell)
    history: Array  # (mode, state): g q of the states that wait to be scored
    p: int


class Shape(NamedTuple):
    """How the cells lie in lanes. Each shape is compiled apart, with its widths as constants."""

    cells: Width
    gates: Width  # cells whose gates are found at once
    across: Width  # cells updated at once
    down: Width  # modes updated at once
    modes: int | Width


@kernel(_nrt=False)
def advance(cells: Cells, shape: Shape, curves: Array, first: int, last: int) -> None:
    """Record steps `first` to `last - 1` in `curves`, with an update after each.

    The curves are TRAIN, HELDOUT and, for a single cell, GATE. Each is flat, by step and then by cell, and
    needs STRIP spare entries at its end, since held-out risk is written in whole strips.
    """
    size = count(shape.cells)
    block, plane = max(STRIP, size), curves.shape[1]
    flushing = swap_flushing(FLUSH_SUBNORMALS)
    for start in range(first * size, last * size, block):
        for state in range(0, min(block, last * size - start), size):
            _open_gates(cells, shape)
            _update(cells, shape, state, block, curves, start + state)
        _score(cells, shape, block, curves, HELDOUT * plane + start)
    swap_flushing(flushing)


@kernel(inline="always")
def _open_gates(cells: Cells, shape: Shape) -> None:
    scalars, size, lanes = cells.scalars, count(shape.cells), shape.gates
    for cell in range(0, size, count(lanes)):
        s = sigmoid(load(scalars, BETA * size + cell, lanes) * load(scalars, Z * size + cell, lanes))
        g = s
        for _ in range(cells.p - 1):
            g = g * s
        rate_z = load(scalars, RATE_Z * size + cell, lanes)
        store(scalars, G * size + cell, g)
        store(scalars, STEP_Z * size + cell, (1.0 - s) * rate_z * g)


@kernel(inline="always")
def _update(cells: Cells, shape: Shape, kept: int, stride: int, curves: Array, at: int) -> None:
    """One step of every cell. Its g q goes to the history from `kept` on, and its train risk to `at`."""
    scalars, size, modes, lanes = cells.scalars, count(shape.cells), count(shape.modes), shape.across
    for cell in range(0, size, count(lanes)):
        g, rate_m = load(scalars, G * size + cell, lanes), load(scalars, RATE_M * size + cell, lanes)
        keep_q, keep_m = (
            load(scalars, KEEP_Q * size + cell, lanes),
            load(scalars, KEEP_M * size + cell, lanes),
        )
        step_q, step_m = load(scalars, RATE_Q * size + cell, lanes) * g, fma(-rate_m, g, rate_m)
        step_z = load(scalars, STEP_Z * size + cell, lanes)
        decayed_z = load(scalars, KEEP_Z * size + cell, lanes) * load(scalars, Z * size + cell, lanes)
        # A sum starts from -0, which the compiler may drop: adding +0 would change a -0.
        risk = pull = full(-0.0, lanes)
        for part in range(0, min(PARTS, modes), count(shape.down)):
            risk_part = pull_part = full(-0.0, _PARTS)
            for mode in range(part, modes, PARTS):
                sigma = load(cells.task, SIGMA * modes + mode, shape.down)
                y = load(cells.task, TARGET * modes + mode, shape.down)
                q_at, a_at = (RULE * modes + mode) * size + cell, (MEMORY * modes + mode) * size + cell
                q, a = load(cells.state, q_at, _PARTS), load(cells.state, a_at, _PARTS)
                store_apart(cells.history, kept + mode * stride + cell, stride, g * q, lanes)
                d = fma(sigma, q, -a)
                e = fma(g, d, a - y)
                risk_part, pull_part = fma(e, e, risk_part), fma(d, e, pull_part)
                store(cells.state, q_at, fma(step_q, sigma * e, keep_q * q))
                store(cells.state, a_at, fma(step_m, e, keep_m * a))
            risk, pull = risk + folded(risk_part, lanes), pull + folded(pull_part, lanes)
        store(curves, at + cell, risk)
        if size == 1:
            store(curves, GATE * curves.shape[1] + at, g)
        store(scalars, Z * size + cell, fma(step_z, pull, decayed_z))


@kernel(inline="always")
def _score(cells: Cells, shape: Shape, states: int, curves: Array, at: int) -> None:
    """The held-out risks of the states in the history."""
    scorer = cells.scorer
    rules = 1 if count(shape.modes) == 1 else scorer.shape[1] - 1
    pairs = 1 if count(shape.modes) == 1 else len(scorer) // 2
    for state in range(0, states, STRIP):
        risk = full(-0.0, _STRIP)
        for pair in range(pairs):
            upper_at, lower_at = 2 * pair * (rules + 1), (2 * pair + 1) * (rules + 1)
            upper = full(load(scorer, upper_at + rules, _ONE), _STRIP)
            lower = full(load(scorer, lower_at + rules, _ONE), _STRIP)
            for rule in range(2 * pair, rules):
                gq = load(cells.history, rule * states + state, _STRIP)
                upper = fma(load(scorer, upper_at + rule, _ONE), gq, upper)
                lower = fma(load(scorer, lower_at + rule, _ONE), gq, lower)
            risk = fma(lower, lower, fma(upper, upper, risk))
        store(curves, at + state, risk)


_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has 32 bits, so k times it is exact
_ROUNDER = 1.5 * 2.0**52 + 1023  # added to x, it leaves round(x) + 1023 in the lowest bits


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
