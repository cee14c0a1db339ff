"""A log of any kind, read into its two curves."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass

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
    open_ended: tuple[Role, str] | None  # the role and place of a last number that may be cut short


def read_log(
    table: Table, wanted: Mapping[Role, str | None], every: int | None, nan: NanMeaning | None
) -> Log:
    """With `every`, row i is step i * every."""
    chosen = choose(table, wanted)
    names = {role: name for role, (name, _) in chosen.items()}
    losses = [chosen["train"][1], chosen["heldout"][1]]
    if every is None:
        step = chosen["step"][1]
    else:
        is_row = losses[0].is_number | losses[1].is_number
        step = Column((np.cumsum(is_row) - 1.0) * every, is_row)
    notes = [*table.notes, *stepless_rows(names.get("step", "the row"), step, losses, table.place)]
    train = curve(*chosen["train"], step, table.place, nan)
    heldout = curve(*chosen["heldout"], step, table.place, nan)
    notes += [*train.notes, *heldout.notes]
    if is_epoch(names.get("step", "")):
        notes.append("the steps are epochs, so the window, the delay and the tail count epochs too")
    last_loss, last_step = max(train.steps[-1], heldout.steps[-1]), step.values[step.is_number][-1]
    if last_step > last_loss:
        notes.append(f"no loss is logged after step {last_loss:,.0f}, though rows go on to {last_step:,.0f}")
    last = len(step.values) - 1
    open_ended = next(
        (
            (role, table.place(last))
            for role in names
            if names[role] == table.open_ended and step.is_number[last]
        ),
        None,
    )
    if open_ended and open_ended[0] == "step" and last and step.values[last] < step.values[last - 1]:
        raise may_be_cut(open_ended[1])
    return Log(columns=names, train=train, heldout=heldout, notes=notes, open_ended=open_ended)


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
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and head[:1] in b"{["):
        from gateclock.logs.json_logs import read_json_log

        return read_json_log(data, wanted)
    return read_delimited(data, wanted)
