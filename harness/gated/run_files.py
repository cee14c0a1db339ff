"""RUN, as users give it: a built-in name or a TOML file, with overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gateclock.files import read_text
from gateclock.models.errors import InputError, unknown
from gateclock.models.gated import tasks
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import NAMED, Run
from gateclock.models.gated.tasks import Task

RunSource = Run | str | Path
KEYS = {field.name: field.type for field in fields(Run)}


def load_run(source: RunSource, overrides: Mapping[str, Any] | None = None) -> Run:
    if isinstance(source, Run):
        return with_keys(source, overrides or {})
    if source in NAMED:
        return with_keys(NAMED[str(source)], overrides or {})
    keys = tomllib.loads(read_text(Path(source))) | dict(overrides or {})
    return with_keys(NAMED[keys.pop("profile", "p1")], keys)


def with_keys(run: Run, keys: Mapping[str, Any]) -> Run:
    """`run` with some keys replaced; values may be text, as on the command line."""
    for key in keys:
        if key not in KEYS:
            raise unknown("key", key, KEYS)
    casts: dict[Any, Any] = {int: int, float: float}
    return replace(run, **{key: casts.get(KEYS[key], str)(value) for key, value in keys.items()})


def parse_settings(settings: Iterable[str] | None) -> dict[str, str]:
    """The `key=value` texts of `--set`."""
    pairs = [setting.partition("=") for setting in settings or ()]
    for key, sign, _ in pairs:
        if not sign:
            raise InputError(f"--set takes key=value, not {key!r}")
    return {key.strip(): value.strip() for key, _, value in pairs}


def load_task(run: Run) -> Task:
    if run.task == "scalar":
        return tasks.scalar()
    return {"dense": tasks.dense, "sign": tasks.sign}[run.task](run.n, run.k, run.task_seed)


def load_problem(run: Run) -> Problem:
    return run.problem(load_task(run))
