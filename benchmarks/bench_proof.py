"""The proof of the clock, beside plain 50-digit runs of the reduced recurrence."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import mpmath
from flint import arb, arb_mat, ctx

from benchmarks.measure import Row, Timing, command, timed
from gateclock.certificates.gated.clock.proving import prove_clock
from gateclock.models.gated import tasks
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import PROFILES

RUN = PROFILES["p1"]
Risks = Iterator[tuple[Any, Any]]


def scalar_run(number: Callable[[float], Any], exp: Callable[[Any], Any]) -> Risks:
    """p1 on the scalar task, where p, mu, G and theta are 1 and lambda_q is 0."""
    beta, eta, lambda_m, lambda_z = map(number, (RUN.beta, RUN.eta, RUN.lambda_m, RUN.lambda_z))
    q, a, z = number(0), number(0), number(RUN.z0)
    keep_a, keep_z = 1 - eta * lambda_m, 1 - eta * lambda_z
    while True:
        g = 1 / (1 + exp(-beta * z))
        miss, shut = g * q - 1, 1 - g
        e = shut * a + miss
        yield e * e, miss * miss
        step = eta * e
        q, a, z = q - g * step, keep_a * a - shut * step, keep_z * z - beta * g * shut * (q - a) * step


def matrix_run(problem: Problem) -> Risks:
    """p1 on any task in span. Its Gram matrices are float64 and not timed, which favours the peer."""
    assert problem.theta is not None
    gram, heldout = (arb_mat((x.T @ x / len(x)).tolist()) for x in (problem.phi_train, problem.phi_heldout))
    theta, eta = arb_mat(problem.theta[:, None].tolist()), arb(RUN.eta)
    q, a, z = theta * 0, theta * 0, arb(RUN.z0)
    keep_a, keep_z = 1 - eta * RUN.lambda_m, 1 - eta * RUN.lambda_z
    while True:
        g = 1 / (1 + (-RUN.beta * z).exp())
        miss = q * g - theta
        e = a * (1 - g) + miss
        pull = gram * e
        yield (e.transpose() * pull)[0, 0], (miss.transpose() * (heldout * miss))[0, 0]
        z = keep_z * z - eta * RUN.beta * g * (1 - g) * ((q - a).transpose() * pull)[0, 0]
        q, a = q - pull * (eta * g), a * keep_a - e * (eta * (1 - g))


def scaled(run: Risks, sample: int, steps: int) -> Timing:
    next(run)
    start = time.perf_counter()
    for _ in islice(run, sample):
        pass
    return Timing((time.perf_counter() - start) * steps / sample)


def rows() -> Iterator[Row]:
    ctx.dps = mpmath.mp.dps = 50
    scalar, steps = RUN.problem(tasks.scalar()), RUN.steps
    size = f"K = 1, {steps:,} steps"
    # The commands come first, since a child's peak memory starts from its parent's.
    certify = "-m", "gateclock", "certify", "p1", "--prove"
    yield Row("certify --prove", size, command(*certify, cold=True), note="whole command")
    longer = command(*certify, "--set", f"steps={10 * steps}")
    yield Row("certify --prove", f"K = 1, {10 * steps:,} steps", longer, note="whole command")

    balls = enumerate(islice(scalar_run(arb, arb.exp), steps))
    lost = next((f"{t:,}" for t, (train, _) in balls if not train.rad() < 1), "none")
    ours = timed(partial(prove_clock, scalar, steps))
    flint, note = "python-flint balls, 50 digits", "peer scaled from {:,} steps"
    peer = scaled(scalar_run(arb, arb.exp), 2000, steps)
    yield Row("proof", size, ours, flint, peer, f"{note.format(2000)}; its balls blow up at step {lost}")
    peer = scaled(scalar_run(mpmath.mpf, mpmath.exp), 20_000, steps)
    yield Row("proof", size, ours, "mpmath, 50 digits", peer, f"{note.format(20_000)}; it proves nothing")
    ours, peer = (
        timed(partial(prove_clock, scalar, 10 * steps), 1),
        scaled(scalar_run(arb, arb.exp), 2000, 10 * steps),
    )
    yield Row("proof", f"K = 1, {10 * steps:,} steps", ours, flint, peer, note.format(2000))

    for n, k, sample, repeats in ((472, 36, 2000, 3), (10_000, 360, 50, 0)):
        problem = RUN.problem(tasks.dense(n, k, 0))
        ours, peer = (
            timed(partial(prove_clock, problem, steps), repeats),
            scaled(matrix_run(problem), sample, steps),
        )
        yield Row("proof", f"n = {n:,}, K = {k}, {steps:,} steps", ours, flint, peer, note.format(sample))
