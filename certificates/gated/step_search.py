"""The search for a long step that is proved safe. It only chooses which steps are tried."""

from collections.abc import Callable

_CLOSENESS = 1.02
_SHARES = 0.99, *(2.0**-halvings for halvings in (1, 2, 3, 4, 6, 8, 12, 16, 24))


def largest_passing(passes: Callable[[float], bool], ceiling: float) -> float | None:
    """A step that passes: `ceiling` itself, or one within 2 % of a step that does not.

    Args:
        passes: Whether a step is certified. It need not be monotone, so a longer step may pass too.
        ceiling: The longest step that the start and the fixed point allow.

    Returns:
        The step, or None if none of those tried passes.
    """
    if passes(ceiling):
        return ceiling
    high = ceiling
    for share in _SHARES:
        low = _short(ceiling * share)
        if low > 0 and passes(low):
            while high > low * _CLOSENESS and low < (middle := _short(low**0.5 * high**0.5)) < high:
                low, high = (middle, high) if passes(middle) else (low, middle)
            return low
        high = low
    return None


def _short(eta: float) -> float:
    return float(f"{eta:.3g}")
