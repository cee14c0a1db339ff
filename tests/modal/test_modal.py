"""What `modal` promises beyond the checks that every engine gets."""

import math
import os
import platform
from dataclasses import replace

import mpmath
import numba
import numpy as np
import pytest

from gateclock import InputError, State
from gateclock.engines.gated.modal import modal, path, stretches
from gateclock.engines.gated.modal_basis import decompose
from gateclock.engines.gated.modal_cells import tally_cells
from gateclock.engines.gated.modal_kernel import sigmoid
from gateclock.engines.gated.reduced import reduced
from gateclock.models.gated import tasks
from gateclock.models.gated.endpoint import PAPER, endpoint_of, read_tally, scales_of
from gateclock.models.gated.runs import NAMED, Run
from gateclock.support.lanes import load, store, width

EPS = np.finfo(float).eps


@numba.njit
def sigmoids(values, lanes):
    for at in range(0, len(values), len(lanes)):
        store(values, at, sigmoid(load(values, at, lanes)))
    return values


def test_the_sigmoid_is_relatively_accurate_until_it_underflows():
    random = np.random.default_rng(0)
    turns = (np.arange(-1020, 60) + 0.5) * math.log(2)  # where the reduced argument is largest
    x = np.concatenate([random.uniform(-708, 40, 2000), random.normal(size=1000), turns])
    with mpmath.workprec(120):
        errors = [
            abs(s * (1 + mpmath.exp(-v)) - 1)
            for v, s in zip(x.tolist(), sigmoids(x, width(4)).tolist(), strict=True)
        ]
    # even +- odd are each good to about 2 half-ulps; then a sum and a quotient are rounded.
    assert max(errors) < 3 * EPS


def test_the_sigmoid_at_its_ends():
    x = np.array([-math.inf, -1e300, -800, 0, 40, 800, math.inf, math.nan])
    np.testing.assert_array_equal(sigmoids(x, width(4)), [0, 0, 0, 0.5, 1, 1, 1, math.nan])
    assert (np.diff(sigmoids(np.linspace(-712, -706, 400), width(4))) >= 0).all()


@pytest.mark.parametrize(
    ("name", "times"), [("p1", (118, 50448, 63405, 64919)), ("p3", (122, 48601, 57895, 60336))]
)
def test_the_profiles_times(name, times):
    problem = NAMED[name].problem(tasks.scalar())
    found = endpoint_of(problem, modal(problem, 250_000))
    assert (found.t_mem, found.t10, found.t50, found.t90) == times


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (3, 7), (7, 7), (8, 7), (9, 7), (40, 17)])
@pytest.mark.parametrize("make", [tasks.dense, tasks.sign])
def test_memory_outside_the_span_and_a_dependent_rule(make, n, k):
    task, random = make(n, k, 0), np.random.default_rng(1)
    task.phi_train[:, -1] = task.phi_train[:, 0]
    if task.theta is not None:
        task = tasks.Task.in_span(task.phi_train, task.phi_heldout, task.theta)
    start = State(q=random.normal(size=k), m=random.normal(size=n), z=0.1)
    problem = replace(Run(p=2, beta=2.0, mu=1.3, lambda_q=0.02).problem(task), start=start)
    ours, theirs = modal(problem, 35), reduced(problem, 35)
    pairs = [(vars(ours)[key], vars(theirs)[key]) for key in ("train_risk", "heldout_risk")]
    for one, other in [*pairs, *zip(vars(ours.final).values(), vars(theirs.final).values(), strict=True)]:
        np.testing.assert_allclose(
            one, other, rtol=0, atol=35 * (n + k + 10) * EPS * max(np.abs(other).max(), 1)
        )


def test_stretches_and_the_gate_belong_to_the_same_run():
    problem = Run().problem(tasks.dense(20, 5, 0))
    trace, gate = path(problem, 70_000)
    joined = np.hstack([curves.copy() for curves in stretches(problem, 70_000)])
    np.testing.assert_array_equal(joined, [trace.train_risk, trace.heldout_risk, gate])
    assert gate[[0, -1]] == pytest.approx(
        [1 / (1 + math.exp(-16 * z)) for z in (-2, trace.final.z)], rel=1e-14, abs=0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "p"),
    [(tasks.scalar(), 1), (tasks.sign(9, 1, 0), 2), (tasks.dense(30, 10, 0), 1), (tasks.sign(4, 7, 0), 3)],
)
def test_a_cell_among_others_has_the_bits_that_it_has_alone(task, p):
    """The longer steps are chaotic or diverge, so that a last bit would show."""
    runs = [
        Run(p=p, eta=eta, beta=16 / p, q0=0.01 * index, gate=gate, mu=1 + index / 50, steps=22_222)
        for index, eta in enumerate([0.05, 0.1, 0.2, 0.3, 0.5, 0.9, 1.2, 1.5, 1.9, 2.5, 30.0])
        for gate in ("learned", "decay-only", "frozen")
    ]
    problems = [run.problem(task) for run in runs]
    levels = PAPER.levels(*scales_of(problems[0]))
    found = [
        read_tally(t, levels, 22_222, PAPER)
        for t in tally_cells(decompose(problems[0])[0], runs, levels).tallies
    ]
    assert found == [endpoint_of(problem, modal(problem, 22_222)) for problem in problems]
    assert len({clock.category for clock in found}) >= 3


def test_a_negative_horizon_never_reaches_the_kernel():
    with pytest.raises(InputError, match="steps"):
        modal(Run().problem(tasks.scalar()), -1)


def test_subnormals_are_flushed_inside_the_kernel_alone():
    problem = Run(z0=-1.0, eta=0.5, lambda_z=1.0, gate="decay-only").problem(tasks.scalar())
    z = modal(problem, 1050).final.z
    assert z == (0 if platform.machine().lower() in ("x86_64", "amd64") else -(2.0**-1050))
    assert np.float64(2.0**-1022) / 4 > 0


ON_THREADS = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from gateclock.engines.gated.modal import modal
from gateclock.models.gated import runs, tasks

with threadpool_limits(1):
    problem = runs.Run().problem(tasks.dense(2000, 100, 0))
    alone = modal(problem, 50).heldout_risk
before = threadpool_info()
with ThreadPoolExecutor(3) as callers:
    traces = list(callers.map(modal, [problem] * 6, [50] * 6))
print(all((trace.heldout_risk == alone).all() for trace in traces), threadpool_info() == before)
"""


def test_the_threads_of_blas_change_no_bit_and_are_left_as_they_were(python):
    assert python("-c", ON_THREADS, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}).out == "True True\n"
