"""The pairs that the checks were tuned on. A score on them is a regression test."""

from ..entry import entries_of
from . import attention, blocks, jax_ports, kernels, losses, networks, norms, optimizers, rotary, training

ENTRIES = entries_of(
    norms, attention, rotary, losses, blocks, kernels, networks, optimizers, training, jax_ports
)
