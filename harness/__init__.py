"""gateclock: a verification harness for training engines.

Every import of the package runs this file, the pytest plug-in's too, so the names load on first use.
"""

lazy from gateclock.checking.check_and_replay import check as check
lazy from gateclock.checking.check_and_replay import replay as replay
lazy from gateclock.checking.fuzzing import fuzz as fuzz
lazy from gateclock.checking.under_pytest.suites import suite as suite
lazy from gateclock.engines.adapter import Unsupported as Unsupported
lazy from gateclock.engines.adapter import declare as declare
lazy from gateclock.models.gated.problem import Problem as Problem
lazy from gateclock.models.gated.problem import State as State
lazy from gateclock.models.gated.problem import Trace as Trace
lazy from gateclock.models.gated.runs import Run as Run
lazy from gateclock.properties.anatomy import Anatomy as Anatomy
lazy from gateclock.properties.common import common_properties as common_properties
lazy from gateclock.properties.model import Case as Case
lazy from gateclock.properties.model import Model as Model
lazy from gateclock.properties.model import Property as Property
lazy from gateclock.properties.trial import Trial as Trial
lazy from gateclock.studies.gated.certifying import certify as certify
lazy from gateclock.studies.gated.predicting import predict as predict
lazy from gateclock.studies.gated.registry.judging import judge as judge
lazy from gateclock.studies.gated.registry.observing import observe as observe
lazy from gateclock.studies.gated.registry.sealing import seal as seal
lazy from gateclock.studies.gated.run_files import problem as problem
lazy from gateclock.studies.gated.running import run as run
lazy from gateclock.studies.gated.sweeps.sweeping import sweep as sweep
lazy from gateclock.studies.gated.verifying import verify as verify
lazy from gateclock.studies.logs.classifying import classify as classify
lazy from gateclock.support.errors import InputError as InputError

__all__ = [name for name in dir() if not name.startswith("_")]
