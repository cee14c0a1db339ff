"""Each bound against exact arithmetic."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import arb
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clock_proof.exact_run import matrix, polar, precise
from gateclock.certificates.gated.clock import bounds, curvature, enclosed_run, matrices, sigmoid
from gateclock.certificates.gated.clock.bounds import TINY, UNIT, Bound
from gateclock.models.gated.endpoint_kernels import observe_rows

seeds = st.integers(0, 2**32).map(np.random.default_rng)
reals = st.floats(-1e150, 1e150)
errors = st.floats(0, 1e150)
signs = st.sampled_from([-1, 1])


@pytest.fixture(autouse=True)
def _precision():
    with precise(), np.errstate(all="ignore"):
        yield


def norm(x):
    return np.linalg.norm(np.array(x.tolist(), dtype=float), 2)


@settings(max_examples=300)
@given(reals, errors, signs, reals, errors, signs)
@example(1e-200, 0.0, 1, 1e-200, 0.0, 1)
@example(0.1, 0.0, 1, 0.7, 0.0, 1)
def test_the_rules_hold_at_the_corners(x, x_error, x_sign, y, y_error, y_sign):
    a, b = Bound(abs(x), x_error), Bound(abs(y), y_error)
    exact_x, exact_y = Fraction(x) + x_sign * Fraction(x_error), Fraction(y) + y_sign * Fraction(y_error)
    for bound, value, exact in (
        (bounds.plus(a, b), x + y, exact_x + exact_y),
        (bounds.times(a, b), x * y, exact_x * exact_y),
    ):
        assert abs(value) <= bound.size
        assert abs(Fraction(value) - exact) <= bound.error
    low, high = bounds.outward(x, x_error)
    assert low <= exact_x <= high


@pytest.mark.parametrize("compiled", [enclosed_run.advance, observe_rows])
def test_the_compiler_may_not_reorder_or_assume_away_nan(compiled):
    assert not compiled.targetoptions.get("fastmath")


def test_the_two_parts_of_ln_2():
    assert abs(arb(sigmoid.LN2_HIGH) + sigmoid.LN2_LOW - arb(2).log()) < 2.0**-85
    assert (sigmoid.LN2_HIGH * 2**32).is_integer()


def test_the_exponential_is_within_its_bound():
    random = np.random.default_rng(0)
    seams = (np.arange(577) + 0.5) * math.log(2)
    for x in [0.0, 5e-324, 2.0**-52, *seams, *random.uniform(0, 400, 5000), *random.uniform(0, 2, 5000)]:
        exact = arb(-x).exp()
        assert abs(sigmoid.exp_minus(x) - exact) <= sigmoid.EXP_ERROR * exact
    assert sigmoid.exp_minus(sigmoid.CUTOFF) == 0 < arb(-sigmoid.CUTOFF).exp() < TINY


@settings(max_examples=300)
@given(st.floats(-900, 900) | st.floats(-4, 4), st.just(0.0) | st.floats(0, 1), signs)
def test_the_sigmoid_is_within_its_bound_anywhere_in_reach(w, shift, sign):
    computed, moved = sigmoid.sigmoids(w), arb(w) + sign * shift
    exact = 1 / (1 + (-moved).exp()), 1 / (1 + moved.exp())
    for value, truth, bound in zip(computed, exact, sigmoid.sigmoid_bounds(*computed, shift), strict=True):
        assert abs(value - truth) <= bound.error


@given(seeds, st.integers(1, 300), st.sampled_from([0, 8, 60]), st.sampled_from([1, 1e-158, 1e30]))
def test_a_product_is_within_its_bound(random, terms, spread, scale):
    x, y = (
        random.standard_normal(s) * 2.0 ** random.uniform(-spread, 0, s) * scale
        for s in ((3, terms), (terms, 2))
    )
    result = matrices.product(matrices.given(x), matrices.given(y))
    assert norm(matrix(x) * matrix(y) - matrix(result.value)) <= result.bound.error
    assert np.linalg.norm(result.value, 2) <= result.bound.size


def test_a_long_product_loses_about_one_rounding():
    x = np.random.default_rng(0).uniform(0.5, 1, (1, 4095))
    result = matrices.product(matrices.given(x), matrices.given(x.T))
    assert (
        norm(matrix(x) * matrix(x.T) - matrix(result.value)) <= result.bound.error < 2 * UNIT * result.value
    )


@given(seeds, st.integers(1, 30), st.integers(1, 30))
def test_the_spectral_bound_is_above_the_norm_and_near_it(random, rows, columns):
    x = random.standard_normal((rows, columns))
    assert 1 <= matrices.spectral(x) / np.linalg.norm(x, 2) <= 1.001 * min(rows, columns) ** (1 / 16)


@given(seeds, st.sampled_from([0, 1e-6]))
def test_a_basis_is_within_its_bound_of_an_orthonormal_one(random, noise):
    basis = np.linalg.qr(random.standard_normal((9, 4)))[0] + noise * random.standard_normal((9, 4))
    assert norm(polar(basis) - matrix(basis)) <= matrices.orthonormal(basis).bound.error


@settings(max_examples=60)
@given(
    seeds, st.integers(1, 4), signs, st.sampled_from([1, 1e-7, 0]), st.sampled_from([0, -50, 50, math.nan])
)
def test_eigenvalue_bounds_hold_from_any_guess(random, modes, sign, border, guess):
    qq, qm, qz, mz = random.standard_normal((4, modes)) * np.array([[1], [1], [border], [border]])
    mm, zz = random.standard_normal(2)
    dense = np.diag([*qq, *[mm] * modes, zz])
    dense[range(modes), range(modes, 2 * modes)], dense[:-1, -1] = qm, [*qz, *mz]
    size = 2 * np.linalg.norm(dense)
    hessian = curvature.Hessian(qq, qm, qz, mz, mm, zz)
    with mpmath.workdps(40):
        exact = mpmath.eigsy(mpmath.matrix(sign * (dense + np.triu(dense, 1).T)), eigvals_only=True)[0]
        low, high, _ = curvature.lowest(hessian, sign, guess, size)
        assert low <= exact <= high
        assert exact - low < 3 * curvature.TOLERANCE * size
        # Right at the eigenvalue the pivots are all rounding, and only the error term keeps the bounds true.
        for ulps in range(-3, 4):
            floor, ceiling, error, _ = curvature.eliminate(
                hessian, sign, float(exact) + ulps * math.ulp(exact)
            )
            assert floor - error <= exact <= ceiling + error
