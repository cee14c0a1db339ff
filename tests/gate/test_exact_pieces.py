from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gate.references import ball
from gateclock.certificates.gated import integers
from gateclock.certificates.gated.checker import landscape
from gateclock.certificates.gated.checker.inertia import least_eigenvalue_sign
from gateclock.certificates.gated.checker.residues import inner_products
from gateclock.certificates.gated.definite import least_sign
from gateclock.certificates.gated.margins import EXP_ERROR
from gateclock.certificates.gated.sigmoid import gate_values

SIGNS = pytest.mark.parametrize(
    "sign", [least_sign, lambda matrix: least_eigenvalue_sign(matrix.tolist)], ids=["prover", "checker"]
)


def whole(seed, shape, bits):
    random = np.random.default_rng(seed)
    values = [int.from_bytes(random.bytes(bits // 8), "little", signed=True) for _ in range(np.prod(shape))]
    return np.array(values, dtype=object).reshape(shape)


@settings(max_examples=60)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e308, 1e308)))
def test_the_gram_matrix_of_any_doubles_is_exact(columns):
    gram, unit = integers.gram(columns)
    exact = np.frompyfunc(Fraction, 1, 1)(columns)
    assert (gram * unit == exact.T @ exact).all()


def test_the_gram_matrix_is_exact_when_every_limb_is_full_for_many_blocks():
    entry, rows = 2.0**53 - 1, 3 * 2**13 + 5
    gram, unit = integers.gram(np.full((rows, 1), entry))
    assert gram[0, 0] * unit == rows * int(entry) ** 2


@pytest.mark.parametrize("rows", [1, 2, 31, 32, 2047])
@pytest.mark.parametrize("bits", [8, 304])
def test_the_checkers_gram_matrix_is_exact(rows, bits):
    columns = whole(rows, (5, rows), bits)
    columns[0], columns[1], columns[2] = -(2**bits), 2**bits, -1  # the extremes, and the largest remainders
    assert inner_products(columns.tolist()) == (columns @ columns.T).tolist()


@pytest.mark.parametrize("bits", [8, 64, 304])
def test_products_through_limbs_are_exact(bits):
    left, right = whole(0, (5, 40), bits), whole(1, (40, 7), 72)
    left[0], right[:, 0] = -(2 ** (bits - 1)), -(2**71)
    assert (integers.product(left, right) == left @ right).all()


@SIGNS
@pytest.mark.parametrize("size", [2, 7, 20])
@pytest.mark.parametrize("bits", [48, 400])
@pytest.mark.parametrize("nudge", [-1, 0, 1])
def test_one_unit_beside_a_singular_matrix_decides_its_sign(sign, size, bits, nudge):
    size = min(size, 7) if bits == 400 else size
    factor = whole(size, (size // 2, size), bits)
    assert sign(factor.T @ factor + nudge * np.eye(size, dtype=int).astype(object)) == nudge


@SIGNS
def test_a_zero_diagonal_hides_no_negative_direction(sign):
    assert sign(np.array([[2**900, 0, 0], [0, 0, 1], [0, 1, 0]], dtype=object)) == -1


@SIGNS
def test_a_large_singular_matrix_is_left_open(sign):
    assert sign(np.ones((70, 70), dtype=int).astype(object)) is None


@SIGNS
def test_a_singular_matrix_of_long_numbers_is_left_open_unless_they_share_a_factor(sign):
    factor = whole(0, (2, 64), 400)
    assert sign(factor.T @ factor) is None
    assert sign(np.full((64, 64), 3**2500, dtype=object)) == 0


@SIGNS
def test_rows_of_far_apart_sizes_need_no_elimination(sign):
    assert sign(np.diag(np.array([1] * 69 + [2**2000], dtype=object))) == 1


@pytest.mark.parametrize("z", [2.0**-52, -(2.0**-52), 1e-300, 0.3, -2.0, 11.0, -199.0, 800.0, -800.0, -1e300])
@pytest.mark.parametrize("p", [1, 3, 512])
def test_both_gates_are_within_their_stated_error(z, p):
    s, g, error = landscape._gate(Fraction(z), p, 200)
    checker = g, p * g * (1 - s), p * g * (1 - s) * (p * (1 - s) - s), error
    with ctx.workprec(2000):
        s = 1 / (1 + arb(-z).exp()) if abs(z) < 1e3 else arb(0, "1e-400")
        g = s**p if abs(z) < 1e3 else s
        true = g, p * g * (1 - s), p * g * (1 - s) * (p * (1 - s) - s)
        for *values, error in gate_values(p, 1.0, Fraction(z), 200), checker:
            assert error < 2.0**-170
            for order, (value, expected) in enumerate(zip(values, true, strict=True)):
                assert abs(ball(value) - expected) < ball(error) * p**order
                assert abs(value) <= p**order


def test_numpy_keeps_the_accuracy_that_the_quick_gate_assumes():
    x, s = np.linspace(-700, 700, 1001) + 0.1, np.linspace(0.3, 1, 1001)
    p = np.resize([1.0, 2.0, 3.0, 512.0], 1001)
    with ctx.workprec(100):
        assert all(
            abs(float(got) / arb(t).exp() - 1) < EXP_ERROR / 4 for got, t in zip(np.exp(x), x, strict=True)
        )
        assert all(
            abs(float(got) / arb(a) ** int(b) - 1) < EXP_ERROR for got, a, b in zip(s**p, s, p, strict=True)
        )
