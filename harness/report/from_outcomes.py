"""From the outcomes of a check's steps to its verdict and report."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from gateclock.report.pass_rule import verdict_of
from gateclock.report.records import CheckPlan, EngineRecord, PropertyResult, StepOutcome, Verdict
from gateclock.report.result import Report

_LIBRARIES = ("gateclock", "numpy", "torch", "numba", "sympy", "mpmath", "hypothesis", "pytest")


def assemble(plan: CheckPlan, outcomes: Sequence[StepOutcome]) -> Report:
    # A plug-in may run a test again. A failure that does not recur is still a failure, so it sorts last.
    by_step = {outcome.step: outcome for outcome in sorted(outcomes, key=lambda o: o.status == "fail")}
    ordered = [by_step[step] for step in plan.steps if step in by_step]
    missing = [step for step in plan.steps if step not in by_step or by_step[step].status == "not run"]
    engines = list({(o.engine.model, o.engine.name): o.engine for o in ordered if o.engine}.values())
    results = [outcome.result for outcome in ordered if outcome.result]
    complete = bool(plan.steps) and not missing
    proofs = [outcome.status for outcome in ordered if not outcome.result]
    verdict = verdict_of((result.status for result in results), proofs=proofs, complete=complete)
    return Report(
        verdict=verdict,
        complete=complete,
        reason=_reason(verdict, plan, ordered, missing),
        steps_not_run=missing,
        engines=engines,
        results=results,
        not_checked=_not_checked(engines, results),
        identities=[identity for outcome in ordered for identity in outcome.identities],
        derivations=[outcome.derivation for outcome in ordered if outcome.derivation],
        gates=[outcome.proof for outcome in ordered if outcome.proof],
        certificates=[outcome.certificate for outcome in ordered if outcome.certificate],
        page_rows={outcome.proof.label: outcome.page_rows for outcome in ordered if outcome.proof},
        seed=plan.seed,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={
            "python": platform.python_version(),
            "platform": platform.system() + " " + platform.machine(),
        }
        | {name: version(name) for name in _LIBRARIES},
    )


def _reason(verdict: Verdict, plan: CheckPlan, outcomes: list[StepOutcome], missing: list[str]) -> str:
    count, total = Counter(outcome.status for outcome in outcomes), len(plan.steps)
    results = [outcome.result for outcome in outcomes if outcome.result]
    incomplete = f"incomplete: {len(missing)} of {total} checks did not run"
    if verdict == "fail":
        return f"{count['fail']} of {total} checks failed" + f"; {incomplete}" * bool(missing)
    if verdict == "pass":
        cases = sum(result.cases for result in results)
        declined = sum(sum(result.declined.values()) for result in results)
        reason = f"every check that applies holds ({count['pass']} of them, on {cases:,} cases)"
        return reason + f"; {declined:,} more cases were declined, and are not checked" * bool(declined)
    if missing or not total:
        return incomplete if missing else "incomplete: the check did not start"
    if not count["undecided"]:
        return "no property applies to this engine"
    examples = [f" ({result.name}: {result.shortfalls[0]})" for result in results if result.shortfalls]
    return f"{count['undecided']} of {total} checks could not be decided" + "".join(examples[:1])


def _not_checked(engines: list[EngineRecord], results: list[PropertyResult]) -> list[str]:
    notes: dict[str, list[str]] = {}
    for engine in engines:
        for note in _gaps_in_coverage(engine, engine.own(results)):
            notes.setdefault(note, []).append(
                engine.name if engine.model == engines[0].model else f"{engine.model} {engine.name}"
            )
    lines = [note if len(engines) == 1 else f"{', '.join(names)}: {note}" for note, names in notes.items()]
    several = len({engine.model for engine in engines}) > 1
    general = (
        f"{engine.model} model: " * several + note for engine in engines for note in engine.not_checked
    )
    return [*lines, *dict.fromkeys(general)]


def _gaps_in_coverage(engine: EngineRecord, results: list[PropertyResult]) -> Iterator[str]:
    for status in ("not claimed", "undecided", "not run"):
        if names := [result.name for result in results if result.status == status]:
            yield f"{', '.join(names)} ({status})"
    for shortfall in dict.fromkeys(text for result in results for text in result.shortfalls):
        yield f"{', '.join(result.name for result in results if shortfall in result.shortfalls)}: {shortfall}"
    for reason, cases in sum((Counter(result.declined) for result in results), Counter[str]()).items():
        yield f"declined by the engine ({cases} of the cases): {reason}"
    offered = {name for result in results for name in result.regimes}
    met = {name for result in results for name, cases in result.regimes.items() if cases}
    if unmet := sorted(offered - met):
        yield f"regimes that no case was decided in: {', '.join(unmet)}"
    if undecided := sum(result.undecided for result in results):
        yield f"{undecided} of the cases, on which the bounds or the reference allowed no comparison"
    if dropped := sum(result.dropped for result in results):
        yield f"{dropped} of the cases, which were dropped because the reference or `inputs` rejects them"
    yield from dict.fromkeys(note for result in results for note in result.not_checked)
    if engine.precision != "float64" and not engine.estimated:
        yield f"anything finer than {engine.precision} rounding"
