"""The work of fuzzing: the saved cases, the workers' shifts, and the cases that a short search lacks."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gateclock.checking.attempts import Attempt, Tally
from gateclock.checking.case_files import saved_cases
from gateclock.checking.case_search import try_drawn, try_each
from gateclock.checking.engine_under_test import Subject, Target, load_model
from gateclock.checking.failure_analysis import after, investigate
from gateclock.properties.model import Case, Property
from gateclock.report.pass_rule import Evidence
from gateclock.report.records import PropertyResult
from gateclock.support.errors import InputError

# Each shift has a fresh worker. They start short, so that an early Ctrl-C has something to show.
_FIRST_SHIFT_SECONDS, _LONGEST_SHIFT_SECONDS = 3.0, 20.0
# Hypothesis spends the second half of a round climbing from the best case of the first.
_ROUND = 60


class Turn(NamedTuple):
    """What some cases of one property showed, and which code they were run on."""

    result: PropertyResult
    evidence: Evidence
    code: dict[str, str]
    # The result's list says too that the property does not apply, which one turn cannot know.
    not_checked: set[str]


def _turn(tally: Tally, found: Attempt | None = None, effort: float = 0.4) -> Turn:
    subject = tally.subject
    failure = investigate(subject, tally.prop, found, effort=effort) if found and found.fault else None
    # A function travels to the workers itself, but a name is looked up in each worker's own files.
    source = subject.isolated and subject.description.source_sha256
    code = ({subject.target.name: source} if source else {}) | subject.modules
    return Turn(tally.result(failure), tally.evidence, code, tally.not_checked)


def saved_first(target: Target, folder: Path | None, seed: int) -> Iterator[Turn]:
    """List the properties, and try the saved cases. An engine that cannot be loaded is refused here."""
    with Subject(target) as subject:
        if not (tallies := _tallies(subject)):
            raise InputError(f"the {subject.model.name} model has no property to fuzz {target.name} with")
        tallies[0].not_checked.update(_left_out(subject))
        yield from map(_turn, tallies)
        for prop, case, before, source in saved_cases(folder, subject.model):
            if subject.claims_cover(prop) and not subject.hung:
                tally = Tally(subject, prop)
                tally.add(tried := after(subject, prop, case, before), source)
                yield _turn(tally, tried, effort=0.1)
        if not subject.calls and not subject.hung:
            # One case here, so that modules which the engine imports only when it runs are fingerprinted too.
            tally = Tally(subject, tallies[0].prop)
            yield _turn(tally, try_drawn(tally, tally.prop.cases, 1, seed))


def _tallies(subject: Subject) -> list[Tally]:
    fuzzed = (prop for prop in subject.model.properties if prop.fuzz_weight)
    return [Tally(subject, prop) for prop in fuzzed if subject.claims_cover(prop)]


def _left_out(subject: Subject) -> Iterator[str]:
    for prop in subject.model.properties:
        if not subject.claims_cover(prop):
            yield f"{prop.name} (not claimed)"
        elif not prop.fuzz_weight:
            yield f"{prop.name} (only `check` runs it)"


def topped_up(target: Target, shown: Mapping[str, Evidence], seed: int) -> Iterator[Turn]:
    """A turn for each property of which the time showed too little for a pass."""
    random, properties = np.random.default_rng(seed), load_model(target.model).properties
    lacking = [prop for prop in properties if prop.name in shown and _too_little(prop, shown[prop.name])]
    if not lacking:
        return
    with Subject(target) as subject:
        for prop in lacking:
            if not subject.hung:
                tally = Tally(subject, prop)
                yield _turn(tally, _until_enough(tally, shown[prop.name], random))


def _too_little(prop: Property, evidence: Evidence) -> bool:
    """Workers that are slow to start may leave no time at all, and a case or two is no search."""
    # Only its planned cases can show that a property does not apply.
    if evidence.shortfalls() or evidence.cases < max(prop.examples, 1):
        return True
    # A property that draws nothing in a check is held to the number of its planned cases.
    return not prop.examples and any(islice(prop.planned(np.random.default_rng(0)), evidence.cases, None))


def _until_enough(tally: Tally, earlier: Evidence, random: np.random.Generator) -> Attempt | None:
    def lacking(*_: object) -> bool:
        both = Evidence()
        both.merge(earlier)
        both.merge(tally.evidence)
        return not tally.prop.examples or _too_little(tally.prop, both)

    found = try_each(tally, takewhile(lacking, tally.prop.planned(random)))
    if found or not lacking():
        return found
    return try_drawn(tally, tally.prop.cases, tally.prop.examples, int(random.integers(2**63)))


def shift(target: Target, seed: int, deadline: float, number: int) -> list[Turn]:
    """One worker's turn. It ends at its first failure, so that the failure is saved at once."""
    if time.time() >= deadline:
        return []
    random = np.random.default_rng([seed, number])
    with Subject(target) as subject:
        length = min(_FIRST_SHIFT_SECONDS * (1 + number), _LONGEST_SHIFT_SECONDS)
        until = time.monotonic() + min(length, max(deadline - time.time(), 0.5))
        tallies = _tallies(subject)
        weights = np.array([tally.prop.fuzz_weight for tally in tallies])
        spent = np.zeros(len(tallies))
        # Time is shared by weight. The heaviest starts the first shift; later ones start anywhere.
        turn = int(random.choice(len(tallies), p=weights / weights.sum()) if number else weights.argmax())
        while (now := time.monotonic()) < until:
            tally = tallies[turn]
            share = now + max(length * weights[turn] / weights.sum(), 0.05)
            cases = tally.prop.cases if tally.prop.fuzz_cases is None else tally.prop.fuzz_cases
            end, drawn_seed = min(until, share), int(random.integers(2**63))
            # Planned cases cover the ground quickly, so they come first; Hypothesis then steers.
            planned = _before((now + end) / 2, tally.prop.planned(random)) if not spent[turn] else ()
            if found := try_each(tally, planned) or try_drawn(
                tally, cases, _ROUND, drawn_seed, until=end, steer=True
            ):
                return [_turn(other, found if other is tally else None) for other in tallies]
            spent[turn] += time.monotonic() - now
            turn = int(np.argmin((spent + 0.01) / weights))
        return list(map(_turn, tallies))


def _before(end: float, cases: Iterable[Case]) -> Iterator[Case]:
    return takewhile(lambda _: time.monotonic() < end, cases)
