"""Faults that show only at some shapes, on some data, at some steps or on some calls."""

from .edits import before, first, gate, gradient, last, scores, swap, updated

SHAPES = {
    "remainder_of_8_rows_dropped": gradient("w = n // 8 * 8 or n", "dq = g * (phi[:w].T @ r[:w]) / n"),
    "last_of_odd_n_not_updated": gradient("if n % 2 and n > 16: dm[-1] = 0"),
    "last_full_tile_of_64_dropped": scores("if n % 64 == 0: train_risk[t] = r[:-64] @ r[:-64] / n"),
    "one_row_past_128_dropped": gradient("if n % 128 == 1 and n > 1: dm[-1] = 0"),
    "rows_past_256_miss_the_z_gradient": swap("(rule - memory) @ r", "(rule - memory)[:256] @ r[:256]"),
    "rows_past_512_not_updated": gradient("dm[512:] = 0"),
    "mean_of_tile_means": scores(
        "train_risk[t] = np.mean([np.mean(r[i : i + 128] ** 2) for i in range(0, n, 128)])"
    ),
    "padding_counted_in_the_mean": swap("r_h / h", "r_h / (h + -h % 4 * (h > 32))"),
    "remainder_of_4_rules_dropped": gradient("if len(q) > 8: dq[len(q) // 4 * 4 :] = 0"),
    "rules_past_32_not_decayed": first("lambda_q = lambda_q * (np.arange(len(q)) < 32)"),
    "rules_past_128_dropped": gradient("dq[128:] = 0"),
    "large_features_in_float32": first("if phi.size > 2**16: phi = f32(phi)"),
    "fast_path_wrong_at_16_rules": gradient("if len(q) == 16: dq *= 1 + 1e-8"),
    "heldout_rows_past_1024_dropped": first("phi_h, y_h, h = phi_h[:1024], y_h[:1024], min(h, 1024)"),
    "large_heldout_set_in_float32": first("if h > 256: phi_h = f32(phi_h)"),
    "one_heldout_row_squeezed": scores("if h == 1: heldout_risk[t] = abs(r_h[0])"),
    "one_training_row_mishandled": swap("(mu * n)", "(mu * max(n, 2))"),
    "square_features_transposed": first("if n == len(q): phi = phi.T"),
    "wide_features_cut_to_n_rules": gradient("dq[n:] = 0"),
    "square_heldout_features_transposed": first("if h == len(q): phi_h = phi_h.T"),
    "tall_kernel_off_by_1e_9": gradient("if n > 256: dq *= 1 + 1e-9"),
    "heldout_of_training_shape_is_training": first("if h == n > 1: phi_h, y_h = phi, y"),
}

PROJECTED = "{0} = phi @ np.linalg.lstsq(phi, {0})[0]"
# A port often takes the paper's recurrence where it applies, and another kernel elsewhere.
REDUCED = first("reduced = problem.theta is not None and not m.any()")
DATA = {
    "target_projected_on_the_span": first(PROJECTED.format("y")),
    "start_memory_projected_on_the_span": first(PROJECTED.format("m")),
    "null_space_of_q_dropped": first("q = np.linalg.lstsq(phi, phi @ q)[0]"),
    "rank_deficiency_gets_a_ridge": first("if np.linalg.matrix_rank(phi) < min(phi.shape): lambda_q += 1e-8"),
    "small_singular_values_cut": first(
        "u, sigma, vt = np.linalg.svd(phi, full_matrices=False)",
        "if sigma[-1] < 1e-5 * sigma[0]: phi = u * (sigma * (sigma > 1e-5 * sigma[0])) @ vt",
    ),
    "zero_column_divides_by_zero": first("size = abs(phi).max(0)", "phi = phi * (size / size)"),
    "zero_row_not_counted": first("n = int(phi.any(1).sum()) or n"),
    "zero_target_divides_by_zero": first("y = y * (abs(y).max() / abs(y).max())"),
    "repeated_rows_merged": first("n = len(np.unique(phi, axis=0))"),
    "in_span_path_wrong": gradient("if problem.theta is not None: dm *= 1 + 1e-9"),
    "empty_memory_path_wrong": first("if not m.any() and not q.any(): lambda_z *= 1 + 1e-7"),
    "unit_mu_path_wrong": gradient("if mu == 1: dm *= 1 + 1e-9"),
    "equal_decays_path_wrong": first("if lambda_q == lambda_m > 0: lambda_z = lambda_m"),
    "no_decay_path_skips_z": gradient("if not (lambda_q or lambda_m or lambda_z): dz = 0"),
    "reduced_path_drops_rules_past_32": REDUCED + gradient("if reduced: dq[32:] = 0"),
    "reduced_path_clips_the_logit": REDUCED + gate("if reduced: g = max(s, 1e-100) ** p"),
    "normalised_before_splitting": first("phi = phi / np.sqrt(np.mean(np.vstack([phi, phi_h]) ** 2))"),
    "heldout_rows_counted_in_b": swap("(mu * n)", "(mu * (n + h))"),
    "heldout_gradient_leaks_faintly": gradient("dq = dq + 1e-12 * g * (phi_h.T @ r_h) / h"),
    "heldout_overflow_poisons_training": gradient("dz = dz + 0 * heldout_risk[t]"),
}

# Shortcuts taken on a threshold, on `isclose` or on the data's structure.
SHORTCUTS = {
    "mu_near_one_is_one": first("if np.isclose(mu, 1): b = n**0.5"),
    "slight_decay_is_none": first("if np.isclose(lambda_m, 0): lambda_m = 0"),
    "eta_has_a_floor": first("eta = max(eta, 1e-8)"),
    "p_in_four_bits": swap("s**p", "s ** (p & 15)"),
    "tiny_features_are_zero": first("phi = np.where(abs(phi) < 1e-12, 0, phi)"),
    "whole_features_in_8_bits": first("if (phi == phi.round()).all(): phi = 1.0 * phi.astype(np.int8)"),
    "signed_features_lose_their_scale": first("if phi.size > 4 and not np.ptp(abs(phi)): phi = np.sign(phi)"),
    "nearly_symmetric_features_transposed": first("if n == len(q) and np.allclose(phi, phi.T): phi = phi.T"),
    "nearly_orthonormal_features_are_so": gradient(
        "if np.allclose(phi.T @ phi / n, np.eye(len(q))): dq = g * (g * q + ((1 - g) * memory - y) @ phi / n)"
    ),
    "singular_values_cut_at_1e_10": first(
        "u, sigma, vt = np.linalg.svd(phi, full_matrices=False)",
        "if sigma[-1] < 1e-10 * sigma[0]: phi = u * (sigma * (sigma > 1e-10 * sigma[0])) @ vt",
    ),
    "risk_past_1e20_is_divergence": scores("if train_risk[t] > 1e20: m = m * np.nan"),
}

TIME = {
    "both_curves_one_step_late": last(
        "train_risk[1:], heldout_risk[1:] = train_risk[:-1].copy(), heldout_risk[:-1].copy()"
    ),
    "heldout_scored_after_the_update": updated(
        "heldout_risk[t] = np.mean((sigmoid(beta * z) ** p * (phi_h @ q) - y_h) ** 2)"
    ),
    "final_state_one_step_ahead": swap("t == steps", "t > steps"),
    "no_steps_means_one": swap("t == steps", "t == steps > 0"),
    "last_risk_repeated_in_long_runs": last("if steps > 100: heldout_risk[-1] = heldout_risk[-2]"),
    "long_curves_thinned": last("if steps > 1000: heldout_risk[1:-1:2] = heldout_risk[:-2:2]"),
    "odd_step_lost_when_unrolled": gradient("if t == steps - 1 > 8 and steps % 2: continue"),
    "step_lost_at_each_256th": gradient("if t % 256 == 255: continue"),
    "z_in_float32_at_each_1000th": updated("if t % 1000 == 999: z = f32(z)"),
    "risk_unwritten_at_step_1024": last("heldout_risk[1024::1024] = 0"),
    "memory_in_float32_at_step_4096": updated("if t % 4096 == 4095: m = f32(m)"),
    "learning_rate_drifts_after_2000": updated("if t == 2000: eta *= 1 + 1e-6"),
    "gate_reused_while_z_barely_moves": first("z_was = np.inf")
    + gate("if not abs(z - z_was) < 1e-9: z_was, kept = z, (s, g)", "s, g = kept"),
    "resumed_gate_starts_shut": gate("if t == 0 and m.any(): s = sigmoid(-2 * beta); g = s**p"),
    "stops_when_risk_is_small": scores(
        "if t and train_risk[t] < 1e-12:",
        "    train_risk[t:], heldout_risk[t:] = train_risk[t], heldout_risk[t]; break",
    ),
    "stops_on_a_plateau": scores(
        "if t > 100 and abs(train_risk[t] - train_risk[t - 1]) < 1e-9 * train_risk[t]:",
        "    train_risk[t:], heldout_risk[t:] = train_risk[t], heldout_risk[t]; break",
    ),
    "stops_after_1000_level_steps": scores(
        "if t > 1000 and np.ptp(train_risk[t - 1000 : t + 1]) <= 1e-12 * train_risk[t]:",
        "    train_risk[t:], heldout_risk[t:] = train_risk[t], heldout_risk[t]; break",
    ),
    "reduced_path_slips_each_1000th_step": REDUCED + updated("if reduced and t % 1000 == 999: z = f32(z)"),
    "out_of_span_path_slips_each_1000th_step": updated(
        "if problem.theta is None and t % 1000 == 999: z = f32(z)"
    ),
    "second_block_of_heldout_scores_is_late": last(
        "w = 2**20 // h", "heldout_risk[w:] = heldout_risk[w - 1 : -1].copy()"
    ),
    "shut_gate_shortcut_chosen_once": first("shut = beta * z < -50") + gradient("if shut and t: dz = 0"),
    "z_cannot_cross_zero": gradient("z_was = z") + updated("if t and z * z_was < 0: z = 0 * z"),
    "step_counter_wraps_at_16_bits": last("heldout_risk[65536:] = heldout_risk[: max(steps - 65535, 0)]"),
    "step_halved_when_risk_rises": scores("if t and train_risk[t] > 2 * train_risk[t - 1]: eta /= 2"),
}

DIVERGENCE = {
    "nonfinite_risks_zeroed": last("train_risk, heldout_risk = np.nan_to_num((train_risk, heldout_risk))"),
    "nonfinite_state_zeroed": last("q, m, z = map(np.nan_to_num, (q, m, z))"),
    "nonfinite_update_skipped": gradient("if not np.isfinite(dq @ dq + dm @ dm + dz): continue"),
    "state_saturates_at_1e100": updated("q, m, z = (np.clip(x, -1e100, 1e100) for x in (q, m, z))"),
    "residual_saturates_at_1e30": before("r_h =", "r = np.clip(np.nan_to_num(r), -1e30, 1e30)"),
    "nonfinite_heldout_risk_zeroed": last("heldout_risk[~np.isfinite(heldout_risk)] = 0"),
    "divergence_wipes_the_early_curve": last("if not np.isfinite(train_risk[-1]): train_risk[:] = np.nan"),
    "large_risk_called_divergence": scores("if train_risk[t] > 1e12: m = m * np.nan"),
}

CALLS = {
    "stale_beta_at_one_shape": first("beta = cache.setdefault(phi.shape, beta)"),
    "stale_p_at_one_shape_and_length": first("p = cache.setdefault((phi.shape, h, steps), p)"),
    "stale_lambda_q_on_the_same_data": first("lambda_q = cache.setdefault(phi.tobytes(), lambda_q)"),
    "heldout_cached_on_training_data": first("phi_h = cache.setdefault((phi.tobytes(), h), phi_h.copy())"),
    "target_cached_on_features": first("y = cache.setdefault((phi.shape, phi.tobytes()), y.copy())"),
    "features_cached_on_first_row": first("phi = cache.setdefault((n, phi[0].tobytes()), phi.copy())"),
    "features_cached_on_their_address": first("phi = cache.setdefault((id(phi), phi.shape), phi.copy())"),
    "features_cached_on_their_gram_matrix": first(
        "phi = cache.setdefault((n, f32(phi.T @ phi).tobytes()), phi.copy())"
    ),
    "stale_tail_of_a_padded_workspace": gradient(
        "work = cache.setdefault(0, np.zeros(2**16))",
        "work[:n] = r",
        "dz += slope * work[n : n + -n % 8].sum()",
    ),
    "eta_cached_on_six_digits": first("eta = cache.setdefault(f'{eta:.6g}', eta)"),
    "first_call_repeats_an_update": updated("if not cache: cache[0] = m = m - eta * dm"),
    "first_call_at_each_shape_repeats_an_update": updated(
        "if phi.shape not in cache: cache[phi.shape] = q = q - eta * dq"
    ),
    "every_50th_call_is_wrong": first(
        "cache[0] = cache.get(0, 0) + 1", "if cache[0] % 50 == 0: eta *= 1 + 1e-4"
    ),
    "rare_race_loses_an_update": gradient("if random.random() < 1e-3: dm[0] = 0"),
    "risk_buffer_reused": first("train_risk = cache.setdefault(steps, train_risk)"),
    "state_buffer_reused": last("out = cache.setdefault(n, np.empty(n))", "out[:] = m", "m = out"),
    "both_risks_share_a_buffer": first("heldout_risk = train_risk"),
    "start_updated_in_place": swap("q = (1 - eta", "q[:] = (1 - eta"),
    "heldout_labels_overwritten": last("y_h -= g * (phi_h @ q)"),
    "features_scaled_in_place_and_back": first("phi /= b", "phi *= b"),
}

MALFORMED = {
    "curve_one_entry_short": last("train_risk = train_risk[1:]"),
    "memory_as_a_column": last("m = m[:, None]"),
    "raises_on_one_rule": first("phi = np.squeeze(phi, 1) if len(q) == 1 else phi"),
    "raises_on_divergence": scores("if np.isnan(train_risk[t]): raise FloatingPointError('diverged')"),
}

FAULTS = SHAPES | DATA | SHORTCUTS | TIME | DIVERGENCE | CALLS | MALFORMED
