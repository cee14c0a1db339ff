"""The problem in exactly orthogonal coordinates that make it diagonal up to a proved error."""

import math
from typing import NamedTuple

import numpy as np

from gateclock.certificates.gated.clock import matrices
from gateclock.certificates.gated.clock.bounds import UNIT, Bound, up
from gateclock.certificates.gated.clock.matrices import Matrix, given, in_basis, orthonormal, over_root
from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array


class Constants(NamedTuple):
    """The hyperparameters, and the bounds of what the kernel holds only approximately."""

    p: int
    beta: float
    eta: float
    lambda_m: float
    lambda_z: float
    largest_decay: float
    root_mu: Bound  # its size is the value used
    sigma: Bound  # diag(sigma), standing for Phi / sqrt(n) in the new coordinates
    target: Bound  # standing for y / sqrt(n)
    modes: float


class ProvedModes(NamedTuple):
    constants: Constants
    sigma: Array
    target: Array
    decay: Array  # lambda_q of each mode
    q: Array
    m: Array
    z: float
    radius: float  # the exact start is within this of (q, m, z)
    rule_basis: Matrix
    memory_basis: Matrix


def diagonalise(problem: Problem) -> ProvedModes:
    """One mode for each rule, and one more each for a target out of span and for a start with memory."""
    start, k = problem.start, problem.k
    others = [problem.y_train] * (problem.theta is None) + [start.m] * bool(start.m.any())
    count = k + len(others)
    # Zero rows and columns add coordinates that stay at zero and leave the extreme curvatures as they are.
    rows = max(problem.n, count)
    columns = np.pad(np.column_stack([problem.phi_train, *others]), ((0, rows - problem.n), (0, 0)))
    span, triangle = np.linalg.qr(columns)
    left, singular, right = np.linalg.svd(triangle[:, :k])
    rule_basis, memory_basis = orthonormal(right.T), orthonormal(span @ left)

    sigma = np.pad(singular, (0, len(others))) / math.sqrt(problem.n)
    features = _padded(rotated(problem.phi_train, rule_basis), rows)
    sigma_error = in_basis(memory_basis, features, np.diag(sigma)[:, :k]).bound.error
    y = in_basis(memory_basis, _padded(_training_target(problem), rows))
    q = _padded(in_basis(rule_basis, given(start.q[:, None])), count)
    m = in_basis(memory_basis, _padded(given(start.m[:, None]), rows))

    decay = np.array([problem.lambda_q] * k + [max(problem.lambda_q, problem.lambda_m)] * len(others))
    root_mu = math.sqrt(problem.mu)
    constants = Constants(
        p=problem.p,
        beta=problem.beta,
        eta=problem.eta,
        lambda_m=problem.lambda_m,
        lambda_z=problem.lambda_z,
        largest_decay=float(decay.max()),
        root_mu=Bound(root_mu, up(UNIT * root_mu)),
        sigma=Bound(float(np.abs(sigma).max()), sigma_error),
        target=y.bound,
        modes=float(count),
    )
    return ProvedModes(
        constants,
        sigma,
        y.value.ravel(),
        decay,
        q.value.ravel(),
        m.value.ravel(),
        start.z,
        up(q.bound.error + m.bound.error),
        rule_basis,
        memory_basis,
    )


def rotated(phi: Array, rule_basis: Matrix) -> Matrix:
    """The rules in the new coordinates, over the root of the number of rows."""
    return over_root(matrices.product(given(phi), rule_basis), len(phi))


def _training_target(problem: Problem) -> Matrix:
    """y / sqrt(n) as a column, standing both for y_train and for the exact product Phi theta."""
    target = given(problem.y_train[:, None])
    if problem.theta is not None:
        exact = matrices.product(given(problem.phi_train), given(problem.theta[:, None]))
        target = matrices.with_alternative(target, exact)
    return over_root(target, problem.n)


def _padded(x: Matrix, rows: int) -> Matrix:
    return x._replace(value=np.pad(x.value, ((0, rows - len(x.value)), (0, 0))))
