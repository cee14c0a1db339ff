"""The cases: one table of choices, which Hypothesis draws from and which the planned cases walk evenly.

Shapes and step counts come from short lists, so that an engine which compiles for each stays usable.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gateclock.models.quasiregular.experiments import Experiment, initial_state
from gateclock.models.quasiregular.problem import Problem, State, Weights
from gateclock.properties.choices import Choices
from gateclock.properties.model import Case
from gateclock.properties.quasiregular.packing import unpacked
from gateclock.support.arrays import Array
lazy from gateclock.properties.quasiregular import formulas

Shape = tuple[int, int, int, int]  # n, h, and the two widths
Size = tuple[Shape, int]

TINY: Shape = (5, 4, 2, 3)
LEAST: Shape = (1, 2, 1, 1)
SQUARE: Shape = (4, 4, 4, 4)  # where a transposed or broadcast array still fits
RAGGED: Shape = (131, 301, 37, 19)  # a remainder at every usual vector width and tile
TALL: Shape = (1031, 67, 3, 9)
WIDE: list[Shape] = [(9, 2051, 257, 5), (9, 5, 3, 257)]
PAPER: Shape = (256, 2000, 128, 128)

# Each row of weights is stretched by up to this much. exp(2x) overflows from x = 355.
_GAINS = {"initial": 1.0, "trained": 5.0, "saturated": 40.0, "overflowing": 3000.0, "faint": 1e-3}
# A choice that is listed twice is twice as likely. The first of each is the plainest.
_TABLE: dict[str, Sequence[Any]] = {
    "inputs": [*["unit"] * 3, "signed", "repeated"],
    "target_scale": [*[1.0] * 4, 1e-3, 100.0, 0.0],
    "weights": ["trained", "initial", "trained", "dead units", "zero", "fitted", *_GAINS],
    "moments": [*["lively"] * 3, "zero", "zero", "no v", "large", "faint"],
    "count": [3, 0, 0, 0, 1, 2, 9, 40, 127, 255, 1200, 5000, 32_767, 65_535, 1_000_000],
    "eta": [1e-3, 1e-3, 1e-2, 0.3, 1e-5],
    "beta1": [0.9, 0.9, "any", "any", 0.0, 0.99],
    "beta2": [0.999, 0.999, "any", "any", 0.0, 0.9999],
    "epsilon": [1e-3, 1e-8, 1e-8, 1e-12, 1e-5, 0.3],
}
# Past the usual clips and floors. Each is tried alone, on a plain problem.
EXTREMES: dict[str, Sequence[Any]] = {
    "target_scale": [1e6, 1e-9],
    "beta1": [0.9999],
    "beta2": [0.999999],
    "epsilon": [1e-15],
    "eta": [10.0, 1e-9],
}
# Runs that keep moving, and that amplify rounding slowly enough to be compared to their end.
CALM: dict[str, Sequence[Any]] = {
    "target_scale": [1.0],
    "weights": ["initial", "trained"],
    "moments": ["lively", "zero"],
    "count": [3, 0, 0, 40, 250, 32_760],
    "eta": [1e-3, 3e-3],
    "beta1": [0.9, "any"],
    "beta2": [0.999, 0.99],
}


def runs(sizes: Sequence[Size], **pinned: Sequence[Any]) -> Choices:
    """Cases of these shapes and step counts. A keyword replaces that row of the table."""
    return Choices({"size": sizes, **_TABLE, **pinned}, _build)


def paper_run(seed: int, steps: int) -> Case:
    """The main setting, with fewer held-out points: scoring them all would be most of the cost."""
    return Case(Experiment(h=200).problem(seed), steps)


def any_size(max_steps: int, count: int = 400) -> list[Size]:
    """Sizes off the short lists, for fuzzing."""
    limits = np.log([600.0, 600.0, 140.0, 140.0, max_steps + 1.0])
    sizes = np.exp(np.random.default_rng(0).uniform(0, limits, (count, 5))).astype(int).tolist()
    return [((n, h + 1, a, b), steps) for n, h, a, b, steps in sizes]


def _build(choice: dict[str, Any], random: np.random.Generator) -> Case:
    (n, h, a, b), steps = choice["size"]
    x = random.random(n + h)
    x = {"unit": x, "signed": 6 * x - 3, "repeated": np.round(2 * x) / 2}[choice["inputs"]]
    y = choice["target_scale"] * (np.sin(6 * x) + random.normal(0.5, 0.5, n + h))
    beta1, beta2 = (
        random.uniform(0.3, 0.98) if choice[key] == "any" else choice[key] for key in ("beta1", "beta2")
    )
    fresh = initial_state(random, a, b)
    problem = Problem(
        x_train=x[:n],
        y_train=y[:n],
        x_heldout=x[n:],
        y_heldout=y[n:],
        f_heldout=choice["target_scale"] * np.sin(6 * x[n:]),
        # Scattered and unrelated, so that neither can be guessed from x or from the other.
        exceptional=random.permutation(h) < max(1, h // 3),
        interior=random.permutation(h) < max(1, h // 2),
        eta=choice["eta"],
        beta1=beta1,
        beta2=beta2,
        epsilon=choice["epsilon"],
        start=replace(fresh, weights=_weights(choice["weights"], fresh.weights, random)),
    )
    if choice["weights"] == "fitted":
        output = formulas.output_and_gradient(problem)[0]
        problem = replace(problem, y_train=output + 10 ** random.uniform(-9, -2) * problem.y_train)
    m, v = (unpacked(problem, flat) for flat in _moments(choice["moments"], problem, random))
    start = State(weights=problem.start.weights, m=m, v=v, count=choice["count"])
    return Case(replace(problem, start=start), steps, int(random.integers(2**31)))


def _weights(kind: str, initial: Weights, random: np.random.Generator) -> Weights:
    if kind in ("zero", "dead units"):
        share = 1.0 if kind == "zero" else 0.4
        return Weights(*(array * (random.random(array.shape) >= share) for array in initial))
    gain = _GAINS.get(kind, 1.0)
    w1, b1, w2, b2, w3, b3 = initial
    first, second = (gain ** random.uniform(0.3, 1, len(bias)) for bias in (b1, b2))
    return Weights(w1 * first[:, None], b1 * first, w2 * second[:, None], b2 * second, w3, b3)


def _moments(kind: str, problem: Problem, random: np.random.Generator) -> tuple[Array, Array]:
    """Of about the gradient's size, so that the old moments and the new term both show."""
    g = np.abs(formulas.output_and_gradient(problem)[1])
    size = (g + np.median(g) + 1e-9) * {"zero": 0.0, "large": 1e3, "faint": 1e-6}.get(kind, 1.0)
    m, v = size * random.uniform(-1, 1, g.shape), size**2 * random.uniform(0.3, 3, g.shape)
    return m, v * (kind != "no v")
