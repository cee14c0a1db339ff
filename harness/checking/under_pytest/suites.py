"""`suite`: a check as a test function of the user's own."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from gateclock.checking.engine_under_test import Target
from gateclock.checking.pair_options import Function, Inputs, Settings, Strategies, model_or_pair
from gateclock.checking.under_pytest import stray_suites
from gateclock.engines.adapter import Precision
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Model


@dataclass(frozen=True, eq=False)
class DeclaredSuite:
    target: Target
    out: Path | str | None
    seed: int | None


def suite(
    engine: Function | str,
    *,
    reference: Function | str | None = None,
    inputs: Inputs | None = None,
    pin: Iterable[str] = (),
    vary: Strategies | None = None,
    settings: Settings | None = None,
    model: Model | str | None = None,
    precision: Precision | None = None,
    timeout: float | None = None,
    out: Path | str | None = None,
    seed: int | None = None,
) -> Callable[..., None]:
    """Every check as a test of your own suite: `test_my_engine = gateclock.suite(my_engine)`.

    Args:
        engine, reference, inputs, pin, vary, settings, model, precision, timeout: As for `check`.
            The engine is not loaded until a test of it runs.
        out: The folder for this suite's report and failing cases, relative to where pytest was started.
            By default the report goes to a folder named after the test, inside `--gateclock-report`.
        seed: Fixes the cases. By default it is `--gateclock-seed`.

    Returns:
        A test function, to be bound to a name that starts with `test`, in a module or a class.
    """

    def test(self: object = None, /, *, gateclock_step: Callable[[], None]) -> None:
        gateclock_step()

    against = model_or_pair(model, reference, inputs, pin, vary, settings, precision)
    declared = DeclaredSuite(Target(engine, against or DEFAULT_MODEL, precision, timeout), out, seed)
    vars(test)["gateclock_suite"] = declared
    stray_suites.note_made(declared, sys._getframe(1))
    return pytest.mark.equivalence(test)
