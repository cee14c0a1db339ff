"""A registry as its author writes it: a TOML file of tasks, profiles, thresholds and a rule."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from gateclock.models.gated.endpoint import PAPER, Thresholds
from gateclock.models.gated.runs import NAMED, Run
from gateclock.studies.gated.registry.records import Rule
from gateclock.studies.gated.run_files import load_run, read_toml
from gateclock.studies.gated.run_keys import KEYS, is_archive, named_keys
from gateclock.support import limits
from gateclock.support.arrays import whole_number
from gateclock.support.errors import InputError, blaming, unknown
from gateclock.support.files import validated

PAPER_PLAN = Path(__file__).with_name("paper.toml")
_TASK_KEYS = "task", "n", "k", "task_seed", "target_scale"
_PROFILE_KEYS = "profile", *(key for key in KEYS if key not in _TASK_KEYS)


@dataclass(frozen=True)
class RegistryPlan:
    name: str
    runs: dict[tuple[str, str], Run]  # by task and profile
    thresholds: Thresholds
    rule: Rule


def read_plan(path: Path) -> RegistryPlan:
    document = read_toml(path, "registry-plan")
    with blaming(path):
        keys = _table(document, ("kind", "version", "name", "tasks", "profiles", "thresholds", "rule"))
        tasks, profiles = _named(keys, "task", _TASK_KEYS), _named(keys, "profile", _PROFILE_KEYS)
        limits.within("the number of cells", len(tasks) * len(profiles), limits.MAX_REGISTRY_CELLS)
        runs = _runs(tasks, profiles, path.parent)
        with blaming("[thresholds]"):
            thresholds = _thresholds(keys.get("thresholds", {}))
        with blaming("[rule]"):
            rule = _rule(keys.get("rule", {}), len(tasks), len(profiles))
    name = str(keys.get("name") or path.stem).encode(errors="replace").decode()
    return RegistryPlan(name, runs, thresholds, rule)


def _named(keys: dict[str, Any], what: str, allowed: Collection[str]) -> dict[str, dict[str, Any]]:
    tables, named = keys.get(f"{what}s"), {}
    if not tables or not isinstance(tables, dict):
        raise InputError(f"a registry needs at least one [{what}s.NAME] table")
    for name, table in tables.items():
        with blaming(f"[{what}s.{name}]"):
            if not re.fullmatch(r"[A-Za-z0-9_.+-]{1,40}", name):
                raise InputError("a name is 1 to 40 of the letters A to Z, digits and _ . + -")
            named[name] = _table(table, allowed)
    return named


def _runs(
    tasks: dict[str, dict[str, Any]], profiles: dict[str, dict[str, Any]], home: Path
) -> dict[tuple[str, str], Run]:
    """A table's name is its `task` or `profile` unless it gives one."""
    bases: dict[str, Run] = {}
    runs: dict[tuple[str, str], Run] = {}
    for name, keys in profiles.items():
        with blaming(f"[profiles.{name}]"):
            bases[name] = load_run(name.lower() if name.lower() in NAMED else "p1", keys)
            whole_number("steps", bases[name].steps, least=1)
    for name, keys in tasks.items():
        task = keys.get("task", name)
        placed = keys | {"task": home / task if is_archive(task) else task}
        with blaming(f"[tasks.{name}]"):
            runs |= {(name, profile): load_run(base, placed) for profile, base in bases.items()}
    return runs


def _thresholds(table: object) -> Thresholds:
    thresholds = Thresholds(**_table(table, vars(PAPER)))
    for name in ("window", "min_delay", "min_tail"):
        limits.within(name, getattr(thresholds, name), limits.MAX_STEPS)
    return thresholds


def _rule(table: object, tasks: int, profiles: int) -> Rule:
    """The counts that are left out are the paper's shares of the cells, rounded up."""
    shares = {
        "genuine": (Fraction(10, 15), tasks * profiles),
        "genuine_per_task": (Fraction(2, 3), profiles),
        "genuine_per_profile": (Fraction(3, 5), tasks),
        "on_time": (Fraction(14, 15), tasks * profiles),
        "on_time_per_task": (Fraction(2, 3), profiles),
        "on_time_per_profile": (Fraction(4, 5), tasks),
    }
    usual = {name: math.ceil(share * cells) for name, (share, cells) in shares.items()}
    rule = validated(
        Rule, {**usual, "tolerance": 2, "certified_only": True} | _table(table, Rule.model_fields), ""
    )
    for name, (_, cells) in shares.items():
        if getattr(rule, name) > cells:
            raise InputError(f"{name} is {getattr(rule, name)}, but there are only {cells} such cells")
    if not (rule.on_time or rule.on_time_per_task or rule.on_time_per_profile):
        raise InputError("it asks for no cell to be on time, so any engine would succeed")
    return rule


def _table(table: object, allowed: Collection[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError("it must be a table of keys")
    keys = named_keys(table.items())
    for key in keys:
        if key not in allowed:
            if key in KEYS:
                raise InputError(f"{key} belongs under [{'tasks' if key in _TASK_KEYS else 'profiles'}.NAME]")
            raise unknown("key", key, allowed)
    return keys
