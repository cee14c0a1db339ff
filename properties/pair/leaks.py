"""What the reference ignores, the candidate must ignore; and what ruins the reference must not be hidden."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.model import Case
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.baseline import CallBaseline, tensors
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.judgement import Disagreement, record
from gateclock.properties.pair.nests import same_bits
from gateclock.properties.pair.noise import Noise
from gateclock.properties.trial import Comparison, Trial


def leaks_nothing(comparer: CallComparer, trial: Trial, case: Case) -> None:
    """`call.others` holds the arguments before a part of one was wrecked."""
    variant = comparer.pair.restored(case.problem)
    intact = comparer.run_both(
        trial, replace(variant, call=replace(variant.call, arguments=variant.call.others))
    )
    wrecked = comparer.run_both(trial, variant)
    ignored = {
        name: gaps(wrecked.baseline.expected.values[name], before) == 0
        for name, before in tensors(intact.baseline.expected).items()
        if name in wrecked.got and name in intact.got and wrecked.got[name].shape == before.shape
    }
    ignored = {name: entries for name, entries in ignored.items() if entries.any()}
    if not ignored:
        trial.inapplicable = True
        return
    moved = {
        name: entries & (gaps(wrecked.got[name], intact.got[name]) > 0).to(entries.device)
        for name, entries in ignored.items()
    }
    if not any(entries.any() for entries in moved.values()):
        for name in ignored:
            trial.record(Comparison(name, 1, (), 0.0, 0.0, 0.0, 0.0))
        return
    # The last digits of an entry may follow its neighbours, so only a move past its allowance is a leak.
    judgements = wrecked.judge(comparer.runs)
    failed = judgements[-1]
    leaked = [one for one in failed.failing if one.quantity in moved and moved[one.quantity][one.index]]
    if leaked and not intact.judge(comparer.runs)[-1].kind:
        trial.record(leaked[0])
        wreck = variant.recipe.changes[-1]
        raise Disagreement(
            FailureKind.LEAK,
            f"a leak: when {wreck}, entries of {leaked[0].quantity} change that the reference leaves alone, "
            f"at worst by {leaked[0].gap:.2g} where {leaked[0].allowed:.2g} is allowed",
            wrecked,
            failed,
        )
    record(trial, wrecked, judgements)


def shows_divergence(comparer: CallComparer, trial: Trial, case: Case) -> None:
    """One input is all NaN, and `call.others` holds it with other finite values."""
    variant = comparer.pair.restored(case.problem)
    baseline = comparer.baseline(trial, variant.call)
    # A comparison may swallow a NaN, and a term that is multiplied by zero may be skipped. Neither is hiding.
    swallowed = baseline.shadowed(Noise(0, 1.0), nudges_all=True)
    plain = comparer.pair.variant(replace(variant.recipe, changes=variant.recipe.changes[:-1])).call
    one, other = (
        CallBaseline(comparer.pair, call, 0.0).expected
        for call in (plain, replace(plain, arguments=variant.call.others))
    )
    ruined = [
        name
        for name, value in tensors(baseline.expected).items()
        if swallowed
        and (comparer.pair.profile.trains or name not in baseline.expected.gradients)
        and _is_ruined(value)
        and _is_ruined(swallowed.values.get(name))
        and not same_bits(one.values.get(name), other.values.get(name))
    ]
    try:
        got = comparer.run_both(trial, variant).got if ruined else {}
    except Fault as raised:
        if raised.kind is not FailureKind.EXCEPTION:
            raise
        got = {}  # to refuse a NaN aloud hides nothing
    trial.inapplicable = not got
    for name in got.keys() & ruined:
        message = f"{name} is finite when {variant.recipe.changes[-1]}, which hides a divergence"
        if got[name].isfinite().all():
            raise Fault(FailureKind.NONFINITE, message)
        trial.record(Comparison(name, 1, (), 0.0, 0.0, 0.0, 0.0))


def _is_ruined(value: Any) -> bool:
    return isinstance(value, Tensor) and 2 * int(value.isnan().sum()) > value.numel()
