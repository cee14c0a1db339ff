"""The `Model` of a pair, through which the harness checks, fuzzes, replays and reports it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from hypothesis import strategies as st

from gateclock.properties.model import Case, Model, Property
from gateclock.properties.pair import leaks, long_runs, strategies
from gateclock.properties.pair.baseline import Rejected
from gateclock.properties.pair.calls import CandidateAsEngine, read_observed
from gateclock.properties.pair.case_plan import CasePlan
from gateclock.properties.pair.changes import ORDERS, Change
from gateclock.properties.pair.comparer import CallComparer
from gateclock.properties.pair.example import Recipe
from gateclock.properties.pair.failure_details import account_of
from gateclock.properties.pair.float_formats import name_of_unit
from gateclock.properties.pair.nests import named
from gateclock.properties.pair.reference_setup import ReferenceSetup, Variant
from gateclock.properties.pair.sensitivity import agrees_on_example
from gateclock.properties.pair.triggers import narrowed
from gateclock.properties.trial import Trial

Test = Callable[[CallComparer, Trial, Case], None]
Recipes = Callable[[np.random.Generator], Iterable[Recipe]]


def pair_model(pair: ReferenceSetup) -> Model:
    """The model that holds a candidate to the reference of `pair`. Nothing is run until a check starts."""
    comparer, plan = CallComparer(pair), CasePlan(pair)

    def prop(
        name: str,
        claim: str,
        test: Test,
        recipes: Recipes,
        share: float,
        fuzzed: Callable[[], st.SearchStrategy[Recipe]] | None = None,
        unless: str = "",
        steps: Callable[[], int] = lambda: 1,
    ) -> Property:
        """`share` is its part of a check's cases, and of fuzzing's time."""

        def case(recipe: Recipe) -> Case:
            return Case(pair.variant(recipe), steps())

        def planned(random: np.random.Generator) -> Iterator[Case]:
            return map(case, islice(recipes(random), plan.count(share)))

        return Property(
            name=name,
            claim=claim,
            test=partial(_dropping, comparer, test),
            cases=st.deferred(lambda: fuzzed() if fuzzed else st.just(Recipe())).map(case),
            examples=0,
            planned=planned,
            fuzz_weight=share if fuzzed else 0.0,
            inapplicable_if=unless,
        )

    def on_example(comparer: CallComparer, trial: Trial, case: Case) -> None:
        agrees_on_example(comparer, trial, case)
        trial.not_checked.update(plan.left_out())

    properties = [
        prop(
            "example",
            "On the example, the results, the changed inputs and the gradients agree.",
            on_example,
            lambda _: [Recipe()],
            0.01,
        ),
        prop(
            "repeated-calls",
            "A call uses its own values, whatever other calls came before it or before its backward pass.",
            CallComparer.agrees,
            plan.repeats,
            0.04,
            lambda: strategies.recipes(plan, [*map(Change, ORDERS)], most=1),
        ),
        prop(
            "sizes",
            "They agree at sizes from 1 up, on both sides of vector widths and tiles.",
            CallComparer.agrees,
            plan.sizes,
            0.25,
            lambda: strategies.recipes(plan, []),
            "`inputs` has no sizes that the reference lets vary",
        ),
        prop(
            "values",
            "They agree on scaled, shifted, zeroed and tied values, and on other labels, masks and settings.",
            CallComparer.agrees,
            plan.values,
            0.5,
            lambda: strategies.recipes(plan, plan.value_changes),
            "no argument has values that may be varied",
        ),
        prop(
            "strides",
            "They agree when an input or the upstream gradient is transposed, sliced or broadcast.",
            CallComparer.agrees,
            plan.strides,
            0.1,
            lambda: strategies.recipes(plan, plan.layout_changes),
            "the reference takes no other layout of its arguments",
        ),
        prop(
            "held-out",
            "What the reference ignores of an input, the candidate ignores too.",
            leaks.leaks_nothing,
            plan.wrecks,
            0.08,
            lambda: strategies.wrecks(plan),
            "every part of an input that was tried reaches every result",
        ),
        prop(
            "divergence",
            "An input of NaNs that ruins a result of the reference is not hidden.",
            leaks.shows_divergence,
            plan.nans,
            0.02,
            unless="no input of NaNs is sure to reach a result",
        ),
        prop(
            "long-run",
            "Fed its own state, step after step, the candidate still agrees at each step.",
            long_runs.runs_on,
            lambda _: [Recipe()] * bool(long_runs.carried(pair)),
            0.03,
            lambda: strategies.recipes(
                plan, [c for c in plan.value_changes if c.kind in ("setting", "count")]
            ),
            "no result has the form of the first argument, so there is no state to run on",
            lambda: plan.steps,
        ),
    ]
    return Model(
        name="pair",
        problem_type=Variant,
        properties=properties,
        references=[pair.reference],
        adapt=CandidateAsEngine,
        read_result=read_observed,
        precision=lambda: name_of_unit(pair.profile.precision),
        scope=partial(_scope, pair),
        stored=pair.stored,
        narrow=partial(narrowed, comparer),
        account=partial(account_of, comparer),
        estimated=True,
    )


def _dropping(comparer: CallComparer, test: Test, trial: Trial, case: Case) -> None:
    try:
        test(comparer, trial, case)
    except Rejected:
        trial.dropped = True
    finally:
        comparer.pair.held.restore()


def _scope(pair: ReferenceSetup) -> str:
    """Pairs may share a folder of cases, and one's cases may lie outside the domain of another."""
    forms = [
        (name, getattr(leaf, "ndim", None), str(getattr(leaf, "dtype", type(leaf).__name__)))
        for name, leaf in named(pair.example.arguments).items()
    ]
    place = getattr(pair.reference, "__module__", "").rpartition(".")[2].rstrip("_")
    name = getattr(pair.reference, "__qualname__", type(pair.reference).__name__)
    return hashlib.sha256(repr((place, name, forms)).encode()).hexdigest()[:12]
