"""What exact arithmetic is asked to do, by the prover and the checker alike, so that both end."""

import numpy as np

from gateclock.support import limits
from gateclock.support.arrays import Array

_MAX_GRAM_WORK = 2**28
_MAX_ELIMINATED = 65
_MAX_ELIMINATION_WORK = 2**47


def require_storable(rows: int, rules: int) -> None:
    """Refuse a certificate that would hold this many rows of features."""
    limits.within("the number of rules in a certificate", rules, limits.MAX_CERTIFIED_RULES)
    limits.within("the number of entries in a certificate", rows * rules, limits.MAX_CERTIFIED_ENTRIES)


def require_certifiable(phi: Array) -> None:
    """The exact Gram matrix has K**2 entries, each as long as the exponents of Phi are far apart."""
    k, exponents = phi.shape[1], np.frexp(phi)[1]
    require_storable(*phi.shape)
    spread = int(exponents.max(initial=0) - exponents.min(initial=0))
    what = f"with {k:,} rules, the range of the binary exponents of phi_train in a certificate"
    limits.within(what, spread, _MAX_GRAM_WORK // k**2)


def can_eliminate(rows: int, bits: int = 1) -> bool:
    """Exact elimination takes rows**3 products, of numbers that grow to rows * bits."""
    return rows <= _MAX_ELIMINATED and rows**5 * bits**2 <= _MAX_ELIMINATION_WORK
