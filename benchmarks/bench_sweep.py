"""Sweeps beside JAX `jit` + `vmap` + `scan` on the same cores, and beside those cores' peak rate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

import gateclock
from benchmarks.jax_reduced import risks_by_scan, timed_scaled
from benchmarks.measure import Row, command, timed
from gateclock.support.arrays import Array
from gateclock.support.jit import kernel
from gateclock.support.lanes import fma, load, store, width
from gateclock.support.pool import worker_count

CORES, STEPS, PEER_CELLS = worker_count(), 250_000, 256
LANES = width(32)
jax.config.update("jax_num_cpu_devices", CORES)


@kernel
def multiply_and_add(values: Array, rounds: int) -> None:
    """Independent chains, enough of them to keep two fused units busy."""
    total, factor = load(values, 0, LANES), values[0]
    for _ in range(rounds):
        total = fma(total, factor, factor)
    store(values, 0, total)


def peak_flops(rounds: int = 50_000_000) -> float:
    def work(_: int) -> None:
        multiply_and_add(np.full(len(LANES), 0.5), rounds)

    with ThreadPoolExecutor(CORES) as threads:
        return 2 * len(LANES) * rounds * CORES / timed(lambda: list(threads.map(work, range(CORES)))).seconds


def flops(k: int) -> int:
    """Of one cell-step with p = 1: the gate and z, the modes, and the triangular score."""
    return 34 + 17 * k + k * (k + 1) + 2 * (k + 1)


def rows() -> Iterator[Row]:
    peak = peak_flops()
    for k, n, side, peer_steps in [(1, 1, 64, 50_000), (10, 126, 24, 10_000), (36, 472, 16, 3000)]:
        task = {"task": "dense", "n": n, "k": k} if k > 1 else {}
        grid = {"beta": f"4:24:{side}", "lambda_m": f"0.001:0.1:{side}:log"}
        ours = timed(partial(gateclock.sweep, "p1", grid, **task), repeats=2)
        cell_steps, betas = side**2 * STEPS, np.linspace(4, 24, CORES * PEER_CELLS).reshape(CORES, -1)
        note = (
            f"{cell_steps / ours.seconds / 1e6:,.0f} million cell-steps a second, end to end; "
            f"{cell_steps * flops(k) / ours.seconds / peak:.0%} of the peak, {peak / 1e9:.0f} GFLOP/s; "
            f"peer scaled from {betas.size} cells of {peer_steps:,} steps, and finds no endpoint"
        )
        # Writing out whole curves is much of the peer's time at K = 1, and little of it beyond.
        # Unrolling helps it a little at K = 1, and not beyond.
        for block in (None, 100) if k == 1 else (100,):
            run = risks_by_scan(
                gateclock.problem("p1", **task), peer_steps, block, 2 if k == 1 and block else 1
            )
            peer = partial(jax.pmap(jax.vmap(run, out_axes=1)), betas, betas / 1600)
            peer_timing = timed_scaled(peer, cell_steps / (betas.size * peer_steps))
            name = f"JAX vmap + scan, keeping {'block extremes' if block else 'curves'}"
            yield Row("sweep", f"{side} x {side}, K = {k}, {STEPS:,} steps", ours, name, peer_timing, note)

    for side, settings, cold in [
        (64, [], True),
        (16, ["steps=2500000"], False),
        (256, ["steps=2500"], False),
        (4, ["task=dense", "n=10000", "k=360"], False),
    ]:
        vary = "--vary", f"beta=4:24:{side}", "--vary", f"lambda_m=0.001:0.1:{side}:log"
        process = command(
            "-m", "gateclock", "sweep", "p1", *vary, *(f"--set={s}" for s in settings), cold=cold
        )
        yield Row(
            "gateclock sweep", ", ".join([f"{side} x {side}", *settings]), process, note="with the picture"
        )
