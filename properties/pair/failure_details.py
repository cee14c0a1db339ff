"""What is said of a pair's failure beyond its message: a cause, a picture and a script."""

from dataclasses import replace

import torch

from gateclock.properties.findings import Account, ErrorMap
from gateclock.properties.model import Inquiry
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.baseline import CallBaseline
from gateclock.properties.pair.causes import cause_of
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.judgement import Disagreement, Judgement
from gateclock.properties.pair.scripts import script_of

_ROWS, _COLUMNS = 48, 96
# The largest share that a picture tells apart. It also stands for a gap that is not finite.
_BRIGHTEST = 1e6


def account_of(comparer: CallComparer, inquiry: Inquiry) -> Account:
    try:
        return _account(comparer, inquiry)
    finally:
        comparer.pair.held.restore()


def _account(comparer: CallComparer, inquiry: Inquiry) -> Account:
    fault, case = inquiry.fault, inquiry.case
    if not isinstance(fault, Disagreement):
        baseline = CallBaseline(comparer.pair, comparer.pair.restored(case.problem).call, 0.0)
        return Account(script=script_of(inquiry, baseline, None))

    def on_other_values() -> Disagreement | None:
        recipe = case.problem.recipe
        other = inquiry.retry(
            replace(case, problem=comparer.pair.variant(replace(recipe, seed=recipe.seed + 1)))
        )
        return other if isinstance(other, Disagreement) else None

    return Account(
        cause=cause_of(fault, on_other_values, not case.problem.recipe.changes)
        if inquiry.wants_cause
        else None,
        picture=error_map(fault.judgement),
        script=script_of(inquiry, fault.both.baseline, fault),
    )


def error_map(failed: Judgement) -> ErrorMap:
    """Each entry's gap over its allowance, in the worst result. A cell shows the largest that it covers."""
    name = failed.failing[0].quantity
    got, allowance = failed.got[name], failed.allowance
    shares = (
        (gaps(got, allowance.centre[name]) / allowance.allowed(name)).nan_to_num(0.0).clamp_max(_BRIGHTEST)
    )
    grid = shares.reshape(1, -1, got.shape[-1] if got.ndim else 1)
    cells = torch.nn.functional.adaptive_max_pool2d(
        grid, (min(grid.shape[1], _ROWS), min(grid.shape[2], _COLUMNS))
    )
    return ErrorMap(
        name, list(got.shape), [[float(f"{share:.2g}") for share in row] for row in cells[0].tolist()]
    )
