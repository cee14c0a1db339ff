"""The grokking endpoint (section 6 of the paper): its times, its criteria and its category."""

import math
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any, Literal, get_args

import numpy as np

from gateclock.models.gated.endpoint_curves import tally_curves
from gateclock.models.gated.endpoint_tally import NEVER, Levels, Steps, Tally, Watch, new_tallies
from gateclock.models.gated.problem import Problem, Trace, read_trace
from gateclock.support.arrays import as_array, finite_number, whole_number
from gateclock.support.errors import InputError

Category = Literal[
    "invalid",
    "nonfinite",
    "no-stable-memorization",
    "train-relapse",
    "no-stable-t90",
    "insufficient-tail",
    "test-relapse",
    "not-delayed",
    "not-sudden",
    "genuine",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)  # in order of precedence
Relation = Literal["<=", ">="]
LAST_STEP = 2**53  # past it, a double no longer holds every whole number


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The paper's by default."""

    window: int = 500  # steps for which a level must hold
    memorization: float = 0.01  # train risk, as a share of Y_T
    progress: tuple[float, float, float] = (0.1, 0.5, 0.9)
    min_delay: int = 1000  # D >= max(min_delay, t_mem)
    max_width: float = 0.25
    min_tail: int = 500  # steps - T90 >= max(min_tail, ceil(tail_share T90))
    tail_share: float = 0.25

    def __post_init__(self) -> None:
        progress = tuple(as_array("progress", self.progress, (3,)).tolist())
        if not 0 < progress[0] <= progress[1] <= progress[2] <= 1:
            raise InputError(f"progress must be three rising levels above 0 and at most 1, not {progress}")
        object.__setattr__(self, "progress", progress)
        for name, least in (("window", 1), ("min_delay", 0), ("min_tail", 0)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=least))
        for name in ("memorization", "max_width", "tail_share"):
            object.__setattr__(self, name, finite_number(name, getattr(self, name), least=0))
        if self.window > LAST_STEP:
            raise InputError(f"window must be at most {LAST_STEP:,} steps")

    def levels(self, y_power: float, reference_risk: float) -> Levels:
        return self.window, self.memorization * y_power, reference_risk, *self.progress


PAPER = Thresholds()


@dataclass(frozen=True)
class Criterion:
    """`value relation limit`. The value is None where a time that it needs does not exist."""

    name: str
    failure: Category
    measure: str
    value: float | None
    relation: Relation
    limit: float | None

    @property
    def margin(self) -> float | None:
        """How far the value is inside its limit: negative when the criterion fails."""
        if self.value is None or self.limit is None:
            return None
        return self.limit - self.value if self.relation == "<=" else self.value - self.limit

    @property
    def holds(self) -> bool | None:
        return None if self.margin is None else self.margin >= 0

    def to_json(self) -> dict[str, Any]:
        numbers = {"value": self.value, "limit": self.limit, "margin": self.margin}
        finite = {key: x if x is not None and math.isfinite(x) else None for key, x in numbers.items()}
        return vars(self) | finite | {"holds": self.holds}


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """Every time that exists, whatever the category. The relapses are the steps at which they begin."""

    category: Category
    t_mem: int | None = None
    t10: int | None = None
    t50: int | None = None
    t90: int | None = None
    d: int | None = None
    w: float | None = None
    train_relapse: int | None = None
    test_relapse: int | None = None
    nonfinite: int | None = None
    e_mem: float | None = None
    criteria: tuple[Criterion, ...] = ()

    def to_json(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(Endpoint)}
        return own | {"criteria": [criterion.to_json() for criterion in self.criteria]}

    def __str__(self) -> str:
        times = {"t_mem": self.t_mem, "T10": self.t10, "T50": self.t50, "T90": self.t90, "D": self.d}
        shown = ", ".join(f"{name} = {_text(x)}" for name, x in (times | {"W": self.w}).items())
        rows = [("criterion", "", "measure", "value", "limit", "margin")] if self.criteria else []
        for c in self.criteria:
            state = {True: "holds", False: "FAILS", None: "-"}[c.holds]
            limit = "-" if c.limit is None else f"{c.relation} {_text(c.limit)}"
            rows.append((c.name, state, c.measure, _text(c.value), limit, _text(c.margin)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join([f"{self.category}: {shown}", *table])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def endpoint(
    train_risk: Any,
    heldout_risk: Any,
    *,
    y_power: float,
    reference_risk: float = 0.0,
    steps: Any = None,
    thresholds: Thresholds = PAPER,
) -> Endpoint:
    """Find the endpoint of two curves.

    Args:
        train_risk, heldout_risk: The curves, of one length.
        y_power, reference_risk: Y_T, the scale of the train risk, and R_ref, a perfect model's held-out risk.
        steps: The logged step of each row. By default row t is step t.
        thresholds: The window and the levels.

    Returns:
        The category, the times and each criterion.
    """
    train = as_array("train_risk", train_risk, (None,))
    heldout = as_array("heldout_risk", heldout_risk, train.shape)
    if not len(train):
        raise InputError("the curves have no rows")
    logged = np.arange(len(train), dtype=np.int64) if steps is None else _logged_steps(steps, len(train))
    levels = thresholds.levels(
        finite_number("y_power", y_power, least=0), finite_number("reference_risk", reference_risk)
    )
    return read_tally(tally_curves(levels, logged, train, heldout), levels, int(logged[-1]), thresholds)


def endpoint_of(problem: Problem, trace: Trace, thresholds: Thresholds = PAPER) -> Endpoint:
    """Find the endpoint of a run.

    Args:
        problem, trace: What an engine was given, and what it returned.
        thresholds: As for `endpoint`.

    Returns:
        As `endpoint` does. The category is `invalid` if the trace does not have the shape of such a run.
    """
    try:
        trace = read_trace(trace, problem, len(trace.train_risk) - 1)
    except InputError, AttributeError, TypeError:
        return Endpoint(category="invalid")
    if not len(trace.train_risk):
        return Endpoint(category="invalid")
    y_power, reference = scales_of(problem)
    curves = trace.train_risk, trace.heldout_risk
    return endpoint(*curves, y_power=y_power, reference_risk=reference, thresholds=thresholds)


@np.errstate(over="ignore", invalid="ignore")
def scales_of(problem: Problem) -> tuple[float, float]:
    """Y_T and R_ref, both known before the run.

    R_ref is the least held-out risk that any rule vector has: 0 for a target in span, and otherwise the
    residual of least squares on the held-out rows.
    """
    y_power, reference = float(np.mean(problem.y_train**2)), 0.0
    if problem.theta is None:
        best = np.linalg.lstsq(problem.phi_heldout, problem.y_heldout)[0]
        reference = float(np.mean((problem.phi_heldout @ best - problem.y_heldout) ** 2))
    if not math.isfinite(y_power + reference):
        raise InputError("the targets are too large: their mean square overflows")
    return y_power, reference


def read_tally(tally: Tally, levels: Levels, last_step: int, thresholds: Thresholds) -> Endpoint:
    """The endpoint of a run whose every row, up to `last_step`, the tally has observed."""
    memory, early, half, late, finite = map(Watch._make, tally.tolist())
    remembers = memory.time != NEVER
    t_mem, t10, t50, t90, train_relapse, test_relapse = (
        step if remembers and step != NEVER else None
        for step in (memory.time, early.time, half.time, late.time, memory.lapse, late.lapse)
    )
    nonfinite = None if finite.lapse == NEVER else finite.lapse
    d = w = tail = least_tail = least_progress = None
    if t90 is not None:
        d, tail, least_progress = t90 - memory.time, last_step - t90, -late.worst
        w = (t90 - early.time) / d
        top, bottom = Decimal(str(thresholds.tail_share)).as_integer_ratio()  # so a tenth of 30 is 3
        least_tail = max(thresholds.min_tail, -(-t90 * top // bottom))
    least_delay = None if t_mem is None else max(thresholds.min_delay, t_mem)
    finite_steps, window = last_step + 1 if nonfinite is None else nonfinite, thresholds.window
    top_risk, longest_late = (memory.worst, late.longest) if remembers else (None, None)
    # A row for each category from nonfinite to not-sudden, in their order.
    rows: list[tuple[str, str, float | None, Relation, float | None]] = [
        ("finite", "steps before a nonfinite risk", finite_steps, ">=", last_step + 1),
        ("memorized", "longest stretch memorised", memory.longest, ">=", window),
        ("no_train_relapse", "top train risk after t_mem's window", top_risk, "<=", levels[1]),
        ("generalized", "longest stretch at T90's level", longest_late, ">=", window),
        ("tail", "steps after T90", tail, ">=", least_tail),
        ("no_test_relapse", "least progress after T90's window", least_progress, ">=", levels[5]),
        ("delayed", "D = T90 - t_mem", d, ">=", least_delay),
        ("sudden", "W = (T90 - T10) / D", w, "<=", thresholds.max_width),
    ]
    failures = zip(rows, CATEGORIES[1:-1], strict=True)
    criteria = tuple(Criterion(row[0], failure, *row[1:]) for row, failure in failures)
    return Endpoint(
        category=next((criterion.failure for criterion in criteria if not criterion.holds), "genuine"),
        t_mem=t_mem,
        t10=t10,
        t50=t50,
        t90=t90,
        d=d,
        w=w,
        train_relapse=train_relapse,
        test_relapse=test_relapse,
        nonfinite=nonfinite,
        e_mem=memory.e_mem if remembers and math.isfinite(memory.e_mem) else None,
        criteria=criteria,
    )


# The criteria's names, which are the same for every run.
CRITERIA = [one.name for one in read_tally(new_tallies(1)[0], PAPER.levels(1, 0), 0, PAPER).criteria]


def _logged_steps(steps: Any, rows: int) -> Steps:
    logged = as_array("steps", steps, (rows,))
    if not ((logged >= 0) & (logged < LAST_STEP) & (logged == np.floor(logged))).all():
        raise InputError("steps must be whole numbers from 0 to below 2**53")
    if (logged[1:] <= logged[:-1]).any():
        raise InputError("steps must rise from each row to the next")
    return logged.astype(np.int64)


def _text(number: float | None) -> str:
    return "-" if number is None else f"{number:,}" if isinstance(number, int) else f"{number:.4g}"
