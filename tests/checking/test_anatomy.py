"""A user's model gets the common properties, shrinking and estimated allowances from its anatomy."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import gateclock
from gateclock import Anatomy, Case, InputError, Model, Property, common_properties


@dataclass(frozen=True)
class Fit:
    """Least squares, with a running mean of each row's residual. It holds tensors in a dict."""

    x: torch.Tensor
    y: torch.Tensor
    x_heldout: torch.Tensor
    state: dict
    eta: float


def reference(problem, steps):
    w, seen = problem.state["w"], problem.state["seen"]
    sizes = [(problem.x_heldout @ w).square().mean()]
    for _ in range(steps):
        residual = problem.x @ w - problem.y
        w, seen = w - problem.eta * residual @ problem.x / len(seen), (seen + residual) / 2
        sizes.append((problem.x_heldout @ w).square().mean())
    return {"w": w, "seen": seen, "size": torch.stack(sizes)}


def train(problem, steps, dtype=np.float64):
    tensors = problem.x, problem.y, problem.x_heldout, problem.state["w"], problem.state["seen"]
    x, y, x_heldout, w, seen = (tensor.numpy().astype(dtype) for tensor in tensors)
    path = [w]
    for _ in range(steps):
        seen = 0.5 * seen + 0.5 * (x @ w) - 0.5 * y
        path.append(w := w - problem.eta / len(y) * (x.T @ x @ w - x.T @ y))
    return {"w": w, "seen": seen, "size": np.mean((np.array(path) @ x_heldout.T) ** 2, axis=1)}


def case_of(seed):
    random = np.random.default_rng(seed)
    x, y, x_heldout, w, seen = (torch.tensor(random.normal(size=s)) for s in ((6, 3), 6, (4, 3), 3, 6))
    return Case(Fit(x, y, x_heldout, {"w": w, "seen": seen}, eta=0.3), 4, seed)


CASES = st.integers(0, 2**32).map(case_of)
ANATOMY = Anatomy(
    arrays={"x": "rows d", "y": "rows", "x_heldout": "heldout d", "state.w": "d", "state.seen": "rows"},
    settings={"eta": 1.0},
    state={"state.w": "w", "state.seen": "seen"},
    outputs={"size": "steps"},
    heldout_outputs=["size"],
)


def check(engine, *names, anatomy=ANATOMY, estimated=True, references=(reference,), **options):
    runs = Property(name="runs", claim="Runs agree.", test=anatomy.agrees, cases=CASES, examples=10)
    properties = [runs, *common_properties(anatomy, CASES, examples=2)]
    model = Model(
        name="fit",
        problem_type=Fit,
        references=references,
        properties=[prop for prop in properties if prop.name in names or not names],
        simpler=anatomy.simpler,
        least_steps=1,
        estimated=estimated,
    )
    return gateclock.check(engine, model=model, **{"explain": False} | options)


def changed(**rules):
    return lambda p, steps: train(replace(p, **{name: rule(p) for name, rule in rules.items()}), steps)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_another_formula_passes_every_property(precision):
    report = check(lambda problem, steps: train(problem, steps, precision), precision=precision)
    assert (report.verdict, len(report.results)) == ("pass", 6), report
    assert "estimates" in str(report)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("runs", changed(eta=lambda p: p.eta * (1 + 1e-11))),
        ("heldout-invariance", changed(y=lambda p: p.y + 1e-9 * p.x_heldout.mean())),
        ("resuming", changed(state=lambda p: p.state | {"seen": 0 * p.y})),
        ("row-order", changed(y=lambda p: p.y * (torch.arange(6) > 0))),
        ("repeated-calls", changed(eta=lambda p, seen={}: seen.setdefault(f"{p.eta:g}", p.eta))),
    ],
)
def test_each_property_catches_its_fault(name, engine):
    assert [(failure.property, failure.kind) for failure in check(engine, name).failures] == [
        (name, "mismatch")
    ]


def test_a_failure_is_shrunk_along_every_axis():
    (failure,) = check(changed(eta=lambda p: 2 * p.eta), "runs", explain=True).failures
    assert failure.case.steps == 1
    assert failure.case.problem["x"]["shape"] == failure.case.problem["x_heldout"]["shape"] == [1, 1]


def test_only_the_properties_that_apply_are_made():
    made = common_properties(Anatomy(arrays={"x": "n d"}), CASES)
    assert [prop.name for prop in made] == ["repeated-calls", "untouched"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anatomy": replace(ANATOMY, settings={"etta": 1.0})}, "did you mean 'eta'"),
        ({"anatomy": replace(ANATOMY, arrays=ANATOMY.arrays | {"x": "rows"})}, "x has 2 axes"),
        ({"estimated": False}, "estimated=True"),
        ({"references": [train]}, "must be a torch tensor"),
    ],
)
def test_a_mistake_in_the_model_is_named(options, message):
    with pytest.raises(InputError, match=message):
        check(changed(eta=lambda p: 2 * p.eta), "row-order", "repeated-calls", **options)


def adam(problem, steps, to=lambda tensor: tensor):
    """One step at beta2 = 0. The gradient of a bias before centring is zero, but for its rounding."""
    x, m = to(problem.x), to(problem.state["w"])
    g = (x - x.mean(0)).sum(0)
    return {"w": 1e-3 * (0.9 * m + 0.1 * g) / (abs(g) + 1e-12), "m": 0.9 * m + 0.1 * g}


def test_a_divisor_that_rounding_cancels_to_zero_is_not_blamed():
    def in_float32(problem, steps, error=0.0):
        step = adam(problem, steps, lambda tensor: tensor.numpy().astype(np.float32))
        return step | {"m": step["m"] * (1 + error)}

    def larger(problem):  # so that float64's rounding too is above epsilon
        return replace(problem, x=1e6 * problem.x, state={**problem.state, "w": 1e6 * problem.state["w"]})

    def checked(error):
        engine, ours = (
            lambda p, steps, run=run: run(larger(p), steps)
            for run in (partial(in_float32, error=error), adam)
        )
        return check(engine, "runs", references=[ours], precision="float32").results[0]

    assert not checked(0.0).failure and checked(1e-2).failure.gap.quantity == "m"


def test_mostly_swamped_entries_are_no_pass():
    def swamped(problem, steps):
        # In most cases the result is the reciprocal of a difference that is all rounding.
        third = problem.y[:1] / 3
        return {"w": 1 / (third - third * (1 - 2**-52)) if problem.y[0] < 0.8 else third}

    def engine(problem, steps):
        return {"w": swamped(problem, steps)["w"] * (2 if problem.y[0] < 0.8 else 1)}

    (result,) = check(engine, "runs", references=[swamped]).results
    assert result.status == "undecided" and 0 < result.cases < result.undecided
