"""What a pass is. `check`, `fuzz`, `replay` and pytest all ask here, and decide nothing themselves.

A pass means that everything claimed was compared, and held.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

from gateclock.report.records import UNASKED, Failure, Status, Verdict
from gateclock.support.errors import listed


@dataclass
class Evidence:
    """What the cases of one property have shown of one engine."""

    # Cases on which something was compared, and cases on which the bounds or the reference allowed nothing.
    cases: int = 0
    undecided: int = 0
    # Cases that the reference rejected, and that the engine declined.
    dropped: int = 0
    declined: int = 0
    # Whether the property may turn out not to apply. Merging adds these up, so it is a count.
    optional: int = 0
    # Whether the bounds are estimates, whose model itself limits how much may go undecided. A count too.
    estimated: int = 0
    # For each quantity, the cases that compared it, and those that met it and could not compare it.
    decided: Counter[str] = field(default_factory=Counter)
    left_undecided: Counter[str] = field(default_factory=Counter)
    # Cases that the engine claims and declined all the same, by the features of theirs that it may exclude.
    refused: Counter[frozenset[str]] = field(default_factory=Counter)
    # The features of the cases that the engine answered.
    answered: set[str] = field(default_factory=set)
    # The files of saved failures that the engine claims, and declined.
    saved_refused: set[str] = field(default_factory=set)

    def merge(self, other: Evidence) -> None:
        """Add what `other` has shown."""
        for name in (one.name for one in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            setattr(self, name, ours | theirs if isinstance(ours, set) else ours + theirs)

    @property
    def is_inapplicable(self) -> bool:
        """Whether the model found no case to put to the engine. A case that the engine declined was put."""
        return bool(self.optional) and not (self.cases or self.undecided or self.declined)

    def shortfalls(self) -> list[str]:
        """Why this is too little for a pass, a phrase for each reason. The list is empty if it is enough."""
        found = [] if self.cases or self.is_inapplicable else ["no case was compared"]
        if self.cases and (never := self.left_undecided.keys() - self.decided.keys()):
            found.append(f"no case decided {listed(sorted(never))}")
        if self.cases and not self.estimated:
            found += self._mostly_undecided()
        # To decline every case with a feature that may be excluded says just what excluding it would.
        refused = sum(count for features, count in self.refused.items() if features <= self.answered)
        if refused > self.cases > 0:
            found.append(
                f"the engine declined {refused:,} cases and was compared on {self.cases:,}; "
                "say what it covers with gateclock.declare"
            )
        if self.saved_refused:
            found.append(
                f"the engine declined the saved failure in {listed(sorted(self.saved_refused))}; "
                "fix it, or say what the engine covers with gateclock.declare"
            )
        return found

    def _mostly_undecided(self) -> list[str]:
        """The few cases that a failing bound still decides are the easy ones, such as those of no steps."""
        remedy = "draw cases that the bounds and the reference can decide"
        if self.undecided > self.cases:
            return [f"{self.undecided:,} cases were undecided and {self.cases:,} compared; {remedy}"]
        seldom = {name for name, cases in self.decided.items() if self.left_undecided[name] > cases}
        return [f"most cases left {listed(sorted(seldom))} undecided; {remedy}"] if seldom else []


def status_of(evidence: Evidence, failure: Failure | None) -> Status:
    """The status of a property that was run, from its `evidence` and the `failure` found, if any."""
    if failure:
        return "fail" if failure.blames_engine else "undecided"
    if evidence.is_inapplicable:
        return "not applicable"
    return "undecided" if evidence.shortfalls() else "pass"


def verdict_of(
    properties: Iterable[Status], *, proofs: Iterable[Status] = (), complete: bool = True
) -> Verdict:
    """The verdict from the statuses of the `properties` and `proofs`. A `complete` run left no step out."""
    claimed = {status for status in properties if status not in UNASKED}
    statuses = claimed.union(proofs)
    if "fail" in statuses:
        return "fail"
    return "pass" if complete and claimed and statuses == {"pass"} else "inconclusive"
