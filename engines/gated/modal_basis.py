"""A problem's data in the eigenbasis of G, where its modes meet only through the gate.

With Phi / sqrt(n) = U Sigma V^T, the rule is held as V^T q and the memory path as U^T B m / sqrt(n).
Both maps are orthogonal, so nothing is divided by a singular value and none is dropped. What the target
and the first memory have outside the columns of U makes up to two more modes, with sigma = 0.
"""

import math
from dataclasses import dataclass

import numpy as np

from gateclock.models.arrays import Array
from gateclock.models.gated.problem import Problem


@dataclass(frozen=True)
class Basis:
    """Each vector has an entry for every mode. No hyperparameter enters, so a sweep's cells share one."""

    sigma: Array
    target: Array
    memory: Array  # of the start state's m
    to_rules: Array  # V^T
    scorer: Array  # triangular; held-out risk is |scorer (g V^T q, 1)|^2


@np.errstate(all="ignore")
def decompose(problem: Problem) -> tuple[Basis, Array]:
    """The basis, and the matrix that takes its memory modes back to the training examples."""
    k, scale = problem.k, 1 / math.sqrt(problem.n)
    columns = [problem.phi_train * scale, problem.y_train * scale]
    if problem.start.m.any():
        columns.append(problem.start.m)
    to_examples, triangle = np.linalg.qr(np.column_stack(columns))
    rank_bound = min(problem.n, k)
    u, sigma, to_rules = np.linalg.svd(triangle[:rank_bound, :k])
    to_examples[:, :rank_bound] = to_examples[:, :rank_bound] @ u
    # In span and with no memory to start from, all that lies outside U is the rounding of y_train.
    rows = rank_bound if problem.theta is not None and len(columns) == 2 else len(triangle)

    vectors = np.zeros((max(k, rows), 3))
    vectors[:rank_bound, 0] = sigma
    vectors[:rank_bound, 1 : len(columns)] = u.T @ triangle[:rank_bound, k:]
    vectors[rank_bound:rows, 1 : len(columns)] = triangle[rank_bound:rows, k:]
    sigma, target, memory = vectors.T
    return Basis(sigma, target, memory, to_rules, _scorer(problem, to_rules)), to_examples[:, :rows]


def _scorer(problem: Problem, to_rules: Array) -> Array:
    rows = np.column_stack([problem.phi_heldout @ to_rules.T, -problem.y_heldout]) / math.sqrt(problem.h)
    triangle = np.linalg.qr(rows, mode="r")
    return np.vstack([triangle, np.zeros((len(triangle) % 2, problem.k + 1))])  # rows are scored in pairs
