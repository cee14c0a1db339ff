"""Which columns are the step and the two losses: the user's, or else the usual names, or else a question."""

from collections.abc import Mapping

import numpy as np

from gateclock.logs.cells import Column, as_numbers
from gateclock.logs.names import BARE_SIDE, ROLES, Role, best, find, listed, meaning, rival_steps
from gateclock.logs.table import Table
from gateclock.models.errors import InputError


def choose(table: Table, wanted: Mapping[Role, str | None]) -> dict[Role, tuple[str, Column]]:
    """The name and the cells of a column for each role in `wanted`, where None leaves the choice to us."""
    given = {role: find(role, name, table.names) for role, name in wanted.items() if name is not None}
    if len(set(given.values())) < len(given):
        raise InputError("--step, --train and --heldout must name different columns")
    free = [name for name in table.names if name not in given.values()]
    while True:
        options = {role: [given[role]] if role in given else best(role, free) for role in wanted}
        for role, names in options.items():
            if not names:
                raise _not_found(role, table)
        asked = list(dict.fromkeys(name for names in options.values() for name in names))
        columns = as_numbers(table.read(asked), table.place)
        # A column of one number is a summary, such as Lightning's test_loss or Transformers' train_loss.
        summaries = {name for name in asked if np.count_nonzero(columns[name].is_number) < 2}
        curves = [name for name in free if name not in summaries]
        replaceable = {
            name
            for role, names in options.items()
            if role not in given and best(role, curves)
            for name in summaries.intersection(names)
        }
        if not replaceable:
            break
        free = [name for name in free if name not in replaceable]
    for role, names in options.items():
        if len(names) > 1:
            raise InputError(f"the {ROLES[role]} could be any of {listed(names)}; choose one with --{role}")
    chosen = {role: (names[0], columns[names[0]]) for role, names in options.items()}
    if len({len(column.values) for _, column in chosen.values()}) > 1:
        lengths = ", ".join(f"{name!r} {len(column.values):,}" for name, column in chosen.values())
        raise InputError(f"its columns differ in length: {lengths}")
    if "step" in chosen and "step" not in given:
        _require_one_counter(*chosen["step"], rival_steps(chosen["step"][0], free), table)
    for role, (name, column) in chosen.items():
        if role not in given and meaning(name) == (role, BARE_SIDE) and role != "step":
            _require_falling(column, name, role)
    return chosen


def _not_found(role: Role, table: Table) -> InputError:
    remedy = f"name it with --{role}" + (", or give the steps between rows with --every" * (role == "step"))
    return InputError(
        f"no column has a usual name for the {ROLES[role]}; {remedy}. Columns: {listed(table.names)}"
    )


def _require_one_counter(name: str, column: Column, rivals: list[str], table: Table) -> None:
    """A column named just `step` may count the logger's calls, while the trainer counts in another."""
    for rival, other in as_numbers(table.read(rivals), table.place).items() if rivals else ():
        if len(other.values) == len(column.values):
            both = np.isfinite(column.values) & np.isfinite(other.values)
            ours, theirs = np.diff(column.values[both]), np.diff(other.values[both])
            if theirs.any() and (theirs[ours > 0] >= 0).all() and (theirs != ours).any():
                raise InputError(
                    f"the step could be {name!r} or {rival!r}, which differ; choose one with --step"
                )


def _require_falling(column: Column, name: str, role: Role) -> None:
    """A column named just `train` or `test` may hold an accuracy, which ends above its start."""
    values = column.values[np.isfinite(column.values)]
    if len(values) and values[0] < values[-1] <= 100:
        raise InputError(f"{name!r} rises, as an accuracy would; if it is a loss, say so with --{role}")
