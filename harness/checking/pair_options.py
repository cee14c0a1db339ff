"""A reference and its inputs as the user named them, and the model that is made of them."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

lazy from hypothesis.strategies import SearchStrategy

from gateclock.support.errors import InputError
from gateclock.support.loading import forget_edited, load, name_of
from gateclock.support.tensors import is_tensor
lazy from gateclock.properties.model import Model
lazy from gateclock.properties.optimizer.model import optimizer_model
lazy from gateclock.properties.pair.model import pair_model
lazy from gateclock.properties.pair.reference_setup import ReferenceSetup

Function = Callable[..., Any]
Inputs = Function | Sequence[Any] | str
Settings = Mapping[str, Any]
Strategies = Mapping[str, "SearchStrategy[Any]"]


@dataclass(frozen=True, eq=False)
class PairOptions:
    """The keywords that describe a pair. Another process is sent these, and makes the model again."""

    reference: Function | str
    inputs: Inputs | None
    pin: tuple[str, ...] = ()
    vary: Strategies = field(default_factory=dict)
    # With no `inputs`, both sides make optimizers: these are their fixed settings, and their weights' dtype.
    settings: Settings = field(default_factory=dict)
    precision: str | None = None

    @cached_property
    def model(self) -> Model:
        reference, inputs = _loaded("reference", self.reference), _loaded("inputs", self.inputs)
        if not callable(reference):
            raise InputError(f"the reference is a {type(reference).__name__}, not a function")
        if inputs is None:
            return optimizer_model(reference, self.settings, self.precision or "float32")
        if not callable(inputs) and not isinstance(inputs, tuple | list):
            raise InputError("give `inputs`: a function that returns the arguments, or a tuple of them")
        return pair_model(ReferenceSetup(reference, inputs, self.pin, self.vary))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that give these options again. A value that no name would load stays an object."""
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        return {
            key: (name_of(value) or value) if callable(value) else value
            for key, value in given.items()
            if callable(value) or (value is not None and len(value))
        }

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}


def model_or_pair(
    model: Model | str | None,
    reference: Function | str | None,
    inputs: Inputs | None,
    pin: Iterable[str] | str = (),
    vary: Strategies | None = None,
    settings: Settings | None = None,
    precision: str | None = None,
) -> Model | PairOptions | str | None:
    """What a verb's keywords ask it to check against: `model`, or the pair that the others describe."""
    if isinstance(model, str):
        forget_edited()
    if settings and (reference is None or inputs is not None):
        raise InputError(
            "`settings` (--set) are those of an optimizer, so give a `reference` and no `inputs`"
        )
    if reference is None:
        if inputs is not None or pin or vary:
            raise InputError("`inputs`, `pin` and `vary` describe a pair, so they need a `reference`")
        return model
    inputs = (inputs,) if is_tensor(inputs) else inputs
    if model is not None:
        raise InputError("give a model or a reference, not both")
    if inputs is None:
        if pin or vary:
            raise InputError(
                "`pin` and `vary` need `inputs`; fix an optimizer's setting with `settings` (--set)"
            )
        return PairOptions(reference, None, settings=dict(settings or {}), precision=precision)
    return PairOptions(reference, inputs, (pin,) if isinstance(pin, str) else tuple(pin), dict(vary or {}))


def settings_of(typed: Iterable[str]) -> dict[str, Any]:
    """The settings that were `typed` as KEY=VALUE. A value is a Python literal, a flag, or else text."""
    settings = {}
    for key, sign, text in (map(str.strip, one.partition("=")) for one in typed):
        if not (key.isidentifier() and sign and text):
            raise InputError(f"--set takes KEY=VALUE, as in fused=true, and not {key + sign + text!r}")
        try:
            value = ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except ValueError, SyntaxError:
            value = text
        settings[key] = tuple(value) if isinstance(value, list) else value
    return settings


def _loaded(what: str, given: Any) -> Any:
    return load(what, given, {}) if isinstance(given, str) else given
