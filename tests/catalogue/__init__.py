"""Engines that test the harness: faulty ones, each named for its defect, and correct ones.

Each entry makes a fresh engine, since some keep state between calls. From the checkout's root, any of
them is also an ENGINE: `gateclock check tests.catalogue:lambda_q_ignored`.
"""

from . import arithmetic_faults, false_claims, kernel_faults
from .correct import CORRECT

FAULTY = arithmetic_faults.FAULTS | kernel_faults.FAULTS | false_claims.FAULTS
ENGINES = FAULTY | CORRECT


def __getattr__(name):
    if name not in ENGINES:
        raise AttributeError(f"the catalogue has no engine {name!r}")
    return ENGINES[name]()
