"""A reference with its example, and what one look at it shows: its precision, its cost and its state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy
from torch import Tensor

from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.calls import CallInputs, Observed, Side, observe
from gateclock.properties.pair.changes import NAN, ORDERS, UPSTREAM, WRECK, Change, like
from gateclock.properties.pair.dispatch_mode import TooMuchWork
from gateclock.properties.pair.domains import Domain
from gateclock.properties.pair.example import Example, Inputs, Recipe
from gateclock.properties.pair.float_formats import FLOAT64
from gateclock.properties.pair.held_tensors import HeldTensors
from gateclock.properties.pair.layouts import LAYOUTS
from gateclock.properties.pair.nests import entries_in, named, same_bits
from gateclock.properties.pair.replaced_parts import parts_of, wrecked
from gateclock.properties.pair.shadow import Shadow
from gateclock.properties.pair.work_meter import Meter
from gateclock.support import limits
from gateclock.support.errors import InputError

# From here on, memory limits a check more than the number of operations does.
_LARGE_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Variant:
    """The problem of a case. It has no arguments if `inputs` rejects the recipe, or they were not saved."""

    recipe: Recipe
    call: CallInputs


@dataclass(frozen=True)
class ReferenceProfile:
    """What the reference does on the example."""

    # The coarsest unit roundoff that it uses.
    precision: float
    work: float
    constants: frozenset[float]
    # Whether it draws random numbers, and whether it takes a maximum or sorts.
    draws: bool
    selects: bool
    # Whether it runs a backward pass of its own.
    trains: bool
    # Whether it uses tensors that are not among its arguments, such as a module's weights.
    holds_tensors: bool
    call: CallInputs
    # Its results, with the shapes and dtypes of their tensors but not the values.
    observed: Observed


class ReferenceSetup:
    """The `reference`, its `inputs`, the names to `pin`, and strategies to `vary` parameters by."""

    def __init__(
        self,
        reference: Side,
        inputs: Inputs,
        pin: Iterable[str] = (),
        vary: Mapping[str, SearchStrategy[Any]] | None = None,
    ) -> None:
        self.reference, self.example = reference, Example(inputs, reference, pin, vary or {})
        self.held = HeldTensors()

    @cached_property
    def profile(self) -> ReferenceProfile:
        """Refuses a reference that raises, is not torch, is not repeatable or is too large."""
        try:
            return self._surveyed(CallInputs(self.example.arguments))
        finally:
            self.held.restore()

    def _surveyed(self, call: CallInputs) -> ReferenceProfile:
        try:
            observe(self.reference, call, watcher=self.held)
            forward, observed = self._metered(call, limits.MAX_PAIR_WORK)
            meter, call = forward, replace(call, written=tuple(observed.writes.values()))
            needs_gradient = any(
                getattr(leaf, "requires_grad", False) for leaf in named(call.arguments).values()
            )
            if needs_gradient and observed.differentiable and not forward.trains:
                call = replace(call, differentiated=None)
                meter = self._metered(call, limits.MAX_PAIR_WORK)[0]
            observed, again = observe(self.reference, call), observe(self.reference, call)
        except TooMuchWork:
            raise InputError(
                "the reference does too much work on the example; give it smaller inputs"
            ) from None
        except Exception as error:
            raise InputError(f"the reference raised {type(error).__name__} on the example: {error}") from None
        _require_results(observed)
        try:
            shadowed = observe(self.reference, call, shadow := Shadow(FLOAT64))
        except Exception as error:
            raise InputError(
                f"the reference cannot be followed in float64: {type(error).__name__}: {error}"
            ) from None
        if (
            not forward.computes
            and (shadow.outside or observed.arrays or observed.numbers)
            and _holds_floats(observed)
        ):
            raise InputError(
                "the reference must compute with torch, since the allowances come from its operations"
            )
        _require_repeatable(observed, again, shadowed.coarsest)
        return ReferenceProfile(
            precision=max(shadowed.coarsest, FLOAT64),
            work=meter.work,
            constants=frozenset(meter.constants),
            draws=meter.draws,
            selects=meter.selects,
            trains=forward.trains,
            holds_tensors=bool(shadow.outside),
            call=call,
            observed=replace(again, values={name: _form(value) for name, value in again.values.items()}),
        )

    @cached_property
    def is_large(self) -> bool:
        return entries_in(self.example.arguments) > _LARGE_ENTRIES

    @cached_property
    def related(self) -> frozenset[str]:
        return frozenset(name for name, domain in self.example.domains.items() if domain is Domain.RELATED)

    def variant(self, recipe: Recipe) -> Variant:
        """The case that `recipe` describes."""
        call = replace(self.profile.call, arguments=self.example.made(recipe), seed=recipe.seed)
        for change in recipe.changes:
            if change.target == UPSTREAM and change.kind in LAYOUTS:
                call = replace(call, upstream_layout=change.kind)
            elif change.target == UPSTREAM:
                call = replace(call, upstream_scale=change.amount)
            elif change.kind in ORDERS:
                others = self.example.made(replace(recipe, seed=recipe.seed + 1))
                if others is not None and call.arguments is not None:
                    others = self.example.unlike(others, call.arguments)
                    call = replace(call, order=change.kind, others=others)
            elif change.kind in (WRECK, NAN) and call.arguments is not None:
                call = self._wrecked(call, change)
        return Variant(recipe, call)

    def stored(self, variant: Variant) -> Variant:
        """What a case file keeps of `variant`: all of it, or its recipe alone if the arguments are large."""
        if entries_in(variant.call.arguments) <= limits.MAX_SAVED_PAIR_ENTRIES:
            return variant
        return replace(variant, call=replace(variant.call, arguments=None, others=None))

    def restored(self, variant: Variant) -> Variant:
        return variant if variant.call.arguments is not None else self.variant(variant.recipe)

    def _wrecked(self, call: CallInputs, change: Change) -> CallInputs:
        leaves, name, domains = named(call.arguments), change.target, self.example.domains
        part = parts_of(name, leaves, domains).get(change.part or "all") if name in leaves else None
        if part is None:
            return replace(call, arguments=None)
        random = torch.Generator().manual_seed(call.seed)
        others = self.example.altered(
            call.arguments,
            [name],
            lambda leaf: like(
                leaf, wrecked(leaf.detach(), part, domains[name], random, hard=bool(change.amount))
            ),
        )
        if change.kind == WRECK:
            return replace(call, arguments=others, others=call.arguments)
        ruined = self.example.altered(call.arguments, [name], lambda leaf: like(leaf, leaf * torch.nan))
        return replace(call, arguments=ruined, others=others)

    def work_of(self, recipe: Recipe, limit: float) -> float | None:
        """The reference's work on `recipe`: infinite above `limit`, and None if it is rejected."""
        call = self.variant(recipe).call
        try:
            return None if call.arguments is None else self._metered(call, limit)[0].work
        except TooMuchWork:
            return float("inf")
        except Exception:
            return None
        finally:
            self.held.restore()

    def _metered(self, call: CallInputs, limit: float) -> tuple[Meter, Observed]:
        meter = Meter(limit)
        return meter, observe(self.reference, call, watcher=meter)


def _form(value: Any) -> Any:
    return torch.empty_like(value, device="meta") if isinstance(value, Tensor) else value


def _holds_floats(observed: Observed) -> bool:
    return any(isinstance(value, Tensor) and value.is_floating_point() for value in observed.values.values())


def _require_results(observed: Observed) -> None:
    for name, value in observed.values.items():
        if not isinstance(value, Tensor | str | None):
            raise InputError(
                f"{name} of the reference is a {type(value).__name__}; return tensors, arrays and numbers, "
                "in tuples, lists and dicts"
            )
    if not any(isinstance(value, Tensor) and value.numel() for value in observed.values.values()):
        raise InputError(
            "the reference returns no numbers and changes no input, so there is nothing to compare"
        )


def _require_repeatable(one: Observed, other: Observed, unit: float) -> None:
    """The last digits may differ from call to call, as they do on a GPU."""
    for name in one.values | other.values:
        first, second = one.values.get(name), other.values.get(name)
        if not same_bits(first, second) and not is_near(first, second, unit):
            raise InputError(
                f"the reference is not repeatable: two calls on the example give another {name}. "
                "It may keep state, or draw random numbers from something other than torch"
            )


def is_near(one: Any, other: Any, unit: float) -> bool:
    """Whether two tensors share half of their digits, taken as a whole."""
    if not isinstance(one, Tensor) or not isinstance(other, Tensor) or one.shape != other.shape:
        return False
    finite = torch.isfinite(one)
    return bool(gaps(other, one)[finite].norm() <= unit**0.5 / 4 * one[finite].abs().double().norm())
