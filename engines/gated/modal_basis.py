"""A problem's data in the eigenbasis of G, where its modes meet only through the gate.

With Phi / sqrt(n) = U Sigma V^T, the rule is held as V^T q and the memory path as U^T B m / sqrt(n).
Both maps are orthogonal, so nothing is divided by a singular value and none is dropped. What the target
and the first memory have outside the columns of U makes up to two more modes, with sigma = 0.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from gateclock.models.gated.problem import Problem
from gateclock.support.arrays import Array

ToExamples = Callable[[Array], Array]
_BLAS_LIMIT = threading.Lock()  # the limit belongs to the whole process, so callers take turns to lower it


@dataclass(frozen=True)
class Basis:
    """Each vector has an entry for every mode. No hyperparameter enters, so a sweep's cells share one."""

    sigma: Array
    target: Array
    memory: Array  # of the start state's m
    to_rules: Array  # V^T
    scorer: Array  # triangular; held-out risk is |scorer (g V^T q, 1)|^2


def decompose(problem: Problem) -> tuple[Basis, ToExamples]:
    """The basis, and the map that takes its memory modes back to the training examples.

    BLAS gets one thread: on busy cores its threads wait for each other, and their number changes the bits.
    """
    with _BLAS_LIMIT:
        if any(library.num_threads > 1 for library in _blas().lib_controllers):
            with _blas().limit(limits=1):
                return _decompose(problem)
    return _decompose(problem)  # as in a sweep, whose threads need not wait for each other


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@np.errstate(all="ignore")
def _decompose(problem: Problem) -> tuple[Basis, ToExamples]:
    k, scale = problem.k, 1 / math.sqrt(problem.n)
    columns = [problem.phi_train * scale, problem.y_train * scale]
    if problem.start.m.any():
        columns.append(problem.start.m)
    # Forming Q would double the work, so it stays a product of Householder reflections.
    reflectors, weights = np.linalg.qr(np.column_stack(columns), mode="raw")
    triangle = np.triu(reflectors.T[: len(weights)])
    rank_bound = min(problem.n, k)
    u, sigma, to_rules = np.linalg.svd(triangle[:rank_bound, :k])
    # In span and with no memory to start from, all that lies outside U is the rounding of y_train.
    rows = rank_bound if problem.theta is not None and len(columns) == 2 else len(triangle)

    vectors = np.zeros((max(k, rows), 3))
    vectors[:rank_bound, 0] = sigma
    vectors[:rank_bound, 1 : len(columns)] = u.T @ triangle[:rank_bound, k:]
    vectors[rank_bound:rows, 1 : len(columns)] = triangle[rank_bound:rows, k:]
    sigma, target, memory = vectors.T

    def to_examples(modes: Array) -> Array:
        values = np.zeros(problem.n)
        values[:rank_bound], values[rank_bound:rows] = u @ modes[:rank_bound], modes[rank_bound:rows]
        for row in reversed(range(rows)):
            normal = np.append(1.0, reflectors[row, row + 1 :])  # LAPACK leaves out its leading 1
            values[row:] -= weights[row] * np.sum(normal * values[row:]) * normal
        return values

    return Basis(sigma, target, memory, to_rules, _scorer(problem, to_rules)), to_examples


def _scorer(problem: Problem, to_rules: Array) -> Array:
    rows = np.column_stack([problem.phi_heldout @ to_rules.T, -problem.y_heldout]) / math.sqrt(problem.h)
    triangle = np.linalg.qr(rows, mode="r")
    return np.vstack([triangle, np.zeros((len(triangle) % 2, problem.k + 1))])  # rows are scored in pairs
