"""Faults in the formulas and their precision."""

from .edits import SINGLE, before, first, gate, gradient, last, scores, swap, updated

NUDGE = "(1 + 1e-11) * "
TERMS = {
    "q_decay": "eta * lambda_q",
    "m_decay": "eta * lambda_m",
    "z_decay": "eta * lambda_z",
    "q_gradient": "eta * dq",
    "m_gradient": "eta * dm",
    "z_gradient": "eta * dz",
    "logit": "beta * z",
    "gate": "s**p",
    "memory_scale": "(mu * n) ** 0.5",
    "memory_path": "(1 - g) * memory",
    "rule_path": "g * rule",
    "heldout_rule": "g * (phi_h @ q)",
    "train_risk": "r @ r / n",
    "heldout_risk": "r_h @ r_h / h",
}
ONE_TERM_OFF = {f"{name}_off_by_1e_11": swap(term, NUDGE + term) for name, term in TERMS.items()} | {
    "target_off_by_1e_11": swap("rule - y", f"rule - {NUDGE}y"),
    "rule_in_z_gradient_off_by_1e_11": swap("(rule - memory)", f"({NUDGE}rule - memory)"),
    "memory_in_z_gradient_off_by_1e_11": swap("(rule - memory)", f"(rule - {NUDGE}memory)"),
}

DECAY = {
    "q_decay_without_learning_rate": swap("eta * lambda_q", "lambda_q"),
    "z_decay_without_learning_rate": swap("eta * lambda_z", "lambda_z"),
    "m_decay_doubled": swap("eta * lambda_m", "2 * eta * lambda_m"),
    "m_decay_exponential": swap("(1 - eta * lambda_m)", "np.exp(-eta * lambda_m)"),
    "q_decay_after_the_gradient": swap("lambda_q) * q - eta * dq", "lambda_q) * (q - eta * dq)"),
    "decay_factor_clamped_at_zero": swap("(1 - eta * lambda_m)", "max(1 - eta * lambda_m, 0)"),
    "lambda_q_ignored": first("lambda_q = 0"),
    "mu_ignored": swap("(mu * n)", "n"),
    "start_memory_ignored": first("m = 0 * m"),
    "lambda_m_and_lambda_z_swapped": first("lambda_m, lambda_z = lambda_z, lambda_m"),
    "n_and_h_swapped_in_heldout_mean": swap("r_h / h", "r_h / n"),
    "z_skips_decay_at_zero_gradient": swap("eta * lambda_z", "eta * lambda_z * (dz != 0)"),
    "m_skips_decay_at_zero_gradient": swap("eta * lambda_m", "eta * lambda_m * (dm != 0)"),
    "zero_lambda_m_means_default": first("lambda_m = lambda_m or 0.01"),
    "zero_lambda_z_floored": first("lambda_z = max(lambda_z, 1e-10)"),
    "zero_logit_means_default": first("z = z or -2.0"),
}

GRADIENTS = {
    "data_gradient_doubled": gradient("dq, dm, dz = 2 * dq, 2 * dm, 2 * dz"),
    "z_gradient_summed": gradient("dz = n * dz"),
    "z_gradient_sign_as_printed": swap("(rule - memory)", "(memory - rule)"),
    "train_risk_halved": swap("r @ r / n", "r @ r / n / 2"),
    "train_risk_includes_penalty": scores("train_risk[t] += lambda_q * (q @ q)"),
    "heldout_mean_over_h_less_one": swap("r_h / h", "r_h / max(h - 1, 1)"),
    "epsilon_in_the_mean": swap("(phi.T @ r) / n", "(phi.T @ r) / (n + 1e-9)"),
    "z_sees_new_q_and_m": before(
        "z = (1 - eta", "dz = slope * ((phi @ q - b * m) @ ((1 - g) * b * m + g * (phi @ q) - y)) / n"
    ),
    "z_sees_new_q_and_m_with_old_residual": before(
        "z = (1 - eta", "dz = slope * ((phi @ q - b * m) @ r) / n"
    ),
    "m_sees_new_q": before("m = (1 - eta", "dm = (1 - g) * b * ((1 - g) * memory + g * (phi @ q) - y) / n"),
    "gradients_never_cleared": first("held = 0") + gradient("dq = held = held + dq"),
    "z_gradient_kept_between_calls": gradient("dz += cache.pop(0, 0)", "if t == steps - 1: cache[0] = dz"),
    "residual_broadcast": swap("r @ r / n", "np.mean(((r + y)[:, None] - y) ** 2)"),
    "heldout_broadcast": swap("r_h @ r_h / h", "(r_h + y_h).var() + y_h.var() + r_h.mean() ** 2"),
    "gradient_norm_clipped_at_1e3": gradient("dq = dq / max(1, np.linalg.norm(dq) / 1e3)"),
    "z_gradient_clipped_at_1e6": gradient("dz = np.clip(dz, -1e6, 1e6)"),
    "tiny_q_gradient_dropped": gradient("dq = np.where(abs(dq) < 1e-30, 0, dq)"),
    "tiny_z_gradient_dropped": gradient("dz = dz * (abs(dz) > 1e-14)"),
    "q_held_as_its_offset_from_theta": updated(
        "if problem.theta is not None: q = q - problem.theta + problem.theta"
    ),
    "small_memory_pruned": updated("m = np.where(abs(m) < 1e-20, 0, m)"),
    "risk_floored_at_1e_12": last("train_risk = np.maximum(train_risk, 1e-12)"),
    "small_heldout_risk_zeroed": last("heldout_risk[heldout_risk < 1e-10] = 0"),
}

GATE = {
    "sigmoid_overflows_when_open": swap("sigmoid(beta * z)", "np.exp(beta * z) / (1 + np.exp(beta * z))"),
    "slope_overflows_when_shut": swap("g * (1 - s)", "g * s * np.exp(-beta * z)"),
    "sigmoid_through_tanh": swap("sigmoid(beta * z)", "(1 + np.tanh(beta * z / 2)) / 2"),
    "sigmoid_through_its_complement": swap("sigmoid(beta * z)", "1 - sigmoid(-beta * z)"),
    "logit_clipped_at_60": swap("beta * z", "np.clip(beta * z, -60, 60)"),
    "logit_clipped_at_500": swap("beta * z", "np.clip(beta * z, -500, 500)"),
    "logit_clipped_above_20": swap("beta * z", "min(beta * z, 20)"),
    "softplus_cut_off_at_20": gate("if beta * z < -20: g = np.exp(p * beta * z)"),
    "series_near_zero_logit": gate("if abs(beta * z) < 0.01: s = 0.5 + beta * z / 4; g = s**p"),
    "gate_floored_at_1e_100": gate("g = max(g, 1e-100)"),
    "gate_flushed_below_float32_range": gate("g = g * (g > 1e-38)"),
    "z_clamped_at_50": updated("z = np.clip(z, -50, 50)"),
    "slope_through_g_over_s": swap("g * (1 - s)", "g / s * s * (1 - s)"),
    "slope_through_log_odds": swap("g * (1 - s)", "g * (1 - s) ** 2 / (1 - s)"),
    "slope_of_p_1_for_all_p": swap("g * (1 - s)", "g * (1 - g)"),
    "power_capped_at_3": first("p = min(p, 3)"),
    "power_unrolled_wrongly_at_5": gate("if p == 5: g = s**4"),
    "slope_wrong_at_p_2_only": gradient("if p == 2: dz *= 1 + 1e-8"),
}

PRECISION = {
    "eta_in_float32": first("eta = f32(eta)"),
    "lambda_z_in_float32": first("lambda_z = f32(lambda_z)"),
    "memory_scale_in_float32": first("b = f32(b)"),
    "reciprocal_of_n_in_float32": swap("b * r / n", "b * r * f32(1 / n)"),
    "features_in_float32": first("phi = f32(phi)"),
    "heldout_features_in_float32": first("phi_h = f32(phi_h)"),
    "exp_in_float32": swap("np.exp(-abs(x))", "f32(np.exp(-abs(x)))"),
    "exp_good_to_36_bits": swap("np.exp(-abs(x))", "keep_bits(np.exp(-abs(x)), 36)"),
    "risks_stored_in_float32": last("train_risk, heldout_risk = map(np.float32, (train_risk, heldout_risk))"),
    "final_z_in_float32": last("z = f32(z)"),
    "whole_run_in_float32": SINGLE,
    "products_in_tf32": swap("rule = phi @ q", "rule = keep_bits(phi, 11) @ keep_bits(q, 11)"),
}

FAULTS = ONE_TERM_OFF | DECAY | GRADIENTS | GATE | PRECISION
