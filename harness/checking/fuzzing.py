"""`fuzz`: search on for a failure, on all cores or a cluster, until the time is spent."""

import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from pickle import PicklingError
from typing import Any

import numpy as np

from gateclock.checking.attempts import Attempt, Tally
from gateclock.checking.case_files import FOLDER, out_folder, saved_cases, with_saved_case
from gateclock.checking.investigating import after, investigate
from gateclock.checking.searching import try_drawn, try_each
from gateclock.checking.subject import DEFAULT_TIMEOUT, Subject, Target
from gateclock.engines.adapter import Engine, Precision
from gateclock.files import output_path
from gateclock.models.arrays import finite_number, whole_number
from gateclock.models.errors import InputError
from gateclock.pool import completed
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Case, Model
from gateclock.report.records import Failure, PropertyResult, Verdict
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
    tried: Counter[str] = field(default_factory=Counter)
    declined: Counter[str] = field(default_factory=Counter)
    closest: dict[str, float] = field(default_factory=dict)
    # One failure for each cause, and how often that cause was met.
    found: dict[str, Failure] = field(default_factory=dict)
    times_found: Counter[str] = field(default_factory=Counter)

    @property
    def failures(self) -> list[Failure]:
        return list(self.found.values())

    @property
    def cases(self) -> list[str]:
        return [failure.case_file for failure in self.failures if failure.case_file]

    @property
    def verdict(self) -> Verdict:
        if any(failure.blames_engine for failure in self.failures):
            return "fail"
        met_each = self.tried and all(self.tried.values())
        return "pass" if met_each and not self.interrupted and not self.found else "inconclusive"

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
            failure.model_dump(mode="json", exclude={"case"}) | {"times_found": self.times_found[key]}
            for key, failure in self.found.items()
        ]
        plain = {
            name: getattr(self, name)
            for name in ("engine", "seed", "seconds", "interrupted", "tried", "declined")
        }
        return {
            "kind": "gateclock.fuzz",
            "version": 1,
            "verdict": self.verdict,
            "cases": self.cases,
            "failures": failures,
            **plain,
        }


def fuzz(
    engine: Engine | str,
    *,
    seconds: float = 60.0,
    model: Model | str = DEFAULT_MODEL,
    precision: Precision | None = None,
    seed: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    out: Path | str | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Fuzzed:
    """Search for `seconds`, from a new seed unless one is given. Each cause of failure is saved in `out`."""
    seconds = finite_number("the time to fuzz for", seconds, above=0)
    seed = (
        int(np.random.default_rng().integers(2**32))
        if seed is None
        else whole_number("the seed", seed, least=0)
    )
    target, folder = Target(engine, model, precision, timeout), out_folder(out, engine)
    output_path(folder, FOLDER)
    fuzzed, started = Fuzzed(target.name, seed), time.time()

    def record(result: PropertyResult) -> None:
        fuzzed.tried[result.name] += result.cases
        fuzzed.declined.update(result.declined)
        fuzzed.closest[result.name] = max(
            result.worst.ratio if result.worst else 0.0, fuzzed.closest.get(result.name, 0.0)
        )
        if failure := result.failure:
            key = _cause(failure)
            if key not in fuzzed.found:
                fuzzed.found[key] = with_saved_case(failure, target, folder)
            fuzzed.times_found[key] += 1

    def shifts() -> Iterator[int]:
        for number in count():
            if time.time() >= deadline:
                return
            yield number

    fuzzed.interrupted = True
    with suppress(KeyboardInterrupt), _clock(seconds, progress):
        for result in _saved_first(target, folder):
            record(result)
        deadline = time.time() + seconds
        finished = completed(partial(_shift, target, seed, deadline), shifts(), scheduler=scheduler)
        try:
            with closing(finished):
                for result in (result for _, results in finished for result in results):
                    record(result)
        except PicklingError:
            raise InputError(
                f"{target.name} cannot be sent to other processes; name it instead, as in file.py:function"
            ) from None
        unmet = [name for name, cases in fuzzed.tried.items() if not cases]
        if unmet and not fuzzed.found:
            for result in _one_case_each(target, unmet, seed):
                record(result)
        fuzzed.interrupted = False
    fuzzed.seconds = time.time() - started
    return fuzzed


def _cause(failure: Failure) -> str:
    """What failures with one cause share: an exception's type and line, or the diagnosis less its figures."""
    if failure.kind == "exception":
        return re.sub(r":.*?( \([^()]*, line \d+\))?$", r"\1", failure.message)
    return re.sub(r"( \(|;).*|([-+] ?)?\d[\d.e+-]*", "", failure.cause or failure.kind)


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


def _saved_first(target: Target, folder: Path | None) -> Iterator[PropertyResult]:
    """List the properties, and try the saved cases. An engine that cannot be loaded is refused here."""
    with Subject(target) as subject:
        yield from (tally.result(None) for tally in _tallies(subject))
        for prop, case, before in saved_cases(folder, subject.model):
            if subject.claims_cover(prop) and not subject.hung:
                tally = Tally(subject, prop)
                tally.add(tried := after(subject, prop, case, before))
                yield tally.result(investigate(subject, prop, tried, effort=0.1) if tried.fault else None)


def _tallies(subject: Subject) -> list[Tally]:
    fuzzed = (prop for prop in subject.model.properties if prop.fuzz_weight)
    return [Tally(subject, prop) for prop in fuzzed if subject.claims_cover(prop)]


def _one_case_each(target: Target, names: Collection[str], seed: int) -> Iterator[PropertyResult]:
    """A turn for the properties that the time did not reach, since a pass must have met each."""
    random = np.random.default_rng(seed)
    with Subject(target) as subject:
        for tally in _tallies(subject):
            if tally.prop.name in names and not subject.hung:
                found = _first_decided(tally, random)
                yield tally.result(investigate(subject, tally.prop, found, effort=0.4) if found else None)


def _first_decided(tally: Tally, random: np.random.Generator) -> Attempt | None:
    found = try_each(tally, takewhile(lambda _: not tally.cases, tally.prop.planned(random)))
    if found or tally.cases:
        return found
    return try_drawn(tally, tally.prop.cases, tally.prop.examples, int(random.integers(2**63)))


def _shift(target: Target, seed: int, deadline: float, number: int) -> list[PropertyResult]:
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
                failure = investigate(subject, tally.prop, found, effort=0.4)
                return [other.result(failure if other is tally else None) for other in tallies]
            spent[turn] += time.monotonic() - now
            turn = int(np.argmin((spent + 0.01) / weights))
        return [tally.result(None) for tally in tallies]


def _before(end: float, cases: Iterable[Case]) -> Iterator[Case]:
    return takewhile(lambda _: time.monotonic() < end, cases)
