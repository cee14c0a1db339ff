"""The kinds of failure and of cause. Logic goes by these values; the sentences are for people."""

from dataclasses import dataclass
from enum import StrEnum

# The name of the figure under which a property gives the share of entries that it could not decide.
UNDECIDED_SHARE = "share of entries undecided"


class FailureKind(StrEnum):
    """The failures that the harness itself can see. A property may name further ones with `Trial.require`."""

    MISMATCH = "mismatch"
    ANOTHER_FUNCTION = "another function"
    LOST_DIGITS = "lost digits"
    LEAK = "leak"
    NONFINITE = "nonfinite"
    EXCEPTION = "exception"
    MALFORMED = "malformed result"
    INPUT_CHANGED = "input changed"
    ALIASED = "result aliased"
    CANNOT_RESUME = "cannot resume"
    STATE_NARROWED = "state narrowed"
    HANG = "hang"
    CRASH = "crash"
    REFERENCE_AT_FAULT = "reference at fault"


# The kinds that rest on a comparison of numbers.
NUMERIC = (
    FailureKind.MISMATCH,
    FailureKind.ANOTHER_FUNCTION,
    FailureKind.LOST_DIGITS,
    FailureKind.LEAK,
    FailureKind.NONFINITE,
)


class Fault(Exception):
    """The engine did something that no rounding explains.

    `kind` and `site` group like failures. The site of an exception is its type and the line that raised it.
    """

    def __init__(self, kind: FailureKind | str, message: str, site: str = "") -> None:
        super().__init__(kind, message, site)
        self.kind, self.message, self.site = kind, message, site
        # The step of a long run at which it arose, if the test says.
        self.step: int | None = None


class CauseKind(StrEnum):
    STATE_KEPT = "state kept"
    FIRST_CALL = "first call"
    NOT_RECURRING = "not recurring"
    REFERENCE = "reference"
    LOWER_PRECISION = "lower precision"
    TERM_MISSING = "term missing"
    TERM_SCALED = "term scaled"
    MISWIRED = "miswired"
    LOST_TAIL = "lost tail"
    CLIPPED = "clipped"
    OVERFLOW = "overflow"
    NO_UPDATE = "no update"
    SHIFTED = "shifted"
    CARRIED_OVER = "carried over"
    LEAK = "leak"
    LOCATED = "located"
    OTHER = "other"


@dataclass(frozen=True)
class Cause:
    """A likely cause of a failure. `text` says it, and `about` names the term or part that it concerns.

    Failures whose causes have one `kind` and are `about` one thing count as one finding.
    """

    kind: CauseKind
    text: str
    about: str = ""

    @classmethod
    def of(cls, explained: Cause | str) -> Cause:
        """`explained` as a Cause. Plain sentences that differ only in their figures are about one thing."""
        if isinstance(explained, Cause):
            return explained
        words = [word for word in explained.split() if not any(map(str.isdigit, word))]
        return cls(CauseKind.OTHER, explained, " ".join(words))

    @property
    def settles_precision(self) -> bool:
        """Whether it names a lower precision already, or something that no rounding would do."""
        # Float32 would spoil a sigmoid everywhere, and not in its tail alone; nor would it drop a term.
        return self.kind in (
            CauseKind.LOWER_PRECISION,
            CauseKind.LOST_TAIL,
            CauseKind.TERM_MISSING,
            CauseKind.NO_UPDATE,
        )


@dataclass(frozen=True)
class ErrorMap:
    """Where in `quantity` the error lies: a cell holds its entries' largest gap over allowance."""

    quantity: str
    shape: list[int]
    shares: list[list[float]]


@dataclass(frozen=True)
class Account:
    """What a model can say of a failure. `script` is Python source that repeats it without gateclock."""

    cause: Cause | None = None
    picture: ErrorMap | None = None
    script: str | None = None
