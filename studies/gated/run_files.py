"""RUN, as users give it: a built-in name, a TOML file or a `Run`, with overrides."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gateclock.models.gated import tasks
from gateclock.models.gated.families import FAMILIES, family
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import NAMED, Run
from gateclock.models.gated.tasks import Task
from gateclock.studies.gated.run_keys import (
    KEYS,
    SHAPED_TASKS,
    checked_keys,
    choice,
    is_archive,
    named_keys,
    with_keys,
)
from gateclock.support import limits
from gateclock.support.errors import InputError, blaming, unknown
from gateclock.support.files import read_text, require_format
lazy from gateclock.studies.gated.npz import read_task

RunSource = Run | str | Path


class LabelledProblem(NamedTuple):
    label: str
    problem: Problem
    steps: int


def problem(run: RunSource = "p1", /, **overrides: Any) -> Problem:
    """Make the problem of a run: `gateclock.problem("p1", task="dense", beta=12)`.

    Args:
        run: A built-in name (`dev`, `p1`, `p2`, `p3`), a run file or a `Run`.
        overrides: New values for the run's keys.

    Returns:
        The `Problem` that an engine is given for that run.
    """
    return load_labelled(run, overrides).problem


def load_run(source: RunSource, overrides: Mapping[str, Any] | None = None) -> Run:
    """The validated run that `source` names, with `overrides` in place of its keys."""
    given = named_keys((overrides or {}).items())
    if isinstance(source, Run):
        if "profile" in given:
            raise InputError("a Run has every key already, so it takes no profile")
        return with_keys(source, given)
    keys = {"profile": "p1"} | _source_keys(source) | given
    return with_keys(NAMED[choice("profile", keys.pop("profile"), NAMED)], keys)


def load_labelled(source: RunSource | Problem, overrides: Mapping[str, Any]) -> LabelledProblem:
    """What a verb is asked about: a run with overrides, or a ready Problem."""
    if isinstance(source, Problem):
        if others := [key for key in overrides if key != "steps"]:
            raise InputError(f"a Problem takes only steps; change {others[0]} with dataclasses.replace")
        return LabelledProblem("problem", source, load_run(Run(), overrides).steps)
    run = load_run(source, overrides)
    name = "run" if isinstance(source, Run) else str(source)
    changes = [f"{key}={value}" for key, value in overrides.items() if key != "steps"]
    with np.errstate(over="ignore", invalid="ignore"):  # Problem names a target that overflowed
        return LabelledProblem(" ".join([name, *changes]), run.problem(load_task(run)), run.steps)


def parse_settings(settings: Iterable[str] | None) -> dict[str, str]:
    """The `key=value` texts of `--set`. Where a key is set twice, the later one stands."""
    pairs = [setting.partition("=") for setting in settings or ()]
    for key, sign, _ in pairs:
        if not sign:
            raise InputError(f"--set takes key=value, not {key!r}")
        if key.strip().lower() not in (*KEYS, "profile"):  # or `out=x` would pass for an argument of the verb
            raise unknown("key", key.strip().lower(), [*KEYS, "profile"])
    return {key.strip().lower(): _unquoted(value.strip()) for key, _, value in pairs}


def load_task(run: Run) -> Task:
    if is_archive(run.task):
        return read_task(Path(run.task))
    if run.task in FAMILIES:
        return family(run.task).task
    if run.task in SHAPED_TASKS:
        return SHAPED_TASKS[run.task](run.n, run.k, run.task_seed)
    return tasks.scalar()


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(r"\".*\"|'.*'", text) else text


def _source_keys(source: object) -> dict[str, Any]:
    if isinstance(source, str) and source in NAMED:
        return {"profile": source}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a run is a name, a path or a Run, not {type(source).__name__}")
    name = str(os.fspath(source))
    if is_archive(name):
        raise InputError(f"{name} is a task, not a run; use it as in: p1 --set task={name}")
    if isinstance(source, str) and re.fullmatch(r"\w*", name) and not os.path.isfile(name):  # noqa: PTH113
        if name.lower() in NAMED:
            return {"profile": name}
        raise unknown("run", name, [*NAMED, "a TOML file's path"])
    return _file_keys(Path(name))


def _file_keys(path: Path) -> dict[str, Any]:
    keys = read_toml(path, "run")
    with blaming(path):
        if not keys:  # more likely a failed save or copy than a wish for every default
            raise InputError('it sets no key; for the defaults, write profile = "p1"')
        if is_archive(keys.get("task")):
            keys["task"] = path.parent / os.path.expanduser(keys["task"])  # noqa: PTH111
        # Checked before any override, so that the message can name the file.
        choice("profile", keys.get("profile", "p1"), NAMED)
        checked_keys({key: value for key, value in keys.items() if key != "profile"})
    return keys


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """The keys of a user's file, in lower case. Its `kind` and `version` are optional, and are taken out."""
    text = read_text(path, limits.MAX_RUN_FILE_BYTES)
    with blaming(path):
        keys = named_keys(_parse(text).items())
        require_format({"kind": keys.pop("kind", kind), "version": keys.pop("version", 1)}, {kind: 1}, "it")
    return keys


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = (text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]).strip()
        if re.fullmatch(r"\w+\s*=\s*[-+]?\d+,\d.*", line):
            hint = "; write numbers with a decimal point and no comma"
        elif re.fullmatch(r"\w+\s*=\s*[A-Za-z.~/“”][^\"']*", line):
            hint = '; put text in "straight quotes"'
        else:
            hint = "" if line.startswith("[") else "; each line is key = value, or a # comment"
        raise InputError(f"not TOML at {line[:60]!r}: {error}{hint}") from None
