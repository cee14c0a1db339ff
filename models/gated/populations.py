"""The five populations of the paper's registry, and the raw rules that are read off their members.

Each member has an identity, a tuple of whole numbers. The canonical order is the identities' lexicographic
order. Points, vertices and positions count from 0.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, product

Identity = tuple[int, ...]


@dataclass(frozen=True)
class Population:
    """`values[i][j]` is the raw rule `rules[j]` on the member `identities[i]`."""

    identities: list[Identity]
    rules: list[str]
    values: list[list[int]]


def subsets() -> Population:
    """5-subsets of 10. The identity is the elements in increasing order."""
    members = list(combinations(range(10), 5))
    values = [[int(point in member) for point in range(10)] for member in members]
    return Population(list(members), [f"has {point}" for point in range(10)], values)


def partitions() -> Population:
    """Set partitions of 7. The identity is each point's block, with blocks numbered as they first appear."""
    members: list[Identity] = [(0,)]
    for _ in range(6):
        members = [(*member, block) for member in members for block in range(max(member) + 2)]
    return _on_pairs(members, 7, "together", lambda blocks, i, j: blocks[i] == blocks[j])


def dyck() -> Population:
    """Dyck paths of semilength 7. The identity is the steps, -1 for down and 1 for up."""
    members = [path for path in product((-1, 1), repeat=14) if sum(path) == 0 and min(accumulate(path)) == 0]
    rules = [f"{kind} {position}" for kind in ("step", "height") for position in range(14)]
    return Population(members, rules, [[*path, *accumulate(path)] for path in members])


def matchings() -> Population:
    """Perfect matchings of K10. The identity is each vertex's partner."""
    members = [tuple(partner[vertex] for vertex in range(10)) for partner in _pairings(range(10))]
    return _on_pairs(sorted(members), 10, "edge", lambda partner, i, j: partner[i] == j)


def trees() -> Population:
    """Labelled trees on 6 vertices. The identity is the Prüfer sequence (smallest leaf first)."""
    edges = {code: _decode_pruefer(code) for code in product(range(6), repeat=4)}
    return _on_pairs(list(edges), 6, "edge", lambda code, i, j: {i, j} in edges[code])


def _on_pairs(
    members: list[Identity], points: int, name: str, holds: Callable[[Identity, int, int], bool]
) -> Population:
    pairs = list(combinations(range(points), 2))
    values = [[int(holds(member, i, j)) for i, j in pairs] for member in members]
    return Population(members, [f"{name} {i}-{j}" for i, j in pairs], values)


def _pairings(vertices: Sequence[int]) -> Iterator[dict[int, int]]:
    if not vertices:
        yield {}
    for other in vertices[1:]:
        for rest in _pairings([vertex for vertex in vertices[1:] if vertex != other]):
            yield {vertices[0]: other, other: vertices[0], **rest}


def _decode_pruefer(code: Identity) -> list[set[int]]:
    remaining, edges = set(range(len(code) + 2)), []
    for position, parent in enumerate(code):
        leaf = min(remaining - set(code[position:]))
        edges.append({leaf, parent})
        remaining.remove(leaf)
    return [*edges, remaining]
