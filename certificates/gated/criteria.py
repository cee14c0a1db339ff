"""The gate's two limits, and the verdict that follows from them."""

from typing import Literal

Verdict = Literal["certified", "refused", "undecided", "not-applicable"]

PAPER_LIMIT = 1.5  # eta lambda_max may equal this at the fixed point
STABLE_LIMIT = 2.0  # and must stay below this at the start


def verdict(at_fixed_point: bool | None, at_start: bool | None) -> Verdict:
    """One failed criterion refuses the run, even if the other is undecided (None)."""
    if at_fixed_point is False or at_start is False:
        return "refused"
    return "certified" if at_fixed_point and at_start else "undecided"
