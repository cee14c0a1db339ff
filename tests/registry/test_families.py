"""The five families. Nothing here trains on them."""

import hashlib
import json
import os
from collections import Counter
from itertools import combinations, pairwise

import flint
import numpy as np
import pytest
import sympy
from sympy.combinatorics.prufer import Prufer
from sympy.utilities.iterables import multiset_partitions

from gateclock.models.gated import populations
from gateclock.models.gated.families import FAMILIES, RankFailure, build_family, family
from gateclock.support.errors import InputError

COUNTS = {
    "subsets": sympy.binomial(10, 5),
    "partitions": sympy.bell(7),
    "dyck": sympy.catalan(7),
    "matchings": sympy.factorial2(9),
    "trees": 6**4,  # Cayley's formula
}
RANKS = {"subsets": 10, "partitions": 21, "dyck": 12, "matchings": 36, "trees": 15}
PINNED = {
    "subsets": "a2974c4ee0219c399551943b2d63421f3de56709b01397f9cfcceda42b58027a",
    "partitions": "e7dbb6cf0e33dbb891304ce36d14c682fc81b750ffe6a519386461cb80fbdf28",
    "dyck": "8407da30fd59eb406de13306c4580224d6a0a338acad44b934b375940af4188f",
    "matchings": "ad9a1fde44471357b4df6b99d00ec071e143a848b633b6713fc7321ea724817e",
    "trees": "eb82bc2d0959307df886c0cba7c3a7c7ff8d1af892fd5a855161736bcfa4ac08",
}
PRINT_HASHES = """
import json
from gateclock.models.gated.families import FAMILIES, family
from gateclock.support.hashing import array_sha256, json_sha256
built = {name: family(name) for name in FAMILIES}
parts = {name: [f.train, f.heldout, *map(array_sha256, vars(f.task).values())] for name, f in built.items()}
print(json.dumps({name: json_sha256(part) for name, part in parts.items()}))
"""


def edge_sets(population, points):
    pairs = list(combinations(range(points), 2))
    return [frozenset(pair for pair, on in zip(pairs, row, strict=True) if on) for row in population.values]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_population_is_complete_distinct_and_in_order(name):
    population = getattr(populations, name)()
    assert len(population.identities) == len({tuple(row) for row in population.values}) == COUNTS[name]
    assert all(one < other for one, other in pairwise(population.identities))


def test_each_member_is_what_its_family_says():
    assert {sum(row) for row in populations.subsets().values} == {5}
    assert set(edge_sets(populations.partitions(), 7)) == {
        frozenset(pair for block in blocks for pair in combinations(block, 2))
        for blocks in multiset_partitions(7)
    }
    for row in populations.dyck().values:
        assert list(np.cumsum(row[:14])) == row[14:] and min(row[14:]) == row[-1] == 0
    for edges in edge_sets(populations.matchings(), 10):
        assert Counter(vertex for edge in edges for vertex in edge) == Counter(range(10))
    trees = populations.trees()
    for code, edges in zip(trees.identities, edge_sets(trees, 6), strict=True):
        assert edges == {tuple(sorted(edge)) for edge in Prufer.to_tree(list(code))}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_rules_are_the_gram_schmidt_basis_of_the_whole_population(name):
    built, population = family(name), getattr(populations, name)()
    row_of = {",".join(map(str, identity)): row for row, identity in enumerate(population.identities)}
    raw = np.array(population.values)[[row_of[identity] for identity in built.train + built.heldout]]
    phi = np.vstack([built.task.phi_train, built.task.phi_heldout])
    assert len(built.rules) == flint.fmpz_mat(raw.tolist()).rank() == RANKS[name]
    assert sorted(built.rules + built.dropped) == sorted(population.rules)

    kept = raw[:, [population.rules.index(rule) for rule in built.rules]]
    basis, triangle = np.linalg.qr(kept)
    np.testing.assert_allclose(phi, basis * np.sign(np.diag(triangle)) * len(phi) ** 0.5, rtol=0, atol=1e-12)
    assert flint.fmpz_mat(kept[: len(built.train)].tolist()).rank() == RANKS[name]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_split_and_the_target_follow_the_documented_hashes(name):
    def digest(purpose, item):
        return hashlib.sha256(f"gateclock-registry-1/{purpose}/{name}/{item}".encode()).digest()

    built = family(name)
    rows = built.train + built.heldout
    assert rows == sorted(set(rows), key=lambda identity: digest("split", identity))
    assert (len(rows), len(built.train)) == (COUNTS[name], COUNTS[name] // 2)

    chosen = sorted(built.rules, key=lambda rule: digest("target", rule))[:5]
    signs = [(-1) ** digest("sign", rule)[0] * (rule in chosen) for rule in built.rules]
    theta = built.task.theta
    assert list(theta / np.abs(theta).max()) == signs
    assert np.mean(built.task.y_train**2) == pytest.approx(1, abs=1e-14)
    np.testing.assert_allclose(built.task.y_heldout, built.task.phi_heldout @ theta, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "environment",
    [
        {"PYTHONHASHSEED": "1", "OPENBLAS_NUM_THREADS": "1"},
        {"PYTHONHASHSEED": "2", "OPENBLAS_NUM_THREADS": "2", "OPENBLAS_CORETYPE": "Nehalem"},
    ],
)
def test_the_bytes_are_pinned_whatever_the_blas_kernel_threads_or_hash_seed(python, environment):
    assert json.loads(python("-c", PRINT_HASHES, env=os.environ | environment).out) == PINNED


def test_too_few_independent_rules_are_a_rank_failure():
    values = [[x, x * x, 1, x + 1, 0, x**3] for x in range(20)]
    with pytest.raises(RankFailure, match="4 independent rules"):
        build_family("cubics", populations.Population([(x,) for x in range(20)], list("abcdef"), values))


def test_a_caller_cannot_spoil_the_shared_arrays():
    with pytest.raises(ValueError, match="read-only"):
        family("subsets").task.phi_train[0, 0] = 0


def test_an_unknown_family_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'trees'"):
        family("tree")
