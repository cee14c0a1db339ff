"""The runs that each property tries. One builder serves the planned cases and the fuzzed ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gateclock.properties.model import Case
from gateclock.properties.optimizer.comparer import RunComparer
from gateclock.properties.optimizer.run_driver import OptimizerRun, Weight
from gateclock.properties.optimizer.settings import is_varied, spellings
from gateclock.properties.pair.baseline import Rejected
from gateclock.properties.pair.layouts import relaid
from gateclock.support.arrays import Array

Random = np.random.Generator
Shape = tuple[int, ...]

# Most cases keep to two shapes, since JAX and torch.compile compile for each.
MATRIX, VECTOR = (12, 9), (19,)
STEPS, LONG = 12, 1050
# The size of each row's start, in turn. From zero, an update is seen to its last digit; decay needs the rest.
_STARTS = (0.0, 1.0, 0.05)
# A long run's rows that stay at zero until these steps, so that a late update too is seen to its last digit.
_WAKING = {0: 258, 3: 520, 6: 1001, 9: 1030}
_SIZES: tuple[tuple[Shape, ...], ...] = (
    ((1,), (2,), (7,), (16,), (17,), (33,), (64,), (1000,)),
    ((3,), (8,), (15,), (31,), (65,), (129,), (257,), (1025,)),
    ((1, 5), (5, 1), (8, 8), (65, 67), (363, 365)),
    ((), (2, 3, 5), (4, 3, 2, 2)),
)
_MANY_WEIGHTS = 70
# The layouts of the weight, its gradient and its loaded state. None leaves the last two as they come.
_STRIDES = (
    ("dense", "transposed", None),
    ("transposed", "dense", None),
    ("transposed", None, None),
    ("dense", "stepped", None),
    ("sliced", "dense", None),
    ("dense", None, "transposed"),
    ("transposed", None, "dense"),
    ("permuted", "dense", None),
)
_SCALES = (1e-4, 1e-6, 1e-8, 1e-12, 1e2, 1e5, 1e12)
# float16 holds squares only between about 1e-7 and 6e4, so its scales are drawn in by this power.
_FLOAT16_POWER = 0.125


class Cases:
    """For the reference of `comparer`. Each public method yields one property's cases from a generator."""

    def __init__(self, comparer: RunComparer) -> None:
        self._comparer, self._dtype = comparer, comparer.dtype
        self._choices = {
            part: choices
            for part, value in comparer.own_terms.shared.items()
            if (choices := _others(part, value))
        }

    def steps(self, random: Random) -> Iterator[Case]:
        yield self._case(random, {})
        for part, choices in self._choices.items():
            for value in choices[:2]:
                yield self._case(random, self._lively() | {part: value})
        for _ in range(8):
            yield self._case(random, self._drawn(random))
        # With a short memory, 1 - beta is formed with little cancellation, and the allowance is least.
        brief = {part: self._choices[part][0] for part in self._choices if "betas" in spellings(part)[0]}
        yield Case(self._case(random, brief, starts=(0.0,)).problem, 1)

    def gradients(self, random: Random) -> Iterator[Case]:
        at = np.arange(STEPS)
        patterns: dict[str, Any] = {
            f"of size {scale:.0e}": scale for scale in (self._scale(scale) for scale in _SCALES)
        }
        patterns |= {
            "that are all zero": 0.0,
            "that are zero at first": at >= 3,
            "that are zero on some steps": at % 3 == 0,
            "that fall": self._scale(1e-5) ** (at / STEPS),
            "that rise": self._scale(1e5) ** (at / STEPS - 0.5),
            "with one spike": np.where(at == 3, self._scale(1e4), 1.0),
        }
        for is_drawn in (False, True):
            for remark, factors in patterns.items():
                case = self._case(random, self._drawn(random) if is_drawn else {})
                yield _regraded(case, remark, lambda g, factors=factors: (g.T * factors).T)
            changes = {
                "that are mostly zero": lambda g: g * (random.random(g.shape) < 0.3),
                "that change sign at every step": lambda g: (np.abs(g).T * (-1.0) ** at).T,
                "that never change": lambda g: g[:1].repeat(STEPS, 0),
            }
            for remark, change in changes.items():
                case = self._case(random, self._drawn(random) if is_drawn else {})
                yield _regraded(case, remark, change)

    def missing(self, random: Random) -> Iterator[Case]:
        for skipped in (
            ((), (2, 3, 7), ()),
            ((1, 2, 3), (), (5,)),
            ((4,), (4,), (4, 5)),
            ((), range(1, 13), ()),
        ):
            case = self._case(random, self._drawn(random), [MATRIX, VECTOR, MATRIX])
            yield _each(case, missing=[tuple(steps) for steps in skipped])

    def sizes(self, random: Random) -> Iterator[Case]:
        for shapes in _SIZES:
            yield self._case(random, self._lively(), shapes, steps=3, starts=(0.0, 1.0))
        yield self._case(random, self._drawn(random), _SIZES[0], steps=7, starts=(1.0, 0.05))
        yield self._case(random, self._lively(), [VECTOR] * _MANY_WEIGHTS, steps=2)

    def dtypes(self, random: Random) -> Iterator[Case]:
        others = (torch.float64, torch.bfloat16) if self._dtype == torch.float32 else (torch.float32,) * 2
        for at, other in enumerate(others):
            case = self._case(random, self._lively(), [MATRIX] * 3, steps=6)
            weights = list(case.problem.weights)
            weights[at] = Weight(weights[at].start.to(other), weights[at].gradients.to(other))
            yield _with(case, weights=tuple(weights))

    def strides(self, random: Random) -> Iterator[Case]:
        for own, gradient, state in _STRIDES:
            shape = (4, 3, 2, 2) if own == "permuted" else MATRIX
            case = self._case(random, self._lively() if state else self._drawn(random), [shape], steps=6)
            (weight,) = case.problem.weights
            likes = [
                relaid(torch.zeros_like(weight.start), one) if one else None for one in (gradient, state)
            ]
            weight = replace(
                weight, start=relaid(weight.start, own), gradient_like=likes[0], state_like=likes[1]
            )
            yield _with(case, weights=(weight,), resumes=(3,) if state else ())

    def groups(self, random: Random) -> Iterator[Case]:
        for at in range(5):
            case = self._case(random, self._lively(), [MATRIX, VECTOR, MATRIX, VECTOR], steps=7)
            own = [self._drawn(random, share=1.0 if at < 2 else 0.5) for _ in range(2)]
            groups = ({}, *own) if at % 2 else (*own, {})
            rates = _schedules(7)[1] if at == 4 else ()
            yield _with(_each(case, group=[0, 1, 2, 1]), groups=groups, rates=rates)

    def schedules(self, random: Random) -> Iterator[Case]:
        for at, rates in enumerate(_schedules(STEPS)):
            yield _with(self._case(random, self._drawn(random) if at % 2 else self._lively()), rates=rates)

    def resumes(self, random: Random) -> Iterator[Case]:
        yield _with(self._case(random, self._lively()), resumes=(5,))
        yield _with(self._case(random, self._drawn(random, flags=True)), resumes=(1, 2, 8))
        yield _with(self._case(random, self._drawn(random)), resumes=(7,), rates=_schedules(STEPS)[1])
        yield _each(_with(self._case(random, self._drawn(random)), resumes=(4,)), missing=[(2,), (1, 2, 3)])
        falling = self._scale(1e-5) ** (np.arange(STEPS) / STEPS)
        flagged = {part: True for part, choices in self._choices.items() if choices[0] is True}
        case = _with(self._case(random, self._lively() | self._drawn(random, 1.0) | flagged), resumes=(6,))
        yield _regraded(case, "that fall", lambda g: (g.T * falling).T)
        yield _with(self._long(random, {}, 270), resumes=(258,))

    def independence(self, random: Random) -> Iterator[Case]:
        for settings in ({}, self._drawn(random), self._drawn(random)):
            yield self._case(random, settings, [MATRIX, VECTOR, MATRIX], steps=7)

    def long_runs(self, random: Random) -> Iterator[Case]:
        decay = {"weight_decay": 0.1} if "weight_decay" in self._choices else {}
        yield self._long(random, decay, LONG)
        calm = {part: 0.01 for part in self._choices if spellings(part)[0] == "lr"}
        yield self._long(random, self._drawn(random) | calm, LONG, wakes=False)

    def _long(self, random: Random, settings: dict[str, Any], steps: int, *, wakes: bool = True) -> Case:
        """Each row has gradients of another kind."""
        case = self._case(random, settings, [MATRIX], steps=steps)
        at = np.arange(1, steps + 1)[:, None]

        def change(g: Array) -> Array:
            g[:, 1] = 1 + g[:, 1] / 4
            g[:, 2] = np.abs(g[:, 2]) * (-1.0) ** at
            g[:, 4] *= self._scale(1e-4) ** (at / steps)
            g[:, 5] *= self._scale(1e3) ** (at / steps - 0.5)
            # In a longer silence the moments would underflow, as correct kernels do in other ways.
            g[:, 7] *= at % 20 < 2
            g[:, 8] *= self._scale(1e-6)
            for row, step in _WAKING.items() if wakes else ():
                g[:, row] *= at >= step
            return g

        marks = [step + offset for step in (128, *_WAKING.values()) for offset in (-1, 0, 1, 2)]
        watched = sorted({*range(1, 17), *range(32, steps, 32), *(m for m in marks if m < steps), steps})
        return _with(_regraded(case, "", change), watched=tuple(watched))

    def _case(
        self,
        random: Random,
        settings: dict[str, Any],
        shapes: Sequence[Shape] = (MATRIX, VECTOR),
        steps: int = STEPS,
        starts: Sequence[float] = _STARTS,
    ) -> Case:
        weights = []
        for at, shape in enumerate(shapes):
            if self._takes_only_matrices and len(shape) != 2:
                shape = (2, math.prod(shape))
            rows = np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1)) if len(shape) > 1 else at
            start = random.standard_normal(shape) * np.array(starts)[rows % len(starts)] + 0.0
            gradients = random.standard_normal((steps, *shape))
            weights.append(Weight(_tensor(start, self._dtype), _tensor(gradients, self._dtype)))
        return Case(OptimizerRun(tuple(weights), settings, watched=tuple(range(1, steps + 1))), steps)

    def _lively(self) -> dict[str, Any]:
        """Settings under which a few steps, their decay and their momentum show, even in half precision."""
        lively = {"lr": 0.25, "weight_decay": 0.3, "momentum": 0.9}
        return {part: lively[spellings(part)[0]] for part in self._choices if spellings(part)[0] in lively}

    def _drawn(self, random: Random, share: float = 0.6, *, flags: bool = False) -> dict[str, Any]:
        return {
            part: choices[random.integers(len(choices))]
            for part, choices in self._choices.items()
            if random.random() < ((1.0 if flags else 0.4) if isinstance(choices[0], bool) else share)
        }

    def _scale(self, scale: float) -> float:
        return float(scale**_FLOAT16_POWER if self._dtype == torch.float16 else scale)

    @cached_property
    def _takes_only_matrices(self) -> bool:
        try:
            self._comparer.probe(VECTOR)
        except Rejected:
            return True
        return False


def _others(part: str, default: Any) -> tuple[Any, ...]:
    """Other values for a setting, judged by its name and its default. The first two are always tried."""
    name = spellings(part)[0]
    if isinstance(default, bool):
        return (not default,)
    if not is_varied(part, default):
        return ()
    known = {
        "lr": (0.01, 0.7, 0.1, 0.002),
        "weight_decay": (0.0, 0.02, 0.1, 0.6),
        "momentum": (0.0, 0.6, 0.9, 0.97),
        "betas[0]": (0.6, 0.0, 0.8, 0.95),
        "betas[1]": (0.7, 0.95, 0.98, 0.9995),
    }
    if name in known:
        return known[name]
    if default is None:
        return 0.5, 0.05
    if default == 0:
        return (0.1, 3) if isinstance(default, int) else (0.1, 0.4)
    if isinstance(default, int):
        return default + 1, max(default // 2, 1), min(default, 3)
    if 0 < default <= 1e-3:
        return 1e-2, default * 30, 1e-3, 0.3
    if 0.5 <= default < 1:
        return 0.6, 0.95, 0.8
    return default * 0.8 if default <= 1 else (1 + default) / 2, default * 1.5, default / 20


def _schedules(steps: int) -> list[tuple[float, ...]]:
    """A warm-up from zero, a drop, a cosine, and a rate that rises past its start and ends at zero."""
    at = np.arange(steps)
    rates = (
        np.minimum(at / 4, 1),
        np.where(at < 3, 1, 0.1),
        (1 + np.cos(np.pi * at / steps)) / 2,
        np.where(at < steps - 2, 0.5 + at % 4 / 2, 0),
    )
    return [tuple(map(float, one)) for one in rates]


def _tensor(values: Any, dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.asarray(values, order="C"), device="cpu").to(dtype)


def _with(case: Case, **changes: Any) -> Case:
    return replace(case, problem=replace(case.problem, **changes))


def _each(case: Case, **changes: Sequence[Any]) -> Case:
    """`case` with a field of each weight set from a list."""
    weights = enumerate(case.problem.weights)
    return _with(
        case, weights=tuple(replace(w, **{k: v[at] for k, v in changes.items()}) for at, w in weights)
    )


def _regraded(case: Case, remark: str, change: Any) -> Case:
    """`case` with `change` made to the array of each weight's gradients."""
    old = [weight.gradients for weight in case.problem.weights]
    new = [_tensor(change(one.double().numpy().copy()), one.dtype) for one in old]
    return _with(_each(case, gradients=new), remark=remark)
