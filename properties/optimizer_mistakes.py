"""The mistakes that optimizers are known for, each named once, for every model that trains with one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from gateclock.properties.findings import Cause, CauseKind


class Mistake(StrEnum):
    EPSILON_INSIDE = "epsilon is inside the square root"
    EPSILON_EARLY = "epsilon is added before the bias correction"
    UNCORRECTED = "there is no bias correction"
    FIRST_UNCORRECTED = "the first moment has no bias correction"
    SECOND_UNCORRECTED = "the second moment has no bias correction"
    COUNT_LOW = "the bias correction's count is one too low"
    COUNT_HIGH = "the bias correction's count is one too high"
    COUNT_STUCK = "the bias correction's count is stuck at 1"
    COUNT_CAPPED = "the count stops at 256, as one kept in bfloat16 does"
    COUNT_SHARED = "one count serves all the weights, even those that had no gradient"
    COUNT_LOST = "the count starts again on a resume"
    OLD_MOMENTS = "the update uses the old moments"
    BETAS_SWAPPED = "beta1 and beta2 are swapped"
    MAXIMUM_LATE = "AMSGrad's maximum is taken after the bias correction, and not before it"
    DECAY_COUPLED = "the decay is added to the gradient, and not applied to the weight"
    DECAY_DECOUPLED = "the decay is applied to the weight, and not added to the gradient"
    DECAY_LATE = "the decay is applied after the update, and not before it"
    DECAY_UNSCALED = "the decay is not multiplied by the learning rate"
    DECAY_TWICE = "the decay is applied twice"
    STATE_LOST = "the state is lost on a resume"
    MISSING_AS_ZERO = "a missing gradient is taken to be zero"
    RATE_FROZEN = "the learning rate keeps its first value, whatever the scheduler sets"
    RATE_LATE = "a new learning rate takes effect one step late"
    GROUPS_IGNORED = "the groups' own settings are ignored"
    FIRST_GROUP = "the first group's settings are used for every group"

    @property
    def cause(self) -> Cause:
        return miswired(self.value)


def miswired(text: str) -> Cause:
    return Cause(CauseKind.MISWIRED, text, text)


def held_at(name: str, value: float) -> Cause:
    """The cause for a setting `name` that is ignored in favour of `value`."""
    shown = value if isinstance(value, bool) else f"{value:g}"
    return miswired(f"{name} is {shown}, whatever is asked")


@dataclass(frozen=True)
class AdamStep:
    """What update number `count` of Adam is made from: the settings, the new moments and the old ones."""

    eta: float
    beta1: float
    beta2: float
    epsilon: float
    count: int
    m: Any
    v: Any
    old_m: Any
    old_v: Any

    @property
    def corrections(self) -> tuple[Any, Any]:
        return 1 - np.float64(self.beta1) ** self.count, 1 - np.float64(self.beta2) ** self.count

    def update(self) -> Any:
        """What is subtracted from the weights."""
        c1, c2 = self.corrections
        return self.eta * self.m / c1 / (np.sqrt(self.v / c2) + self.epsilon)

    def mistaken(self) -> Iterator[tuple[Mistake, Any]]:
        """Each mistake that lies within one update, with the update that it gives."""
        (c1, c2), rate, v, epsilon = self.corrections, self.eta * self.m, self.v, self.epsilon
        yield Mistake.EPSILON_INSIDE, rate / c1 / np.sqrt(v / c2 + epsilon)
        yield Mistake.EPSILON_EARLY, rate / c1 * np.sqrt(c2) / (np.sqrt(v) + epsilon)
        yield Mistake.UNCORRECTED, rate / (np.sqrt(v) + epsilon)
        yield Mistake.FIRST_UNCORRECTED, rate / (np.sqrt(v / c2) + epsilon)
        yield Mistake.SECOND_UNCORRECTED, rate / c1 / (np.sqrt(v) + epsilon)
        yield Mistake.COUNT_LOW, replace(self, count=self.count - 1).update()
        yield Mistake.COUNT_HIGH, replace(self, count=self.count + 1).update()
        yield Mistake.COUNT_STUCK, replace(self, count=1).update()
        yield Mistake.OLD_MOMENTS, replace(self, m=self.old_m, v=self.old_v).update()
