"""Scores the whole check on the known optimizers: `cd tests && python -m optimizers [SEEDS]`."""

import sys

import torch

import gateclock
from optimizers.known import CORRECT, FAULTS, is_close_after_20_steps

# These are faults in float32 alone: the first is the weights' own precision, and the second is below it.
NOT_IN_BFLOAT16 = ("bfloat16 moments", "rate off")


def score(precision, seeds):
    def verdict(candidate, reference, seed=0):
        options = {"precision": precision, "seed": seed, "fail_fast": True, "explain": False}
        return gateclock.check(candidate, reference=reference, **options).verdict

    skipped = NOT_IN_BFLOAT16 if precision == "bfloat16" else ()
    faults = {name: sides[:2] for name, sides in FAULTS.items() if name not in skipped}
    missed = [name for name, sides in faults.items() if verdict(*sides) != "fail"]
    usual = sum(not is_close_after_20_steps(*sides, getattr(torch, precision)) for sides in faults.values())
    print(f"{precision}: {len(faults) - len(missed)} of {len(faults)} faults caught; missed: {missed}")
    print(f"  assert_close after 20 steps catches {usual}")
    blamed = [
        (name, seed) for name in CORRECT for seed in range(seeds) if verdict(*CORRECT[name], seed) != "pass"
    ]
    print(f"  {len(blamed)} of {len(CORRECT) * seeds} checks of correct optimizers do not pass: {blamed}")
    return not missed and not blamed


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1
    scores = [score(precision, seeds) for precision in ("float32", "bfloat16")]
    sys.exit(not all(scores))
