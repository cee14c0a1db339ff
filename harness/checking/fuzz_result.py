"""What `fuzz` returns: the failures and the counts of cases, with their verdict, text and JSON."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from gateclock.report.pass_rule import Evidence, status_of, verdict_of
from gateclock.report.records import Failure, Status, Verdict
from gateclock.report.text import failure_text
from gateclock.support.terminal import Judged, table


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
