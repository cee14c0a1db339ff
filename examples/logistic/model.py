"""A model of one's own: logistic regression, trained by gradient descent with momentum.

gateclock check examples/logistic/trainers.py:train --model examples/logistic/model.py:MODEL
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from gateclock import Case, Model, Property, Trial

Result = dict[str, np.ndarray]


@dataclass(frozen=True)
class Regression:
    """Rows `x` (n, d), labels `y` of 0 or 1, and the state to start from."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    velocity: np.ndarray
    eta: float
    momentum: float


def reference(problem: Regression, steps: int) -> Result:
    x, w, v = problem.x, problem.weights, problem.velocity
    for _ in range(steps):
        probability = np.exp(-np.logaddexp(0, -x @ w))
        v = problem.momentum * v + x.T @ (probability - problem.y) / len(x)
        w = w - problem.eta * v
    return {"weights": w, "velocity": v}


def rounding_error(problem: Regression, steps: int, u: float) -> Result:
    """How far rounding can move each entry, to first order in the unit roundoff u.

    A sum of k products errs by at most k u times the sum of their sizes, in any order. Each input costs
    one more u, since an engine may round it to its own precision.
    """
    x, (n, d) = abs(problem.x), problem.x.shape
    error_w, error_v = u * abs(problem.weights), u * abs(problem.velocity)
    for t in range(steps):
        w, v = map(abs, reference(problem, t).values())
        error_logit = x @ (error_w + (d + 1) * u * w)
        # The sigmoid's slope is at most 1/4. Its exp, sum and quotient, and less y, add at most 8 u.
        error_residual = error_logit / 4 + 8 * u
        # A residual is at most 1 in size. The mean has n products, a rounded x and a division.
        error_gradient = x.T @ (error_residual + (n + 2) * u) / n
        # Each update has a rounded constant, a product and a sum.
        size_v = problem.momentum * v + x.mean(axis=0)
        error_v = problem.momentum * error_v + error_gradient + 3 * u * size_v
        error_w = error_w + problem.eta * error_v + 3 * u * (w + problem.eta * size_v)
    return {"weights": error_w, "velocity": error_v}


def agrees(trial: Trial, case: Case) -> None:
    got, expected = trial.run(case.problem, case.steps), trial.reference(case.problem, case.steps)
    for name, error in rounding_error(case.problem, case.steps, trial.rounding.unit).items():
        # Twice, because the reference rounds too.
        trial.compare(name, got[name], expected[name], 2 * error, step=case.steps)


@st.composite
def cases(draw: st.DrawFn) -> Case:
    n, d = draw(st.integers(1, 70)), draw(st.integers(1, 20))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    problem = Regression(
        x=random.normal(size=(n, d)),
        y=random.integers(0, 2, n).astype(float),
        weights=random.normal(size=d) * draw(st.sampled_from([1, 0, 30, 1000])),
        velocity=random.normal(size=d) * draw(st.sampled_from([1, 0])),
        eta=draw(st.floats(0.01, 1)),
        momentum=draw(st.floats(0.1, 0.99) | st.just(0.0)),
    )
    return Case(problem, steps=draw(st.integers(1, 5)))


MODEL = Model(
    name="logistic",
    problem_type=Regression,
    references=[reference],
    properties=[
        Property(
            name="short runs",
            claim="From any state, weights and velocity match the reference to within rounding.",
            test=agrees,
            cases=cases(),
            examples=100,
        )
    ],
    not_checked=["Runs of more than five steps."],
)
