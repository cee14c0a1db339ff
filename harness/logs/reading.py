"""A log of any kind, read into its two curves."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gateclock.logs.cells import Column
from gateclock.logs.choosing import choose
from gateclock.logs.curves import Curve, NanMeaning, curve, stepless_rows
from gateclock.logs.delimited import read_delimited
from gateclock.logs.names import Role, is_epoch
from gateclock.logs.table import Table
from gateclock.models.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Log:
    columns: dict[Role, str]
    train: Curve
    heldout: Curve
    notes: list[str]
    open_ended: tuple[Role, str] | None  # the role and place of a last loss that may be cut short


def read_log(
    table: Table, wanted: Mapping[Role, str | None], every: int | None, nan: NanMeaning | None
) -> Log:
    """With `every`, row i is step i * every."""
    chosen = choose(table, wanted)
    names = {role: name for role, (name, _) in chosen.items()}
    losses = [chosen["train"][1], chosen["heldout"][1]]
    if every is None:
        step = chosen["step"][1]
        step = replace(step, is_number=~np.isnan(step.values))
    else:
        is_row = losses[0].is_number | losses[1].is_number
        step = Column((np.cumsum(is_row) - 1.0) * every, is_row)
    notes = [*table.notes, *stepless_rows(names.get("step", "the row"), step, losses, table.place)]
    open_ended = _open_ended(table, names, step)
    train = curve(*chosen["train"], step, table.place, nan)
    heldout = curve(*chosen["heldout"], step, table.place, nan)
    if min(len(train.steps), len(heldout.steps)) == 1 < max(len(train.steps), len(heldout.steps)):
        single = names["train" if len(train.steps) == 1 else "heldout"]
        raise InputError(f"{single!r} is logged only once, and the endpoint needs its curve")
    notes += [*train.notes, *heldout.notes]
    if is_epoch(names.get("step", "")):
        notes.append("the steps are epochs, so the window, the delay and the tail count epochs too")
    last_loss, last_step = max(train.steps[-1], heldout.steps[-1]), step.values[step.is_number][-1]
    if last_step > last_loss:
        notes.append(f"no loss is logged after step {last_loss:,.0f}, though rows go on to {last_step:,.0f}")
    return Log(columns=names, train=train, heldout=heldout, notes=notes, open_ended=open_ended)


def _open_ended(table: Table, names: dict[Role, str], step: Column) -> tuple[Role, str] | None:
    role = next((role for role, name in names.items() if name == table.open_ended), None)
    if role is None or not step.is_number[-1]:
        return None
    place = table.place(len(step.values) - 1)
    if role != "step":
        return role, place
    if (np.diff(step.values[-2:]) < 0).any():  # a step that lost a digit is below the one before it
        raise may_be_cut(place)
    return None


def may_be_cut(place: str) -> InputError:
    return InputError(
        f"{place} has no line end, so its last number may be cut short, and the result depends on it; "
        "end that line or delete it"
    )


def file_table(data: bytes, suffix: str, wanted: Collection[str]) -> Table:
    data = data.removeprefix(codecs.BOM_UTF8)
    head = data[:4096].lstrip()
    if b"\0" in head:
        raise InputError("it is not UTF-8 text; save it as UTF-8 CSV or JSON")
    if not head and not data.strip():
        raise InputError("it is empty")
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and head[:1] in b"{["):
        from gateclock.logs.json_logs import read_json_log

        return read_json_log(data, wanted)
    return read_delimited(data, wanted)
