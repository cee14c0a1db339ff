"""What a maker takes: whether it makes a torch optimizer or an optax transformation, and its settings."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from gateclock.properties.optimizer.run_driver import Maker
from gateclock.support.errors import InputError
from gateclock.support.loading import parameters_of

# Stand-ins for settings that have no default, and the names that are tried on `maker(**settings)`.
USUAL: dict[str, Any] = {
    "lr": 1e-3,
    "learning_rate": 1e-3,
    "betas": (0.9, 0.999),
    "b1": 0.9,
    "b2": 0.999,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "momentum": 0.9,
    "rho": 0.9,
    "nesterov": False,
}
_WEIGHTS = ("params", "parameters")


@dataclass
class Signature:
    is_optax: bool = False
    # The settings whose defaults are plain values, or tuples of them.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Those of them that have no known default, so that `defaults` holds a stand-in.
    required: list[str] = field(default_factory=list)
    # Every name that it is known to take, and whether it takes others too.
    names: list[str] = field(default_factory=list)
    is_open: bool = False
    # The settings that its optimizer keeps in each parameter group.
    grouped: list[str] = field(default_factory=list)


def signature_of(maker: Maker, who: str) -> Signature:
    """Read `maker`, which messages call `who`. One that takes `**settings` is tried, to learn which."""
    try:
        parameters = list(parameters_of(maker).values())
    except TypeError, ValueError:
        raise InputError(f"the {who} has no signature that names its settings") from None
    found = Signature(is_optax=not _takes_weights(parameters))
    for parameter in parameters[0 if found.is_optax else 1 :]:
        if parameter.kind is parameter.VAR_KEYWORD:
            found.is_open = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            found.names.append(name := parameter.name)
            if parameter.default is parameter.empty or repr(parameter.default) == "<required parameter>":
                found.required.append(name)
                found.defaults[name] = USUAL.get(name)
            elif _is_plain(parameter.default):
                found.defaults[name] = _frozen(parameter.default)
    needed = {name: found.defaults[name] for name in found.required}
    made = _tried(maker, found, needed)
    if made is None and found.is_open:
        needed |= {rate: USUAL[rate] for rate in ["learning_rate" if found.is_optax else "lr"]}
        made = _tried(maker, found, needed)
    kept = getattr(made, "defaults", None)
    kept = kept if isinstance(kept, dict) else {}
    found.grouped = list(kept)
    for name, value in (USUAL if found.is_optax else kept).items() if found.is_open else ():
        is_new = name not in found.names and _is_plain(value)
        if is_new and _tried(maker, found, needed | {name: value}) is not None:
            found.names.append(name)
            found.defaults[name] = _frozen(value)
            found.required += [name] * (found.is_optax or name in needed)
    return found


def _takes_weights(parameters: list[inspect.Parameter]) -> bool:
    if not parameters or parameters[0].kind in (
        inspect.Parameter.KEYWORD_ONLY,
        inspect.Parameter.VAR_KEYWORD,
    ):
        return False
    first = parameters[0]
    return first.name in _WEIGHTS or (first.default is first.empty and first.name not in USUAL)


def _tried(maker: Maker, signature: Signature, settings: dict[str, Any]) -> Any:
    with suppress(Exception):  # a real run will meet the error again, and report it
        weights = [] if signature.is_optax else [[torch.nn.Parameter(torch.ones(2, 2))]]
        return maker(*weights, **settings)
    return None


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and all(type(part) in (bool, int, float, type(None)) for part in value)
    return type(value) in (bool, int, float, str, type(None))


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
