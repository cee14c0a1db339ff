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


def row_loss(rule: Any, memory: Any, target: Any, g: Any) -> Any:
    """The loss of one training row, given its entries of Phi q, B m and y."""
    return ((1 - g) * memory + g * rule - target) ** 2 / 2


def decay(strength: Any, coordinate: Any) -> Any:
    return strength * coordinate**2 / 2


def objective(phi: Any, y: Any, q: Any, m: Any, g: Any) -> Any:
    """J, for a gate `g` that is any expression in z. B stands for sqrt(mu n)."""
    loss = sum(row_loss(*row, g) for row in zip(phi * q, b * m, y, strict=True)) / phi.rows
    parts = (lambda_q, q), (lambda_m, m), (lambda_z, [z])
    return loss + sum(decay(strength, coordinate) for strength, part in parts for coordinate in part)
