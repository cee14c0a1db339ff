"""Whether a difference is zero, by expanding it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any

import sympy as sp
from sympy.polys.rings import PolyRing

Word = tuple[tuple[str, bool], ...]  # a product of matrix symbols, each with whether it is transposed


def vanishes(differences: Iterable[Any]) -> bool:
    """Whether every difference is zero, whatever its symbols stand for.

    Args:
        differences: Polynomials, matrices of them, or polynomials in matrix symbols.

    Returns:
        True only if each expands to zero.
    """
    polynomials = [polynomial for difference in differences for polynomial in _coefficients(difference)]
    # Any other part, such as 1 / n, counts as one more unknown. That can only fail to show a zero.
    unknowns = {unknown for polynomial in polynomials for unknown in _unknowns(polynomial)}
    ring = PolyRing(list(unknowns), sp.QQ)
    return not any(map(ring.from_expr, polynomials))


def _unknowns(part: Any) -> list[Any]:
    if part.is_Add or part.is_Mul:
        return [unknown for argument in part.args for unknown in _unknowns(argument)]
    if part.is_Pow and part.exp.is_Integer and part.exp > 1:
        return _unknowns(part.base)
    return [] if part.is_Rational else [part]


def _coefficients(difference: Any) -> list[Any]:
    if isinstance(difference, sp.MatrixBase):
        return list(difference)
    if not isinstance(difference, sp.MatrixExpr):
        return [difference]
    sums, is_number = defaultdict(list), difference.shape == (1, 1)
    for word, coefficient in _words(difference):
        sums[min(word, _transposed(word)) if is_number else word].append(coefficient)
    return [sp.Add(*coefficients) for coefficients in sums.values()]


def _words(matrix: Any) -> list[tuple[Word, Any]]:
    """A sum of products. It uses only the laws that hold at every size: no two symbols commute."""
    if isinstance(matrix, sp.MatAdd):
        return [term for part in matrix.args for term in _words(part)]
    if isinstance(matrix, sp.MatPow) and matrix.exp == 2:  # which sympy makes of a product of equals
        return _words(sp.MatMul(matrix.base, matrix.base))
    if isinstance(matrix, sp.MatMul):
        return [
            (sum((word for word, _ in terms), ()), sp.Mul(*(coefficient for _, coefficient in terms)))
            for terms in product(*map(_words, matrix.args))
        ]
    if isinstance(matrix, sp.Transpose):
        return [(_transposed(word), coefficient) for word, coefficient in _words(matrix.arg)]
    if isinstance(matrix, sp.MatrixSymbol):
        return [(((matrix.name, False),), sp.S.One)]
    if isinstance(matrix, sp.ZeroMatrix):
        return []
    if isinstance(matrix, sp.Identity):
        return [((), sp.S.One)]
    if matrix.has(sp.MatrixExpr):
        raise TypeError(f"cannot expand a {type(matrix).__name__}")
    return [((), matrix)]


def _transposed(word: Word) -> Word:
    return tuple((name, not transposed) for name, transposed in reversed(word))
