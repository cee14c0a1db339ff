"""gateclock: a verification harness for training engines.

Every import of the package runs this file, the pytest plug-in's too, so the names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateclock.checking.fuzzing import fuzz as fuzz
    from gateclock.checking.under_pytest import suite as suite
    from gateclock.checking.verbs import check as check
    from gateclock.checking.verbs import replay as replay
    from gateclock.engines.adapter import Unsupported as Unsupported
    from gateclock.engines.adapter import declare as declare
    from gateclock.gated.certifying import certify as certify
    from gateclock.gated.predicting import predict as predict
    from gateclock.gated.registry.judging import judge as judge
    from gateclock.gated.registry.observing import observe as observe
    from gateclock.gated.registry.sealing import seal as seal
    from gateclock.gated.run_files import problem as problem
    from gateclock.gated.running import run as run
    from gateclock.gated.sweeps.sweeping import sweep as sweep
    from gateclock.gated.verifying import verify as verify
    from gateclock.logs.classifying import classify as classify
    from gateclock.models.errors import InputError as InputError
    from gateclock.models.gated.problem import Problem as Problem
    from gateclock.models.gated.problem import State as State
    from gateclock.models.gated.problem import Trace as Trace
    from gateclock.models.gated.runs import Run as Run
    from gateclock.properties.anatomy import Anatomy as Anatomy
    from gateclock.properties.common import common_properties as common_properties
    from gateclock.properties.model import Case as Case
    from gateclock.properties.model import Model as Model
    from gateclock.properties.model import Property as Property
    from gateclock.properties.trial import Trial as Trial

_HOMES = {
    "InputError": "models.errors",
    "Problem": "models.gated.problem",
    "Run": "models.gated.runs",
    "State": "models.gated.problem",
    "Trace": "models.gated.problem",
    "Unsupported": "engines.adapter",
    "declare": "engines.adapter",
    "problem": "gated.run_files",
    "Anatomy": "properties.anatomy",
    "common_properties": "properties.common",
    "Case": "properties.model",
    "Model": "properties.model",
    "Property": "properties.model",
    "Trial": "properties.trial",
    "suite": "checking.under_pytest",
    "check": "checking.verbs",
    "fuzz": "checking.fuzzing",
    "replay": "checking.verbs",
    "certify": "gated.certifying",
    "verify": "gated.verifying",
    "predict": "gated.predicting",
    "run": "gated.running",
    "seal": "gated.registry.sealing",
    "observe": "gated.registry.observing",
    "judge": "gated.registry.judging",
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
