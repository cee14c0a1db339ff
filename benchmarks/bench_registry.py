"""The three registry commands, on dense tasks that have the five families' shapes."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.bench_autograd import PEER, plain_loop
from benchmarks.measure import Row, Timing, command, timed
from gateclock.models.gated import tasks
from gateclock.models.gated.runs import PROFILES

SHAPES = (126, 10), (438, 21), (214, 12), (472, 36), (648, 15)
OBSERVED_STEPS, PEER_STEPS = 100_000, 500
REGISTRY = "-m", "gateclock", "registry"


def write_plan(path: Path, steps: int, shapes: tuple[tuple[int, int], ...] = SHAPES) -> Path:
    tables = [f"[tasks.n{n}]\ntask = 'dense'\nn = {n}\nk = {k}" for n, k in shapes]
    path.write_text("\n".join(tables + [f"[profiles.{name}]\nsteps = {steps}" for name in PROFILES]))
    return path


def plain_seconds(steps: int) -> float:
    """For the 15 cells one after another, on one thread, which is the plain loop's best at these sizes."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    problems = [run.problem(tasks.dense(n, k, 0)) for n, k in SHAPES for run in PROFILES.values()]
    seconds = sum(timed(partial(plain_loop, problem, PEER_STEPS), 1).seconds for problem in problems)
    torch.set_num_threads(threads)
    return seconds * steps / PEER_STEPS


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        plan, folder = Path(scratch, "plan.toml"), Path(scratch, "registry")
        sealing = command(*REGISTRY, "seal", "new", "--from", write_plan(plan, 250_000), cold=True)
        yield Row("registry seal", "15 cells, 250,000 steps", sealing, note="with the proofs of the clock")
        sealing = command(*REGISTRY, "seal", "new", "--from", write_plan(plan, 2_500_000, SHAPES[3:4]))
        yield Row("registry seal", "3 cells, 2,500,000 steps", sealing, note="with the proofs of the clock")

        size = f"15 cells, {OBSERVED_STEPS:,} steps"
        command(*REGISTRY, "seal", folder, "--from", write_plan(plan, OBSERVED_STEPS))
        observing, peer = command(*REGISTRY, "observe", folder), Timing(plain_seconds(OBSERVED_STEPS))
        note = f"start-up included; one more process for each core; peer scaled from {PEER_STEPS} steps"
        yield Row("registry observe", size, observing, PEER, peer, note)
        yield Row("registry judge", size, command(*REGISTRY, "judge", folder))
