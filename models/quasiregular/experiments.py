"""The regression tasks: a regularity, a region of exceptions to it, and a fresh draw for each seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from gateclock.models.quasiregular.problem import Mask, Problem, State, Weights, require_size, weight_shapes
from gateclock.support.arrays import Array, finite_array, finite_number, whole_number
from gateclock.support.errors import InputError, unknown

Regularity = Callable[[Array], Array]
Draw = Literal["probability", "count"]
EPOCHS = 1200
REGULARITIES: dict[str, Regularity] = {
    "main": lambda x: np.sin(2 * np.pi * x),
    "f1": lambda x: np.sin(2 * np.pi * x) + 0.3 * np.sin(6 * np.pi * x),
    "f2": lambda x: np.sin(2 * np.pi * x) + 0.6 * np.exp(-((x - 0.3) ** 2) / 0.02),
    "f3": lambda x: 4 * (x - 0.5) ** 3 + 0.5 * np.sin(4 * np.pi * x),
}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The target is f(x), plus c inside `region`. The defaults are the paper's main setting.

    Args:
        regularity: f, as one of the paper's four names or a function of an array.
        c: What an exception adds to f.
        region: The interval of x that holds the exceptions.
        interior: The part of the region over which the offset is measured.
        prevalence: The share of training points in the region. With None, they are uniform on [0, 1].
        draw: How a prevalence is met. With "probability", as in the paper, each point falls in the region
            with that probability. With "count", exactly round(n * prevalence) points do.
        n: The number of training points.
        h: The number of held-out points, evenly spaced on [0, 1].
        widths: The units in each of the two hidden layers.
    """

    regularity: str | Regularity = "main"
    c: float = 0.8
    region: tuple[float, float] = (0.55, 0.70)
    interior: tuple[float, float] = (0.58, 0.67)
    prevalence: float | None = None
    draw: Draw = "probability"
    n: int = 256
    h: int = 2000
    widths: tuple[int, int] = (128, 128)

    def __post_init__(self) -> None:
        if not callable(self.regularity) and str(self.regularity) not in REGULARITIES:
            raise unknown("regularity", str(self.regularity), REGULARITIES)
        finite_number("c", self.c)
        low, high = finite_array("region", self.region, (2,))
        inner_low, inner_high = finite_array("interior", self.interior, (2,))
        if not 0 <= low < high <= 1 or high - low == 1:
            raise InputError(f"region must be (low, high), a part of [0, 1], not {self.region}")
        if not low <= inner_low < inner_high <= high:
            raise InputError(f"interior must be (low, high) within {self.region}, not {self.interior}")
        if self.prevalence is not None and finite_number("prevalence", self.prevalence, least=0) > 1:
            raise InputError(f"prevalence is a share of at most 1, not {self.prevalence:g}")
        if self.draw not in get_args(Draw):
            raise unknown("draw", str(self.draw), get_args(Draw))
        widths = tuple(whole_number("a width", w, least=1) for w in finite_array("widths", self.widths, (2,)))
        object.__setattr__(self, "widths", widths)
        for name, points in (("n", "x_train"), ("h", "x_heldout")):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=1))
            require_size(points, getattr(self, name), max(widths))

    def problem(self, seed: int = 0) -> Problem:
        """Draw one seed's training points and first weights.

        Args:
            seed: Fixes the draw. A seed gives the same weights in every experiment of these widths.

        Returns:
            The problem, which any engine of this model can train.
        """
        for_data, for_weights = np.random.default_rng(whole_number("seed", seed, least=0)).spawn(2)
        x, grid = self._inputs(for_data), np.linspace(0, 1, self.h)
        regular, exceptional = self._regular(grid), _inside(grid, self.region)
        return Problem(
            x_train=x,
            y_train=self._regular(x) + self.c * _inside(x, self.region),
            x_heldout=grid,
            y_heldout=regular + self.c * exceptional,
            f_heldout=regular,
            exceptional=exceptional,
            interior=_inside(grid, self.interior),
            start=initial_state(for_weights, *self.widths),
        )

    def _regular(self, x: Array) -> Array:
        f = REGULARITIES[self.regularity] if isinstance(self.regularity, str) else self.regularity
        return finite_array("regularity(x)", f(x.copy()), x.shape)

    def _inputs(self, random: np.random.Generator) -> Array:
        uniform = random.random(self.n)
        if self.prevalence is None:
            return uniform
        low, high = self.region
        if self.draw == "count":
            count = round(self.n * self.prevalence)
        else:
            count = int((random.random(self.n) < self.prevalence).sum())
        outside = uniform[count:] * (1 - (high - low))
        inside = low + (high - low) * uniform[:count]
        return np.concatenate([inside, np.where(outside < low, outside, outside + (high - low))])


def initial_state(random: np.random.Generator, a: int, b: int) -> State:
    """The distribution that torch gives a new layer, uniform within 1 / sqrt(inputs), and zero moments."""
    layers = zip(weight_shapes(a, b), (1, 1, a, a, b, b), strict=True)
    weights = Weights(*(random.uniform(-1, 1, shape) / math.sqrt(inputs) for shape, inputs in layers))
    m, v = (Weights(*map(np.zeros_like, weights)) for _ in range(2))
    return State(weights=weights, m=m, v=v, count=0)


def _inside(x: Array, interval: tuple[float, float]) -> Mask:
    return (interval[0] < x) & (x < interval[1])
