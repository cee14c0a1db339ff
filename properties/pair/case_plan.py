"""The recipes that a check visits, most telling first, and random ones for fuzzing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, islice, zip_longest

import numpy as np
import torch

from gateclock.properties.pair.changes import EVERY, FROZEN, NAN, ORDERS, UPSTREAM, WRECK, Change
from gateclock.properties.pair.domains import FREE, Domain
from gateclock.properties.pair.example import Recipe
from gateclock.properties.pair.layouts import LAYOUTS
from gateclock.properties.pair.nests import named
from gateclock.properties.pair.reference_setup import ReferenceSetup
from gateclock.properties.pair.replaced_parts import parts_of
from gateclock.support.errors import listed

# One past the usual vector widths and tiles, and some that fill them exactly.
_LADDER = (1, 2, 3, 7, 17, 33, 64, 65, 130, 257, 1025, 2051, 4099)
_MOST_TARGETS, _KINDS_A_TARGET = 10, 4
# Some faults need these in every input at once, as when two terms must cancel.
_TOGETHER = ("scale", "offset", "zero", "zero rows")
# A case may do this much work, or this many times the example's.
_CASE_WORK, _GROWTH = 400.0, 4.0
# The largest value of each size is tried only once, so it may do this much more.
_LAST_RUNG = 4.0
# A check has this many cases, over the root of the example's work; and no more than fit the total.
_CASES, _TOTAL_WORK = 1700.0, 1_500_000.0


class CasePlan:
    """The cases of a check of `pair`. They depend on counted work, and never on the clock."""

    def __init__(self, pair: ReferenceSetup) -> None:
        self._pair, self.example = pair, pair.example
        # The sizes that the reference or `inputs` turned down while the plan was made.
        self.rejected: list[Recipe] = []
        self._last_rungs: dict[str, dict[str, int]] = {}

    def count(self, share: float) -> int:
        """The number of cases for a property that has `share` of the check."""
        work = self._pair.profile.work
        return math.ceil(share * min(_CASES / math.sqrt(max(work, 40.0)), _TOTAL_WORK / work))

    @property
    def steps(self) -> int:
        """Past 256, where a count in bfloat16 sticks, if the work allows."""
        return max(min(300, round(250_000 / self._pair.profile.work)), 2)

    def sizes(self, random: np.random.Generator) -> Iterator[Recipe]:
        ladders = [[Recipe(sizes) for sizes in _ends_first(rungs)] for rungs in self.rungs.values()]
        picks = [
            [Recipe(picks={name: at}) for at in range(min(len(draws), 12))]
            for name, draws in self.example.draws.items()
        ]
        # A sum of terms of one sign shows an accumulator that is too short.
        one_signed = [
            Recipe(rungs[-1], changes=(Change("offset", EVERY, 3),)) for rungs in self.rungs.values() if rungs
        ]
        singles = list(_dealt([*ladders, *picks]))
        mixed = (
            Recipe(self._drawn_sizes(random, 1.0), self._drawn_picks(random))
            for _ in range(len(singles) // 3)
        )
        first = 2 * len(ladders)
        return self._seeded(
            [
                *singles[:first],
                *one_signed,
                *map(Recipe, self._last_rungs.values()),
                *singles[first:],
                *self.rejected,
                *mixed,
            ],
            random,
        )

    def left_out(self) -> Iterator[str]:
        """What no case of this plan covers, as the report lists it."""
        example, profile = self.example, self._pair.profile
        largest = {
            name: max(
                default,
                *(sizes[name] for sizes in [*self.rungs[name], self._last_rungs.get(name, {name: 0})]),
            )
            for name, default in example.sizes.items()
        }
        if largest:
            yield "sizes above " + ", ".join(f"{name} = {size}" for name, size in largest.items())
        kept = [
            name
            for name, leaf in named(example.arguments).items()
            if example.domains.get(name) in (None, Domain.FIXED, Domain.RELATED)
            and not isinstance(leaf, str | None)
        ]
        if names := [*example.pinned_sizes, *kept]:
            yield f"values of {listed(names, _MOST_TARGETS)} other than those that `inputs` gives"
        if profile.holds_tensors:
            yield "other values, and the gradients, of the tensors that the reference holds itself"
        if profile.call.differentiated is None:
            yield "second derivatives"

    def values(self, random: np.random.Generator) -> Iterator[Recipe]:
        singles = self._seeded((Recipe(changes=(change,)) for change in self.value_changes), random)
        mixed = (self.drawn(random, self.value_changes) for _ in count()) if self.value_changes else iter(())
        return chain.from_iterable(
            chain(islice(singles, 3), islice(mixed, 1)) for _ in range(len(self.value_changes))
        )

    def strides(self, random: np.random.Generator) -> Iterator[Recipe]:
        return self._seeded((Recipe(changes=(change,)) for change in self.layout_changes), random)

    def repeats(self, random: np.random.Generator) -> Iterator[Recipe]:
        orders = [
            order for order in ORDERS if order == "refilled" or self._pair.profile.call.differentiated is None
        ]
        return self._seeded(
            [*(Recipe(changes=(Change(order),)) for order in orders), *[Recipe()] * 3], random
        )

    def wrecks(self, random: np.random.Generator) -> Iterator[Recipe]:
        leaves = named(self.example.arguments)
        rows = [
            [Change(WRECK, name, 1.0, words) for words in parts_of(name, leaves, self.example.domains)]
            for name in self._leaves(FREE | {Domain.LABELS})
        ]
        parts = [*_dealt([row[1:] for row in rows]), *(row[0] for row in rows)]
        # The example's seed, since it was the example's masks that the parts were found in.
        return (Recipe(changes=(change,)) for change in parts)

    def nans(self, random: np.random.Generator) -> Iterator[Recipe]:
        return (Recipe(changes=(Change(NAN, name),)) for name in self._leaves(FREE))

    def drawn(self, random: np.random.Generator, changes: Sequence[Change], sized: float = 0.3) -> Recipe:
        """Up to three of `changes`, with each size changed at the chance `sized`."""
        chosen = (
            [changes[at] for at in random.integers(len(changes), size=random.integers(1, 4))]
            if changes
            else []
        )
        if self.example.reached(redrawn := Change("redrawn")):
            chosen.insert(0, redrawn)
        return Recipe(
            self._drawn_sizes(random, sized), self._drawn_picks(random), combined(chosen), _seed(random)
        )

    @cached_property
    def value_changes(self) -> list[Change]:
        is_float16 = any(
            getattr(leaf, "dtype", None) == torch.float16 for leaf in named(self.example.arguments).values()
        )
        small, large = (1e-2, 8.0) if is_float16 else (1e-4, 1e4)
        # An epsilon matters where values are near it.
        near_epsilon = [
            constant for constant in sorted(self._pair.profile.constants) if 1e-12 <= constant < 1e-6
        ][:1]
        amounts: list[tuple[str, float]] = [
            ("redrawn", 0),
            ("scale", math.sqrt(small) / 10 if small < 1e-2 else 0.1),
            ("scale", min(30, large)),
            ("lopsided", 0),
            ("padded", 0),
            ("setting", 10),
            ("flag", 0),
            ("count", 300),
            ("offset", min(1000, large)),
            ("zero rows", 0),
            ("negative", min(200, large)),
            ("ties", 0),
            *(("scale", one) for one in near_epsilon if not is_float16),
            ("scale", large),
            ("zero", 0),
            ("negative", min(20, large)),
            ("level rows", 0),
            ("outlier", min(100, large)),
            ("scale", small),
            ("thin", 0),
            ("uneven rows", large),
            ("offset", min(30, large)),
            ("scale", min(6, large)),
            ("lopsided", 1),
            ("setting", 0.5),
            ("count", 1),
            ("count", 100_000),
        ]
        differentiated = [
            leaf for leaf in named(self.example.arguments).values() if getattr(leaf, "requires_grad", False)
        ]
        if len(differentiated) > 1 and not self._pair.profile.trains:
            amounts.append((FROZEN, 0))
        # A short check tries many kinds on the first targets, before it tries any on the last.
        ranked = [
            (rank + _KINDS_A_TARGET * place, Change(kind, target, amount))
            for rank, (kind, amount) in enumerate(amounts)
            for place, target in enumerate(self._distinct_targets(kind))
        ]
        changes = [change for _, change in sorted(ranked, key=lambda one: one[0])]
        if not is_float16 and {Domain.POSITIVE, Domain.NONNEGATIVE} & set(self.example.domains.values()):
            changes[2:2] = [Change("shrink", EVERY, one) for one in near_epsilon]
        if self._pair.profile.call.differentiated is None:
            changes[4:4] = [Change("scale", UPSTREAM, min(large, 1024.0)), Change("scale", UPSTREAM, small)]
        return changes

    @cached_property
    def layout_changes(self) -> list[Change]:
        leaves = named(self.example.arguments)
        changes = []
        for layout in LAYOUTS:
            least = {"transposed": 2, "permuted": 3}.get(layout, 1)
            for target in self._distinct_targets(layout):
                reached = self.example.reached(change := Change(layout, target))
                # Broadcast memory cannot be written to.
                writes = layout == "expanded" and (
                    self._pair.profile.call.written or self._pair.profile.trains
                )
                if not writes and any(getattr(leaves[name], "ndim", 0) >= least for name in reached):
                    changes.append(change)
            changes += [Change(layout, UPSTREAM)] * (
                self._pair.profile.call.differentiated is None and layout != "permuted"
            )
        return sorted(changes, key=lambda change: change.target not in (EVERY, UPSTREAM))

    def _distinct_targets(self, kind: str) -> list[str]:
        """Each argument, then its parts if they are few, then all at once; none that repeats another."""
        names = list(self.example.domains)
        arguments = list(self.example.arguments)
        branches = dict.fromkeys(name[: name.index("]") + 1] for name in names if "]" in name)
        targets = [*arguments, *(list(branches) if len(branches) + len(arguments) <= _MOST_TARGETS else [])]
        if kind in (*_TOGETHER, "redrawn", *LAYOUTS):
            targets.insert(kind in _TOGETHER, EVERY)
        reached: dict[tuple[str, ...], str] = {}
        for target in targets:
            key = tuple(self.example.reached(Change(kind, target)))
            if key and reached.get(key, EVERY) == EVERY:
                reached[key] = target
        return list(reached.values())

    def _leaves(self, domains: frozenset[Domain]) -> list[str]:
        """Arguments that are single tensors come first: data is more often held out than weights are."""
        names = [name for name, domain in self.example.domains.items() if domain in domains]
        return sorted(names, key=lambda name: "[" in name)[:_MOST_TARGETS]

    @cached_property
    def rungs(self) -> dict[str, list[dict[str, int]]]:
        """For each size, the values that the reference takes and the work allows, rising."""
        return {name: self._climb(name, default) for name, default in self.example.sizes.items()}

    def _climb(self, name: str, default: int) -> list[dict[str, int]]:
        work = self._pair.profile.work
        limit = max(_CASE_WORK, _GROWTH * work) if work < _TOTAL_WORK / 50 else work
        # Multiples of the default too, for a size that must be divisible by another.
        values = {*_LADDER, default // 2, 2 * default, 5 * default, 9 * default, 33 * default} - {0, default}
        rungs, others = list[dict[str, int]](), dict[str, int]()
        if limit == work:  # too costly to try each
            return [{name: value} for value in sorted(values) if default // 8 < value < default]
        top = max(_LADDER[-1], 2 * default)
        for value in sorted(value for value in values if value <= top):
            if value < default and value > 3 and rungs:
                rungs.append({name: value})
                continue
            measured = self._pair.work_of(Recipe(others | {name: value}), limit)
            if measured == math.inf and not others and (others := self._least_sizes(name)):
                measured = self._pair.work_of(Recipe(others | {name: value}), limit)
            if measured == math.inf:
                if work < _CASE_WORK and self._fits(Recipe(others | {name: value}), _LAST_RUNG * limit):
                    self._last_rungs[name] = others | {name: value}
                break
            if measured is not None:
                rungs.append(others | {name: value})
            else:
                self.rejected.append(Recipe(others | {name: value}))
        return rungs

    def _fits(self, recipe: Recipe, limit: float) -> bool:
        return self._pair.work_of(recipe, limit) not in (None, math.inf)

    def _least_sizes(self, but: str) -> dict[str, int]:
        """Small values of the other sizes, to make room for a large one."""
        sizes: dict[str, int] = {}
        for name, default in self.example.sizes.items():
            if name != but and default > 4 and self._fits(Recipe(sizes | {name: 4}), self._pair.profile.work):
                sizes[name] = 4
        return sizes

    def affordable(self, name: str, chosen: dict[str, int]) -> list[dict[str, int]]:
        """The rungs of a size beside those `chosen`. Only one size at a time may be large."""
        return [rung for rung in self.rungs[name] if not chosen or rung[name] <= self.example.sizes[name] + 1]

    def _drawn_sizes(self, random: np.random.Generator, chance: float) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name in random.permutation(list(self.rungs)).tolist():
            rungs = self.affordable(name, sizes)
            if rungs and random.random() < chance and name not in sizes:
                sizes = rungs[random.integers(len(rungs))] | sizes
        return sizes

    def _drawn_picks(self, random: np.random.Generator) -> dict[str, int]:
        return {name: int(random.integers(len(draws))) for name, draws in self.example.draws.items()}

    def _seeded(self, recipes: Iterable[Recipe], random: np.random.Generator) -> Iterator[Recipe]:
        return (Recipe(one.sizes, one.picks, one.changes, _seed(random)) for one in recipes)


def combined(changes: Sequence[Change]) -> tuple[Change, ...]:
    """`changes` less those that would multiply past the planned range, and with the layouts last."""
    kept: list[Change] = []
    for change in changes:
        overlaps = (
            EVERY in (one.target, change.target) or one.target.split("[")[0] == change.target.split("[")[0]
            for one in kept
            if one.kind == change.kind or {one.kind, change.kind} == {"scale", "shrink"}
        )
        if not any(overlaps):
            kept.append(change)
    return tuple(sorted(kept, key=lambda change: change.kind in LAYOUTS))


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(1, 2**31))


def _dealt[ItemT](rows: Sequence[Sequence[ItemT]]) -> Iterator[ItemT]:
    """The first of each row, then the second of each, and so on."""
    return (item for items in zip_longest(*rows) for item in items if item is not None)


def _ends_first[ItemT](rungs: list[ItemT]) -> list[ItemT]:
    """The largest, the smallest, the next largest and so on: the ends show the most."""
    return list(_dealt([rungs[::-1], rungs]))[: len(rungs)]
