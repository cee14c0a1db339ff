"""The report for a terminal."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from gateclock.properties.findings import NUMERIC, UNDECIDED_SHARE, FailureKind
from gateclock.report.records import UNASKED, EngineRecord, Failure, PropertyResult, ReportRecord
from gateclock.support.encoding import NAME, TAG
from gateclock.support.terminal import table

_SHOWN_ENTRIES = 6
_SHOWN_FIELDS = 24
_SHOWN_RESULTS = 4


def failure_text(failure: Failure) -> str:
    gap, lines = failure.gap, [f"{failure.property}: {failure.message}"]
    if gap:
        entry = f" (entry {', '.join(map(str, gap.index))})" if gap.index else ""
        referee = f", referee {failure.referee}" if failure.referee else ""
        lines.append(f"values{entry}: engine {gap.got}, expected {gap.expected}{referee}")
    if failure.trigger:
        lines.append(f"it shows {failure.trigger}")
    if failure.cause:
        lines.append(f"likely cause: {failure.cause}")
    after = f", after {len(failure.case.before)} earlier call" if failure.case.before else ""
    fields = list(_fields(failure.case.problem))
    if len(fields) > _SHOWN_FIELDS:
        fields[_SHOWN_FIELDS:] = [f"and {len(fields) - _SHOWN_FIELDS:,} more"]
    if not failure.case.scope:  # a pair's case is told by how it differs from the example
        lines.append(f"case: steps={failure.case.steps} {' '.join(fields)}{after}")
    if failure.replay:
        lines.append(f"replay: {failure.replay}")
    if failure.script_file:
        lines.append(f"without gateclock: {shlex.join(['python', failure.script_file])}")
    return "\n  ".join(lines)


def _fields(plain: Any, name: str = "problem") -> Iterator[str]:
    """A saved problem in brief, from either version of its format. A large array is given by its shape."""
    if isinstance(plain, dict) and TAG in plain and NAME not in plain:
        if (
            content := next((plain[key] for key in ("values", "items", "text") if key in plain), None)
        ) is not None:
            yield from _fields(content, name)
        else:
            yield f"{name}=<{' x '.join(map(str, plain.get('shape') or [plain[TAG]]))}>"
    elif isinstance(plain, dict):
        for key, value in plain.items():
            yield from _fields(value, key) if key not in (TAG, NAME) else ()
    elif isinstance(plain, list) and any(isinstance(item, dict) for item in _entries(plain).flat):
        for position, item in enumerate(plain):
            yield from _fields(item, f"{name}.{position}")
    elif isinstance(plain, list) and (array := _entries(plain)).size > _SHOWN_ENTRIES:
        yield f"{name}=<{' x '.join(map(str, array.shape))}>"
    else:
        yield f"{name}={_short(plain)}"


def _entries(plain: list[Any]) -> Any:
    return np.array(plain, dtype=object)


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_short, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def distinct_failures(report: ReportRecord) -> list[tuple[str, Failure, list[str]]]:
    """For each engine and kind of failure: the first failure, and the other properties that failed alike."""
    groups: dict[tuple[str, str, str], list[Failure]] = {}
    for result in report.results:
        if failure := result.failure:
            groups.setdefault((result.model, result.engine, _family(failure)), []).append(failure)
    return [
        (engine, first, [other.property for other in rest])
        for (_, engine, _), (first, *rest) in groups.items()
    ]


def _family(failure: Failure) -> str:
    """A pair's gaps are one finding, however they were classed: only the first is searched for its cause."""
    return FailureKind.MISMATCH if failure.case.scope and failure.kind in NUMERIC else failure.kind


def sensitivity(results: list[PropertyResult]) -> float | None:
    """The least relative error that would have been seen whichever term it was in."""
    return max((least for result in results for least in result.sensitivity.values()), default=None)


def report_text(report: ReportRecord, *, failures: bool = True) -> str:
    parts = []
    for engine, failure, others in distinct_failures(report) if failures else ():
        alike = f"\n  also fails: {', '.join(others)}" if others else ""
        parts.append(f"{engine} " * (len(report.engines) > 1) + failure_text(failure) + alike)
    parts += [f"{engine.name} printed:\n{engine.printed}" for engine in report.engines if engine.printed]
    if report.not_checked:
        parts.append("\n  - ".join(["Not checked:", *report.not_checked]))
    if len(report.engines) == 1:
        rows = [(result.name, result.status, result.cases, *_worst([result])) for result in report.results]
        parts.append(table(["property", "result", "cases", "worst gap", "allowed"], rows))
    elif report.engines:
        header = ["model", "engine", "properties", "cases", "worst gap", "allowed"]
        parts.append(
            table(header, [_engine_row(engine, engine.own(report.results)) for engine in report.engines])
        )
    ending = [proofs_text(report)]
    derived = _results(report, estimated=False)
    if report.verdict == "pass" and (least := sensitivity(derived)):
        measured = _models([result for result in derived if result.sensitivity])
        ending.append(
            f"a relative error of {least:.1e} in any one term of the {measured} update would have been seen"
        )
    if any(engine.estimated for engine in report.engines):
        ending += estimates_text(report)
    lines = [line[0].upper() + line[1:] + "." for line in ending if line]
    return "\n\n".join([*parts, "\n".join([*lines, f"{report.verdict.upper()}: {report.reason}"])])


def _results(report: ReportRecord, *, estimated: bool) -> list[PropertyResult]:
    engines = (engine for engine in report.engines if engine.estimated == estimated)
    return [result for engine in engines for result in engine.own(report.results)]


def _models(results: list[PropertyResult]) -> str:
    return " and ".join(dict.fromkeys(result.model for result in results))


def estimates_text(report: ReportRecord) -> list[str]:
    """What a check with estimated allowances says of its own reach, as sentences without their ends."""
    lines, ours, derived = [], _results(report, estimated=True), _results(report, estimated=False)
    whose, where = (f" {word} the {_models(ours)} model" * bool(derived) for word in ("of", "in"))
    seen: dict[str, float] = {}
    for result in ours:  # the figure must hold for every engine
        seen |= {name: max(least, seen.get(name, 0.0)) for name, least in result.sensitivity.items()}
    if seen and report.verdict == "pass":
        weakest = sorted(seen, key=seen.__getitem__)[-_SHOWN_RESULTS:]
        listed = ", ".join(f"{least:.1e} in {name}" for name, least in seen.items() if name in weakest)
        rest = f", and a smaller one in each of {len(seen) - len(weakest)} more" * (len(seen) > len(weakest))
        lines.append(f"planted relative errors that were seen{where}: {listed}{rest}")
    shares = [
        share for result in report.results if (share := result.figures.get(UNDECIDED_SHARE)) is not None
    ]
    if shares and report.verdict != "fail":
        lines.append(f"{100 * max(shares):.2g} % of the example's entries were undecided")
    others = f"; those of the {_models(derived)} model are derived" * bool(derived)
    return [*lines, f"the allowances{whose} are estimates, from noisy runs of the reference{others}"]


def proofs_text(report: ReportRecord) -> str | None:
    if not report.identities and not report.gates:
        return None
    proved = sum(identity.proved for identity in report.identities)
    certified = sum(proof.verdict == proof.expected == "certified" for proof in report.gates)
    others = [
        f"{proof.label} {proof.verdict}"
        + (", as expected" if proof.verdict == proof.expected else ", UNEXPECTEDLY")
        for proof in report.gates
        if not proof.verdict == proof.expected == "certified"
    ]
    return "; ".join(
        [
            f"proofs: {proved} of {len(report.identities)} identities proved",
            f"{certified} runs certified",
            *others,
        ]
    )


def _engine_row(engine: EngineRecord, results: list[PropertyResult]) -> list[object]:
    claimed = [result for result in results if result.status not in UNASKED]
    held = f"{sum(result.status == 'pass' for result in claimed)} of {len(claimed)} hold"
    return [engine.model, engine.name, held, sum(result.cases for result in results), *_worst(results)]


def _worst(results: list[PropertyResult]) -> tuple[str | None, str | None]:
    worst = max((result.worst for result in results if result.worst), key=lambda gap: gap.ratio, default=None)
    if worst is None:
        return None, None
    return "not finite" if worst.gap is None else f"{worst.gap:.1e}", f"{worst.allowed:.1e}"
