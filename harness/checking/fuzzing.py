"""`fuzz`: search on for a failure, on all cores or a cluster, until the time is spent."""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from pickle import PicklingError

from gateclock.checking.case_files import out_folder, with_saved_case
from gateclock.checking.engine_under_test import Target
from gateclock.checking.fuzz_result import Fuzzed
from gateclock.checking.fuzz_turns import Turn, saved_first, shift, topped_up
from gateclock.checking.pair_options import Function, Inputs, Settings, Strategies, model_or_pair
from gateclock.engines.adapter import Precision
from gateclock.properties import DEFAULT_MODEL
from gateclock.properties.model import Model
from gateclock.report.folders import CASES, withdraw_sharing
from gateclock.support.arrays import finite_number, whole_number
from gateclock.support.errors import InputError
from gateclock.support.files import output_path
from gateclock.support.loading import changed_modules, hashes_on_disk
from gateclock.support.pool import completed
from gateclock.support.terminal import progress as progress_bar

_TICK_SECONDS = 0.25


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
    seed = whole_number("the seed", secrets.randbits(32) if seed is None else seed, least=0)
    against = model_or_pair(model, reference, inputs, pin, vary, settings, precision)
    target, folder = Target(engine, against or DEFAULT_MODEL, precision, timeout), out_folder(out, engine)
    output_path(folder, CASES)
    fuzzed, started = Fuzzed(target.name, seed), time.time()

    code: dict[str, str] = {}

    def record(turn: Turn) -> None:
        if changed := changed_modules(code, turn.code):
            raise InputError(
                f"a worker ran another version of {changed[0]} than this search began with; "
                "give every worker the same files, and do not edit them while fuzzing"
            )
        code.update(turn.code)
        result = turn.result
        fuzzed.evidence[result.name].merge(turn.evidence)
        fuzzed.declined.update(result.declined)
        fuzzed.not_checked.update(turn.not_checked)
        fuzzed.closest[result.name] = max(
            result.worst.ratio if result.worst else 0.0, fuzzed.closest.get(result.name, 0.0)
        )
        if failure := result.failure:
            if (key := failure.finding) not in fuzzed.found:
                fuzzed.found[key] = saved = with_saved_case(failure, target, folder)
                if folder:
                    withdraw_sharing(folder, f"fuzzing {target.name} has since found {saved.case_file}")
            fuzzed.times_found[key] += 1

    fuzzed.interrupted = True
    with suppress(KeyboardInterrupt), _clock(seconds, progress):
        for turn in saved_first(target, folder, seed):
            record(turn)
        deadline = time.time() + seconds
        shifts = takewhile(lambda _: time.time() < deadline, count())
        finished = completed(partial(shift, target, seed, deadline), shifts, scheduler=scheduler)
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
            for turn in topped_up(target, fuzzed.evidence, seed):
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
