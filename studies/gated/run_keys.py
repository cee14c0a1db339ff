"""The keys of a run: their names, types and ranges, whether they come from a file, `--set` or Python."""

import math
import numbers
import os
import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from gateclock.models.gated import tasks
from gateclock.models.gated.families import FAMILIES
from gateclock.models.gated.problem import GATES, require_size
from gateclock.models.gated.runs import Run
from gateclock.support import limits
from gateclock.support.arrays import whole_number
from gateclock.support.errors import InputError, unknown

KEYS = {field.name: field.type for field in fields(Run)}
SHAPED_TASKS = {"dense": tasks.dense, "sign": tasks.sign}
_SHAPE_KEYS = "n", "k", "task_seed"
_WHOLE_RANGES = {
    "p": (1, limits.MAX_POWER),
    "steps": (0, limits.MAX_STEPS),
    "n": (1, limits.MAX_ROWS),
    "k": (1, limits.MAX_RULES),
    "task_seed": (0, 2**32 - 1),
}


def with_keys(run: Run, keys: Mapping[str, Any]) -> Run:
    """`run` with some keys replaced, and all of them checked. Values may be text, as on the command line."""
    given = named_keys(keys.items())
    run = replace(run, **checked_keys(vars(run) | given))
    if run.task in SHAPED_TASKS:
        require_size("the task", run.n, run.k)
    else:
        for key in _SHAPE_KEYS:
            if key in given and getattr(run, key) != getattr(Run, key):
                raise InputError(f"{key} shapes only the tasks dense and sign, and the task is {run.task}")
    return run


def named_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs under lower-case keys."""
    keys = {}
    for key, value in pairs:
        name = str(key).strip().lower()
        if name in keys:
            raise InputError(f"{name} is given twice, in different letter case")
        keys[name] = value
    return keys


def checked_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as its key's type, within its key's range."""
    for key, value in keys.items():
        if isinstance(value, dict):
            raise InputError(f"[{key}] is a table, but a run's keys stand at the top level")
        if key not in KEYS:
            raise unknown("key", key, [*KEYS, "profile"] if key != "profile" else KEYS)
        if isinstance(value, bool) or not isinstance(value, str | os.PathLike | numbers.Real):
            wanted = "a number" if KEYS[key] in (int, float) else "text"
            raise InputError(f"{key} must be {wanted}, not {reprlib.repr(value)}")
    return {key: _checked(key, value) for key, value in keys.items()}


def choice(what: str, value: object, known: Collection[str]) -> str:
    name = str(value).strip().lower()
    if name not in known:
        raise unknown(what, str(value), known)
    return name


def is_archive(task: object) -> bool:
    return isinstance(task, str) and task.lower().endswith(".npz")


def _checked(key: str, value: Any) -> Any:
    if key == "gate":
        return choice(key, value, GATES)
    if key == "task":
        name = os.fspath(value) if isinstance(value, os.PathLike) else value
        known = "scalar", *SHAPED_TASKS, *FAMILIES, "FILE.npz"
        return name if is_archive(name) else choice(key, name, known)
    number = _number(key, value)
    if key in _WHOLE_RANGES:
        least, most = _WHOLE_RANGES[key]
        whole = whole_number(key, int(number) if number.is_integer() else number, least=least)
        limits.within(key, whole, most)
        return whole
    _require_in_range(key, number)
    return number


@lru_cache(maxsize=4096)  # a sweep gives the same few values for each of its cells
def _require_in_range(key: str, number: float) -> None:
    """A hyperparameter's range is for `Problem` to say."""
    trial: dict[str, Any] = {key: number}
    Run(**trial).problem(tasks.scalar())


def _number(key: str, value: Any) -> float:
    try:
        number = float(value)
    except ValueError, TypeError, OverflowError:
        hint = (
            "; write it with a decimal point and no comma" if isinstance(value, str) and "," in value else ""
        )
        raise InputError(f"{key} must be a number, not {reprlib.repr(value)}{hint}") from None
    if not math.isfinite(number):
        raise InputError(f"{key} must be a finite number, not {reprlib.repr(value)}")
    return number
