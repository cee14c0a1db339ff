"""Runs at 200 bits (60 digits) stay inside everything that the proof says of them."""

from dataclasses import replace

import numpy as np
import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

from clock_proof.exact_run import Exact, inner, matrix, polar, precise
from gateclock.certificates.gated.clock import enclosed_run, risks
from gateclock.certificates.gated.clock.legs import BLUR_LIMIT, follow, legs
from gateclock.certificates.gated.clock.modes import diagonalise
from gateclock.models.gated import tasks
from gateclock.models.gated.endpoint import scales_of
from gateclock.models.gated.problem import Problem, State
from gateclock.models.gated.runs import NAMED


@pytest.fixture(autouse=True)
def _precision():
    with precise(), np.errstate(all="ignore"):
        yield


@st.composite
def problems(draw):
    def pick(*values):
        return draw(st.sampled_from(values))

    n, k, h = draw(st.integers(1, 6)), draw(st.integers(1, 4)), draw(st.integers(1, 6))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    phi = random.standard_normal((n + h, k)) * pick(1, 1, 1e-3, 1e-170)
    phi[:, -1] = pick(phi[:, -1], phi[:, -1], phi[:, 0], 0 * phi[:, 0])
    theta = random.standard_normal(k) * pick(1, 1, 3, 0)
    y = phi @ theta if (in_span := pick(True, False)) else random.standard_normal(n + h)
    beta = pick(16.0, 5.0, 0.3)
    return Problem(
        phi_train=phi[:n],
        y_train=y[:n],
        phi_heldout=phi[n:],
        y_heldout=y[n:],
        theta=theta if in_span else None,
        p=pick(1, 2, 3, 7, 512),
        beta=beta,
        mu=pick(1.0, 0.3, 5.0),
        eta=pick(0.02, 0.003, 0.1, 0.7),
        lambda_q=pick(0.0, 0.001, 0.3),
        lambda_m=pick(0.01, 0.0, 0.2),
        lambda_z=pick(0.04, 0.0, 1.5),
        start=State(
            q=random.standard_normal(k) * pick(0, 1, 4),
            m=random.standard_normal(n) * pick(0, 0.5),
            z=pick(-1.3, 0.0, 0.6, -5.0, -32.0, 9.0, 800.0, -800.0) / beta,
        ),
    )


def assert_enclosed(problem, steps, *, modes=None, start=None, every=20, blur_limit=BLUR_LIMIT):
    """Check the risks at each step, and the state and sharpness at some. Returns how many were followed."""
    modes, exact = modes or diagonalise(problem), Exact(problem)
    heldout = risks.compress_heldout(problem, modes.rule_basis)
    rule_basis, memory_basis = polar(modes.rule_basis.value), polar(modes.memory_basis.value)
    data = modes.constants, modes.sigma, modes.target, modes.decay
    q, m, z, radius = modes.q.copy(), modes.m.copy(), modes.z, modes.radius
    scratch = np.empty((every, len(q))), np.empty((enclosed_run.LEDGER_ROWS, every))
    run, t = exact.run(steps, start), 0
    for block in follow(legs(modes, steps, blur_limit), heldout):
        for *bounds, low, high in zip(*np.vstack(block[1:4]).tolist(), strict=True):
            point = next(run)
            assert bounds[0] <= point.train <= bounds[1], t
            assert bounds[2] <= point.heldout <= bounds[3], t
            if t % every == 0:
                assert low <= exact.sharpness(point) <= high, t
                q_gap = point.q - rule_basis * matrix(q[: problem.k])
                padding = [[0]] * (memory_basis.nrows() - problem.n)
                m_gap = type(q_gap)(point.m.tolist() + padding) - memory_basis * matrix(m)
                assert (
                    inner(q_gap, q_gap) + inner(m_gap, m_gap) + (point.z - z) * (point.z - z)
                    <= arb(radius) ** 2
                ), t
                count, z, radius = enclosed_run.advance(*data, q, m, z, radius, np.inf, *scratch)
                if count < every:
                    return t + 1
            t += 1
    return t


@pytest.mark.slow
@settings(max_examples=150)
@given(problems())
def test_exact_runs_stay_inside_the_radius(problem):
    assert assert_enclosed(problem, 200) > 0


@pytest.mark.slow
@settings(max_examples=150)
@given(
    problems(),
    st.integers(0, 2**32),
    st.sampled_from(["q", "m", "z", "qmz"]),
    st.sampled_from([1e-8, 1e-4, 0.05]),
)
def test_every_start_in_a_wide_ball_stays_inside(problem, seed, moved, size):
    """The radius dwarfs rounding, which tests the stretch. The larger ones dwarf the eigenvalue search's
    tolerance too, which tests the blur, with no limit on it as in a recheck."""
    random = np.random.default_rng(seed)
    parts = [
        random.standard_normal(count) * (name in moved)
        for name, count in zip("qmz", (problem.k, problem.n, 1), strict=True)
    ]
    dq, dm, dz = (part * size / np.linalg.norm(np.concatenate(parts)) for part in parts)
    start = State(q=problem.start.q + dq, m=problem.start.m + dm, z=problem.start.z + dz[0])
    modes = diagonalise(problem)
    # The last term covers the rounding of the moved start.
    modes = modes._replace(radius=modes.radius + size + 1e-15 * (20 + abs(start.z)))
    assert_enclosed(problem, 40, modes=modes, start=start, every=4, blur_limit=np.inf)


@settings(max_examples=100)
@given(problems(), st.sampled_from([(0,), (1,), (2,), (0, 1, 2)]), st.sampled_from(["qr", "svd"]))
def test_lapack_is_not_trusted(problem, spoiled, name):
    honest, random = getattr(np.linalg, name), np.random.default_rng(0)

    def sloppy(x):
        parts = enumerate(honest(x))
        return [part * (1 + 1e-9 * (i in spoiled) * random.standard_normal(part.shape)) for i, part in parts]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np.linalg, name, sloppy)
        assert_enclosed(problem, 40, every=4)


@settings(max_examples=200)
@given(problems())
def test_the_scales_are_those_of_the_endpoint(problem):
    modes = diagonalise(problem)
    low, high = risks.y_power(modes)
    y = Exact(problem).y
    assert low <= inner(y, y) / problem.n <= high <= low * (1 + 1e-9) + 1e-140
    low, high = risks.reference_risk(problem, risks.compress_heldout(problem, modes.rule_basis))
    assert low <= scales_of(problem)[1] <= high + 1e-20  # the second term is lstsq's own rounding about 0
    if np.linalg.svd(problem.phi_heldout, compute_uv=False)[-1] > 1e-5:
        assert high - low < 1e-8


@pytest.mark.slow
def test_a_whole_profile_stays_inside():
    assert assert_enclosed(NAMED["p1"].problem(tasks.scalar()), 70_000, every=2500) == 70_001


@pytest.mark.parametrize("task", [tasks.dense(9, 3, 0), tasks.sign(9, 3, 0)], ids=["dense", "sign"])
def test_a_run_stays_inside_until_instability_ends_the_proof(task):
    problem = replace(NAMED["dev"], eta=0.2, z0=-0.6).problem(task)
    assert 1000 < assert_enclosed(problem, 60_000, every=100) < 60_000


def test_the_comparison_notices_a_slightly_different_problem():
    problem = NAMED["p1"].problem(tasks.dense(5, 2, 0))
    with pytest.raises(AssertionError):
        assert_enclosed(problem, 200, modes=diagonalise(replace(problem, lambda_z=0.04 * (1 + 1e-11))))
