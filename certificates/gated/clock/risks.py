"""Lower and upper bounds on what the endpoint reads: both risks, Y_T and R_ref."""

from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock import matrices
from gateclock.certificates.gated.clock.bounds import UNIT, Bound, dot, down, plus, up
from gateclock.certificates.gated.clock.matrices import Matrix, given, in_basis
from gateclock.certificates.gated.clock.modes import ProvedModes, rotated
from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array


class Envelope(NamedTuple):
    low: Array
    high: Array

    def first(self, count: int) -> Envelope:
        return Envelope(self.low[:count], self.high[:count])


class Heldout(NamedTuple):
    """The held-out rows in a basis of their own span: the risk of v = g q is |rules v - labels|**2."""

    rules: Matrix  # upper triangular
    labels: Matrix


def squared(root: Array, error: Array | float) -> Envelope:
    """Bounds on the square of a norm that is within `error` of `root`."""
    return Envelope(np.maximum(down(np.maximum(root - error, 0) ** 2), 0), up((root + error) ** 2))


def squared_norms(vectors: Array, error: Array | float) -> Envelope:
    """The same for exact vectors within `error` of each row of `vectors`."""
    root = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return squared(root, up(error + (vectors.shape[1] + 1) * UNIT * root))


def compress_heldout(problem: Problem, rule_basis: Matrix) -> Heldout:
    rules = rotated(problem.phi_heldout, rule_basis)
    labels = matrices.over_root(given(problem.y_heldout[:, None]), problem.h)
    span, triangle = np.linalg.qr(np.column_stack([rules.value, labels.value]))
    basis, triangle = matrices.orthonormal(span), np.triu(triangle)
    return Heldout(in_basis(basis, rules, triangle[:, :-1]), in_basis(basis, labels, triangle[:, -1:]))


def heldout_risk(heldout: Heldout, vectors: Array, size: Array, error: Array) -> Envelope:
    """The risk of exact vectors within `error` of the rows of `vectors`, whose norms are at most `size`."""
    rules, labels = heldout
    k = rules.value.shape[1]
    misses = vectors[:, :k] @ rules.value.T
    misses -= labels.value.T
    # Each entry is an inner product of k terms, so the rounding scales with the Frobenius norm.
    rounding = up(k * UNIT * matrices.frobenius(rules.value) * size)
    scores = dot(rules.bound, Bound(size, error), 0)  # type: ignore[arg-type]  # the rules hold entry by entry
    scores = Bound(up(scores.size + rounding), up(scores.error + rounding))
    return squared_norms(misses, plus(scores, labels.bound).error)


def y_power(modes: ProvedModes) -> tuple[float, float]:
    return _only(squared_norms(modes.target[None], modes.constants.target.error))


def reference_risk(problem: Problem, heldout: Heldout) -> tuple[float, float]:
    """R_ref: 0 in span, and otherwise the least held-out risk that any rule vector has."""
    if problem.theta is not None:
        return 0.0, 0.0
    rules, labels = heldout
    inverse = given(np.asarray(np.linalg.pinv(rules.value, rtol=1e-12)))
    best = inverse.value @ labels.value
    # Any vector gives an upper bound; zero serves where the best one overflows.
    tried, sizes = np.vstack([best.T, np.zeros(problem.k)]), np.array([matrices.frobenius(best), 0])
    high = float(np.nanmin(heldout_risk(heldout, tried, sizes, np.zeros(2)).high, initial=np.inf))

    near_identity = matrices.product(inverse, rules)
    defect = up(matrices.distance(near_identity.value, np.eye(problem.k)) + near_identity.bound.error)
    if not defect <= 0.5:  # full column rank is not shown, so the best vector may be of any length
        return 0.0, high
    # The least singular value is at least 1 / (2 |inverse|), which bounds the best vector. The triangle is
    # zero from row k on, so only its error can fit the label there.
    longest = up(2 * inverse.bound.size * (labels.bound.size + labels.bound.error))
    error = up(labels.bound.error + rules.bound.error * longest)
    return _only(squared_norms(labels.value[problem.k :].T, error))[0], high


def _only(envelope: Envelope) -> tuple[float, float]:
    return float(envelope.low[0]), float(envelope.high[0])
