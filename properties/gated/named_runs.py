"""The named runs of the main job, and the proofs that they pass before any engine trains them."""

from dataclasses import replace
from functools import cache

import mpmath  # noqa: F401 (both kinds of proof need it, and their threads must not import it at once)

from gateclock.certificates.gated.records import StepSizeCertificate
from gateclock.certificates.gated.step_size import certify_problem
from gateclock.certificates.records import Identity
from gateclock.models.gated import tasks
from gateclock.models.gated.problem import Problem
from gateclock.models.gated.runs import NAMED, PROFILES, Run
from gateclock.properties.pre_run_proofs import PreRunProofs
from gateclock.support.collector import collector_paused
lazy from gateclock.certificates.gated.symbolic import hessian_mathml, prove_identities

PROFILE_RUNS = {
    f"{name} on {task}": replace(run, task=task)
    for task in ("scalar", "dense")
    for name, run in PROFILES.items()
}
# Groks as p1 does, but twenty times sooner, so that a slow engine can be followed all the way.
QUICK = "quick on dense"
REFUSED = "dev on scalar"
RUNS = {
    **PROFILE_RUNS,
    QUICK: Run(task="dense", beta=2.0, eta=0.6, lambda_m=0.02, lambda_z=0.002, z0=-10.0, steps=4200),
    REFUSED: NAMED["dev"],
}
_verdicts: dict[str, str] = {}  # which a proof of the clock does not change, so no path is proved twice


@cache
def problem_of(label: str) -> Problem:
    run = RUNS[label]
    return run.problem(tasks.dense(run.n, run.k, run.task_seed) if run.task == "dense" else tasks.scalar())


@cache
def certificate_of(label: str, prove: bool) -> StepSizeCertificate:
    """Only the refused run is worth the search for a step that passes."""
    steps = RUNS[label].steps
    certificate = certify_problem(
        problem_of(label), label=label, steps=steps, prove=prove, recommend=label == REFUSED
    )
    _verdicts[label] = certificate.verdict
    return certificate


def is_certified(label: str) -> bool:
    return (_verdicts.get(label) or certificate_of(label, False).verdict) == "certified"


@cache
@collector_paused()
def _identities() -> list[Identity]:
    return prove_identities()


def _derivation() -> str:
    return hessian_mathml()  # a lambda would take the unresolved lazy name along to a worker


PROOFS = PreRunProofs(
    identities=_identities,
    derivation=_derivation,
    expected={label: "refused" if label == REFUSED else "certified" for label in RUNS},
    certify=certificate_of,
)
