"""The gradient and Hessian of J in the blocks (q, m, z): at every size at once, and entry by entry at one.

The gate is an unknown function of z, so each result is a polynomial in the data, g, g' and g''.
"""

from functools import reduce
from itertools import product
from operator import add, mul
from typing import Any

import sympy as sp
from sympy.polys.rings import PolyRing

from gateclock.certificates.gated import objective as model
from gateclock.certificates.gated.objective import b, beta, eta, lambda_m, lambda_q, lambda_z, p, z
from gateclock.certificates.gated.polynomial_matrices import Entries, Expanded, Words

g, slope, bend = sp.symbols("g g' g''", real=True)
# The gate's value at z = 0, and the memory's coefficient on y, over B.
gamma, c_over_b = sp.symbols("gamma c", real=True)

_NUMBERS = z, g, slope, bend, gamma, c_over_b, b, beta, eta, lambda_q, lambda_m, lambda_z, p


class Derivatives:
    """`gradient[i]` and `hessian[i][j]` are matrices, for i and j in the order (q, m, z)."""

    gradient: list[Any]
    hessian: list[list[Any]]

    def __init__(self, n: Any, k: Any, ring: Any) -> None:
        self.n, self.k, self.ring = n, k, ring
        self.phi, self.y, self.m, self.q, self.theta, self.a_over_b = (
            self._matrix(name, shape) for name, shape in _shapes(n, k).items()
        )
        self.identities = [self._identity(size) for size in (k, n, 1)]
        self.state = [self.q, self.m, z * self.identities[2]]

    def at(self, expression: Any, **values: Any) -> Any:
        """`expression` with `values` for the matrices named."""
        raise NotImplementedError

    def _matrix(self, name: str, shape: tuple[Any, Any]) -> Any:
        """A matrix of unknown entries."""
        raise NotImplementedError

    def _identity(self, size: Any) -> Any:
        raise NotImplementedError

    def _derivative(self, formula: Any, by: Any) -> Any:
        """sympy's derivative of a polynomial. By z, it also goes through g and g'."""
        rates = {z: 1, g: slope, slope: bend} if by == z else {by: 1}
        return sum(formula.diff(self.ring(symbol)) * self.ring(rate) for symbol, rate in rates.items())


class AtEverySize(Derivatives):
    """sympy differentiates one row's loss, and the chain rule lifts that to matrices of symbolic size.

    Row i sees q and m only through entry i of Phi q and of B m, which are linear maps. So a formula in the
    row's three numbers becomes the same formula in the three vectors, entry by entry.
    """

    def __init__(self) -> None:
        n, k = sp.symbols("n K", positive=True, integer=True)
        rule, memory, target = sp.symbols("rule memory target", real=True)
        # 1 / n counts as one more unknown. That can only fail to show a zero.
        super().__init__(n, k, PolyRing([rule, memory, target, 1 / n, k, *_NUMBERS], sp.QQ))
        loss, row = self.ring(model.row_loss(rule, memory, target, g)), (rule, memory, z)
        maps = self.phi, b * self.identities[1]

        def lifted(*by: int) -> Any:
            """The rows' mean of the loss's derivative by the blocks numbered `by`, in rising order."""
            formula = reduce(self._derivative, (row[block] for block in by), loss)
            # Each term is a product of two sides: the map of each of q and m in `by`, and then vectors.
            through = [maps[block] for block in by if block < 2]
            terms = self._terms(formula, [self.phi * self.q, b * self.m, self.y], 2 - len(through))
            sides = ([*through, *vectors, coefficient] for vectors, coefficient in terms)
            return reduce(add, (left.T * right * coefficient for left, right, coefficient in sides)) / n

        self.gradient = [lifted(i) for i in range(3)]
        self.hessian = [[lifted(i, j) if i <= j else lifted(j, i).T for j in range(3)] for i in range(3)]
        for at, strength in enumerate((lambda_q, lambda_m, lambda_z)):
            by_itself = self._derivative(self.ring(model.decay(strength, rule)), rule)
            [([coordinates], rate)] = self._terms(by_itself, [self.state[at]], 1)
            self.gradient[at] += coordinates * rate
            self.hessian[at][at] += self.identities[at] * self._derivative(by_itself, rule)

    def at(self, expression: Any, **values: Any) -> Any:
        matrices = {name: getattr(self, name) for name in _shapes(self.n, self.k)} | values
        total = 0 * expression
        for word, coefficient in expression.terms.items():
            factors = (matrices[name].T if transposed else matrices[name] for name, transposed in word)
            total += reduce(mul, factors, self._identity(expression.shape[0]) * coefficient)
        return total

    def _matrix(self, name: str, shape: tuple[Any, Any]) -> Any:
        return Words(self.ring, shape, [(((name, False),), self.ring.one)])

    def _identity(self, size: Any) -> Any:
        return Words(self.ring, (size, size), [((), self.ring.one)])

    def _terms(self, formula: Any, vectors: list[Expanded], degree: int) -> list[tuple[list[Any], Any]]:
        """Each term's coefficient, and the `vectors` that stand for the row's numbers in it."""
        terms = []
        for powers, number in formula.terms():
            if sum(powers[:3]) != degree:
                raise ValueError(f"{formula} is not homogeneous of degree {degree}, so it cannot be lifted")
            factors = [vector for vector, power in zip(vectors, powers, strict=False) for _ in range(power)]
            terms.append((factors, self.ring({(0, 0, 0, *powers[3:]): number})))
        return terms


class AtOneSize(Derivatives):
    """sympy differentiates the whole objective by each entry of the state."""

    def __init__(self, n: int, k: int) -> None:
        self.symbols = {
            name: model.column(name, rows * columns).reshape(rows, columns)
            for name, (rows, columns) in _shapes(n, k).items()
        }
        entries = [entry for matrix in self.symbols.values() for entry in matrix]
        super().__init__(n, k, PolyRing([*entries, *_NUMBERS], sp.QQ))
        phi, y, m, q, *_ = self.symbols.values()
        value, blocks = self.ring(model.objective(phi, y, q, m, g)), (list(q), list(m), [z])

        def jacobian(formulas: list[Any], by: list[Any]) -> Entries:
            pairs = product(enumerate(formulas), enumerate(by))
            terms = (((i, j), self._derivative(formula, one)) for (i, formula), (j, one) in pairs)
            return Entries(self.ring, (len(formulas), len(by)), terms)

        self.gradient = [jacobian([value], block).T for block in blocks]
        self.hessian = [
            [jacobian([self._derivative(value, one) for one in rows], columns) for columns in blocks]
            for rows in blocks
        ]

    def at(self, expression: Any, **values: Any) -> Any:
        return expression.with_values(
            {
                self.symbols[name][key]: value.terms.get(key, 0)
                for name, value in values.items()
                for key in getattr(self, name).terms
            }
        )

    def _matrix(self, name: str, shape: tuple[Any, Any]) -> Any:
        keys = product(*map(range, shape))
        return Entries(self.ring, shape, ((key, self.ring(self.symbols[name][key])) for key in keys))

    def _identity(self, size: Any) -> Any:
        return Entries(self.ring, (size, size), (((i, i), self.ring.one) for i in range(size)))


def _shapes(n: Any, k: Any) -> dict[str, tuple[Any, Any]]:
    return {"phi": (n, k), "y": (n, 1), "m": (n, 1), "q": (k, 1), "theta": (k, 1), "a_over_b": (k, 1)}
