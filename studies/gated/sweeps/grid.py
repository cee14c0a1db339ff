"""A sweep's grid: the run that its cells share, and the values of each varied key."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateclock.models.gated.runs import Run
from gateclock.studies.gated.run_files import RunSource, load_run
from gateclock.studies.gated.run_keys import KEYS, checked_keys, is_archive, named_keys, with_keys
from gateclock.support import limits
from gateclock.support.errors import InputError, unknown

Vary = Mapping[str, str | Iterable[Any]] | Iterable[str]
Indices = NDArray[np.int64]
_FORMS = "key=low:high:count, key=low:high:count:log or key=a,b,c"


@dataclass(frozen=True)
class Grid:
    """Cells are numbered as nested loops would visit them, with the last key innermost."""

    run: Run  # the first cell
    axes: dict[str, list[Any]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def runs(self, cells: Indices) -> list[Run]:
        places = zip(self.axes.values(), np.unravel_index(cells, self.shape), strict=True)
        rows = zip(*([values[at] for at in index.tolist()] for values, index in places), strict=True)
        return [replace(self.run, **dict(zip(self.axes, row, strict=True))) for row in rows]

    def groups(self, keys: Iterable[str]) -> Indices:
        """The cells, with a row for each set of them that agrees on `keys`."""
        shared = [axis for axis, key in enumerate(self.axes) if key in keys]
        cells = np.moveaxis(np.arange(self.size).reshape(self.shape), shared, range(len(shared)))
        return cells.reshape(math.prod(self.shape[axis] for axis in shared), -1)


def make_grid(source: RunSource, vary: Vary, overrides: Mapping[str, Any]) -> Grid:
    """A grid whose every cell is a valid run, or an InputError before any work."""
    overrides, given = named_keys(overrides.items()), _pairs(vary)
    if not given:
        raise InputError(f"a sweep varies at least one key, as in {_FORMS}")
    axes: dict[str, list[Any]] = {}
    for key, values in given:
        if key == "profile":
            raise InputError("a sweep has one profile; vary the keys in which the profiles differ")
        if key not in KEYS:
            raise unknown("key", key, KEYS)
        if key in axes or key in overrides:
            raise InputError(f"{key} is {'varied twice' if key in axes else 'both set and varied'}")
        axes[key] = _axis(key, values, math.prod(map(len, axes.values())))
    run = load_run(source, overrides | {key: values[0] for key, values in axes.items()})
    # Only these keys limit one another, and the extremes of n and k speak for the values between.
    joint = {key: axes[key] for key in ("task", "n", "k", "task_seed") if key in axes}
    for values in product(*(xs if key == "task" else (min(xs), max(xs)) for key, xs in joint.items())):
        with_keys(run, dict(zip(joint, values, strict=True)))
    return Grid(run, axes)


def _pairs(vary: Vary) -> list[tuple[str, Any]]:
    if isinstance(vary, Mapping):
        return list(named_keys(vary.items()).items())
    pairs = []
    for text in vary if isinstance(vary, Iterable) and not isinstance(vary, str) else [vary]:
        key, sign, values = str(text).partition("=")
        if not sign:
            raise InputError(f"vary a key as {_FORMS}, not {text!r}")
        pairs.append((key.strip().lower(), values))
    return pairs


def _axis(key: str, given: Any, cells_so_far: int) -> list[Any]:
    is_number = KEYS[key] in (int, float)
    if isinstance(given, str) and is_number and ":" in given:
        values = _range(key, given, cells_so_far)
    else:
        listed = _listed(key, given)
        limits.within("the number of cells", cells_so_far * len(listed), limits.MAX_CELLS)
        values = [_as_text(_checked(key, value)) for value in listed]
    if not values:
        raise InputError(f"{key} is given no values")
    if len(set(values)) < len(values):
        raise InputError(f"{key} takes the same value twice, so two cells would be one run")
    return values


def _listed(key: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        if KEYS[key] in (int, float) and re.search(r"\d,0\d+(?![.\d])", given):
            raise InputError(
                f"{key}={given} looks like a decimal comma or a thousands mark; "
                "commas only separate values, as in 0.01,0.02"
            )
        return [value.strip() for value in given.split(",")]
    given = given.tolist() if hasattr(given, "tolist") else given
    return list(given) if isinstance(given, Iterable) else [given]


def _range(key: str, text: str, cells_so_far: int) -> list[Any]:
    parts = [part.strip().lower() for part in text.split(":")]
    if len(parts) < 3 or parts[3:] not in ([], ["log"]):
        raise InputError(f"a range is {key}=low:high:count, or with :log after it, not {key}={text}")
    low, high = _checked(key, parts[0]), _checked(key, parts[1])
    count = int(parts[2]) if re.fullmatch(r"[0-9]{1,18}", parts[2]) else 0
    if count < 1 + (low != high):
        raise InputError(f"{key}={text} must end in the number of values (not a step), which is at least 2")
    limits.within("the number of cells", cells_so_far * count, limits.MAX_CELLS)
    if not parts[3:]:
        # In exact decimals, so that a value is the double that `--set` makes of its digits.
        start, step = Fraction(str(low)), (Fraction(str(high)) - Fraction(str(low))) / max(count - 1, 1)
        values = [float(start + step * index) for index in range(count)]
    elif min(low, high) > 0 or max(low, high) < 0:
        # Twelve digits, so that 0.01 is 0.01 and a sweep resumes under another maths library.
        between = [float(f"{value:.12g}") for value in np.geomspace(low, high, count)[1:-1]]
        values = [low, *between, high][:count]
        if KEYS[key] is int:  # whole numbers are seldom evenly spaced on a log scale
            values = list(dict.fromkeys(map(round, values)))
    else:
        raise InputError(f"{key}={text} is logarithmic, so it cannot touch or cross zero")
    # A real key's range has no holes, so its two ends speak for it.
    return [_checked(key, value) for value in values] if KEYS[key] is int else values


def _checked(key: str, value: Any) -> Any:
    return checked_keys({key: value})[key]


def _as_text(value: Any) -> Any:
    """A path such as =a.npz becomes ./=a.npz, which a spreadsheet does not take for a formula."""
    return os.curdir + os.sep + value if is_archive(value) and re.match(r"[-+=@\s]", value) else value
