"""Engines that declare something untrue: a precision, an ablation, determinism or a batch."""

from dataclasses import replace

import numpy as np

from .edits import ABLATIONS, FLOAT32, declaring, first, gradient, swap
from .plain import train

DECLARATIONS = {
    "float32_is_really_tf32": FLOAT32
    + swap("rule = phi @ q", "rule = keep_bits(phi, 11) @ keep_bits(q, 11)"),
    "float32_with_bfloat16_gradient": FLOAT32 + gradient("dq = keep_bits(dq, 8)"),
    "float32_with_z_gradient_off_by_1e_3": FLOAT32 + gradient("dz *= 1.001"),
    "float32_with_lambda_q_ignored": FLOAT32 + first("lambda_q = 0"),
    "float32_with_sigmoid_through_tanh": FLOAT32
    + swap("sigmoid(beta * z)", "(1 + np.tanh(beta * z / 2)) / 2"),
    "ablations_claimed_and_ignored": ABLATIONS,
    "frozen_gate_still_decays": ABLATIONS + gradient("if problem.gate != 'learned': dz = 0"),
    "decay_only_gate_is_frozen": ABLATIONS + gradient("if problem.gate != 'learned': dz = lambda_z = 0"),
    "deterministic_with_last_bit_noise": declaring(deterministic=True)
    + gradient("dm = np.nextafter(dm, random.choice([-np.inf, np.inf]))"),
    "in_span_only_and_wrong_there": declaring(excludes="out-of-span") + gradient("dm *= 1 + 1e-9"),
}


def each(problems, steps):
    return [train(problem, steps) for problem in problems]


def sharing(name):
    """A batch that reads one field from its first cell alone."""

    def batch(problems, steps):
        return each([replace(problem, **{name: getattr(problems[0], name)}) for problem in problems], steps)

    return batch


def sorted_by_power(problems, steps):
    return each(sorted(problems, key=lambda problem: problem.p), steps)


def remainder_of_4_lanes_repeated(problems, steps):
    whole = len(problems) // 4 * 4 or len(problems)
    return each([problems[min(i, whole - 1)] for i in range(len(problems))], steps)


def lanes_wrap_after_16(problems, steps):
    return each([problems[i % 16] for i in range(len(problems))], steps)


def neighbour_leaks_faintly(problems, steps):
    etas = np.roll([problem.eta for problem in problems], 1)
    mixed = [replace(p, eta=p.eta + 1e-9 * (eta - p.eta)) for p, eta in zip(problems, etas, strict=True)]
    return each(mixed, steps)


def divergence_spreads(problems, steps):
    traces = each(problems, steps)
    with np.errstate(all="ignore"):
        masked = sum(0 * trace.train_risk for trace in traces)
    return [replace(trace, train_risk=trace.train_risk + masked) for trace in traces]


def loss_averaged_over_cells(problems, steps):
    return each([replace(problem, eta=problem.eta / len(problems)) for problem in problems], steps)


BATCHES = {f"batch_shares_{name}": sharing(name) for name in ("p", "lambda_q", "phi_heldout", "start")} | {
    f"batch_{batch.__name__}": batch
    for batch in (
        sorted_by_power,
        remainder_of_4_lanes_repeated,
        lanes_wrap_after_16,
        neighbour_leaks_faintly,
        divergence_spreads,
        loss_averaged_over_cells,
    )
}

FAULTS = DECLARATIONS | {name: declaring(batch=batch) for name, batch in BATCHES.items()}
