"""What the proofs of a path and of a clock claim, as they are stored. Light to import."""

from fractions import Fraction
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from gateclock.models.gated.endpoint import PAPER as PAPER
from gateclock.models.gated.endpoint import Category
from gateclock.models.gated.endpoint import Thresholds as Thresholds
from gateclock.support import limits

Time = Literal["t_mem", "t10", "t50", "t90"]
TIMES: tuple[Time, ...] = get_args(Time)
Event = Literal[Time, "first_unstable"]
EVENTS: tuple[Event, ...] = (*TIMES, "first_unstable")
Steps = tuple[int, int]

_LABELS = {"t_mem": "t_mem", "t10": "T10", "t50": "T50", "t90": "T90"}


class PathProof(BaseModel):
    """Claims about the sharpness of the exact run, at steps 0 to `steps`. None claims nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: int = Field(ge=0, le=limits.MAX_STEPS)
    sharpness: tuple[FiniteFloat, FiniteFloat] | None = None  # holds the largest of all those steps
    first_unstable: Steps | None = None  # holds the first step at which eta times the sharpness reaches 2
    gave_out_at: int | None = Field(default=None, ge=0)  # why nothing is claimed; no claim itself

    def criterion(self, eta: float) -> bool | None:
        """Whether these claims put `eta` times the sharpness below 2 at every step; None if neither."""
        if self.first_unstable is not None:
            return False
        return True if self.sharpness and Fraction(eta) * Fraction(self.sharpness[1]) < 2 else None

    def summary(self, eta: float) -> str:
        """What `eta` times the sharpness does along the path, in a few words."""
        if self.first_unstable is not None:
            return f"eta lambda_max passes 2 at step {_describe(self.first_unstable)}"
        if self.sharpness is not None:
            peak = eta * self.sharpness[1]
            return f"eta lambda_max peaks at {peak:.{4 if peak < 1.999 else 7}g} in {self.steps:,} steps"
        if self.gave_out_at is not None:
            return f"the path is undecided, since its error bound gave out at step {self.gave_out_at:,}"
        return "the path is undecided, since eta lambda_max comes too near 2"


class ClockProof(BaseModel):
    """Claims about the run in exact real arithmetic. docs/reference/clock-proof.md has the argument.

    An event is (low, high) when it is proved to come at one of those steps. Otherwise it is None: proved not
    to come by `steps` if it is listed in `absent`, and undecided if it is not.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["clock-proof"] = "clock-proof"
    version: Literal[1] = 1
    verdict: Literal["proved", "undecided", "not-applicable"]
    steps: int = Field(ge=0, le=limits.MAX_STEPS)
    thresholds: Thresholds = PAPER
    t_mem: Steps | None = None
    t10: Steps | None = None
    t50: Steps | None = None
    t90: Steps | None = None
    category: Category | None = None
    first_unstable: Steps | None = None  # the first step at which eta times the sharpness is above 2
    absent: tuple[Event, ...] = ()
    gave_out_at: int | None = Field(default=None, ge=0)  # nothing is known of this step or later ones
    sharpness: tuple[FiniteFloat, FiniteFloat] | None = None  # the largest of the steps that were followed
    # These two tell how the proof went. They claim nothing about the run, and vary between machines.
    radius: FiniteFloat | None = None
    reason: str = ""

    @property
    def followed(self) -> int:
        """The last step that the claims rest on."""
        return self.steps if self.gave_out_at is None else min(self.gave_out_at - 1, self.steps)

    def describe(self, event: Event) -> str:
        """An event's step or steps, that it is not within the horizon, or "undecided"."""
        found: Steps | None = getattr(self, event)
        if found is None:
            return f"not within {self.steps:,} steps" if event in self.absent else "undecided"
        return _describe(found)

    def summary(self) -> str:
        """The times and the category, in one line."""
        if self.verdict == "not-applicable":
            return f"clock proof not applicable: {self.reason}"
        times = ", ".join(f"{_LABELS[time]} {self.describe(time)}" for time in TIMES)
        why = f" ({self.reason})" if self.reason else ""
        scope = f"{self.steps:,} steps" + ("" if self.thresholds == PAPER else " with its own thresholds")
        settled = any(map(self._settles, TIMES))
        extent = "proved" if self.earned == "proved" else "partly proved" if settled else "no time proved"
        return f"{extent} over {scope}: {times}; category {self.category or 'undecided'}{why}"

    def unsupported(self, claimed: ClockProof) -> list[str]:
        """The fields of `claimed` that do not follow from this proof of the same problem.

        For a stored proof call `proving.recheck_clock`, whose fresh proof can confirm another machine's.
        """
        if (self.steps, self.thresholds) != (claimed.steps, claimed.thresholds):
            return ["steps" if self.steps != claimed.steps else "thresholds"]
        holds = {event: _within(getattr(self, event), getattr(claimed, event)) for event in EVENTS} | {
            "verdict": claimed.verdict
            == (self.verdict if self.verdict == "not-applicable" else claimed.earned),
            "category": claimed.category in (None, self.category),
            "absent": set(claimed.absent) <= set(self.absent),
            "sharpness": claimed.sharpness is None
            or (self.followed == claimed.followed and _within(self.sharpness, claimed.sharpness)),
        }
        return [name for name, held in holds.items() if not held]

    @property
    def earned(self) -> Literal["proved", "undecided"]:
        """The verdict that the claims amount to: proved when the category and all four times are settled."""
        return "proved" if all(map(self._settles, TIMES)) and self.category is not None else "undecided"

    def _settles(self, time: Time) -> bool:
        return getattr(self, time) is not None or time in self.absent


def _describe(steps: Steps) -> str:
    return f"{steps[0]:,}" if steps[0] == steps[1] else f"{steps[0]:,} to {steps[1]:,}"


def _within(proved: tuple[float, float] | None, claimed: tuple[float, float] | None) -> bool:
    return claimed is None or (proved is not None and claimed[0] <= proved[0] and proved[1] <= claimed[1])
