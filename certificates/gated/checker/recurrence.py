"""Gradient descent on the modes, in fixed-point integers. `orbit` bounds what its roundings add up to."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import factorial

from gateclock.certificates.gated.checker.axes import Axes
from gateclock.certificates.gated.checker.landscape import ExactInputs, exp_bounds

SIGMOID_UNITS = 16  # the most that the sigmoid is off by; its power p is off by p times this

_COARSE, _FINE = 5, 15  # the binary places of exp's argument that each of two tables covers


class Recurrence:
    """The state (q, a, z) of a run, where a = sqrt(mu) m."""

    def __init__(self, model: ExactInputs, axes: Axes, eta: float) -> None:
        self._model, self._axes, self._eta = model, axes, Fraction(eta)
        self._q, self._a, self._z = axes.q.tolist(), axes.a.tolist(), axes.z
        self._falling = falling_exp(axes.bits)

    def advance(self, steps: int) -> list[int]:
        """Take `steps` steps, and return (g, 1 - g, 1 - s, z, q, a) before each of them, end to end.

        It stops early where the run explodes, since bounds that are shared by steps scale with the largest.
        """
        model, bits, falling = self._model, self._axes.bits, self._falling
        one, square = 1 << bits, 1 << 2 * bits
        rates = 1, model.mu, model.p * model.beta, model.lambda_q, model.lambda_m, model.lambda_z
        rate_q, rate_a, rate_z, decay_q, decay_a, decay_z = (int(self._eta * rate * one) for rate in rates)
        keep_q, keep_a, keep_z = one - decay_q, one - decay_a, one - decay_z
        beta, beta_places = model.beta.numerator, model.beta.denominator.bit_length() - 1
        modes, powers = list(enumerate(zip(self._axes.sigma, self._axes.y, strict=True))), range(model.p - 1)
        q, a, z = self._q, self._a, self._z
        record: list[int] = []
        largest = max(one, abs(z), *map(abs, [*q, *a, *self._axes.y])) * (1 + (max(self._axes.sigma) >> bits))
        most_z, most_pull = largest << 4, largest**2 * len(q) << 8
        for _ in range(steps):
            larger = square // (one + falling(abs(z) * beta >> beta_places))
            g = s = larger if z > 0 else one - larger
            for _ in powers:
                g = g * s >> bits
            shut, rest = one - g, one - s
            record += g, shut, rest, z, *q, *a
            step_q, step_a, pull = rate_q * g >> bits, rate_a * shut >> bits, 0
            for i, (sigma, y) in modes:
                q_i, a_i = q[i], a[i]
                d = (sigma * q_i >> bits) - a_i
                r = (g * d >> bits) + a_i - y
                pull += d * r
                q[i] = keep_q * q_i - step_q * (sigma * r >> bits) >> bits
                a[i] = keep_a * a_i - step_a * r >> bits
            z = keep_z * z - (rate_z * (g * rest >> bits) >> bits) * (pull >> bits) >> bits
            if abs(pull) > most_pull or abs(z) > most_z:
                break
        self._z = z
        return record


def falling_exp(bits: int) -> Callable[[int], int]:
    """exp(-x) for x >= 0, in units of 2**-bits and to within 10 of them.

    It is the product of two table entries, each within 2 units, and a series in what is left of x, within 4.
    """
    order = next(n for n in range(1, bits) if factorial(n) << _FINE * n > 1 << bits)
    terms = [(1 << bits) // factorial(n) for n in reversed(range(order))]
    cut, last_mask, fine_mask, far = (
        bits - _FINE,
        (1 << bits - _FINE) - 1,
        (1 << _FINE - _COARSE) - 1,
        bits << bits,
    )

    @cache
    def table(index: int) -> int:
        return (1 << 2 * bits + 64) // exp_bounds(Fraction(index, 1 << _FINE), bits + 64)[1]

    def falling(x: int) -> int:
        if x > far:
            return 0
        index, left, total = x >> cut, x & last_mask, 0
        for term in terms:
            total = term - (total * left >> bits)
        fine = index & fine_mask
        return (table(index - fine) * table(fine) >> bits) * total >> bits

    return falling
