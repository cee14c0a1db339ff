"""What a model gives the harness: problems to draw, a reference engine, and properties."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from hypothesis.strategies import SearchStrategy

from gateclock.engines.adapter import PRECISIONS, Engine, Precision
from gateclock.properties.findings import Account, Cause, Fault
from gateclock.properties.pre_run_proofs import PreRunProofs
from gateclock.properties.trial import Trial
from gateclock.support.trees import read_any


@dataclass(frozen=True)
class Case:
    """One input to a property.

    Args:
        problem, steps: The problem, and how many updates of it to make.
        seed: Fixes the property's own choices, such as a permutation.
    """

    problem: Any
    steps: int
    seed: int = 0


# Tries another case. It gives the Fault, False if the case holds, or None if the case shows nothing.
Retry = Callable[[Case], Fault | Literal[False] | None]


@dataclass(frozen=True)
class Inquiry:
    """A failure that a model is asked to account for."""

    case: Case
    fault: Fault
    retry: Retry
    # False if the harness has found the cause already, or has no time for one.
    wants_cause: bool
    # The problems of the calls that must come before the case.
    earlier: Sequence[Any]
    # The names that load the two sides, where they have any.
    engine_name: str | None
    reference_name: str | None


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Property:
    """One claim about an engine.

    Args:
        name, claim: Its name in reports, and what it claims, in one sentence.
        test: Makes the comparisons of one case, through the trial that it is handed.
        cases: The strategy that draws its cases.
        examples: How many cases Hypothesis draws in a check, after the planned ones.
        planned: Cases that every check visits, so that its reach does not rest on luck.
        fuzz_cases: What fuzzing draws, if that ranges wider than `cases`.
        fuzz_weight: How much of fuzzing's effort it gets.
        needs: "batch", or a feature of the model: it is not run on an engine that does not claim it.
        inapplicable_if: If set, a property that meets no case to which it applies is listed as not checked,
            for this reason.
    """

    name: str
    claim: str
    test: Callable[[Trial, Case], object]
    cases: SearchStrategy[Case]
    examples: int = 20
    planned: Callable[[np.random.Generator], Iterable[Case]] = _nothing
    fuzz_cases: SearchStrategy[Case] | None = None
    fuzz_weight: float = 1.0
    needs: str | None = None
    inapplicable_if: str = ""


@dataclass(frozen=True, kw_only=True)
class Model:
    """All that checking, fuzzing, isolation, shrinking and reporting know of a model.

    Args:
        name: The model's name in reports and case files.
        problem_type: A dataclass over any nest of numbers, text, arrays and tensors, so that a case is plain
            data.
        classes: The dataclasses, named tuples and enums that a problem may hold and its annotations do not
            name.
        properties: What must hold of an engine.
        references: Functions, or names in `engines`. An engine is compared with the first that is not itself.
        engines, checked: Built-in engines, as name: "module:function"; and those that a check with no ENGINE
            covers.
        read_result: (result, problem, steps) -> a copy, or InputError for a wrong type or shape. It runs
            beside the engine.
        referee: A slow, precise engine that settles disagreements. It raises Unsupported for work that is too
            large.
        features, standard, optional: The features that a problem uses; `standard` ones may be excluded,
            `optional` ones must be claimed.
        regimes: The regimes that a case is counted under.
        simpler: Simpler problems for the shrinker to try, boldest first. Without it, Hypothesis shrinks.
        least_steps: If every number of steps from this one up is valid, the shrinker may shorten a run that
            far.
        explain: The likely cause, given the case that failed and its shrunk form; None if the evidence shows
            none.
        narrow: In place of `simpler`: a smaller failing case, and a phrase that says when the failure shows.
        account: In place of `explain`: the cause, with a picture and a script.
        adapt: Turns what the user hands over into an engine `(problem, steps)`. It runs beside the engine.
        precisions, precision: The formats that an engine may declare; and the one that the problems
            themselves hold, if they fix it.
        estimated: Whether the bounds are estimates from noisy runs, and not derived.
        scope: Tells apart the saved cases of models that share a name.
        stored: What a case file keeps of a problem.
        proofs: What must be proved before any engine runs.
        not_checked: What no check of this model covers.
    """

    name: str
    problem_type: type
    classes: Sequence[type] = ()
    properties: Sequence[Property]
    references: Sequence[Engine | str]
    engines: Mapping[str, str] = field(default_factory=dict)
    checked: Sequence[str] = ()
    read_result: Callable[[Any, Any, int], Any] = read_any
    referee: Engine | str | None = None
    features: Callable[[Any], Iterable[str]] = _nothing
    standard: Sequence[str] = ()
    optional: Sequence[str] = ()
    regimes: Callable[[Case], Iterable[str]] = _nothing
    simpler: Callable[[Any], Iterable[Any]] | None = None
    least_steps: int | None = None
    explain: Callable[[Trial, Case, Case], Cause | str | None] | None = None
    narrow: Callable[[Retry, Case, Fault], tuple[Case, str]] | None = None
    account: Callable[[Inquiry], Account] | None = None
    adapt: Callable[[Any], Engine] | None = None
    precisions: Sequence[Precision] = PRECISIONS
    precision: Callable[[], str] | None = None
    estimated: bool = False
    scope: Callable[[], str] = str
    stored: Callable[[Any], Any] = lambda problem: problem
    proofs: PreRunProofs | None = None
    not_checked: Sequence[str] = ()
