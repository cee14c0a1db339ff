"""Engines that declare something untrue: a precision, an ablation, determinism or a batch."""

from dataclasses import replace
from functools import partial

import numpy as np

from .edits import ABLATIONS, FLOAT32, declaring, first, gradient, swap, updated
from .kernel_faults import PROJECTED
from .plain import train


def ablated(mode):
    return first(f"mode = {mode}") + gradient(
        "if mode != 'learned': dz = 0", "if mode == 'frozen': lambda_z = 0"
    )


FALSE_ABLATIONS = {
    "ablations_claimed_and_ignored": ABLATIONS,
    "frozen_gate_still_decays": ABLATIONS + gradient("if problem.gate != 'learned': dz = 0"),
    "decay_only_gate_is_frozen": ABLATIONS + gradient("if problem.gate != 'learned': dz = lambda_z = 0"),
    "frozen_gate_thaws_after_1024_steps": ABLATIONS
    + ablated("problem.gate")
    + updated("if t == 1024: mode, lambda_z = 'learned', problem.lambda_z"),
    "stale_gate_mode_at_one_shape": ABLATIONS + ablated("cache.setdefault(phi.shape, problem.gate)"),
}
DECLARATIONS = {
    "float32_is_really_tf32": FLOAT32
    + swap("rule = phi @ q", "rule = keep_bits(phi, 11) @ keep_bits(q, 11)"),
    "float32_with_bfloat16_gradient": FLOAT32 + gradient("dq = keep_bits(dq, 8)"),
    "float32_with_z_gradient_off_by_1e_3": FLOAT32 + gradient("dz *= 1.001"),
    "float32_with_lambda_q_ignored": FLOAT32 + first("lambda_q = 0"),
    "float32_with_sigmoid_through_tanh": FLOAT32
    + swap("sigmoid(beta * z)", "(1 + np.tanh(beta * z / 2)) / 2"),
    "deterministic_with_last_bit_noise": declaring(deterministic=True)
    + gradient("dm = np.nextafter(dm, random.choice([-np.inf, np.inf]))"),
    "in_span_only_and_wrong_there": declaring(excludes="out-of-span") + gradient("dm *= 1 + 1e-9"),
}


def each(problems, steps, engine=train):
    return [engine(problem, steps) for problem in problems]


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


def lanes_wrap_after_32(problems, steps):
    return each([problems[i % 32] for i in range(len(problems))], steps)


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


def span_judged_by_the_first_cell(problems, steps):
    projecting = first(PROJECTED.format("y"))()
    return each(problems, steps, train if problems[0].theta is None else projecting)


def gate_mode_shared(problems, steps):
    return each([replace(p, gate=problems[0].gate) for p in problems], steps, ablated("problem.gate")())


# A batch is often a second kernel, with faults that the single one lacks.
KERNELS = {
    "sigmoid_through_tanh": swap("sigmoid(beta * z)", "(1 + np.tanh(beta * z / 2)) / 2"),
    "logit_clipped_at_60": swap("beta * z", "np.clip(beta * z, -60, 60)"),
    "rules_past_32_not_updated": gradient("dq[32:] = 0"),
    "rows_past_128_not_updated": gradient("dm[128:] = 0"),
    "slips_each_256th_step": updated("if t % 256 == 255: z = f32(z)"),
    "start_updated_in_place": swap("q = (1 - eta", "q[:] = (1 - eta"),
}
BATCHES = {f"batch_shares_{name}": sharing(name) for name in ("p", "lambda_q", "phi_heldout", "start")} | {
    f"batch_{batch.__name__}": batch
    for batch in (
        sorted_by_power,
        remainder_of_4_lanes_repeated,
        lanes_wrap_after_32,
        neighbour_leaks_faintly,
        divergence_spreads,
        loss_averaged_over_cells,
        span_judged_by_the_first_cell,
    )
}

BATCHES |= {f"batch_{name}": partial(each, engine=edit()) for name, edit in KERNELS.items()}
FALSE_BATCHES = {name: declaring(batch=batch) for name, batch in BATCHES.items()} | {
    "batch_gate_mode_shared": ABLATIONS + ablated("problem.gate") + declaring(batch=gate_mode_shared)
}

FAULTS = DECLARATIONS | FALSE_ABLATIONS | FALSE_BATCHES
