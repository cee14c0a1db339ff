"""The objective J in sympy, with every entry of the data a symbol."""

from typing import Any

import sympy as sp

beta, b, eta = sp.symbols("beta B eta", positive=True)
lambda_q, lambda_m, lambda_z = sp.symbols("lambda_q lambda_m lambda_z", nonnegative=True)
p = sp.Symbol("p", positive=True, integer=True)
z = sp.Symbol("z", real=True)


def column(name: str, length: int) -> Any:
    return sp.Matrix(sp.symbols(f"{name}:{length}", real=True))


def gate() -> Any:
    return (1 / (1 + sp.exp(-beta * z))) ** p


def objective(phi: Any, y: Any, q: Any, m: Any, g: Any) -> Any:
    """J, for a gate `g` that is any expression in z. B stands for sqrt(mu n)."""
    r = (1 - g) * b * m + g * phi * q - y
    return (r.dot(r) / phi.rows + lambda_q * q.dot(q) + lambda_m * m.dot(m) + lambda_z * z**2) / 2
