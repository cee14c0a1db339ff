"""gateclock: a verification harness for training engines.

Every import of the package runs this file, the pytest plug-in's too, so the names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateclock.engines.adapter import Unsupported as Unsupported
    from gateclock.engines.adapter import declare as declare
    from gateclock.models.errors import InputError as InputError
    from gateclock.models.gated.problem import Problem as Problem
    from gateclock.models.gated.problem import State as State
    from gateclock.models.gated.problem import Trace as Trace

_HOMES = {
    "InputError": "models.errors",
    "Problem": "models.gated.problem",
    "State": "models.gated.problem",
    "Trace": "models.gated.problem",
    "Unsupported": "engines.adapter",
    "declare": "engines.adapter",
    "check": "checking.verbs",
    "fuzz": "checking.fuzzing",
    "replay": "checking.verbs",
    "certify": "gated.certifying",
    "verify": "gated.verifying",
    "predict": "gated.predicting",
    "run": "gated.running",
    "sweep": "gated.sweeps.sweeping",
    "classify": "logs.classifying",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
