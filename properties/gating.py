"""What a model's gate hands the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gate:
    pass
