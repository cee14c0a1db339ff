"""Counting what a run of the reference does, so that a check's length never depends on the clock."""

from typing import Any

import torch

from gateclock.properties.pair.dispatch_mode import Mode, TooMuchWork
from gateclock.properties.pair.operations import describe, is_inexact, summed_terms, tensors_in

# Work is counted in operations on small tensors. These many entries, or products, take about as long as one.
ENTRIES_AN_OPERATION, _PRODUCTS_AN_OPERATION = 8_000, 400_000


class Meter(Mode):
    """Watches a run, and ends it with `TooMuchWork` past `limit`."""

    def __init__(self, limit: float = float("inf")) -> None:
        super().__init__()
        self._limit = limit
        self.work = 0.0
        self.computes = self.draws = self.selects = self.trains = False
        self.constants: set[float] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation, kwargs = describe(op), kwargs or {}
        result = self.natively(op, args, kwargs)
        self.work += 0.2
        if not operation.is_view:
            made = operation.written(args, kwargs) or list(tensors_in(result))
            entries = sum(tensor.numel() for tensor in made)
            read = 0 if operation.is_exact else sum(tensor.numel() for tensor in tensors_in(args))
            self.work += (10 if operation.is_taken_apart else 1) * (
                max(len(made), 1) + (entries + read) / ENTRIES_AN_OPERATION
            )
            self.work += entries * summed_terms(operation, args) / _PRODUCTS_AN_OPERATION
            self.computes |= not operation.is_exact and any(map(is_inexact, made))
            self.selects |= operation.selects
            self.draws |= operation.is_random
            # A backward pass that builds no graph has used up the one that it ran through.
            self.trains |= torch._C._current_graph_task_id() >= 0 and not torch.is_grad_enabled()
            self.constants.update(value for value in (*args, *kwargs.values()) if isinstance(value, float))
        if self.work > self._limit:
            raise TooMuchWork
        return result
