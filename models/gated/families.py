"""The five task families of the paper's registry: orthonormal rules, a hashed split and a hashed target.

Every number comes from single IEEE operations and correctly rounded sums, never from BLAS, so the bytes are
the same on every machine.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gateclock.models.gated import populations
from gateclock.models.gated.populations import Population
from gateclock.models.gated.tasks import Task
from gateclock.support.arrays import Array
from gateclock.support.errors import InputError, unknown

FAMILIES = ("subsets", "partitions", "dyck", "matchings", "trees")

# Frozen: these were fixed before any family was run.
SPLIT_SALT = "gateclock-registry-1/split"
TARGET_SALT = "gateclock-registry-1/target"
SIGN_SALT = "gateclock-registry-1/sign"
TARGET_RULES = 5

# A dependent rule keeps about 1e-16 of its size, and each independent one here more than 1e-1.
_DEPENDENT = 1e-8


class RankFailure(InputError):
    """Too few independent rules for the protocol. A registry records it, and nothing replaces the cell."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Family:
    """A task with its provenance. `train` and `heldout` are the identities of its rows, in order."""

    task: Task
    train: list[str]
    heldout: list[str]
    rules: list[str]
    dropped: list[str]
    target: dict[str, int]


@cache
def family(name: str) -> Family:
    """One family by name. It is shared between callers, so its arrays are read-only."""
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return build_family(name, getattr(populations, name)())


def build_family(name: str, population: Population) -> Family:
    basis = _orthonormalise(population)
    if len(basis) < TARGET_RULES:
        raise RankFailure(f"{name} has {len(basis)} independent rules, and a target needs {TARGET_RULES}")

    identities = [",".join(map(str, identity)) for identity in population.identities]
    order = sorted(range(len(identities)), key=lambda row: _digest(SPLIT_SALT, name, identities[row]))
    train, heldout = order[: len(order) // 2], order[len(order) // 2 :]
    phi = np.column_stack(list(basis.values()))

    chosen = sorted(basis, key=lambda rule: _digest(TARGET_SALT, name, rule))[:TARGET_RULES]
    target = {rule: -1 if _digest(SIGN_SALT, name, rule)[0] % 2 else 1 for rule in chosen}
    signs = np.array([float(target.get(rule, 0)) for rule in basis])
    theta = signs / _rms(_product(phi[train], signs))

    task = Task(
        phi_train=phi[train],
        y_train=_product(phi[train], theta),
        phi_heldout=phi[heldout],
        y_heldout=_product(phi[heldout], theta),
        theta=theta,
    )
    for array in vars(task).values():
        array.flags.writeable = False
    return Family(
        task=task,
        train=[identities[row] for row in train],
        heldout=[identities[row] for row in heldout],
        rules=list(basis),
        dropped=[rule for rule in population.rules if rule not in basis],
        target=target,
    )


def _orthonormalise(population: Population) -> dict[str, Array]:
    """Two-pass modified Gram-Schmidt in the rules' order, to RMS one. Dependent rules are left out."""
    basis: dict[str, Array] = {}
    for rule, raw in zip(population.rules, np.array(population.values, dtype=float).T, strict=True):
        rest = raw
        for earlier in [*basis.values()] * 2:
            rest = rest - _mean_product(rest, earlier) * earlier
        if _rms(rest) > _DEPENDENT * _rms(raw):
            basis[rule] = rest / _rms(rest)
    return basis


def _mean_product(one: Array, other: Array) -> float:
    return math.fsum((one * other).tolist()) / len(one)


def _rms(column: Array) -> float:
    return math.sqrt(_mean_product(column, column))


def _product(matrix: Array, vector: Array) -> Array:
    return np.array([math.fsum(terms) for terms in (matrix * vector).tolist()])


def _digest(salt: str, family_name: str, item: str) -> bytes:
    return hashlib.sha256(f"{salt}/{family_name}/{item}".encode()).digest()
