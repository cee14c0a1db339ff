"""What a model says of its state, rows and held-out data, and the other problems that follow from that."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gateclock.engines.adapter import Engine
from gateclock.properties.model import Case
from gateclock.properties.trial import Trial, norm
from gateclock.support.errors import InputError, unknown
from gateclock.support.trees import first_difference, hash_into, leaves, numpy_of, replaced

# The axes that the harness knows by name.
ROWS, HELDOUT, STEPS = "rows", "heldout", "steps"
# The gap allowed in each part of a result, by its path.
Bounds = Mapping[str, Any]
Values = dict[str, Any]
# The noisy runs of so many steps take a good part of a second each, so they are kept.
_LONG = 256


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    """The parts of a model's problems and results. A path such as `start.q` names each part.

    Args:
        arrays: The names of each array's axes, with spaces between them, such as "rows features".
        settings: The numbers that may be varied, each with its plainest value. A whole number stays whole.
        state: For each array or number of the start state, the path of its last value in a result.
        outputs: The axes of the result's other arrays. A curve, with entry t after t updates, has "steps".
        heldout_outputs: The outputs that may depend on held-out data.
        bounds: (trial, problem, steps, the step at which the run is resumed or 0). Without it, bounds are
            estimated.
        in_torch: The run that noise is added to for an estimate, if the reference does not return tensors.
        rebuild: Stands in for `dataclasses.replace`, where some fields of a problem must follow from others.
    """

    arrays: Mapping[str, str]
    settings: Mapping[str, float] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    heldout_outputs: Sequence[str] = ()
    bounds: Callable[[Trial, Any, int, int], Bounds] | None = None
    rebuild: Callable[..., Any] = dataclasses.replace
    in_torch: Engine | None = None

    def agrees(self, trial: Trial, case: Case) -> None:
        """The test that the engine's result on `case` is the reference's, compared through `trial`."""
        got, expected = trial.run(case.problem, case.steps), trial.reference(case.problem, case.steps)
        self.compare(trial, got, expected, self.allowed(trial, case)(got, expected), case.steps)

    def allowed(
        self, trial: Trial, case: Case, resumed_at: int = 0, *, measure: bool = False
    ) -> Callable[[Any, Any], Bounds]:
        """A function that gives the bounds between two results of `case`, at the precision of `trial`.

        `resumed_at` is the step at which one of them is resumed. `measure` is as for `Trial.allowances`.
        """
        if self.bounds:
            derived = self.bounds(trial, case.problem, case.steps, resumed_at)
            return lambda *_: derived
        run = partial(self.in_torch or trial.reference, case.problem, case.steps)
        key = None
        if case.steps >= _LONG:
            hash_into(digest := hashlib.sha256(), run.args)
            key = run.func, digest.digest()
        return partial(trial.allowances, run=run, measure=measure, key=key)

    def compare(
        self, trial: Trial, got: Any, expected: Any, bounds: Bounds, steps: int, note: str = ""
    ) -> None:
        """Compare, through `trial`, each part in `bounds` of `got` and `expected`, two runs of `steps`.

        A curve is compared as far as its bounds go. `note` follows a part's name in a message.
        """
        ours, theirs = dict(leaves(got)), dict(leaves(expected))
        for path, bound in bounds.items():
            if self.outputs.get(path) == STEPS:
                end = len(bound) if np.ndim(bound) else None
                trial.compare_curve(path, ours[path][:end], theirs[path][:end], bound, note=note)
            else:
                trial.compare(path, ours[path], theirs[path], bound, step=steps, note=note)

    def values(self, problem: Any) -> Values:
        """Each array and setting that `problem` holds, by its path, as NumPy."""
        held = dict(leaves(problem))
        for path in sorted({*self.arrays, *self.settings, *self.state}.difference(held)):
            raise unknown("part of the problem", path, held)
        values = {
            path: numpy_of(held[path]) for path in (*self.settings, *self.arrays) if held[path] is not None
        }
        for path, value in values.items():
            if value.ndim != len((axes := self.arrays.get(path, "")).split()):
                raise InputError(f"{path} has {value.ndim} axes, but the anatomy names {axes!r}")
        return values

    def sizes(self, problem: Any) -> dict[str, int]:
        """The length of each named axis in `problem`."""
        return {
            axis: length
            for path, value in self.values(problem).items()
            for axis, length in zip(self.arrays.get(path, "").split(), value.shape, strict=True)
        }

    def taken(self, problem: Any, picks: Mapping[str, Any]) -> Values:
        """The arrays of `problem` that have an axis in `picks`, with only the entries that it picks."""
        return _taken(self.values(problem), self.arrays, picks)

    def taken_from_result(self, result: Any, picks: Mapping[str, Any]) -> Any:
        """`result`, with only the entries that `picks` gives for each axis."""
        axes = {last: self.arrays.get(first, "") for first, last in self.state.items()} | dict(self.outputs)
        return replaced(result, _taken(dict(leaves(result)), axes, picks))

    def neighbours(self, problem: Any) -> Iterator[tuple[str, Any]]:
        """`problem` with one named thing changed: what a careless cache takes for the same problem."""
        for path, value in self.values(problem).items():
            for name, other in self._nudged(path, value):
                for neighbour in self._valid(problem, [{path: other}]):
                    if path in self.settings or first_difference(problem, neighbour):
                        yield name, neighbour

    def simpler(self, problem: Any) -> Iterator[Any]:
        """Problems that are simpler than `problem`, boldest first, for the shrinker to try."""
        return self._valid(problem, self._simplifications(problem))

    def _nudged(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(self.settings.get(path), int):
            yield path, value + 1
        elif path in self.settings:
            yield path, 0.75 * value or 0.25
            # Far less than a printed or float32 key would tell apart.
            yield f"the last digits of {path}", (1 + 2**-27) * value
        elif value.dtype.kind != "f":  # labels and masks keep their values
            yield path, np.roll(value, 1)
        elif value.size:
            # An entry in the middle, since a key is often made from the first or last few.
            other = value.copy()
            other.flat[value.size // 2] += 0.5 * norm(value) / value.size**0.5 or 0.5
            yield path, other

    def _simplifications(self, problem: Any) -> Iterator[Values]:
        sizes = self.sizes(problem)
        for least in (1, 2):
            if max(sizes.values(), default=0) > least:
                yield self.taken(problem, {axis: range(min(size, least)) for axis, size in sizes.items()})
        for axis, size in reversed(sizes.items()):
            lengths = sorted({1, size // 2, size - 8, size - 2, size - 1} & set(range(1, size)))
            for kept in [*map(range, lengths), *[range(size // 2, size)] * (size > 1)]:
                yield self.taken(problem, {axis: kept})
        for path, value in self.values(problem).items():
            plainest = self.settings.get(path, 0.0 if path in self.state else 1.0)
            if isinstance(plainest, int):
                lower = {*range(plainest, plainest + 3), int(value) // 2}
                yield from ({path: number} for number in sorted(lower) if plainest <= number < value)
            elif path in self.settings or value.dtype.kind == "f":
                yield from ({path: other} for other in plainer(value, plainest))

    def _valid(self, problem: Any, candidates: Iterable[Values]) -> Iterator[Any]:
        for changes in candidates:
            with suppress(ValueError):  # the model does not take this problem
                yield replaced(problem, changes, self.rebuild)


def plainer(value: Any, plainest: float) -> Iterator[Any]:
    """`plainest` in the shape of `value`, then `value` to one digit; neither if it is that already."""
    if np.any(value != plainest):
        yield np.full(np.shape(value), plainest)
        rounded = np.char.mod("%.0e", value).astype(np.result_type(value, np.float16))
        if np.any(rounded != value):
            yield rounded


def _taken(values: Values, axes: Mapping[str, str], picks: Mapping[str, Any]) -> Values:
    taken: Values = {}
    for path, value in values.items():
        for position, axis in enumerate(axes.get(path, "").split()):
            if axis in picks:
                taken[path] = value = np.take(value, picks[axis], position)
    return taken
