"""`python -m tests.mutation.pairs` scores the pair check beside the usual rules."""

import argparse
import importlib
import multiprocessing
import re
import sys
import time
import warnings
from pathlib import Path

import gateclock
from gateclock.support.pool import worker_count
from gateclock.support.terminal import table

sys.path.insert(0, str(Path(__file__).parents[1]))  # as pytest has it

from mutation import pair_rules

SETS = ("known", "blind", "second_blind", "gated")
HARNESS = "gateclock check"
# Twenty seeds of every correct pair take hours. These are the rewrites that matter most, and quick ones.
SAMPLE = {
    "known": "causal-attention-fused-(float32|bfloat16)|inductor|aot-eager-float32|mlp-autocast|rows-float32"
    "|dropout-checkpointed-float32|unfolded-float32|lstm-unrolled-float32|jax-momentum",
    "second_blind": "^(focal|segment|average-pool|elu|embedding|huber|log-prefix|max-pool|dequantised|distill"
    "|smoothed|clipped|fixed-point|min-max|soft-cap|global-clip|masked-mean|mish|swiglu|weight-average"
    "|batch-gradient|decode|running-stat|adamw|cosine)",
}


def entry_of(group, name):
    return next(entry for entry in importlib.import_module(f"pairs.{group}").ENTRIES if entry.name == name)


def verdicts(job):
    """What the check says of one entry at each seed."""
    group, name, seeds = job
    entry, said = entry_of(group, name), []
    for seed in seeds:
        sides = {"reference": entry.reference, "inputs": entry.inputs, "precision": entry.precision}
        report = gateclock.check(entry.candidate, **sides, seed=seed, fail_fast=True, explain=False)
        said.append(report.verdict)
        if report.verdict != ("pass" if entry.correct else "fail"):
            why = "; ".join(one.message for one in report.failures) or report.reason
            print(f"{name}, seed {seed}: {report.verdict}: {why}", flush=True)
    print(
        f"{name}: {' '.join(sorted(set(said)))}, {time.process_time():.1f} CPU-seconds",
        file=sys.stderr,
        flush=True,
    )
    return said


def rule_rejections(job):
    return pair_rules.rejections(entry_of(*job[:2]))


def each_in_a_fresh_process(function, jobs, processes):
    """Some faults keep state between calls, so no process serves two entries."""
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        return pool.map(function, jobs, chunksize=1)


def score(group, given):
    """Print the scores of one set, and return whether the check was right on all of it."""
    entries = [
        entry
        for entry in importlib.import_module(f"pairs.{group}").ENTRIES
        if re.search(SAMPLE.get(group, "^$") if given.sample else given.only, entry.name)
        and (entry.correct or not given.seeds)
    ]
    jobs = [(group, entry.name, range(given.seed, given.seed + (given.seeds or 1))) for entry in entries]
    said = each_in_a_fresh_process(verdicts, jobs, given.processes)
    # A faulty entry is caught only by a failure, and a correct one is cleared only by a pass.
    rejected = {
        HARNESS: [
            [verdict != "pass" if entry.correct else verdict == "fail" for verdict in all_seeds]
            for entry, all_seeds in zip(entries, said, strict=True)
        ]
    }
    if not given.seeds:
        by_rules = each_in_a_fresh_process(rule_rejections, jobs, given.processes)
        rejected |= {rule: [[one[rule]] for one in by_rules] for rule in pair_rules.RULES}

    def of_kind(test, correct):
        return [
            one
            for entry, some in zip(entries, rejected[test], strict=True)
            if entry.correct == correct
            for one in some
        ]

    rows = [
        [
            test,
            *(f"{sum(of_kind(test, correct))} of {len(of_kind(test, correct))}" for correct in (False, True)),
        ]
        for test in rejected
    ]
    print(table([f"the {group} set", "faulty caught", "false alarms"], rows), end="\n\n", flush=True)
    return all(of_kind(HARNESS, False)) and not any(of_kind(HARNESS, True))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation.pairs", description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET", help=", ".join(SETS))
    parser.add_argument("--seed", type=int, default=0, help="the check's seed, or the first of several")
    parser.add_argument("--seeds", type=int, metavar="N", help="check the correct pairs alone, at N seeds")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the entries whose names match")
    parser.add_argument("--sample", action="store_true", help="only the entries that SAMPLE names")
    parser.add_argument("--processes", type=int, default=worker_count())
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    # Imported once, before the processes fork, and kept to one thread each.
    importlib.import_module("torch._dynamo")
    importlib.import_module("gateclock.checking.check_and_replay")
    sys.modules["torch"].set_num_threads(1)
    results = [score(group, given) for group in given.sets]
    # The gated set shows what a pair cannot see, so it is expected to have misses.
    return int(not all(right for group, right in zip(given.sets, results, strict=True) if group != "gated"))


if __name__ == "__main__":
    sys.exit(main())
