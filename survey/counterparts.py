"""The optimizers of optax, Keras, timm and pytorch-optimizer that torch.optim has too."""

import importlib
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from types import ModuleType
from typing import Any

import optax
import pytorch_optimizer
from torch import optim

from examples.optimizers.keras_adam import FromKeras, keras
from examples.optimizers.keras_adam import adam as keras_adam
from survey.entry import Entry


def entries() -> Iterator[Entry]:
    def entry(name: str, candidate: Any, reference: Any, **settings: Any) -> Entry:
        fixed = "".join(f", {key}={value}" for key, value in settings.items())
        words = f"{name} against {reference.__name__}{fixed}"
        return Entry(words, candidate, reference, options={"settings": settings})

    for name in ("Adam", "AdamW", "Adamax", "Adadelta", "SGD", "Adagrad", "RMSprop", "RAdam", "NAdam"):
        yield entry(f"optax {name.lower()}", getattr(optax, name.lower()), getattr(optim, name))
    yield entry("optax rprop", optax.rprop, optim.Rprop)
    yield entry("optax adafactor", optax.adafactor, optim.Adafactor)
    yield entry("optax amsgrad", optax.amsgrad, optim.Adam, amsgrad=True)
    yield entry("optax rmsprop", optax.rmsprop, optim.RMSprop, eps_in_sqrt=False)

    yield entry("Keras Adam", keras_adam, optim.Adam)
    for name in ("AdamW", "Adamax", "Adadelta", "SGD", "Adagrad", "RMSprop", "NAdam"):
        yield entry(f"Keras {name}", globals()[f"keras_{name.lower()}"], getattr(optim, name))

    yield entry("timm AdamWLegacy", AdamWLegacy, optim.AdamW)
    yield entry("timm NAdamLegacy", NAdamLegacy, optim.NAdam)
    yield entry("timm RAdamLegacy", RAdamLegacy, optim.RAdam)
    yield entry("timm RMSpropTF", RMSpropTF, optim.RMSprop)
    yield entry("timm SGDW", SGDW, optim.SGD, weight_decay=0.0)

    yield entry("pytorch-optimizer AdaMax", pytorch_optimizer.AdaMax, optim.Adamax)
    yield entry(
        "pytorch-optimizer RAdam",
        pytorch_optimizer.RAdam,
        optim.RAdam,
        weight_decouple=False,
        degenerated_to_sgd=True,
    )
    yield entry("pytorch-optimizer SGDW", pytorch_optimizer.SGDW, optim.SGD, weight_decouple=False)
    yield entry("pytorch-optimizer StableAdamW", pytorch_optimizer.StableAdamW, optim.AdamW)


def keras_adamw(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-7, weight_decay=0.004, amsgrad=False):
    return FromKeras(params, keras.optimizers.AdamW(lr, weight_decay, *betas, epsilon=eps, amsgrad=amsgrad))


def keras_adamax(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-7):
    return FromKeras(params, keras.optimizers.Adamax(lr, *betas, epsilon=eps))


def keras_nadam(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-7):
    return FromKeras(params, keras.optimizers.Nadam(lr, *betas, epsilon=eps))


def keras_adadelta(params, lr=1e-3, rho=0.95, eps=1e-7):
    return FromKeras(params, keras.optimizers.Adadelta(lr, rho, eps))


def keras_sgd(params, lr=0.01, momentum=0.0, nesterov=False):
    return FromKeras(params, keras.optimizers.SGD(lr, float(momentum), nesterov))


def keras_adagrad(params, lr=1e-3, initial_accumulator_value=0.1, eps=1e-7):
    return FromKeras(params, keras.optimizers.Adagrad(lr, initial_accumulator_value, eps))


def keras_rmsprop(params, lr=1e-3, rho=0.9, momentum=0.0, eps=1e-7, centered=False):
    return FromKeras(params, keras.optimizers.RMSprop(lr, rho, momentum, eps, centered))


def _timm(module: str, name: str) -> Any:
    """timm's own `__init__` imports torchvision, which its optimizers do not use, so it is passed over."""
    for package in ("timm", "timm.optim"):
        path = distribution("timm").locate_file(package.replace(".", "/"))
        sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(path)]
    found = getattr(importlib.import_module(f"timm.optim.{module}"), name)
    return type(name, (found,), {"__module__": __name__})


AdamWLegacy, NAdamLegacy = _timm("adamw", "AdamWLegacy"), _timm("nadam", "NAdamLegacy")
RAdamLegacy, RMSpropTF = _timm("radam", "RAdamLegacy"), _timm("rmsprop_tf", "RMSpropTF")
SGDW = _timm("sgdw", "SGDW")
