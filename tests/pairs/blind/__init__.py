"""Pairs written without sight of the checks. Only the first score on them measures anything new."""

from ..entry import entries_of
from . import (
    activations,
    attention,
    caches,
    layers,
    losses,
    normalisation,
    optimizers,
    ports,
    sequences,
    training,
    vision,
)

ENTRIES = entries_of(
    activations,
    normalisation,
    attention,
    sequences,
    losses,
    layers,
    vision,
    optimizers,
    training,
    caches,
    ports,
)
