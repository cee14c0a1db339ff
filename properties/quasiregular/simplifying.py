"""Simpler problems for the shrinker to try, boldest first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.quasiregular.problem import PARTS, Problem, Weights
from gateclock.properties.quasiregular.cases import changed

_DEFAULTS = {"eta": 1e-3, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_TRAIN, _HELDOUT = ("x_train", "y_train"), ("x_heldout", "y_heldout", "f_heldout")


def simpler(problem: Problem) -> Iterator[Problem]:
    start, (a, b) = problem.start, problem.widths
    for kept in _fewer(problem.h):
        points = np.arange(problem.h) < kept - 1
        for group in (problem.exceptional, ~problem.exceptional, problem.interior):
            points[np.argmax(group)] = True
        if not points.all():
            yield _cut(problem, (*_HELDOUT, "exceptional", "interior"), points)
    yield from (_cut(problem, _TRAIN, slice(kept)) for kept in _fewer(problem.n))
    yield from (_narrowed(problem, kept, b) for kept in _fewer(a))
    yield from (_narrowed(problem, a, kept) for kept in _fewer(b))
    yield from (replace(problem, start=replace(start, count=kept - 1)) for kept in _fewer(start.count + 1))
    for name, value in _DEFAULTS.items():
        if getattr(problem, name) != value:
            yield changed(problem, name, value)
    for plainer in (np.zeros_like, _one_digit):
        for part in PARTS[::-1]:
            old = getattr(start, part)
            new = Weights(*map(plainer, old))
            if not all(map(np.array_equal, old, new)):
                yield replace(problem, start=changed(start, part, new))
    for name in (*_TRAIN, *_HELDOUT):
        if not np.array_equal(rounded := _one_digit(getattr(problem, name)), getattr(problem, name)):
            yield changed(problem, name, rounded)


def _fewer(size: int) -> list[int]:
    return sorted(kept for kept in {1, size // 2, size - 1} if 1 <= kept < size)


def _one_digit(array: Any) -> Any:
    return np.char.mod("%.0e", array).astype(float)


def _cut(problem: Problem, names: tuple[str, ...], kept: Any) -> Problem:
    return replace(problem, **{name: getattr(problem, name)[kept] for name in names})


def _narrowed(problem: Problem, a: int, b: int) -> Problem:
    def cut(w: Weights) -> Weights:
        return Weights(w.w1[:a], w.b1[:a], w.w2[:b, :a], w.b2[:b], w.w3[:, :b], w.b3)

    start = problem.start
    return replace(problem, start=replace(start, weights=cut(start.weights), m=cut(start.m), v=cut(start.v)))
