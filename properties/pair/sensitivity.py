"""The example itself: agreement, what is left undecided, and the least error that would have been seen."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from gateclock.properties.findings import UNDECIDED_SHARE, FailureKind, Fault
from gateclock.properties.model import Case
from gateclock.properties.pair.allowances import Allowance, gaps
from gateclock.properties.pair.calls import Observed
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.float_formats import FLOAT64
from gateclock.properties.pair.judgement import NOT_WIDENED, BothCalls, record
from gateclock.properties.trial import Trial
from gateclock.support.errors import listed

# A few of many tensors of one kind may be undecided: Adam makes a full step of the noise in a zero gradient.
_MANY = 4
# A gradient that is zero in exact arithmetic is decided if its allowance is this small beside the others.
_NEGLIGIBLE = 1e-2


def agrees_on_example(comparer: CallComparer, trial: Trial, case: Case) -> None:
    both = comparer.run_both(trial, case.problem)
    judgements = both.judge(comparer.runs)
    if not judgements[-1].kind and not comparer.runs:
        # The float64 question has the smaller allowance, wherever it can be put.
        allowance, got = judgements[0].allowance, judgements[0].got
        allowance.complete()
        _require_nans(both, allowance)
    record(trial, both, judgements)
    if both.widened is None and both.baseline.precision > FLOAT64:
        trial.not_checked.add(NOT_WIDENED)
    if not comparer.runs:
        got = {name: value for name, value in got.items() if value.numel()}
        _report_undecided(trial, allowance, got, both.baseline.expected)
        trial.sensitivity |= planted(allowance, got)


def _require_nans(both: BothCalls, allowance: Allowance) -> None:
    """Where the reference has no answer to the example, the candidate must not make one up."""
    for name, value in both.got.items():
        expected = both.baseline.expected.values[name]
        if name not in both.observed.gradients and expected.isnan().any() and both.baseline.exact:
            exact = both.baseline.exact.values.get(name)
            if (
                exact is not None
                and exact.shape == value.shape
                and (expected.isnan() & exact.isnan() & value.to(exact.device).isfinite()).any()
            ):
                raise Fault(FailureKind.NONFINITE, f"{name} is finite where the reference's is NaN")


def _report_undecided(
    trial: Trial, allowance: Allowance, got: Mapping[str, Tensor], expected: Observed
) -> None:
    gradients = max((allowance.typical(name) for name in got if name in expected.gradients), default=0.0)
    undecided = {
        name: int((~allowance.decided(name, _NEGLIGIBLE * gradients * (name in expected.gradients))).sum())
        for name in got
    }
    trial.figures[UNDECIDED_SHARE] = sum(undecided.values()) / sum(one.numel() for one in got.values())
    mostly = [name for name, count in undecided.items() if 2 * count > got[name].numel()]
    for group in _groups(got, expected):
        is_few = len(group) >= _MANY and 2 * sum(map(undecided.__getitem__, group)) < sum(
            got[one].numel() for one in group
        )
        for name in set(group).intersection(mostly):
            if not is_few or not got[name].ndim:
                trial.decided.discard(name)
                trial.undecided(name)
    if mostly:
        trial.not_checked.add(f"most of {listed(mostly)}, where the reference is ill-conditioned")


def _groups(got: Mapping[str, Tensor], expected: Observed) -> Iterable[list[str]]:
    """The results that lie side by side in one list or dict. The gradients of lone inputs are one group."""
    groups = defaultdict(list)
    for name in got:
        container = name.rpartition("[")[0] or (None if name in expected.gradients else name)
        groups[container, name in expected.writes].append(name)
    return groups.values()


def planted(allowance: Allowance, got: Mapping[str, Tensor]) -> dict[str, float]:
    """For each result, the least relative error that is seen when it is planted in all its entries."""
    seen = {}
    for name, value in got.items():
        if not value.is_floating_point():
            continue
        centre = allowance.centre[name]
        needed = (allowance.allowed(name) + gaps(value, centre)) / centre.abs()
        # Rounded up to two digits, and raised until the planted error survives the result's rounding.
        least = float(needed.nan_to_num(math.inf, math.inf).min())
        while least < 1:
            least = float(f"{least * 1.06:.1e}")
            if all(allowance.exceeded(name, _scaled(value, 1 + sign * least)).any() for sign in (1, -1)):
                seen[name] = least
                break
    return seen


def _scaled(value: Tensor, factor: float) -> Tensor:
    return (value.to(torch.promote_types(value.dtype, torch.float32)) * factor).to(value.dtype)
