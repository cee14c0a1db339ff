"""A second set of model-written pairs, made without sight of the checks."""

from ..entry import entries_of
from . import activations, attention, convolutions, losses, norms, optimizers, routing, scans, training

ENTRIES = entries_of(
    activations, attention, convolutions, losses, norms, optimizers, routing, scans, training
)
