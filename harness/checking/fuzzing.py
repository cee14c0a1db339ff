"""`fuzz`: search on for a failure, on all cores or a cluster, until the time is spent."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from pickle import PicklingError
from typing import Any, NamedTuple

import numpy as np

from gateclock.checking.attempts import Attempt, Tally
from gateclock.checking.case_files import out_folder, saved_cases, with_saved_case
from gateclock.checking.investigating import after, investigate
from gateclock.checking.pairings import Function, Inputs, Settings, Strategies, model_or_pairing
from gateclock.checking.searching import try_drawn, try_each
from gateclock.checking.subject import Subject, Target, load_model
from gateclock.engines.adapter import Precision
from gateclock.files import output_path
from gateclock.loading import changed_modules, hashes_on_disk
from gateclock.models.arrays import finite_number, whole_number
from gateclock.models.errors import InputError
from gateclock.pool import completed
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Case, Model, Property
from gateclock.report.folders import CASES, withdraw_sharing
from gateclock.report.records import Failure, PropertyResult, Status, Verdict
from gateclock.report.rule import Evidence, status_of, verdict_of
from gateclock.report.text import failure_text
from gateclock.terminal import Judged, table
from gateclock.terminal import progress as progress_bar

# Each shift has a fresh worker. They start short, so that an early Ctrl-C has something to show.
_FIRST_SHIFT_SECONDS, _LONGEST_SHIFT_SECONDS = 3.0, 20.0
# Hypothesis spends the second half of a round climbing from the best case of the first.
_ROUND = 60
_TICK_SECONDS = 0.25


@dataclass
class Fuzzed(Judged):
    engine: str
    seed: int
    seconds: float = 0.0
    interrupted: bool = False
    evidence: dict[str, Evidence] = field(default_factory=lambda: defaultdict(Evidence))
    declined: Counter[str] = field(default_factory=Counter)
    closest: dict[str, float] = field(default_factory=dict)
    # What the search left out, beside the properties that met no case and the declined cases.
    not_checked: set[str] = field(default_factory=set)
    # One failure for each cause, and how often that cause was met.
    found: dict[tuple[str, str], Failure] = field(default_factory=dict)
    times_found: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def tried(self) -> Counter[str]:
        return Counter({name: evidence.cases for name, evidence in self.evidence.items()})

    @property
    def shortfalls(self) -> dict[str, list[str]]:
        """Why too little was compared for a pass, by property."""
        return {name: found for name, evidence in self.evidence.items() if (found := evidence.shortfalls())}

    @property
    def failures(self) -> list[Failure]:
        return list(self.found.values())

    @property
    def cases(self) -> list[str]:
        return [failure.case_file for failure in self.failures if failure.case_file]

    @property
    def verdict(self) -> Verdict:
        statuses: list[Status] = [status_of(evidence, None) for evidence in self.evidence.values()]
        statuses += [status_of(self.evidence[failure.property], failure) for failure in self.failures]
        return verdict_of(statuses, complete=not self.interrupted)

    def __str__(self) -> str:
        parts = [
            f"{failure_text(failure)}\n  times found: {self.times_found[key]}"
            for key, failure in self.found.items()
        ]
        rows = [
            (name, cases, f"{self.closest[name]:.2g}" if cases else None)
            for name, cases in self.tried.items()
        ]
        parts += [table(["property", "cases", "largest gap / allowed"], rows)] if rows else []
        if unmet := [name for name, cases in self.tried.items() if not cases]:
            parts.append(f"Not checked: {', '.join(unmet)}")
        if self.not_checked:
            parts.append("\n  - ".join(["Not checked:", *sorted(self.not_checked)]))
        parts += [
            f"Not decided: {name}: {'; '.join(reasons)}"
            for name, reasons in self.shortfalls.items()
            if self.tried[name] and not self.found
        ]
        parts += [
            f"Not checked: {cases} cases declined ({reason})"
            for reason, cases in self.declined.most_common(8)
        ]
        ending = ", then interrupted" if self.interrupted else ""
        declined = f" ({self.declined.total():,} more declined)" if self.declined else ""
        tried = f"{self.tried.total():,} cases{declined}"
        totals = f"{tried} in {self.seconds:.0f} s{ending}; causes: {len(self.found)}"
        return "\n\n".join([*parts, f"{self.verdict.upper()}: {self.engine}, {totals}"])

    def to_json(self) -> dict[str, Any]:
        failures = [
            failure.model_dump(mode="json", exclude={"case", "script"})
            | {"times_found": self.times_found[key]}
            for key, failure in self.found.items()
        ]
        plain = {
            name: getattr(self, name)
            for name in ("engine", "seed", "seconds", "interrupted", "tried", "declined", "shortfalls")
        }
        return {
            "kind": "gateclock.fuzz",
            "version": 1,
            "verdict": self.verdict,
            "cases": self.cases,
            "failures": failures,
            "not_checked": sorted(self.not_checked),
            **plain,
        }


class _Turn(NamedTuple):
    """What some cases of one property showed, and which code they were run on."""

    result: PropertyResult
    evidence: Evidence
    code: dict[str, str]


def fuzz(
    engine: Function | str,
    *,
    seconds: float = 60.0,
    reference: Function | str | None = None,
    inputs: Inputs | None = None,
    pin: Iterable[str] = (),
    vary: Strategies | None = None,
    settings: Settings | None = None,
    model: Model | str | None = None,
    precision: Precision | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    out: Path | str | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Fuzzed:
    """Search for failures of an engine on all cores or a cluster.

    Args:
        engine, reference, inputs, pin, vary, settings, model, precision, timeout, progress: As for `check`.
        seconds: How long to search.
        seed: Fixes the streams of cases. By default it is new each time.
        out: The folder where one case of each cause is saved. A failure withdraws a passing report there.
        scheduler: The address of a Dask scheduler, whose workers must hold the same code as this machine.

    Returns:
        The verdict, the failures and the counts of cases. It is true only if the verdict is a pass.
    """
    seconds = finite_number("the time to fuzz for", seconds, above=0)
    seed = (
        int(np.random.default_rng().integers(2**32))
        if seed is None
        else whole_number("the seed", seed, least=0)
    )
    target, folder = (
        Target(
            engine,
            model_or_pairing(model, reference, inputs, pin, vary, settings, precision) or DEFAULT_MODEL,
            precision,
            timeout,
        ),
        out_folder(out, engine),
    )
    output_path(folder, CASES)
    fuzzed, started = Fuzzed(target.name, seed), time.time()

    code: dict[str, str] = {}

    def record(turn: _Turn) -> None:
        if changed := changed_modules(code, turn.code):
            raise InputError(
                f"a worker ran another version of {changed[0]} than this search began with; "
                "give every worker the same files, and do not edit them while fuzzing"
            )
        code.update(turn.code)
        result = turn.result
        fuzzed.evidence[result.name].merge(turn.evidence)
        fuzzed.declined.update(result.declined)
        fuzzed.not_checked.update(result.not_checked)
        fuzzed.closest[result.name] = max(
            result.worst.ratio if result.worst else 0.0, fuzzed.closest.get(result.name, 0.0)
        )
        if failure := result.failure:
            if (key := failure.finding) not in fuzzed.found:
                fuzzed.found[key] = saved = with_saved_case(failure, target, folder)
                if folder:
                    withdraw_sharing(folder, f"fuzzing {target.name} has since found {saved.case_file}")
            fuzzed.times_found[key] += 1

    def shifts() -> Iterator[int]:
        for number in count():
            if time.time() >= deadline:
                return
            yield number

    fuzzed.interrupted = True
    with suppress(KeyboardInterrupt), _clock(seconds, progress):
        for turn in _saved_first(target, folder, seed):
            record(turn)
        deadline = time.time() + seconds
        finished = completed(partial(_shift, target, seed, deadline), shifts(), scheduler=scheduler)
        try:
            with closing(finished):
                for turn in (turn for _, turns in finished for turn in turns):
                    if scheduler:  # a module that only some cases import may not have been loaded here
                        code.update(hashes_on_disk(turn.code.keys() - code.keys(), target.name))
                    record(turn)
        except PicklingError:
            raise InputError(
                f"{target.name} cannot be sent to other processes; name it instead, as in file.py:function"
            ) from None
        if not fuzzed.found:
            for turn in _topped_up(target, fuzzed.evidence, seed):
                record(turn)
        fuzzed.interrupted = False
    fuzzed.seconds = time.time() - started
    return fuzzed


@contextmanager
def _clock(seconds: float, shown: bool) -> Iterator[None]:
    """A bar that moves with the time, since shifts end too seldom to move it."""
    done = threading.Event()
    with progress_bar("fuzzing", seconds, shown=shown) as advance:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                advance(_TICK_SECONDS)

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _turn(tally: Tally, found: Attempt | None = None, effort: float = 0.4) -> _Turn:
    subject = tally.subject
    failure = investigate(subject, tally.prop, found, effort=effort) if found and found.fault else None
    # A function travels to the workers itself, but a name is looked up in each worker's own files.
    source = subject.isolated and subject.description.source_sha256
    return _Turn(
        tally.result(failure),
        tally.evidence,
        ({subject.target.name: source} if source else {}) | subject.modules,
    )


def _saved_first(target: Target, folder: Path | None, seed: int) -> Iterator[_Turn]:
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


def _topped_up(target: Target, shown: Mapping[str, Evidence], seed: int) -> Iterator[_Turn]:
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
    return bool(evidence.shortfalls()) or evidence.cases < max(prop.examples, 1)


def _until_enough(tally: Tally, earlier: Evidence, random: np.random.Generator) -> Attempt | None:
    def lacking(*_: object) -> bool:
        both = Evidence()
        both.merge(earlier)
        both.merge(tally.evidence)
        return _too_little(tally.prop, both)

    found = try_each(tally, takewhile(lacking, tally.prop.planned(random)))
    if found or not lacking():
        return found
    return try_drawn(tally, tally.prop.cases, tally.prop.examples, int(random.integers(2**63)))


def _shift(target: Target, seed: int, deadline: float, number: int) -> list[_Turn]:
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
