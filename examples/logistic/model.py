"""A model of one's own: logistic regression, trained by gradient descent with momentum.

gateclock check examples/logistic/trainers.py:train --model examples/logistic/model.py:MODEL
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gateclock import Anatomy, Case, Model, Property, common_properties

Result = dict[str, Any]


@dataclass(frozen=True)
class Regression:
    """Rows `x` (n, d) with whole-number labels `y` of 0 or 1, and the state to start from."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    velocity: np.ndarray
    eta: float
    momentum: float
    # Rows that an engine may score, but must not train on.
    x_heldout: np.ndarray | None = None


def reference(problem: Regression, steps: int) -> Result:
    """It computes with torch and returns tensors, so gateclock can estimate the allowed gaps."""
    import torch  # here, so that the process of a NumPy engine does not load it

    arrays = problem.x, problem.y, problem.weights, problem.velocity
    x, y, w, v = (torch.tensor(array, dtype=torch.float64) for array in arrays)
    for _ in range(steps):
        # 1/2 + tanh/2 is the sigmoid in its least accurate common form, so engines may use any other.
        probability = 0.5 + 0.5 * torch.tanh(x @ w / 2)
        v = problem.momentum * v + x.T @ (probability - y) / len(x)
        w = w - problem.eta * v
    return {"weights": w, "velocity": v}


@st.composite
def cases(draw: st.DrawFn) -> Case:
    n, h, d = draw(st.integers(1, 70)), draw(st.integers(1, 9)), draw(st.integers(1, 20))
    random = np.random.default_rng(seed := draw(st.integers(0, 2**32)))
    problem = Regression(
        x=random.normal(size=(n, d)),
        y=random.integers(0, 2, n),
        x_heldout=random.normal(size=(h, d)),
        weights=random.normal(size=d) * draw(st.sampled_from([1, 0, 30, 1000])),
        velocity=random.normal(size=d) * draw(st.sampled_from([1, 0])),
        eta=draw(st.floats(0.01, 1)),
        momentum=draw(st.floats(0.1, 0.99) | st.just(0.0)),
    )
    return Case(problem, steps=draw(st.integers(1, 5)), seed=seed)


ANATOMY = Anatomy(
    arrays={
        "x": "rows features",
        "y": "rows",
        "x_heldout": "heldout features",
        "weights": "features",
        "velocity": "features",
    },
    settings={"eta": 1.0, "momentum": 0.0},
    state={"weights": "weights", "velocity": "velocity"},
)
SHORT_RUNS = Property(
    name="short runs",
    claim="From any state, a run matches the reference to within rounding.",
    test=ANATOMY.agrees,
    cases=cases(),
    examples=100,
)
MODEL = Model(
    name="logistic",
    problem_type=Regression,
    references=[reference],
    properties=[SHORT_RUNS, *common_properties(ANATOMY, cases())],
    simpler=ANATOMY.simpler,
    least_steps=1,
    estimated=True,
    not_checked=["Runs of more than five steps."],
)
