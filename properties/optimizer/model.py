"""The `Model` of an optimizer, through which the harness checks, fuzzes, replays and reports it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial, update_wrapper
from typing import Any

import numpy as np
import torch
from hypothesis import strategies as st

from gateclock.properties.model import Case, Model, Property
from gateclock.properties.optimizer.cases import Cases
from gateclock.properties.optimizer.comparer import RunComparer
from gateclock.properties.optimizer.failure_details import account_of
from gateclock.properties.optimizer.run_driver import Maker, OptimizerRun
from gateclock.properties.optimizer.settings import is_for_both, parts_of
from gateclock.properties.optimizer.side_runs import OptimizerAsEngine
from gateclock.properties.optimizer.triggers import narrowed
from gateclock.properties.trial import Trial
from gateclock.support.errors import InputError

Planned = Callable[[np.random.Generator], Iterator[Case]]
_DTYPES = ("float64", "float32", "float16", "bfloat16")
_BEYOND = "a side has no way to express it, or refuses it"


def optimizer_model(reference: Maker, fixed: Mapping[str, Any], precision: str) -> Model:
    """The model that holds a candidate to the optimizers that `reference` makes.

    Args:
        reference: A function `(params, **settings)` that gives a torch optimizer.
        fixed: The settings that the user has fixed.
        precision: The name of the weights' dtype.

    Returns:
        The model. A reference that is not such a function is refused with an InputError.
    """
    if precision not in _DTYPES:
        raise InputError(f"an optimizer's weights are {', '.join(_DTYPES)}; not {precision}")
    comparer = RunComparer(reference, fixed, getattr(torch, precision))
    comparer.require_optimizer()
    cases = Cases(comparer)

    def prop(
        name: str,
        claim: str,
        planned: Planned,
        test: Callable[[Trial, Case], None] = comparer.agrees,
        unless: str = _BEYOND,
        fuzz_weight: float = 1.0,
    ) -> Property:
        return Property(
            name=name,
            claim=claim,
            test=test,
            cases=st.integers(0, 2**32 - 1).map(partial(_one_of, planned)),
            examples=0,
            planned=planned,
            fuzz_weight=fuzz_weight,
            inapplicable_if=unless,
        )

    properties = [
        prop(
            "steps",
            "The first steps agree, at the defaults and with each shared setting varied.",
            cases.steps,
            comparer.agrees_and_measures,
            unless="",
            fuzz_weight=3.0,
        ),
        prop(
            "gradients",
            "They agree on gradients that are tiny, huge, zero, falling, rising or changing sign.",
            cases.gradients,
            unless="",
            fuzz_weight=3.0,
        ),
        prop("missing-gradients", "They agree when a weight has no gradient on some steps.", cases.missing),
        prop("sizes", "They agree on many weights, and on sizes around vector widths.", cases.sizes),
        prop("mixed-dtypes", "They agree when one optimizer holds weights of two dtypes.", cases.dtypes),
        prop(
            "strides",
            "They agree when a weight, its gradient and its state lie differently in memory.",
            cases.strides,
        ),
        prop("groups", "Each parameter group follows its own settings.", cases.groups),
        prop("scheduler", "They agree when a scheduler changes the learning rate.", cases.schedules),
        prop("resume", "They agree after a new optimizer has loaded the saved state.", cases.resumes),
        prop(
            "independence",
            "One weight's gradient does not move another weight, unless it does in the reference.",
            cases.independence,
            comparer.is_independent,
            "in the reference, each weight depends on the others' gradients",
            0.3,
        ),
        prop("long-run", "They still agree after more than 1,000 steps.", cases.long_runs, unless=""),
    ]
    # With a setting of its own, the very object that is the reference is another optimizer.
    differs = not all(is_for_both(name, value) for name, value in parts_of(fixed).items())
    return Model(
        name="optimizer",
        problem_type=OptimizerRun,
        properties=properties,
        references=[
            update_wrapper(partial(_made_by, reference), reference, updated=()) if differs else reference
        ],
        adapt=partial(OptimizerAsEngine, fixed=list(fixed), reference=comparer.signature),
        read_result=lambda result, *_: result,
        precision=lambda: precision,
        scope=partial(_scope, reference, precision),
        narrow=narrowed,
        account=partial(account_of, comparer),
        estimated=True,
        not_checked=["state that never reaches the weights; closures; sparse and complex gradients"],
    )


def _made_by(reference: Maker, *params: Any, **settings: Any) -> Any:
    return reference(*params, **settings)


def _one_of(planned: Planned, seed: int) -> Case:
    """Fuzzing takes one of the planned kinds of case, with other settings and other numbers."""
    random = np.random.default_rng(seed)
    cases = list(planned(random))
    return cases[random.integers(len(cases))]


def _scope(reference: Maker, precision: str) -> str:
    """Checks may share a folder of cases, and one reference's settings mean nothing to another."""
    named = reference.func if isinstance(reference, partial) else reference
    name = getattr(named, "__qualname__", type(named).__name__)
    return hashlib.sha256(repr((name, precision)).encode()).hexdigest()[:12]
