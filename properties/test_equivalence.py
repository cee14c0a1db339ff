"""The main job: `pytest -m equivalence`. gateclock's plug-in makes one test of each step of the job."""

from collections.abc import Callable

import pytest

pytestmark = pytest.mark.equivalence


def test_proof(gateclock_proof: Callable[[], None]) -> None:
    """sympy proves the identities, and each named run gets the verdict that it should."""
    gateclock_proof()


def test_property(gateclock_property: Callable[[], None]) -> None:
    """One property holds of one engine."""
    gateclock_property()
