"""The objective around one state, worked out row by row from a certificate's inputs."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import ceil, floor, isqrt, lcm
from operator import mul

from gateclock.certificates.gated.checker.inertia import Matrix, least_eigenvalue_sign
from gateclock.certificates.gated.checker.residues import inner_products
from gateclock.certificates.gated.records import Box, Inputs

Vector = list[Fraction]

_MAX_BOX_BITS = 8192  # twice what the prover's smallest ball needs; fewer bits can only fail a check


class ExactInputs:
    """The inputs as exact numbers. Phi is `rows` over `denominator`."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.n, self.k, self.p = inputs, len(inputs.phi_train), len(inputs.start.q), inputs.p
        settings = inputs.beta, inputs.mu, inputs.lambda_q, inputs.lambda_m, inputs.lambda_z
        self.beta, self.mu, self.lambda_q, self.lambda_m, self.lambda_z = map(Fraction, settings)
        self.denominator = max(entry.as_integer_ratio()[1] for row in inputs.phi_train for entry in row)
        ratios = (map(float.as_integer_ratio, row) for row in inputs.phi_train)
        self.rows = [[top * (self.denominator // bottom) for top, bottom in row] for row in ratios]
        self.columns = [list(column) for column in zip(*self.rows, strict=True)]
        self.y = exact(inputs.y_train) if inputs.theta is None else self.rule(exact(inputs.theta))
        self.gram = inner_products(self.columns)  # Phi'Phi, over denominator**2

    def rule(self, q: Vector) -> Vector:
        """Phi q."""
        return _times(self.rows, q, self.denominator)

    def back(self, vector: Vector) -> Vector:
        """Phi' vector / n."""
        return _times(self.columns, vector, self.denominator * self.n)

    def y_train_is_rounded(self, theta: list[float]) -> bool:
        """Whether y_train is Phi theta, to the rounding of two float64 products of K terms."""
        sizes = _times([list(map(abs, row)) for row in self.rows], exact(map(abs, theta)), self.denominator)
        return all(
            abs(stored - y) <= self.k * size / 2**51 + Fraction(1, 2**1000)
            for stored, y, size in zip(exact(self.inputs.y_train), self.y, sizes, strict=True)
        )

    def steepness(self, q: Vector, memory: Vector) -> Fraction:
        """How fast the Hessian and the gradient change near here: L in docs/reference/step-size-proof.md."""
        trace = Fraction(sum(self.gram[j][j] for j in range(self.k)), self.denominator**2 * self.n)
        sizes = trace + self.mu + sum(mean(vector, vector) for vector in (self.rule(q), memory, self.y))
        return 16 * (1 + self.p * self.beta) ** 3 * sizes

    def zero_risk(self, theta: list[float]) -> Site:
        return Site(self, [entry * 2**self.p for entry in exact(theta)], exact([0] * self.n), Fraction(0), 0)

    def start(self) -> Site:
        q, m, z = exact(self.inputs.start.q), exact(self.inputs.start.m), Fraction(self.inputs.start.z)
        b_squared = self.mu * self.n
        roughly = self.steepness(q, [(1 + b_squared) * entry for entry in m])
        bits = 320 + 3 * _size(roughly) + 2 * _size(self.mu)
        b = Fraction(isqrt(int(b_squared * 4**bits)), 2**bits)  # short by under 2**-bits, and B >= min(mu, 1)
        moved = sum(map(abs, m)) / min(self.mu, Fraction(1)) / 2**bits
        return Site(self, q, [b * entry for entry in m], z, bits, moved)

    def box(self, box: Box) -> Site:
        q, (on_y, on_rule), radius = exact(box.q), exact(box.memory), Fraction(box.radius)
        memory = [on_y * y - on_rule * rule for y, rule in zip(self.y, self.rule(q), strict=True)]
        bits = 128 + _size(self.steepness(q, memory)) + _size(radius) + _size(Fraction(box.curvature))
        return Site(self, q, memory, Fraction(box.z), min(bits, _MAX_BOX_BITS), radius)


class Site:
    """A state (q, B m, z). The Hessian anywhere within `radius` is within `drift` of the one held here."""

    def __init__(
        self,
        model: ExactInputs,
        q: Vector,
        memory: Vector,
        z: Fraction,
        bits: int,
        radius: Fraction = Fraction(0),
    ) -> None:
        self.model, self.radius = model, radius
        self._signs = {Fraction(0): -1}  # H_mm is above 0, even where rounding hides it
        p, beta, mu = model.p, model.beta, model.mu
        s, g, error = _gate(beta * z, p, bits)
        dg = p * beta * g * (1 - s)
        ddg = dg * beta * (p * (1 - s) - s)
        steepness = model.steepness(q, memory)
        self.gradient_error, self.drift = steepness * error, steepness * (error + radius)

        rule = model.rule(q)
        r = [(1 - g) * a + g * f - y for a, f, y in zip(memory, rule, model.y, strict=True)]
        u = [f - a for a, f in zip(memory, rule, strict=True)]
        by_q = [g * entry + model.lambda_q * x for entry, x in zip(model.back(r), q, strict=True)]
        by_m = [(1 - g) * entry + model.lambda_m * a / mu for entry, a in zip(r, memory, strict=True)]
        by_z = dg * mean(u, r) + model.lambda_z * z
        self.gradient_squared = sum(map(mul, by_q, by_q, strict=True)) + mu * mean(by_m, by_m) + by_z**2

        # H_qq = g^2 G + lambda_q, H_qm = g (1 - g) B Phi' / n, H_mm = `mm` I, and H_mz = B `mz` / n.
        self.g, self.mm = g, (1 - g) ** 2 * mu + model.lambda_m
        mz = [dg * ((1 - g) * a - b) for a, b in zip(u, r, strict=True)]
        self.qz = model.back([dg * (g * a + b) for a, b in zip(u, r, strict=True)])
        self.zz = dg**2 * mean(u, u) + ddg * mean(u, r) + model.lambda_z
        self.qm_mz, self.zm_mz = [g * (1 - g) * mu * entry for entry in model.back(mz)], mu * mean(mz, mz)

    def exceeds(self, value: Fraction) -> bool:
        """Whether every eigenvalue of the Hessian held here is above `value`."""
        return value < self.mm and self._schur_sign(value, 1) == 1

    def compare(self, value: Fraction) -> set[int]:
        """The signs that `value` - lambda_max may have, throughout the radius."""
        for known, sign in self._signs.items():
            if (value - known) * sign >= 0:  # farther out than a value already compared
                return {sign}
        if not self.drift:
            found = self._ceiling_sign(value)
        elif self._ceiling_sign(value + self.drift) == -1:
            found = -1
        else:
            found = 1 if self._ceiling_sign(value - self.drift) == 1 else None
        if found:
            self._signs[value] = found
        return {-1, 0, 1} if found is None else {found}

    def _ceiling_sign(self, value: Fraction) -> int | None:
        if value > self.mm:
            return self._schur_sign(value, -1)
        coupled = self.zm_mz or (0 < self.g < 1 and any(map(any, self.model.gram)))
        if value < self.mm or coupled:
            return -1
        sign = self._schur_sign(value, -1)
        return sign and min(sign, 0)

    def _schur_sign(self, value: Fraction, side: int) -> int | None:
        """Of the least eigenvalue of side (H - value I), once the memory is eliminated."""
        model, g = self.model, self.g
        inverse = 1 / (self.mm - value) if self.mm != value else 0
        on_gram = g**2 * (1 - (1 - g) ** 2 * model.mu * inverse) / (model.denominator**2 * model.n)
        border = [a - b * inverse for a, b in zip(self.qz, self.qm_mz, strict=True)]
        parts = [on_gram, model.lambda_q - value, *border, self.zz - value - self.zm_mz * inverse]
        scale, diagonal, *last = _whole([side * part for part in parts])[0]

        def rows() -> Iterator[list[int]]:
            for i, row in enumerate(model.gram):
                yield [*(scale * entry + diagonal * (i == j) for j, entry in enumerate(row)), last[i]]
            yield last

        return least_eigenvalue_sign(rows)


def exact(values: Iterable[float | str]) -> Vector:
    return [Fraction(value) for value in values]


def mean(a: Vector, b: Vector) -> Fraction:
    numerators, denominator = _whole(a)
    return _times([numerators], b, denominator * len(a))[0]


def _whole(vector: Vector) -> tuple[list[int], int]:
    common = lcm(*{entry.denominator for entry in vector})
    return [entry.numerator * (common // entry.denominator) for entry in vector], common


def _times(matrix: Matrix, vector: Vector, denominator: int) -> Vector:
    numerators, common = _whole(vector)
    return [Fraction(sum(map(mul, row, numerators, strict=True)), common * denominator) for row in matrix]


def _size(value: Fraction) -> int:
    """How many binary places a number is from 1."""
    return abs(value.numerator.bit_length() - value.denominator.bit_length())


def _gate(x: Fraction, p: int, bits: int) -> tuple[Fraction, Fraction, Fraction]:
    """The sigmoid, its power, and the error of g, g' / (p beta) and g'' / (p beta)**2 made from them."""
    if x == 0:
        return Fraction(1, 2), Fraction(1, 2**p), Fraction(0)
    one = 2**bits
    low, high = exp_bounds(
        min(abs(x), Fraction(bits)), bits
    )  # past `bits`, the sigmoid moves by less than 1 / one
    shut = one * one // (one + high)
    s, g = one - shut if x > 0 else shut, one
    for _ in range(p):
        g = g * s // one
    s_error = one * one // (one + low) - shut + 2
    return Fraction(s, one), Fraction(g, one), Fraction((p + 3) * s_error + p, one)


def exp_bounds(t: Fraction, bits: int) -> tuple[int, int]:
    """Bounds of 2**bits exp(t), for t >= 0: the series at t / 2**halvings <= 1/2, squared that often."""
    halvings = ceil(t).bit_length() + 1
    small = floor(t * 2**bits) >> halvings
    low = high = low_term = high_term = 2**bits
    order = 0
    while high_term > 1:
        order += 1
        low_term = (low_term * small >> bits) // order
        high_term = -((-high_term * (small + 1) >> bits) // order)
        low, high = low + low_term, high + high_term
    high += high_term  # each later term is under half of the one before it
    for _ in range(halvings):
        low, high = low * low >> bits, -(-high * high >> bits)
    return low, high
