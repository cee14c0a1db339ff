"""What the user may say of a log. The docstring of `classify` describes each option."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateclock.models.gated.endpoint import PAPER, Thresholds
from gateclock.support.arrays import finite_number, whole_number
from gateclock.support.errors import InputError, unknown

_CHOICES = {"nan": ("divergence", "gap"), "overlap": ("first", "last", "sort"), "log_base": ("e", "2", "10")}


@dataclass(frozen=True, kw_only=True)
class Options:
    step: str | None = None
    train: str | None = None
    heldout: str | None = None
    train_accuracy: str | None = None
    heldout_accuracy: str | None = None
    run: Sequence[str] = ()
    one_run: bool = False
    every: int | None = None
    nan: str | None = None
    overlap: str | None = None
    log_base: str | int | None = None
    y_power: float | None = None
    reference_risk: float = 0.0
    window: int | None = None
    thresholds: Thresholds = PAPER

    def __post_init__(self) -> None:
        object.__setattr__(self, "run", [self.run] if isinstance(self.run, str) else self.run or ())
        object.__setattr__(self, "reference_risk", finite_number("reference_risk", self.reference_risk))
        if not all(isinstance(name, str) for name in self.named) or len(set(self.named)) < len(self.named):
            raise InputError("--step, --run and the options for metrics take the names of different columns")
        if self.every is not None and whole_number("every", self.every, least=1) and self.step is not None:
            raise InputError("give --step or --every, not both")
        if self.y_power is not None:
            object.__setattr__(self, "y_power", finite_number("y_power", self.y_power, above=0))
        for option, known in _CHOICES.items():
            if (choice := getattr(self, option)) is not None and str(choice) not in known:
                raise unknown(option, str(choice), known)

    @property
    def metrics(self) -> dict[str, str]:
        flags = "train", "heldout", "train-accuracy", "heldout-accuracy"
        return {flag: name for flag in flags if (name := getattr(self, flag.replace("-", "_"))) is not None}

    @property
    def named(self) -> list[str]:
        return [*self.metrics.values(), *self.run, *filter(None, [self.step])]
