"""What an engine of the quasiregular model is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateclock.support import limits
from gateclock.support.arrays import Array, as_array, as_scalar, finite_array, finite_number, whole_number
from gateclock.support.errors import InputError

Mask = NDArray[np.bool_]
CURVES = ("train_risk", "regular_risk", "exceptional_risk", "offset")
PARTS = ("weights", "m", "v")
MAX_WIDTH = 4096


class Weights(NamedTuple):
    """A 1-a-b-1 tanh network, in the order and the shapes of three `torch.nn.Linear` layers."""

    w1: Array  # (a, 1)
    b1: Array  # (a,)
    w2: Array  # (b, a)
    b2: Array  # (b,)
    w3: Array  # (1, b)
    b3: Array  # (1,)


def weight_shapes(a: int, b: int) -> tuple[tuple[int, ...], ...]:
    return (a, 1), (a,), (b, a), (b,), (1, b), (1,)


@dataclass(frozen=True, kw_only=True, eq=False)
class State:
    """The weights, Adam's moments before bias correction, and the number of updates made so far.

    An engine may return any sequence of six arrays for `weights`, `m` and `v`.
    """

    weights: Weights
    m: Weights
    v: Weights
    count: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """Three mean squared errors and the exception offset after 0..steps updates, and the last state."""

    train_risk: Array
    regular_risk: Array
    exceptional_risk: Array
    offset: Array
    final: State


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """Data, Adam's settings and the start state. The arrays are validated copies of those given.

    `exceptional` splits the held-out points for the two risks. The offset is the mean of the network less
    `f_heldout`, the regularity, over the points in `interior`.
    """

    x_train: Array
    y_train: Array
    x_heldout: Array
    y_heldout: Array
    f_heldout: Array
    exceptional: Mask
    interior: Mask
    eta: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    start: State

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {"start": _start(self.start)}
        widest = max(clean["start"].weights.w2.shape)
        for x, *others in (("x_train", "y_train"), ("x_heldout", "y_heldout", "f_heldout")):
            clean[x] = finite_array(x, getattr(self, x), (None,))
            require_size(x, len(clean[x]), widest)
            clean |= {name: finite_array(name, getattr(self, name), clean[x].shape) for name in others}
        for name in ("exceptional", "interior"):
            clean[name] = _mask(name, getattr(self, name), len(clean["x_heldout"]))
        if clean["exceptional"].all():
            raise InputError("every held-out point is exceptional, so there is no regular risk")
        for name in ("eta", "epsilon"):
            clean[name] = finite_number(name, getattr(self, name), above=0)
        for name in ("beta1", "beta2"):
            clean[name] = finite_number(name, getattr(self, name), least=0)
            if clean[name] >= 1:
                raise InputError(f"{name} must be below 1, not {clean[name]:g}")
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @property
    def n(self) -> int:
        return len(self.x_train)

    @property
    def h(self) -> int:
        return len(self.x_heldout)

    @property
    def widths(self) -> tuple[int, int]:
        return len(self.start.weights.b1), len(self.start.weights.b2)


def read_trace(result: object, problem: Problem, steps: int) -> Trace:
    """A NumPy copy of what an engine returned, or an InputError that names the wrong type or shape."""
    if not isinstance(result, Trace):
        raise InputError(f"the result is {type(result).__name__}, not a gateclock.quasiregular.Trace")
    curves = {name: as_array(name, getattr(result, name), (steps + 1,)) for name in CURVES}
    return Trace(**curves, final=_state("final", result.final, problem.widths, as_array))


def require_size(name: str, rows: int, width: int) -> None:
    """Refuse this many points through a layer this wide, if either is zero or past the limits."""
    if rows < 1 or width < 1:
        raise InputError(f"{name} needs at least one point and one hidden unit, not {rows} and {width}")
    limits.within("the width of a hidden layer", width, MAX_WIDTH)
    limits.within(f"the number of points in {name}", rows, limits.MAX_ROWS)
    limits.within(f"the number of activations of {name}", rows * width, limits.MAX_ENTRIES)


def _start(given: object) -> State:
    start = _state("start", given, None, finite_array)
    if not start.weights.w2.size:
        raise InputError("each hidden layer needs at least one unit")
    for name, moment in start.v._asdict().items():
        if (moment < 0).any():
            raise InputError(f"start.v.{name} is a mean of squares, and cannot be negative")
    return start


def _state(name: str, given: Any, widths: tuple[int, int] | None, read: Callable[..., Array]) -> State:
    if not isinstance(given, State):
        raise InputError(f"{name} is {type(given).__name__}, not a gateclock.quasiregular.State")
    parts = {}
    for part in PARTS:
        arrays = getattr(given, part)
        if not isinstance(arrays, list | tuple) or len(arrays) != len(Weights._fields):
            raise InputError(f"{name}.{part} must be six arrays: {', '.join(Weights._fields)}")
        b, a = widths[::-1] if widths else read(f"{name}.{part}.w2", arrays[2], (None, None)).shape
        widths = a, b
        layers = zip(Weights._fields, arrays, weight_shapes(a, b), strict=True)
        parts[part] = Weights(*(read(f"{name}.{part}.{key}", array, shape) for key, array, shape in layers))
    return State(
        **parts, count=whole_number(f"{name}.count", as_scalar(f"{name}.count", given.count), least=0)
    )


def _mask(name: str, value: object, length: int) -> Mask:
    flags = finite_array(name, value, (length,))
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must hold True or False for each held-out point")
    if not flags.any():
        raise InputError(f"no held-out point is marked in {name}")
    return flags.astype(bool)
