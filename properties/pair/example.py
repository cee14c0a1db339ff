"""The user's `inputs`: its sizes, and the arguments that it gives for a recipe."""

import inspect
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from hypothesis.strategies import SearchStrategy
from torch import Tensor

from gateclock.properties.hypothesis_runs import drawn
from gateclock.properties.pair.calls import Side, isolated_state, seed_torch
from gateclock.properties.pair.changes import EVERY, KINDS, UPSTREAM, Change, changed, like
from gateclock.properties.pair.domains import Domain, domain_of
from gateclock.properties.pair.nests import entries_in, is_within, named, rebuilt, same_bits, tensor_of
from gateclock.support import limits
from gateclock.support.errors import InputError, unknown
from gateclock.support.loading import parameters_of
from gateclock.support.trees import copied

Inputs = Callable[..., Any] | Sequence[Any]
_DRAWS = 64
_LEAVES = Tensor | np.ndarray | np.generic | bool | int | float | str | torch.dtype | torch.device | None


@dataclass(frozen=True)
class Recipe:
    """How a case differs from the example."""

    sizes: dict[str, int] = field(default_factory=dict)
    # For a parameter with a strategy, which of its draws to use.
    picks: dict[str, int] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    seed: int = 0


class Example:
    """`inputs`, with the arguments named as `reference` names them.

    `pin` names arguments and sizes that are never varied. `vary` gives strategies for parameters of `inputs`.
    """

    def __init__(
        self, inputs: Inputs, reference: Side, pin: Iterable[str], vary: Mapping[str, SearchStrategy[Any]]
    ) -> None:
        self._inputs, self._reference, self._pinned = inputs, reference, list(pin)
        parameters = parameters_of(inputs) if callable(inputs) else {}
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        for name in vary.keys() - defaults.keys():
            raise unknown("parameter of inputs", name, defaults)
        strategies = {
            name: given for name, given in {**defaults, **vary}.items() if isinstance(given, SearchStrategy)
        }
        self.draws = {name: drawn(strategy, _DRAWS) for name, strategy in strategies.items()}
        self._given = {
            name: _middle(self.draws[name])
            for name in strategies
            if isinstance(defaults[name], SearchStrategy) or defaults[name] is inspect.Parameter.empty
        }
        self.sizes = {
            name: default
            for name, default in defaults.items()
            if type(default) is int
            and default > 0
            and name != "seed"
            and name not in [*self._pinned, *strategies]
        }
        self._parameters = list(defaults)
        self.pinned_sizes = [name for name in self._pinned if name in defaults]

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The example itself."""
        try:
            arguments = self._made(Recipe())
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"inputs raised {type(error).__name__}: {error}") from None
        leaves = named(arguments)
        for name, leaf in leaves.items():
            if not isinstance(leaf, _LEAVES):
                raise InputError(
                    f"{name} is a {type(leaf).__name__}, not a tensor, an array or a number; "
                    "pass a module's parameters as a dict, and use torch.func.functional_call"
                )
        limits.within("the number of entries in the example", entries_in(arguments), limits.MAX_PAIR_ENTRIES)
        for name in self._pinned:
            if name not in self._parameters and not any(is_within(path, name) for path in leaves):
                raise unknown("argument or size to pin", name, [*arguments, *self._parameters])
        return arguments

    @cached_property
    def domains(self) -> dict[str, Domain]:
        """Of each leaf of the example that may be varied."""
        return {
            name: domain_of(name, _as_tensor(leaf))
            for name, leaf in named(self.arguments).items()
            if not any(is_within(name, pinned) for pinned in self._pinned)
        }

    def reached(self, change: Change) -> list[str]:
        """The leaves that `change` would alter."""
        return [
            name
            for name, domain in self.domains.items()
            if domain in KINDS[change.kind].domains
            and (change.target == EVERY or is_within(name, change.target))
        ]

    def made(self, recipe: Recipe) -> dict[str, Any] | None:
        """The arguments of `recipe`, or None if `inputs` rejects its sizes."""
        try:
            is_example = not (recipe.sizes or recipe.picks or recipe.seed)
            arguments = self.arguments if is_example else self._made(recipe)
        except Exception:
            return None
        generator = torch.Generator().manual_seed(recipe.seed)
        for change in recipe.changes:
            if change.kind in KINDS and change.target != UPSTREAM:
                arguments = self.altered(
                    arguments, self.reached(change), lambda leaf, c=change: changed(leaf, c, generator)
                )
        return arguments

    def unlike(self, others: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        """`others`, changed wherever a new seed has left a leaf as it is in `arguments`."""
        own, generator = named(arguments), torch.Generator().manual_seed(0)
        same = {name for name, leaf in named(others).items() if same_bits(leaf, own.get(name))}
        for change in (
            Change("scale", amount=0.7),
            Change("redrawn"),
            Change("setting", amount=0.5),
            Change("padded"),
        ):
            names = [name for name in self.reached(change) if name in same]
            others = self.altered(others, names, lambda leaf, c=change: changed(leaf, c, generator))
        return others

    @staticmethod
    def altered(
        arguments: Mapping[str, Any], names: Sequence[str], alter: Callable[..., Any]
    ) -> dict[str, Any]:
        """`arguments` with `alter(leaf)` for each leaf in `names`. It sees a NumPy array as a tensor."""

        def visit(name: str, leaf: Any) -> Any:
            if name not in names:
                return leaf
            return alter(_as_tensor(leaf)).numpy() if isinstance(leaf, np.ndarray) else alter(leaf)

        return rebuilt(arguments, visit)

    def parameter_values(self, recipe: Recipe) -> dict[str, Any]:
        return recipe.sizes | {
            name: self.draws[name][pick % len(self.draws[name])] for name, pick in recipe.picks.items()
        }

    def _made(self, recipe: Recipe) -> dict[str, Any]:
        if callable(self._inputs):
            states = random.getstate(), np.random.get_state()
            try:
                with isolated_state():
                    for seed in (seed_torch, random.seed, np.random.seed):
                        seed(recipe.seed)
                    given = self._inputs(**copied(self._given | self.parameter_values(recipe)))
            finally:
                random.setstate(states[0])
                np.random.set_state(states[1])
        else:
            given = self._inputs
        values = given if isinstance(given, tuple | list) else (given,)
        arguments = dict(zip(_names(self._reference, len(values)), values, strict=True))
        # Such as `torch.randn(n, requires_grad=True) / 10`, whose gradient torch would not keep.
        return rebuilt(
            arguments, lambda _, leaf: like(leaf, leaf) if getattr(leaf, "grad_fn", None) else leaf
        )


def _as_tensor(leaf: Any) -> Any:
    return tensor_of(leaf) if isinstance(leaf, np.ndarray) else leaf


def _middle(draws: list[Any]) -> Any:
    """Hypothesis draws the least value first, which would make a poor example."""
    return (
        sorted(draws)[len(draws) // 2] if all(isinstance(draw, int | float) for draw in draws) else draws[0]
    )


def _names(reference: Side, count: int) -> list[str]:
    names: list[str] = []
    with suppress(TypeError, ValueError):  # a built-in function may have no signature
        parameters = parameters_of(getattr(reference, "forward", reference)).values()
        names = [
            one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
    names = [name + "_" * (name == "result") for name in names]
    return [*names, *(f"arg{at}" for at in range(len(names), count))][:count]
