"""Which of a run's metrics are its losses and accuracies: the user's, or the usual names, or a question."""

from dataclasses import replace

import numpy as np

from gateclock.studies.logs.curves import Curve
from gateclock.studies.logs.names import SCORE, listed, meaning
from gateclock.studies.logs.options import Options
from gateclock.support.errors import InputError

SIDES = "train", "heldout"


def roles(run: list[Curve], options: Options) -> dict[str, Curve]:
    """A loss, an accuracy or both for each side, keyed by the option that would name it."""
    free: dict[str, Curve] = {}
    for curve in run:
        if early := free.get(curve.name):  # the parts of a run, such as its event files, follow one another
            steps, values = np.append(early.steps, curve.steps), np.append(early.values, curve.values)
            curve = replace(curve, steps=steps, values=values, notes=early.notes + curve.notes)
        free[curve.name] = curve
    chosen, known = {}, listed([*free, *(name for one in run[:1] for name in one.neighbours)])
    for flag, name in options.metrics.items():
        alike = [one for one in free.values() if name.lower() in (one.name.lower(), one.column.lower())]
        if not alike:
            raise InputError(f"it has no metric named {name!r}; choose from {known}")
        chosen[flag] = free.pop(_only(flag, [one for one in alike if one.name == name] or alike).name)
        if flag in SIDES and SCORE.match(chosen[flag].name):
            raise InputError(f"{name!r} is a score, not a loss; give it with --{flag}-accuracy")
        if flag not in SIDES and not _may_be_accuracy(chosen[flag]):
            raise InputError(f"{name!r} is not an accuracy from 0 to 1, or to 100; name another metric")
    for side in SIDES:
        # A metric of one value is a summary, such as Lightning's test_loss or Transformers' train_loss.
        usual = {one: said for one in free.values() if (said := meaning(one.name)).side == side}
        ranks = {
            one: (not said.kind, not said.names_side) for one, said in usual.items() if len(one.values) > 1
        }
        losses, flag = [one for one in ranks if usual[one].kind != "accuracy"], f"{side}-accuracy"
        if side not in chosen and losses:
            best = min(ranks[one] for one in losses)
            chosen[side] = loss = _only(side, [one for one in losses if ranks[one] == best])
            if not usual[loss].kind and loss.first() < loss.values[-1] <= 100:
                raise InputError(f"{loss.name!r} rises; name it with --{flag}, or with --{side} if a loss")
        scores = [one for one in ranks if one not in losses and _may_be_accuracy(one)]
        if side in chosen:  # an accuracy goes with a loss only if it is plainly of the same data
            scores = [one for one in scores if usual[one].data == meaning(chosen[side].name).data]
        if flag not in chosen and (len(scores) == 1 or (scores and side not in chosen)):
            chosen[flag] = _only(flag, scores)
        if side not in chosen and flag not in chosen:
            remedy = f"name it with --{side} or --{flag}, add {side}_loss.csv, or join runs with --one-run"
            raise InputError(f"it has no {side} loss or accuracy to follow among {known}; {remedy}")
    return chosen


def _may_be_accuracy(curve: Curve) -> bool:
    return not ((curve.values < 0) | (curve.values > 100.1)).any()


def _only(flag: str, found: list[Curve]) -> Curve:
    if len(found) > 1:
        raise InputError(f"it has {listed(one.name for one in found)}; choose one with --{flag}")
    return found[0]
