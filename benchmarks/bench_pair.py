"""The pair check through each interface, and the cost of a passing case in float64 runs."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import gateclock
from benchmarks.measure import Row, Timing, command, suite_under_pytest, timed
from gateclock.checking.attempts import attempt
from gateclock.checking.engine_under_test import Subject, Target
from gateclock.checking.pair_options import PairOptions
from gateclock.properties.pair import baseline
from gateclock.properties.pair.calls import observe
from gateclock.properties.pair.changes import like
from gateclock.properties.pair.nests import rebuilt
from gateclock.support.loading import load
from tests.pairs.known import attention, training

ROOT = Path(__file__).parents[1]
KERNEL = ROOT / "examples/fused_kernel.py"


def check_command(candidate: str, reference: str, inputs: str, code: int = 0) -> Timing:
    return command(
        "-m", "gateclock", "check", candidate, "--reference", reference, "--inputs", inputs, exits=(code,)
    )


def passing_case(size: str, candidate, reference, inputs) -> Row:
    """The mean over the first cases of `values`. Our time is all but the candidate's own call."""
    with Subject(Target(candidate, PairOptions(reference, inputs))) as subject:
        prop = next(one for one in subject.model.properties if one.name == "values")
        cases = [case for case in prop.planned(np.random.default_rng(0)) if not case.problem.recipe.sizes][
            :20
        ]
        runs, candidate_seconds, run = [], [], subject.run

        def counted(*arguments):
            runs.append(1)
            return observe(*arguments)

        def clocked(problem, steps):
            start = time.perf_counter()
            result = run(problem, steps)
            candidate_seconds.append((time.perf_counter() - start) * (not problem.call.shadowed_at))
            return result

        attempt(subject, prop, cases[-1])
        baseline.observe, subject.run = counted, clocked
        seconds = timed(lambda: [attempt(subject, prop, case) for case in cases], 0).seconds
        baseline.observe = observe
    call = cases[0].problem.call
    wide = rebuilt(call.arguments, lambda _, leaf: widened(leaf))
    plain = timed(lambda: observe(reference, type(call)(wide, differentiated=call.differentiated)), 5).seconds
    ours = (seconds - sum(candidate_seconds)) / len(cases)
    note = (
        f"{len(runs) / len(cases):.1f} runs of the reference, in the time of {ours / plain:.1f} float64 ones"
    )
    return Row("a passing case", size, Timing(ours), "ten float64 runs", Timing(10 * plain), note)


def widened(leaf):
    return like(leaf.double(), leaf) if leaf.is_floating_point() else leaf


def rows() -> Iterator[Row]:
    sides = f"{KERNEL}:eager", f"{KERNEL}:inputs"
    yield Row("pair, command", "a kernel, passing", check_command(f"{KERNEL}:fused", *sides))
    yield Row("pair, command", "a kernel, failing", check_command(f"{KERNEL}:fused_one_block", *sides, 1))
    suite = suite_under_pytest(f"{KERNEL}:fused", reference=sides[0], inputs=sides[1])
    yield Row("pair, pytest", "a kernel, passing", suite)
    fused, eager, inputs = (load("function", f"{KERNEL}:{name}", {}) for name in ("fused", "eager", "inputs"))
    yield Row(
        "pair, Python",
        "a kernel, passing",
        timed(lambda: gateclock.check(fused, reference=eager, inputs=inputs), 1),
    )
    steps = [f"{ROOT}/benchmarks/small_transformer.py:{name}" for name in ("fused", "eager", "inputs")]
    yield Row("pair, command", "three AdamW steps of a small transformer", check_command(*steps))

    yield passing_case("RMS norm, 8 x 64", fused, eager, inputs)
    yield passing_case("RMS norm, 512 x 1024", fused, eager, lambda: inputs(512, 1024))
    large = [torch.randn(2, 4, 256, 64, requires_grad=True) for _ in range(3)]
    yield passing_case("attention, 8 x 256 x 64", attention.fused, attention.causal_attention, large)
    yield passing_case(
        "a transformer, width 256",
        training.fused_attention,
        training.eager_steps,
        lambda: training.transformer_inputs(torch.float32, 4, 64, 128, 500),
    )
