"""The step-size proof's limits, and the verdict that follows from its criteria."""

from typing import Literal

Verdict = Literal["certified", "refused", "undecided", "not-applicable"]

PAPER_LIMIT = 1.5  # eta lambda_max may equal this at the fixed point
STABLE_LIMIT = 2.0  # and must stay below this at every step, the start included


def verdict(*criteria: bool | None) -> Verdict:
    """One failed criterion refuses the run, even if another is undecided (None)."""
    if False in criteria:
        return "refused"
    return "undecided" if None in criteria else "certified"
