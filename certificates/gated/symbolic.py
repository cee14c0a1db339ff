"""The identities that the step-size proof and the engines rest on, proved by sympy.

The left side of each is sympy's derivative of the objective, and the right side is the formula in use.
Each is proved for matrices of symbolic size, and again entry by entry at a few small sizes, which checks the
lifting. The gate's own derivatives are proved for a symbolic p.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import sympy as sp

from gateclock.certificates.gated.derivatives import (
    AtEverySize,
    AtOneSize,
    Derivatives,
    bend,
    c_over_b,
    g,
    gamma,
    slope,
)
from gateclock.certificates.gated.objective import b, beta, eta, gate, lambda_m, lambda_q, lambda_z, p, z
from gateclock.certificates.records import Identity

SIZES = ((1, 1), (1, 2), (3, 2))  # (n, K): the scalar task, n < K, and n > K with room outside the span

Difference = Callable[[Derivatives], list[Any]]


def update_rules(d: Derivatives) -> list[Any]:
    u, r = _paths(d)
    q = (1 - eta * lambda_q) * d.q - eta * g / d.n * d.phi.T * r
    m = (1 - eta * lambda_m) * d.m - eta * (1 - g) * b / d.n * r
    return _less(_stepped(d), [q, m, (1 - eta * lambda_z) * d.state[2] - eta * slope / d.n * u.T * r])


def closure_in_span(d: Derivatives) -> list[Any]:
    """With B m = Phi a and y = Phi theta, the rows enter only through G."""
    gram, mu = d.phi.T * d.phi / d.n, b**2 / d.n
    a = b * d.a_over_b  # so that nothing is divided by B
    e = (1 - g) * a + g * d.q - d.theta
    q = (1 - eta * lambda_q) * d.q - eta * g * gram * e
    next_a = (1 - eta * lambda_m) * a - eta * mu * (1 - g) * e
    next_z = (1 - eta * lambda_z) * d.state[2] - eta * slope * (d.q - a).T * gram * e
    full = [d.at(part, m=d.phi * d.a_over_b, y=d.phi * d.theta) for part in _stepped(d)]
    return _less([full[0], b * full[1], full[2]], [q, d.phi * next_a, next_z])


def closure_out_of_span(d: Derivatives) -> list[Any]:
    """With B m = Phi a + c y, the rows enter only through the Gram matrix of (Phi, y)."""
    a, c, mu = b * d.a_over_b, b * c_over_b, b**2 / d.n
    gram, cross, power = d.phi.T * d.phi / d.n, d.phi.T * d.y / d.n, d.y.T * d.y / d.n
    e, f = (1 - g) * a + g * d.q, (1 - g) * c - 1  # the residual is Phi e + f y
    on_rules, on_target = gram * e + f * cross, cross.T * e + f * power
    q = (1 - eta * lambda_q) * d.q - eta * g * on_rules
    next_a, next_c = ((1 - eta * lambda_m) * x - eta * mu * (1 - g) * miss for x, miss in ((a, e), (c, f)))
    next_z = (1 - eta * lambda_z) * d.state[2] - eta * slope * ((d.q - a).T * on_rules - c * on_target)
    full = [d.at(part, m=d.phi * d.a_over_b + c_over_b * d.y) for part in _stepped(d)]
    return _less([full[0], b * full[1], full[2]], [q, d.phi * next_a + next_c * d.y, next_z])


def stationarity(d: Derivatives) -> list[Any]:
    return [at_zero_risk(d, part) for part in d.gradient]


def block_form(d: Derivatives) -> list[Any]:
    y = gamma * d.phi * d.q
    jacobian = gamma * d.phi, (1 - gamma) * b * d.identities[1], p * beta / 2 * y
    return [at_zero_risk(d, block) for line in beyond_gauss_newton(d, jacobian) for block in line]


def whole_hessian(d: Derivatives) -> list[Any]:
    u, r = _paths(d)
    rest = beyond_gauss_newton(d, (g * d.phi, (1 - g) * b * d.identities[1], slope * u))
    by_q, by_m, by_z = slope / d.n * d.phi.T * r, -slope * b / d.n * r, bend / d.n * u.T * r
    borders = _less([rest[0][2], rest[1][2], *rest[2]], [by_q, by_m, by_q.T, by_m.T, by_z])
    return [*rest[0][:2], *rest[1][:2], *borders]


def beyond_gauss_newton(d: Derivatives, jacobian: tuple[Any, Any, Any]) -> list[list[Any]]:
    """The blocks of the Hessian, less D'D / n and the decays, for D in three blocks."""
    rest = [
        _less(line, [left.T * right / d.n for right in jacobian])
        for line, left in zip(d.hessian, jacobian, strict=True)
    ]
    for at, strength in enumerate((lambda_q, lambda_m, lambda_z)):
        rest[at][at] -= strength * d.identities[at]
    return rest


def at_zero_risk(d: Derivatives, expression: Any) -> Any:
    """At the paper's point, with q free and theta = gamma q, so that nothing is divided."""
    there = d.at(expression, m=0 * d.m, y=gamma * d.phi * d.q)
    return there.with_values({z: 0, lambda_q: 0, g: gamma, slope: p * beta * gamma / 2})


def _paths(d: Derivatives) -> tuple[Any, Any]:
    """The rule path less the memory path, and the residual."""
    return d.phi * d.q - b * d.m, (1 - g) * b * d.m + g * d.phi * d.q - d.y


def _stepped(d: Derivatives) -> list[Any]:
    return _less(d.state, [eta * part for part in d.gradient])


def _less(lefts: list[Any], rights: list[Any]) -> list[Any]:
    return [left - right for left, right in zip(lefts, rights, strict=True)]


def gate_derivatives() -> list[Any]:
    s, power = 1 / (1 + sp.exp(-beta * z)), gate()
    first, second = p * beta * (1 - s), p * beta**2 * (1 - s) * (p * (1 - s) - s)
    rate = power.diff(z)  # asked for both at once, sympy would spend a while tidying the second
    differences = rate / power - first, rate.diff(z) / power - second, power.subs(z, 0) - 2**-p
    tail = sp.Symbol("tail", positive=True)  # what holds for every positive number holds for an exponential
    return [sp.cancel(difference.subs(sp.exp(-beta * z), tail)) for difference in differences]


CLAIMS: dict[str, tuple[str, Difference]] = {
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
def derived(size: tuple[int, int] | None) -> Derivatives:
    """The derivatives at one (n, K), or for None at every size."""
    return AtEverySize() if size is None else AtOneSize(*size)


def prove(name: str, statement: str, difference: Difference) -> Identity:
    gaps = [*difference(derived(size)) for size in (None, *SIZES)]
    proved = bool(gaps) and not any(gap.terms for gap in gaps)
    sizes = ", ".join(map(str, SIZES))
    scope = f"every n and K, cross-checked at {sizes}; symbolic data and settings; every gate power p"
    return Identity(name=name, statement=statement, scope=scope, proved=proved)


def prove_identities() -> list[Identity]:
    derivatives = Identity(
        name="gate derivatives",
        statement="g(0) = 2^-p, g' = p beta g (1 - s) and g'' = beta g' (p (1 - s) - s)",
        scope="symbolic beta and z; every gate power p",
        proved=all(difference == 0 for difference in gate_derivatives()),
    )
    return [derivatives, *(prove(name, *claim) for name, claim in CLAIMS.items())]


def hessian_mathml() -> str:
    """The Hessian that sympy derives for the scalar task at the paper's point, as a <math> element."""
    d = AtOneSize(1, 1)
    mu, theta = sp.symbols("mu theta", positive=True)
    scalar = {d.symbols["phi"][0]: 1, d.symbols["q"][0]: theta / gamma, b: sp.sqrt(mu)}
    blocks = [[at_zero_risk(d, block).terms[0, 0].as_expr() for block in line] for line in d.hessian]
    entries = sp.Matrix(blocks).xreplace(scalar).applyfunc(_tidy)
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
