"""`classify`: the paper's endpoint, on anyone's training log."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from gateclock.files import read_bytes
from gateclock.logs.classification import Classification
from gateclock.logs.curves import Curve, NanMeaning
from gateclock.logs.names import Role
from gateclock.logs.objects import read_object
from gateclock.logs.reading import Log, file_table, may_be_cut, read_log
from gateclock.models.arrays import Array, finite_number, whole_number
from gateclock.models.errors import InputError, unknown
from gateclock.models.gated.endpoint import PAPER, Endpoint, Thresholds, endpoint

_SEEN_FAILURES = "nonfinite", "train-relapse", "test-relapse"


def classify(
    log: Any,
    *,
    step: str | None = None,
    train: str | None = None,
    heldout: str | None = None,
    window: int | None = None,
    y_power: float | None = None,
    reference_risk: float = 0.0,
    every: int | None = None,
    nan: NanMeaning | None = None,
    thresholds: Thresholds = PAPER,
) -> Classification:
    """The endpoint of a log: a file's path, a dict of columns, a data frame, a list of rows or a `Trace`.

    `step`, `train` and `heldout` name columns, and are found by their usual names if left out. `y_power`
    (Y_T) is the first train loss unless given. `every` is the steps between rows of a log that has no step
    column. `nan` says whether NaN is "divergence" or a "gap", for a log in which it comes and goes.
    """
    wanted = _wanted({"step": step, "train": train, "heldout": heldout}, every)
    if every is not None:
        every = whole_number("every", every, least=1)
    if nan not in (None, *get_args(NanMeaning)):
        raise unknown("meaning of NaN", str(nan), get_args(NanMeaning))
    if y_power is not None:
        y_power = finite_number("y_power", y_power, above=0)
    reference_risk = finite_number("reference_risk", reference_risk)
    thresholds = thresholds if window is None else replace(thresholds, window=window)
    judge = partial(_judge, y_power=y_power, reference_risk=reference_risk, thresholds=thresholds)
    if not isinstance(log, str | os.PathLike):
        return judge(read_log(read_object(log), wanted, every, nan), None)
    path = Path(log)
    data = read_bytes(path)
    try:
        table = file_table(data, path.suffix.lower(), [name for name in wanted.values() if name])
        return judge(read_log(table, wanted, every, nan), str(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _wanted(columns: dict[Role, str | None], every: int | None) -> dict[Role, str | None]:
    for role, name in columns.items():
        if not isinstance(name, str | None):
            raise InputError(f"{role} takes the name of a column, not a {type(name).__name__}")
    if every is not None and columns.pop("step") is not None:
        raise InputError("give --step or --every, not both")
    return columns


def _judge(
    log: Log, source: str | None, *, y_power: float | None, reference_risk: float, thresholds: Thresholds
) -> Classification:
    scale = y_power or _first_train_loss(log)
    find = partial(_endpoint, y_power=scale, reference_risk=reference_risk, thresholds=thresholds)
    found, steps = find(log.train, log.heldout)
    if log.open_ended:
        # "1.5e-07" cut to "1.5" is still a number. It is trusted if the row above would say the same.
        role, place = log.open_ended
        curves = (_held(log.train), log.heldout) if role == "train" else (log.train, _held(log.heldout))
        if _outcome(find(*curves)[0]) != _outcome(found):
            raise may_be_cut(place)
    times = {name: getattr(found, name) for name in ("t_mem", "t10", "t50", "t90")}
    return Classification(
        **vars(found),
        source=source,
        columns=log.columns,
        brackets={
            name: None
            if time is None
            else ((log.train if name == "t_mem" else log.heldout).step_before(time), time)
            for name, time in times.items()
        },
        y_power=scale,
        y_power_given=y_power is not None,
        reference_risk=reference_risk,
        window=thresholds.window,
        rows=len(steps),
        last_step=int(steps[-1]),
        notes=(*log.notes, *_cautions(log, found, steps, y_power is None, thresholds.window)),
    )


def _first_train_loss(log: Log) -> float:
    """The first finite one. A log without any is nonfinite at every scale."""
    finite = np.isfinite(log.train.values)
    first = float(log.train.values[finite.argmax()]) if finite.any() else 1.0
    if first <= 0:
        raise InputError(f"the first train loss is {first:g}, which cannot serve as Y_T; give --y-power")
    return first


def _endpoint(train: Curve, heldout: Curve, **scales: Any) -> tuple[Endpoint, Array]:
    """The endpoint, and the steps it was read on. Each loss keeps its value until it is next logged."""
    if np.array_equal(train.steps, heldout.steps):
        return endpoint(train.values, heldout.values, steps=train.steps, **scales), train.steps
    steps = np.union1d(train.steps, heldout.steps)
    losses = train.at(steps), heldout.at(steps)
    whole = endpoint(*losses, steps=steps, **scales)
    # Past the end of one curve, the other can still show a failure, but cannot lengthen the tail.
    shared = int(np.searchsorted(steps, min(train.steps[-1], heldout.steps[-1]), side="right"))
    if shared == len(steps) or whole.category in _SEEN_FAILURES:
        return whole, steps
    return endpoint(losses[0][:shared], losses[1][:shared], steps=steps[:shared], **scales), steps[:shared]


def _held(curve: Curve) -> Curve:
    """The curve with its last value replaced by the one before."""
    return Curve(curve.steps, np.append(curve.values[:-1], curve.values[-2:][0]))


def _outcome(found: Endpoint) -> tuple[object, ...]:
    return found.category, found.t_mem, found.t10, found.t50, found.t90


def _cautions(log: Log, found: Endpoint, steps: Array, default_scale: bool, window: int) -> list[str]:
    """Where sparse logging makes the result weaker than it looks."""
    notes = []
    if default_scale and log.train.steps[0] > 1:
        notes.append(f"Y_T is from step {log.train.steps[0]:,.0f}, so it may be low; --y-power sets it")
    if found.t_mem is not None:
        before = log.heldout.step_before(found.t_mem + 1)
        nearest = log.heldout.steps[0] if before is None else before
        if nearest != found.t_mem:
            notes.append(f"E_mem is the held-out loss of step {nearest:,.0f}, since none is logged at t_mem")
    for role, curve in ("train", log.train), ("held-out", log.heldout):
        if curve.steps[-1] > steps[-1]:
            notes.append(
                f"the {role} loss goes on to step {curve.steps[-1]:,.0f}; the tail needs both losses"
            )
        if (gap := np.diff(curve.steps).max(initial=0)) >= window > 1:
            notes.append(f"the {role} loss goes {gap:,.0f} steps unlogged, so one value can fill a window")
    return notes
