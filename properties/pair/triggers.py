"""The least change from the example that still shows a failure, and that change in words."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from gateclock.properties.findings import Fault
from gateclock.properties.model import Case, Retry
from gateclock.properties.pair.changes import NAN, WRECK
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.example import Recipe
from gateclock.properties.pair.judgement import Disagreement

# The work that the search may do, in runs of the reference times its work.
_WORK, _LEAST_TRIES, _MOST_TRIES = 60_000, 2, 60
# A milder scale is taken only if the gap stays this far past its allowance. A near miss convinces nobody.
_CLEAR = 10.0
_NEIGHBOURS = 3
_WIDTHS = (2, 4, 8, 16, 32, 64, 128)


class _Spent(Exception):
    """The search has used its tries."""


def narrowed(comparer: CallComparer, retry: Retry, case: Case, fault: Fault) -> tuple[Case, str]:
    """A case nearer to the example that fails as `case` does with `fault`, and when the failure shows."""
    search = _Search(comparer, retry, replace(case, steps=fault.step or case.steps))
    with comparer.hastily(), suppress(_Spent):
        search.drop_changes()
        search.soften_scales()
        for name in list(search.recipe.sizes):
            search.locate(name)
    if search.case is not search.start and not isinstance(retry(search.case), Fault):
        search = _Search(comparer, retry, search.start)  # the hasty runs misled it
    return search.case, search.words()


class _Search:
    def __init__(self, comparer: CallComparer, retry: Retry, case: Case) -> None:
        self._pair, self._retry = comparer.pair, retry
        self.start = self.case = case
        self._tries = min(max(_WORK / comparer.pair.profile.work, _LEAST_TRIES), _MOST_TRIES)
        self._size_words: dict[str, str] = {}
        self._is_least = False

    @property
    def recipe(self) -> Recipe:
        recipe: Recipe = self.case.problem.recipe
        return recipe

    def drop_changes(self) -> None:
        while any(self._take(simpler) for simpler in self._with_one_less()):
            pass
        self._is_least = True
        if self.recipe.seed:
            self._take(replace(self.recipe, seed=0))

    def soften_scales(self) -> None:
        for at, change in enumerate(self.recipe.changes):
            amount = change.amount
            while change.kind in ("scale", "offset", "negative") and not 0.1 <= amount <= 10:
                amount = float(f"{amount * 10 if amount < 1 else amount / 10:.3g}")
                changes = (
                    *self.recipe.changes[:at],
                    replace(change, amount=amount),
                    *self.recipe.changes[at + 1 :],
                )
                if not self._take(replace(self.recipe, changes=changes), _CLEAR):
                    break

    def locate(self, name: str) -> None:
        """Say which values of the size fail, if a threshold or a width explains all those tried."""
        default, found = self._pair.example.sizes.get(name), self.recipe.sizes[name]
        if default is None:
            return
        known: dict[int, bool | None] = {default: False, found: True}

        def fails(value: int) -> bool | None:
            if value not in known:
                outcome = self._try(self._sized(name, value))[1]
                known[value] = None if outcome is None else isinstance(outcome, Fault)
            return known[value]

        # The values next to the example's are the least change, so they come before any bisection.
        toward = 1 if found > default else -1
        near = range(default + toward, found, toward)[:_NEIGHBOURS]
        start, found = found, next((value for value in near if fails(value)), found)
        low, high = sorted((default, found))
        while high - low > 1 and (failing := fails(middle := (low + high) // 2)) is not None:
            low, high = (low, middle) if failing == known[high] else (middle, high)
        edge = high if known[high] else low
        self._size_words[name] = self._rule(name, edge, found > default, high - low == 1, fails, known)
        if edge != start and not self._take(self._sized(name, edge), _CLEAR):
            self._size_words[name] = self._size_words[name].replace(f"= {edge}", f"= {start}")

    def words(self) -> str:
        recipe = self.recipe
        values = self._pair.example.parameter_values(recipe)
        parts = [self._size_words.get(name, f"{name} = {value}") for name, value in values.items()]
        parts += [str(change) for change in recipe.changes]
        late = f", at step {self.case.steps}" * (self.case.steps > 1)
        if not parts:
            return (
                "on the example" if not recipe.seed else "with other random values than the example's"
            ) + late
        is_exact = self._is_least and not any(" = " in part for part in parts[: len(values)])
        is_exact &= not any(change.kind in (WRECK, NAN) for change in recipe.changes)
        return f"{'only ' * is_exact}when {' and '.join(parts)}{late}"

    def _rule(
        self,
        name: str,
        edge: int,
        rising: bool,
        is_sharp: bool,
        fails: Callable[[int], bool | None],
        known: dict[int, bool | None],
    ) -> str:
        def explains(rule: Callable[[int], bool], *probes: int) -> bool:
            holds = all(failing in (None, rule(value)) for value, failing in known.items())
            if not holds or any(fails(value) != rule(value) for value in probes if value > 0):
                return False
            # A large size may only give more chances to a fault that values trigger, so try other values.
            reseeded = replace(self._sized(name, edge), seed=self.recipe.seed + 1)
            return isinstance(self._try(reseeded)[1], Fault)

        default = self._pair.example.sizes[name]
        if is_sharp and rising and explains(lambda value: value >= edge, edge + 1, 2 * edge - 2, edge - 2):
            return f"{name} > {edge - 1}"
        if is_sharp and not rising and edge > 1 and explains(lambda value: value <= edge, edge - 1, edge + 2):
            return f"{name} < {edge + 1}"
        for width in (one for one in _WIDTHS if default % one == 0):
            probes = default + width, default + width // 2, default + 1
            if explains(lambda value, width=width: value % width != 0, *probes):  # type: ignore[misc]
                return f"{name} is not a multiple of {width}"
        return f"{name} = {edge}"

    def _with_one_less(self) -> Iterator[Recipe]:
        recipe = self.recipe
        for at, change in enumerate(recipe.changes):
            if change.kind not in (WRECK, NAN):
                yield replace(recipe, changes=recipe.changes[:at] + recipe.changes[at + 1 :])
        for name in recipe.sizes:
            yield replace(
                recipe, sizes={other: value for other, value in recipe.sizes.items() if other != name}
            )
        for name in recipe.picks:
            yield replace(
                recipe, picks={other: value for other, value in recipe.picks.items() if other != name}
            )

    def _sized(self, name: str, value: int) -> Recipe:
        return replace(self.recipe, sizes=self.recipe.sizes | {name: value})

    def _try(self, recipe: Recipe) -> tuple[Case, Fault | bool | None]:
        self._tries -= max(self.case.steps / 30, 1)
        if self._tries < 0:
            raise _Spent
        case = replace(self.case, problem=self._pair.variant(recipe))
        return case, self._retry(case)

    def _take(self, recipe: Recipe, least_ratio: float = 0.0) -> bool:
        case, outcome = self._try(recipe)
        if not isinstance(outcome, Fault):
            return False
        if isinstance(outcome, Disagreement) and outcome.judgement.failing[0].ratio < least_ratio:
            return False
        self.case = case
        return True
