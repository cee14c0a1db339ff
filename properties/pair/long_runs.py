"""Where a call gives a new state, the candidate runs on, and each step is judged from its own state."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gateclock.properties.findings import Fault
from gateclock.properties.model import Case
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.baseline import Rejected
from gateclock.properties.pair.calls import RESULT, Observed
from gateclock.properties.pair.changes import like
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.domains import Domain
from gateclock.properties.pair.judgement import BothCalls, record
from gateclock.properties.pair.nests import is_within, named, rebuilt, tensor_of
from gateclock.properties.pair.reference_setup import ReferenceSetup, Variant
from gateclock.properties.trial import Trial

# The other arguments cycle through this many seeds, as batches would.
_BATCHES = 7
# A run ends once its state is this far from where it began, since no case of the user's looks like that.
_DRIFT = 1e4


def carried(pair: ReferenceSetup) -> dict[str, str]:
    """For each leaf of the state, the name of the result that holds its next value."""
    arguments, observed = pair.profile.call.arguments, pair.profile.observed
    leaves, sources = named(arguments), {}
    if not arguments:
        return {}
    first, *rest = arguments
    places = [RESULT, *dict.fromkeys(name[: name.index("]") + 1] for name in observed.results if "]" in name)]
    sources = next(filter(None, (_matching(first, place, leaves, observed) for place in places)), {})
    # As in (params, optimizer_state, batch) -> (params, optimizer_state, loss).
    for position, name in enumerate(rest, 1):
        if not sources or name in leaves:
            break
        sources |= _matching(name, f"{RESULT}[{position}]", leaves, observed)
    in_place = {source: name for name, source in observed.writes.items() if source in leaves}
    return in_place | sources if sources or any(is_within(name, first) for name in in_place) else {}


def _matching(argument: str, place: str, leaves: Mapping[str, Any], observed: Observed) -> dict[str, str]:
    sources = {name: place + name.removeprefix(argument) for name in leaves if is_within(name, argument)}
    if set(sources.values()) != {name for name in observed.results if is_within(name, place)}:
        return {}
    is_alike = all(_form(leaves[name]) == _form(observed.values[one]) for name, one in sources.items())
    return sources if is_alike else {}


def _form(leaf: Any) -> object:
    return (
        (tensor.shape, tensor.is_floating_point()) if isinstance(tensor := tensor_of(leaf), Tensor) else None
    )


def runs_on(comparer: CallComparer, trial: Trial, case: Case) -> None:
    pair, sources = comparer.pair, carried(comparer.pair)
    variant: Variant = pair.restored(case.problem)
    recipe, call = variant.recipe, variant.call
    batches = [call.arguments]
    batches += [
        pair.example.made(replace(recipe, seed=recipe.seed + at))
        for at in range(1, min(_BATCHES, case.steps))
    ]
    state: dict[str, Any] = {}
    usual: dict[str, float] = {}
    for step in range(1, case.steps + 1):
        arguments = rebuilt(batches[(step - 1) % len(batches)] or call.arguments, state.get)
        try:
            both = comparer.run_both(
                trial, replace(variant, call=replace(call, arguments=arguments, seed=call.seed + step - 1))
            )
            relative = _relative_gaps(both)
            # The noisy runs are the costly part. They are made at steps 1, 2, 4 and so on, and whenever a gap
            # is over twice the largest that they have passed since then.
            is_due = step & (step - 1) == 0 or step == case.steps
            if is_due or any(gap > 2 * usual.get(name, 0.0) for name, gap in relative.items()):
                record(trial, both, both.judge(comparer.runs), step)
                known = {} if is_due else usual
                usual = known | {
                    name: max(gap, known.get(name, 0.0), both.baseline.precision)
                    for name, gap in relative.items()
                    if gap < math.inf
                }
        except Fault as fault:
            fault.message, fault.step = f"at step {step}, {fault.message}", step
            raise
        except Rejected:
            if step == 1:
                raise
            break
        trial.figures["steps run"] = step
        leaves = named(arguments)
        state = {
            name: _as_argument(leaves[name], both.got[source])
            for name, source in sources.items()
            if source in both.got and name in leaves
        }
        if not all(_is_in_domain(pair, name, value) for name, value in state.items()):
            break
    steps = round(trial.figures["steps run"])
    early = ", where the state left the range of the example" * (steps < case.steps)
    trial.not_checked.add(f"runs past step {steps}{early}")


def _relative_gaps(both: BothCalls) -> dict[str, float]:
    digits = both.baseline.digits
    return {
        name: float(gaps(value, digits.centre[name]).max()) / (digits.typical(name) or math.ulp(0.0))
        for name, value in both.differing.items()
    }


def _as_argument(old: Any, new: Tensor) -> Any:
    if isinstance(old, Tensor):
        return like(old, new)
    return new.cpu().numpy().astype(old.dtype) if isinstance(old, np.ndarray) else type(old)(new.item())


def _is_in_domain(pair: ReferenceSetup, name: str, value: Any) -> bool:
    if not isinstance(value, Tensor) or not value.is_floating_point() or not value.numel():
        return True
    start = named(pair.example.arguments).get(name, value)
    low, high = (float(end) for end in value.detach().aminmax())
    if not max(high, -low) <= _DRIFT * max(float(start.detach().abs().max()), 1.0):
        return False
    # A lone tensor may have the form of the result by chance, and then must not leave what the example shows.
    domain = (
        pair.example.domains.get(name)
        if name in pair.example.arguments and name not in pair.profile.call.written
        else None
    )
    within = {
        Domain.SIGNED: low < 0 and high - low > 1 / _DRIFT,
        Domain.POSITIVE: low > 0,
        Domain.NONNEGATIVE: low >= 0,
        Domain.NEGATIVE: high <= 0,
    }
    return domain in (None, Domain.UNIFORM, Domain.SETTING, Domain.COUNT) or within.get(domain, False)
