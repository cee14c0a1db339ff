"""What a model gives the harness: problems to draw, a reference engine, and properties."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from gateclock.engines.adapter import Engine
from gateclock.models.trees import read_any

if TYPE_CHECKING:
    from gateclock.properties.findings import Cause
    from gateclock.properties.gating import Gate
    from gateclock.properties.trial import Trial


@dataclass(frozen=True)
class Case:
    """One input to a property. `seed` fixes the property's own choices, such as a permutation."""

    problem: Any
    steps: int
    seed: int = 0


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Property:
    """One claim about an engine. `test` makes its comparisons through the trial that it is handed."""

    name: str
    claim: str
    test: Callable[["Trial", Case], None]
    cases: SearchStrategy[Case]
    # How many cases Hypothesis draws in a check, after the planned ones.
    examples: int = 20
    # Cases that every check visits, so that its reach does not rest on luck.
    planned: Callable[[np.random.Generator], Iterable[Case]] = _nothing
    # What fuzzing draws, if that ranges wider than `cases`.
    fuzz_cases: SearchStrategy[Case] | None = None
    # How much of fuzzing's effort it gets.
    fuzz_weight: float = 1.0
    # "batch", or an optional feature of the model: it is not run on an engine that does not claim it.
    needs: str | None = None


@dataclass(frozen=True, kw_only=True)
class Model:
    """All that checking, fuzzing, isolation, shrinking and reporting know of a model."""

    name: str
    # A dataclass over any nest of numbers, text, arrays and tensors, so that a case is plain data.
    problem_type: type
    # The dataclasses, named tuples and enums that a problem may hold and its annotations do not name.
    classes: Sequence[type] = ()
    properties: Sequence[Property]
    # Functions, or names in `engines`. An engine is compared with the first that is not itself.
    references: Sequence[Engine | str]
    # Built-in engines, as name: "module:function"; and those that a check with no ENGINE covers.
    engines: Mapping[str, str] = field(default_factory=dict)
    checked: Sequence[str] = ()
    # (result, problem, steps) -> a copy, or InputError for a wrong type or shape. It runs beside the engine.
    read_result: Callable[[Any, Any, int], Any] = read_any
    # A slow, precise engine that settles disagreements. It raises Unsupported for work that is too large.
    referee: Engine | str | None = None
    # The features that a problem uses; `standard` ones may be excluded, `optional` ones must be claimed.
    features: Callable[[Any], Iterable[str]] = _nothing
    standard: Sequence[str] = ()
    optional: Sequence[str] = ()
    # The regimes that a case is counted under.
    regimes: Callable[[Case], Iterable[str]] = _nothing
    # Simpler problems for the shrinker to try, boldest first. Without it, Hypothesis shrinks.
    simpler: Callable[[Any], Iterable[Any]] | None = None
    # If every number of steps from this one up is valid, the shrinker may shorten a run that far.
    least_steps: int | None = None
    # The likely cause, given the case that failed and its shrunk form; None if the evidence shows none.
    explain: Callable[["Trial", Case, Case], "Cause | str | None"] | None = None
    # What must be proved before any engine runs.
    gate: "Gate | None" = None
    # What no check of this model covers.
    not_checked: Sequence[str] = ()
