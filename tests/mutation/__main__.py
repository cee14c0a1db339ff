"""`python -m tests.mutation` prints the scores. With `--seeds N` it looks for false alarms instead."""

import argparse
import sys
from functools import partial
from itertools import product
from pathlib import Path

from gateclock.engines.quasiregular import BUILT_IN
from gateclock.support.loading import load_engine
from gateclock.support.pool import completed
from gateclock.support.terminal import progress, table

sys.path.insert(0, str(Path(__file__).parents[1]))  # as pytest has it

import catalogue
from quasiregular import trainers

from mutation.mutants import mutants
from mutation.scoring import HARNESS, false_alarm, rejections
from mutation.survivors import EQUIVALENT


def by_name(names):
    """Makers that look each engine up in the worker, since not every engine can be pickled."""
    return {name: partial(getattr, catalogue, name) for name in names}


FAULTY, CORRECT = by_name(catalogue.FAULTY), by_name(catalogue.CORRECT)


def quasiregular_engine(name):
    return trainers.CORRECT.get(name) or load_engine(name, BUILT_IN)


def correct_engines(model):
    names = [
        *trainers.CORRECT,
        "autograd",
        "backprop",
        "gateclock.engines.quasiregular.backprop:backprop_float32",
    ]
    return CORRECT if model == "gated" else {name: partial(quasiregular_engine, name) for name in names}


def on_all_cores(label, function, jobs):
    """`function(*arguments)` for each entry of `jobs`, under the same keys."""
    results = {}
    with progress(label, len(jobs)) as advance:
        for index, result in completed(lambda arguments: function(*arguments), jobs.values()):
            results[index] = result
            advance(1)
    return {key: results[index] for index, key in enumerate(jobs)}


def scores(seed):
    """Print each test's score, and return what the harness got wrong."""
    made = mutants()
    groups = {
        "catalogue": FAULTY,
        "mutants": {name: mutant for name, mutant in made.items() if name not in EQUIVALENT},
        "equivalent mutants": {name: made[name] for name in EQUIVALENT},
    }
    jobs = {
        (group, name): (make, seed) for group, engines in groups.items() for name, make in engines.items()
    }
    rejected = on_all_cores("Checking engines", rejections, jobs)
    rows = [
        [
            test,
            *(
                f"{sum(rejected[group, name][test] for name in names)} of {len(names)}"
                for group, names in groups.items()
            ),
        ]
        for test in next(iter(rejected.values()))
    ]
    print(table(["rejected by", *groups], rows), end="\n\n")
    print(table(["equivalent mutant", "why"], EQUIVALENT.items()), end="\n\n")
    return [
        f"{'FALSE ALARM' if tests[HARNESS] else 'MISSED'} in {group}: {name}"
        for (group, name), tests in rejected.items()
        if tests[HARNESS] == (name in EQUIVALENT)
    ]


def false_alarms(seeds, model):
    """Print how many checks of the correct engines passed, and return the others."""
    engines = correct_engines(model)
    jobs = {(name, seed): (engines[name], seed, model) for seed, name in product(seeds, engines)}
    said = on_all_cores("Checking correct engines", false_alarm, jobs)
    alarms = [f"FALSE ALARM on {name} at seed {seed}: {text}" for (name, seed), text in said.items() if text]
    print(
        f"{len(jobs) - len(alarms)} of {len(jobs)} checks passed: {len(engines)} engines, {len(seeds)} seeds"
    )
    return alarms


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the check's seed, or the first of several")
    parser.add_argument("--seeds", type=int, metavar="N", help="check the correct engines at N seeds")
    parser.add_argument("--model", default="gated", choices=("gated", "quasiregular"), help="with --seeds")
    given = parser.parse_args()
    wrong = (
        false_alarms(range(given.seed, given.seed + given.seeds), given.model)
        if given.seeds
        else scores(given.seed)
    )
    print("\n".join(wrong) or "No miss and no false alarm.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
