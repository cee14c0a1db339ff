"""The identities that the gate and the engines rest on, proved by sympy.

The left side of each is sympy's derivative of the objective; the right side is the formula in use. J is
differentiated with the gate as an unknown function of z, so each difference is a polynomial in the data, g,
g' and g'', and is proved by expanding it to zero. The gate's own derivatives are proved for a symbolic p.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import sympy as sp
from sympy.polys.rings import sring

from gateclock.certificates.gated.objective import (
    b,
    beta,
    column,
    eta,
    gate,
    lambda_m,
    lambda_q,
    lambda_z,
    objective,
    p,
    z,
)
from gateclock.certificates.gated.records import Identity

SIZES = ((1, 1), (1, 2), (3, 2))  # (n, K): the scalar task, n < K, and n > K with room outside the span

g, slope, bend, gamma = sp.symbols("g g' g'' gamma", real=True)


class Derived:
    """The gradient and Hessian of J at one size, in the order (q, m, z)."""

    def __init__(self, n: int, k: int) -> None:
        self.n, self.k, self.mu = n, k, b**2 / n
        self.phi = column("phi", n * k).reshape(n, k)
        self.y, self.theta, self.q, self.m = (
            column("y", n),
            column("theta", k),
            column("q", k),
            column("m", n),
        )
        self.state = sp.Matrix([*self.q, *self.m, z])
        unknown = sp.Function("g")(z)
        value = objective(self.phi, self.y, self.q, self.m, unknown)
        gradient = sp.Matrix([value]).jacobian(self.state).T
        names = {unknown.diff(z, 2): bend, unknown.diff(z): slope, unknown: g}
        self.gradient, self.hessian = gradient.xreplace(names), gradient.jacobian(self.state).xreplace(names)
        self.u = self.phi * self.q - b * self.m
        self.r = (1 - g) * b * self.m + g * self.phi * self.q - self.y
        self.decays = sp.diag(*[lambda_q] * k, *[lambda_m] * n, lambda_z)

    def stepped(self) -> Any:
        return self.state - eta * self.gradient

    def at(self, expression: Any, **values: Any) -> Any:
        """`expression` with values for the vectors named."""
        pairs = (zip(getattr(self, name), value, strict=True) for name, value in values.items())
        return expression.xreplace({symbol: value for pair in pairs for symbol, value in pair})

    def at_zero_risk(self, expression: Any) -> Any:
        """At the paper's point, with q free and theta = gamma q, so that nothing is divided."""
        there = self.at(expression, m=sp.zeros(self.n, 1), y=gamma * self.phi * self.q)
        return there.xreplace({z: 0, lambda_q: 0, g: gamma, slope: p * beta * gamma / 2})


def update_rules(d: Derived) -> Any:
    q = (1 - eta * lambda_q) * d.q - eta * g * d.phi.T * d.r / d.n
    m = (1 - eta * lambda_m) * d.m - eta * (1 - g) * b * d.r / d.n
    return d.stepped() - sp.Matrix([q, m, [z - eta * (slope * d.u.dot(d.r) / d.n + lambda_z * z)]])


def closure_in_span(d: Derived) -> Any:
    return _closure(d, d.phi, d.theta)


def closure_out_of_span(d: Derived) -> Any:
    return _closure(d, d.phi.row_join(d.y), sp.Matrix([0] * d.k + [1]))


def _closure(d: Derived, columns: Any, target: Any) -> Any:
    """With B m = columns a and y = columns target, a step of J is a step of the reduced recurrence."""
    a, gram = column("a", columns.cols), columns.T * columns / d.n
    rule = d.q.col_join(sp.zeros(columns.cols - d.k, 1))
    e = (1 - g) * a + g * rule - target
    q = (1 - eta * lambda_q) * d.q - eta * g * (gram * e)[: d.k, :]
    next_a = (1 - eta * lambda_m) * a - eta * d.mu * (1 - g) * e
    next_z = z - eta * (slope * (rule - a).dot(gram * e) + lambda_z * z)
    full = d.at(d.stepped(), m=columns * a / b, y=columns * target)
    return full - sp.Matrix([q, columns * next_a / b, [next_z]])


def stationarity(d: Derived) -> Any:
    return d.at_zero_risk(d.gradient)


def block_form(d: Derived) -> Any:
    y = gamma * d.phi * d.q
    jacobian = sp.Matrix.hstack(gamma * d.phi, (1 - gamma) * b * sp.eye(d.n), p * beta / 2 * y)
    return d.at_zero_risk(d.hessian - jacobian.T * jacobian / d.n - d.decays)


def whole_hessian(d: Derived) -> Any:
    jacobian = sp.Matrix.hstack(g * d.phi, (1 - g) * b * sp.eye(d.n), slope * d.u)
    border = sp.Matrix([slope * d.phi.T * d.r, -slope * b * d.r, [bend * d.u.dot(d.r) / 2]])
    residual = sp.zeros(d.k + d.n + 1, d.k + d.n).row_join(border)
    return d.hessian - (jacobian.T * jacobian + residual + residual.T) / d.n - d.decays


def gate_derivatives() -> list[Any]:
    s, power = 1 / (1 + sp.exp(-beta * z)), gate()
    first, second = p * beta * (1 - s), p * beta**2 * (1 - s) * (p * (1 - s) - s)
    differences = power.diff(z) / power - first, power.diff(z, 2) / power - second, power.subs(z, 0) - 2**-p
    return [sp.cancel(sp.powsimp(sp.expand_power_base(difference))) for difference in differences]


CLAIMS: dict[str, tuple[str, Callable[[Derived], Any]]] = {
    "update rules": ("x - eta grad J is the paper's update of q, m and z", update_rules),
    "closure in span": (
        "if y = Phi theta and B m = Phi a, one step of J is one step of the 2K+1 recurrence in (q, a, z)",
        closure_in_span,
    ),
    "closure out of span": (
        "if B m = Phi a + c y, one step of J is one step of the 2K+2 recurrence in (q, a, c, z)",
        closure_out_of_span,
    ),
    "stationarity": ("with lambda_q = 0, grad J = 0 at q = 2^p theta, m = 0, z = 0", stationarity),
    "block form of the Hessian": (
        "there, H = D'D / n + diag(0, lambda_m, lambda_z), D = (gamma Phi, (1 - gamma) B I, p beta y / 2)",
        block_form,
    ),
    "whole Hessian": (
        "at any state, H = D'D / n + the decays + the residual's terms (g' Phi'r, -g' B r, g'' u'r) / n",
        whole_hessian,
    ),
}


@cache
def derived(n: int, k: int) -> Derived:
    return Derived(n, k)


def vanishes(differences: Iterable[Any]) -> bool:
    """Whether each expands to the zero polynomial."""
    return not any(sring(list(differences), domain=sp.QQ)[1])


def prove(name: str, statement: str, difference: Callable[[Derived], Any]) -> Identity:
    proved = all(vanishes(difference(derived(n, k))) for n, k in SIZES)
    scope = f"(n, K) = {', '.join(map(str, SIZES))}; symbolic data and settings; every gate power p"
    return Identity(name=name, statement=statement, scope=scope, proved=proved)


def prove_identities() -> list[Identity]:
    derivatives = Identity(
        name="gate derivatives",
        statement="g(0) = 2^-p, g' = p beta g (1 - s) and g'' = beta g' (p (1 - s) - s)",
        scope="symbolic beta and z; every gate power p",
        proved=vanishes(gate_derivatives()),
    )
    return [derivatives, *(prove(name, *claim) for name, claim in CLAIMS.items())]


def hessian_mathml() -> str:
    """The Hessian that sympy derives for the scalar task at the paper's point, as a <math> element."""
    d = derived(1, 1)
    mu, theta = sp.symbols("mu theta", positive=True)
    scalar = {d.phi[0]: 1, d.q[0]: theta / gamma, b: sp.sqrt(mu)}
    entries = d.at_zero_risk(d.hessian).xreplace(scalar).applyfunc(_tidy)
    body = sp.mathml(entries, printer="presentation", mat_delim="")
    # Ruled sides, since a browser stretches brackets only where a mathematics font is installed.
    table = '<mtable displaystyle="true" style="border: solid; border-width: 0 1.5px; border-radius: 10px">'
    body = body.replace("<mtable>", table).replace("<mtd>", '<mtd style="padding: 6px 14px">')
    return f'<math display="block"><mi>H</mi><mo>=</mo>{body}</math>'


def _tidy(entry: Any) -> Any:
    """Factored, and in 1 - gamma as the paper writes it; sympy would turn that into gamma - 1."""
    decay, rest = sp.expand(entry).as_independent(gamma, beta, sp.Symbol("mu", positive=True), as_Add=True)
    complement = sp.Symbol("(1\N{MINUS SIGN}\N{GREEK SMALL LETTER GAMMA})")
    return sp.factor(rest).xreplace({gamma - 1: -complement}) + decay
