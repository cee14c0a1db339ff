"""The likely cause of a failure: a familiar mistake, named only if it gives the candidate's weights."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.findings import Cause, CauseKind
from gateclock.properties.model import Inquiry
from gateclock.properties.optimizer.comparer import SHORT, BothRuns, RunDisagreement
from gateclock.properties.optimizer.mistaken_adam import (
    ADAM_MISTAKES,
    DECAYS,
    MistakenAdam,
    counting_calls,
    decaying,
    forgetful,
    rooted,
)
from gateclock.properties.optimizer.run_driver import Maker, OptimizerRun
from gateclock.properties.optimizer.settings import parts_of
from gateclock.properties.optimizer.side_runs import answer
from gateclock.properties.optimizer.triggers import with_small_gradients
from gateclock.properties.optimizer_mistakes import Mistake, held_at, miswired
from gateclock.properties.pair.allowances import gaps
from gateclock.properties.pair.float_formats import name_of_unit

# A mistake fits if it accounts for all but this share of the gap, beyond the allowance.
_UNEXPLAINED = 1e-3
_MOST_NAMED, _ROUNDINGS = 2, 2


@np.errstate(all="ignore")
def cause_of(fault: RunDisagreement, inquiry: Inquiry) -> Cause | None:
    """Mistakes that are alike at the first failing step part later, so they are held to the whole run."""
    run = fault.both.run
    case = replace(inquiry.case, steps=max(inquiry.case.steps, min(run.watched[-1], SHORT)))
    both = _failing(inquiry.retry(case))
    if not both:
        return None
    if cause := _unmoved(both):
        return cause
    fitting = _fitting(both)
    # A gap in a few entries can fit by chance. Small gradients tell the mistakes about epsilon apart.
    if fitting and case.steps <= SHORT:
        other = _failing(inquiry.retry(replace(case, problem=with_small_gradients(run))))
        fitting = [cause for cause in _fitting(other) if cause in fitting] if other else fitting
    if 0 < len(fitting) <= _MOST_NAMED:
        return miswired("; or ".join(cause.text for cause in fitting))
    return None if fitting else _scaled(both) or _coarse(both)


def _failing(fault: object) -> BothRuns | None:
    """Its both, unless the gap is below the weights' own rounding, where every mistake would fit."""
    is_plain = isinstance(fault, RunDisagreement) and fault.judgement and not fault.judgement.is_wide
    return fault.both if isinstance(fault, RunDisagreement) and is_plain else None


def _fitting(both: BothRuns) -> list[Cause]:
    found = {}
    for cause, maker, run in _guesses(both):
        with suppress(Exception):  # the reference does not take this guess
            if _explains(both, answer(maker, run, both.baseline.steps).values):
                found[cause] = True
    return list(found)


def _explains(both: BothRuns, guess: Mapping[str, Tensor]) -> bool:
    allowance, is_apart = both.baseline.digits, False
    for name, got in both.got.values.items():
        allowed, change = allowance.allowed(name), gaps(guess[name], allowance.centre[name])
        is_apart |= bool((change > allowed).any())
        # The allowance was sized for the true step; a far larger step rounds more, in proportion.
        share = max(_UNEXPLAINED, 8 * both.baseline.units[name])
        if not guess[name].isfinite().all() or (gaps(got, guess[name]) > allowed + share * change).any():
            return False
    return is_apart


def _guesses(both: BothRuns) -> Iterator[tuple[Cause, Maker, OptimizerRun]]:
    """Each cause, with an optimizer and a run that stand for a candidate that has it."""
    terms, run, reference = both.terms, both.run, both.baseline.reference
    given, values = both.baseline.run, terms.shared | run.settings

    def instead(cause: Cause, **changes: Any) -> tuple[Cause, Maker, OptimizerRun]:
        return cause, reference, terms.for_reference(replace(run, **changes))

    for name, value in values.items():
        usual = {"eps": (1e-8, 1e-7, 1e-6), "weight_decay": (0.0,)}.get(name, ())
        # Epsilons that are all far below the one asked for cannot be told apart.
        others = (
            [terms.shared[name]] if name == "eps" and name in run.settings else [terms.shared[name], *usual]
        )
        for other in dict.fromkeys(others):
            if other != value:
                yield instead(held_at(name, other), settings=run.settings | {name: other})
    if {"betas[0]", "betas[1]"} <= set(values):
        swapped = {"betas[0]": values["betas[1]"], "betas[1]": values["betas[0]"]}
        yield instead(Mistake.BETAS_SWAPPED.cause, settings=run.settings | swapped)
    if run.rates:
        yield instead(Mistake.RATE_FROZEN.cause, rates=())
        yield instead(Mistake.RATE_LATE.cause, rates=(1.0, *run.rates[:-1]))
    if run.groups:
        yield instead(Mistake.GROUPS_IGNORED.cause, groups=({},) * len(run.groups))
        yield instead(Mistake.FIRST_GROUP.cause, groups=run.groups[:1] * len(run.groups))
        for name in {name: None for group in run.groups for name in group}:
            kept = tuple(
                {k: v for k, v in group.items() if k.split("[")[0] != name.split("[")[0]}
                for group in run.groups
            )
            yield instead(miswired(f"a group's own {name.split('[')[0]} is ignored"), groups=kept)
    if any(weight.missing for weight in run.weights):
        yield instead(Mistake.MISSING_AS_ZERO.cause, weights=tuple(map(_zero_filled, run.weights)))
        yield Mistake.COUNT_SHARED.cause, partial(counting_calls, reference), given
    if run.resumes:
        yield Mistake.STATE_LOST.cause, partial(forgetful, reference, None), given
        yield Mistake.COUNT_LOST.cause, partial(forgetful, reference, "step"), given
    if isinstance(given.settings.get("eps"), float):
        yield Mistake.EPSILON_INSIDE.cause, partial(rooted, reference), given
    if given.settings.get("weight_decay"):
        yield from ((mistake.cause, partial(decaying, reference, mistake), given) for mistake in DECAYS)
    if adam := _as_adam(both):
        yield from ((mistake.cause, partial(adam, mistake=mistake), given) for mistake in ADAM_MISTAKES)


def _as_adam(both: BothRuns) -> Callable[..., Any] | None:
    """Adam in the form that gives the reference's weights, if one does."""
    baseline = both.baseline
    defaults = both.terms.reference.defaults
    if not {"lr", "betas[0]", "betas[1]", "eps"} <= set(parts_of(defaults)):
        return None
    for is_decoupled in (True, False):
        adam = partial(MistakenAdam, is_decoupled=is_decoupled, **defaults)
        with suppress(Exception):
            values = answer(adam, baseline.run, baseline.steps).values
            if not any(baseline.digits.exceeded(name, value).any() for name, value in values.items()):
                return adam
    return None


def _zero_filled(weight: Any) -> Any:
    steps = torch.tensor(weight.missing, dtype=torch.long, device="cpu") - 1
    return replace(weight, missing=(), gradients=weight.gradients.index_fill(0, steps, 0))


def _unmoved(both: BothRuns) -> Cause | None:
    allowance = both.baseline.digits
    for name, got in both.got.values.items():
        wrong = allowance.exceeded(name, got).any(0)
        still = (got == both.baseline.starts[name]).all(0)
        if wrong.any() and still[wrong].all():
            moving = (allowance.centre[name] != both.baseline.starts[name]).any(0)
            count = int((still & moving).sum())
            text = f"{count:,} of the {still.numel():,} entries of {name} are never updated"
            return Cause(CauseKind.NO_UPDATE, text)
    return None


def _coarse(both: BothRuns) -> Cause | None:
    """The candidate was seen to round more coarsely than the weights, and the gap is of that size."""
    baseline, unit = both.baseline, both.coarsest
    for name, expected in baseline.expected.values.items():
        rounding = unit * baseline.steps * _ROUNDINGS * expected.abs().max()
        if unit <= baseline.precision or gaps(both.got.values[name], expected).max() > rounding:
            return None
    text = f"some values pass through {name_of_unit(unit)}, and the gap is of the size of its rounding"
    return Cause(CauseKind.LOWER_PRECISION, text)


def _scaled(both: BothRuns) -> Cause | None:
    starts, expected = both.baseline.starts, both.baseline.expected.values
    ways = [
        {name: side[name].double() - start for name, start in starts.items()}
        for side in (both.got.values, expected)
    ]
    factor = float(torch.cat([(ways[0][name] / ways[1][name]).flatten() for name in starts]).nanmedian())
    if not factor or not _explains(
        both, {name: start + factor * ways[1][name] for name, start in starts.items()}
    ):
        return None
    return Cause(CauseKind.TERM_SCALED, f"every update is {factor:.5g} times the reference's", "the update")
