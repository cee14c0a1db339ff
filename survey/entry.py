"""One comparison of the survey."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Entry:
    """`name` says what is compared with what. `options` are keywords of `gateclock.check`."""

    name: str
    candidate: Callable[..., Any]
    reference: Callable[..., Any]
    precision: str = "float32"
    options: dict[str, Any] = field(default_factory=dict)
    # If set, only this case of the property `steps` is tried, since each case costs a compilation.
    only_case: int | None = None

    @property
    def key(self) -> str:
        return f"{self.name}, {self.precision}"
