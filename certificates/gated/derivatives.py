"""The gradient and Hessian of J in the blocks (q, m, z): at every size at once, and entry by entry at one.

The gate is an unknown function of z, so each result is a polynomial in the data, g, g' and g''.
"""

from typing import Any

import sympy as sp

from gateclock.certificates.gated import objective as model
from gateclock.certificates.gated.objective import b, lambda_m, lambda_q, lambda_z, z

g, slope, bend = sp.symbols("g g' g''", real=True)

_GATE = sp.Function("g")(z)
_NAMES = {_GATE.diff(z, 2): bend, _GATE.diff(z): slope, _GATE: g}


class Derivatives:
    """`gradient[i]` and `hessian[i][j]` are matrices, for i and j in the order (q, m, z)."""

    gradient: list[Any]
    hessian: list[list[Any]]

    def __init__(self, n: Any, k: Any) -> None:
        self.n, self.k = n, k
        self.phi, self.y, self.m = self.matrix("Phi", n, k), self.matrix("y", n), self.matrix("m", n)
        self.q, self.theta = self.matrix("q", k), self.matrix("theta", k)
        self.identities = [self.identity(size) for size in (k, n, 1)]
        self.state = [self.q, self.m, z * self.identities[2]]

    def matrix(self, name: str, rows: Any, columns: Any = 1) -> Any:
        """A matrix of unknown entries."""
        raise NotImplementedError

    def identity(self, size: Any) -> Any:
        raise NotImplementedError

    def at(self, expression: Any, **values: Any) -> Any:
        """`expression` with values for the matrices named."""
        raise NotImplementedError


class AtEverySize(Derivatives):
    """sympy differentiates one row's loss, and the chain rule lifts that to matrices of symbolic size.

    Row i sees q and m only through entry i of Phi q and of B m, which are linear maps. So a formula in the
    row's three numbers becomes the same formula in the three vectors, entry by entry.
    """

    def __init__(self) -> None:
        super().__init__(*sp.symbols("n K", positive=True, integer=True))
        rule, memory, target, x = sp.symbols("rule memory target x", real=True)
        loss, row = model.row_loss(rule, memory, target, _GATE), (rule, memory, z)
        self._vectors = {rule: self.phi * self.q, memory: b * self.m, target: self.y}
        maps = self.phi, b * self.identities[1]
        by_q, by_m = (self._vector(loss.diff(one)) for one in row[:2])
        means = maps[0].T * by_q, maps[1].T * by_m, self._sum(loss.diff(z))
        block = [
            [
                left.T * right * self._constant(loss.diff(one, other))
                for right, other in zip(maps, row, strict=False)
            ]
            for left, one in zip(maps, row, strict=False)
        ]
        border = [left.T * self._vector(loss.diff(one, z)) for left, one in zip(maps, row, strict=False)]
        sums = [
            [*block[0], border[0]],
            [*block[1], border[1]],
            [border[0].T, border[1].T, self._sum(loss.diff(z, 2))],
        ]

        self.gradient, self.hessian = [], [[entry / self.n for entry in line] for line in sums]
        for at, strength in enumerate((lambda_q, lambda_m, lambda_z)):
            decay = model.decay(strength, x)
            [(_, rate)] = _terms(decay.diff(x), [x], 1)
            self.gradient.append(means[at] / self.n + rate * self.state[at])
            self.hessian[at][at] += decay.diff(x, 2) * self.identities[at]

    def matrix(self, name: str, rows: Any, columns: Any = 1) -> Any:
        return sp.MatrixSymbol(name, rows, columns)

    def identity(self, size: Any) -> Any:
        return sp.Identity(size)

    def at(self, expression: Any, **values: Any) -> Any:
        return expression.xreplace({getattr(self, name): value for name, value in values.items()})

    def _constant(self, formula: Any) -> Any:
        """A formula that is the same in every row."""
        [(_, value)] = _terms(formula, list(self._vectors), 0)
        return value

    def _vector(self, formula: Any) -> Any:
        """A linear formula, in every row."""
        return sp.MatAdd(*(c * self._vectors[one] for (one,), c in _terms(formula, list(self._vectors), 1)))

    def _sum(self, formula: Any) -> Any:
        """A quadratic formula, summed over the rows."""
        terms = _terms(formula, list(self._vectors), 2)
        return sp.MatAdd(*(c * self._vectors[one].T * self._vectors[other] for (one, other), c in terms))


class AtOneSize(Derivatives):
    """sympy differentiates the whole objective by each entry of the state."""

    def __init__(self, n: int, k: int) -> None:
        super().__init__(n, k)
        state, blocks = [*self.q, *self.m, z], (slice(k), slice(k, k + n), slice(k + n, k + n + 1))
        value = model.objective(self.phi, self.y, self.q, self.m, _GATE)
        gradient = sp.Matrix([value]).jacobian(state).T
        hessian = sp.zeros(len(state))
        for i, entry in enumerate(gradient):
            for j in range(i + 1):
                hessian[i, j] = hessian[j, i] = entry.diff(state[j]).xreplace(_NAMES)
        self.gradient = [gradient[rows, :].xreplace(_NAMES) for rows in blocks]
        self.hessian = [[hessian[rows, columns] for columns in blocks] for rows in blocks]

    def matrix(self, name: str, rows: Any, columns: Any = 1) -> Any:
        return model.column(name, rows * columns).reshape(rows, columns)

    def identity(self, size: Any) -> Any:
        return sp.eye(size)

    def at(self, expression: Any, **values: Any) -> Any:
        pairs = (zip(getattr(self, name), value, strict=True) for name, value in values.items())
        return expression.xreplace({symbol: value for pair in pairs for symbol, value in pair})


def _terms(formula: Any, numbers: list[Any], degree: int) -> list[tuple[list[Any], Any]]:
    """The factors and the coefficient of each term. Only terms of this degree can be lifted."""
    terms = [
        ([number for number, power in zip(numbers, powers, strict=True) for _ in range(power)], coefficient)
        for powers, coefficient in sp.Poly(formula.xreplace(_NAMES), *numbers).terms()
    ]
    if any(len(factors) != degree for factors, _ in terms):
        raise ValueError(f"{formula} is not homogeneous of degree {degree}, so it cannot be lifted")
    return terms
