"""One engine under the default check and under each fixed-tolerance rule."""

import warnings

import gateclock

from .rules import RULES

HARNESS = "gateclock check"


def checked(make, seed, model=None):
    """The default check of a fresh engine, stopped at its first failure."""
    return gateclock.check(make(), model=model, seed=seed, fail_fast=True, explain=False)


def rejections(make, seed=0):
    """For each test, whether it rejects the engine. An inconclusive check has caught nothing."""
    with warnings.catch_warnings(action="ignore"):
        by_rules = {name: not passes(make()) for name, passes in RULES.items()}
        return {HARNESS: checked(make, seed).verdict == "fail"} | by_rules


def false_alarm(make, seed, model=None):
    """What the check said of a correct engine, or None if it passed."""
    report = checked(make, seed, model)
    if report.verdict == "pass":
        return None
    return "; ".join(f"{one.property}: {one.message}" for one in report.failures) or report.verdict
