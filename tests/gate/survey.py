"""The gate beside an independent simulation, on seeded random runs: `python -m tests.gate.survey [RUNS]`.

It exits 1 if a certified run or a recommended step passes 2 in the simulation, if a refusal names the wrong
step, if `verify` fails an honest certificate, or if under 95 % of the stable runs that pass at two points
are certified.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from gateclock.certificates.gated.checker.claims import check
from gateclock.certificates.gated.quick_verdict import step_size_verdict, two_point_verdicts
from gateclock.certificates.gated.sharpness import Minima
from gateclock.certificates.gated.step_size import certify_problem
from gateclock.models.gated.runs import Run
from gateclock.studies.gated.run_files import load_task
from gateclock.studies.gated.sweeps.batches import SweepBatch, compute

from .simulation import first_unstable


def random_run(seed, longest=250_000):
    """Its step is between 0.2 and 1.1 times the longest that the start and the fixed point allow."""
    random = np.random.default_rng(seed)

    def scale(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    run = Run(
        task=str(random.choice(["scalar", "dense", "sign"], p=[0.5, 0.3, 0.2])),
        n=int(random.integers(2, 6)),
        k=int(random.integers(1, 4)),
        task_seed=seed,
        p=int(random.integers(1, 4)),
        beta=scale(1, 24),
        mu=scale(0.1, 30),
        lambda_q=scale(1e-4, 1e-2) * int(random.random() < 0.35),
        lambda_m=scale(1e-3, 0.3),
        lambda_z=scale(1e-3, 0.3),
        q0=random.normal(0, 3) * int(random.random() < 0.7),
        z0=random.uniform(-2.5, 1),
        target_scale=scale(0.3, 3),
        steps=int(scale(longest / 250, longest)),
    )
    problem = run.problem(load_task(run))
    ceiling = Minima(problem).reached_from(problem.start).eta_max() or 0.02
    return replace(run, eta=ceiling * random.uniform(0.2, 1.1))


def findings(run, *, verify):
    """What is true of one run, as words to count. Those that begin with FAULT must never occur."""
    task = load_task(run)
    problem = run.problem(task)
    certificate = certify_problem(problem, label="", steps=run.steps, prove=verify)
    verdict, passes_at = certificate.verdict, first_unstable(problem, run.steps)
    claimed, eta_max = certificate.path_proof.first_unstable, certificate.eta_max
    again = eta_max and replace(problem, eta=eta_max)
    two_points = two_point_verdicts(task, [run]) == ["certified"]
    swept = compute(SweepBatch(task, np.zeros(1, int), [run]))["gate_verdict"][0]
    found = {
        "runs": True,
        verdict: True,
        "pass at two points": two_points,
        "pass at two points, and stay below 2": two_points and passes_at is None,
        "pass at two points, stay below 2, and are certified": two_points and verdict == "certified",
        "proved to converge": certificate.converges,
        "recommend a step": eta_max,
        "verified, with their clocks": verify,
        "the sweep passes a run that passes 2": swept == "seems-stable" and passes_at is not None,
        "the sweep fails a certified run": swept != "seems-stable" and verdict == "certified",
        "FAULT: certified, and passes 2": verdict == "certified" and passes_at is not None,
        "FAULT: the wrong step": claimed
        and not (passes_at is not None and claimed[0] <= passes_at <= claimed[1]),
        "FAULT: the recommended step passes 2": again and first_unstable(again, run.steps) is not None,
        "FAULT: the recommended step is not certified": again
        and step_size_verdict(again, run.steps) != "certified",
        "FAULT: predict differs": step_size_verdict(problem, run.steps) != verdict,
        "FAULT: not verified": verify and not all(claim.holds for claim in check(certificate)),
    }
    return [words for words, true in found.items() if true]


def main(runs):
    counts = Counter()
    for seed in range(runs):
        found = findings(random_run(seed), verify=seed % 10 == 0)
        counts.update(found)
        if odd := [words for words in found if words.startswith(("FAULT", "the sweep"))]:
            print(f"seed {seed}: {'; '.join(odd)}", flush=True)
    print(*(f"{count:6,}  {words}" for words, count in counts.most_common()), sep="\n")
    kept = counts["pass at two points, stay below 2, and are certified"]
    too_few = kept < 0.95 * counts["pass at two points, and stay below 2"]
    return int(too_few or any(words.startswith("FAULT") for words in counts))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000))
