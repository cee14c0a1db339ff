"""The quasiregular model: a tanh network that Adam trains on a regularity with exceptions."""

from gateclock.models.quasiregular.depth import Depth, depth, depth_interval, seed_depths
from gateclock.models.quasiregular.experiments import EPOCHS, Experiment
from gateclock.models.quasiregular.problem import Problem, State, Trace, Weights
from gateclock.studies import quasiregular

# `gateclock.quasiregular.reproducing`, as the manual names it, is found in `studies/quasiregular`.
__path__ = quasiregular.__path__
__all__ = [
    "EPOCHS",
    "Depth",
    "Experiment",
    "Problem",
    "State",
    "Trace",
    "Weights",
    "depth",
    "depth_interval",
    "seed_depths",
]
