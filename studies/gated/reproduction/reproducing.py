"""`reproduce gate-clock`: the computations, and their result."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from gateclock.models.gated.runs import NAMED, PROFILES
from gateclock.studies.gated.predicting import Prediction
from gateclock.studies.gated.reproduction import statements
from gateclock.studies.gated.reproduction.differences import Difference, differences
from gateclock.studies.gated.reproduction.plots import gallery
from gateclock.studies.gated.reproduction.statements import Statement
from gateclock.studies.gated.running import RunResult
from gateclock.support import terminal
from gateclock.support.files import output_path
from gateclock.support.pages import PAGE_MARK, write_page

ROLES = {
    "calibration": "the paper omits the development point's settings, so they were fitted to these steps",
    "confirmation": "not used in that fit",
    "negative control": "not used in that fit either; the paper says that these do not grok",
    "engines": "the full model under autograd, against the reduced recurrence",
    "context": "nothing published to compare with",
}


@dataclass(frozen=True, kw_only=True)
class GateClockReproduction(terminal.Judged):
    comparisons: tuple[Statement, ...]
    differences: tuple[Difference, ...]
    clocks: dict[str, Prediction] = field(repr=False)
    autograd: RunResult = field(repr=False)
    seed: int
    page: Path | None = None

    @property
    def verdict(self) -> Literal["reproduced", "not-reproduced"]:
        """Reproduced: each figure matches, or differs for a reason that was shown."""
        explained = all(row.outcome != "unexplained" for row in self.comparisons)
        return "reproduced" if explained and all(d.shown for d in self.differences) else "not-reproduced"

    @property
    def tally(self) -> str:
        count = Counter(row.outcome for row in self.comparisons)
        return (
            f"{count['matches']} statements match, {count['differs']} differ for a known reason, "
            f"{count['unexplained']} differ unexplained; {count['no-figure']} have no published figure"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "gate-clock-reproduction",
            "version": 1,
            "verdict": self.verdict,
            "seed": self.seed,
            "comparisons": [asdict(row) for row in self.comparisons],
            "differences": [asdict(difference) for difference in self.differences],
            "clocks": {name: clock.to_json() for name, clock in self.clocks.items()},
            "autograd": self.autograd.to_json(),
            "page": self.page and str(self.page),
        }

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.tally}", "Three steps in a row are T10 / T50 / T90."]
        for role, meaning in ROLES.items():
            rows = [(s.setting, s.paper, s.ours, s.remark) for s in self.comparisons if s.role == role]
            lines += ["", f"{role.capitalize()}: {meaning}"]
            lines.append(textwrap.indent(terminal.table(["setting", "the paper", "ours", ""], rows), "  "))
        lines += ["", "Where the paper and the mathematics differ"]
        for d in self.differences:
            text = f"{d.number}. {d.title}{'' if d.shown else ' (NOT SHOWN by this run)'}. {d.paper} {d.ours}"
            lines.append(textwrap.fill(text, 108, initial_indent="  ", subsequent_indent="     "))
        return "\n".join([*lines, *(["", f"page: {self.page}"] if self.page else [])])


def reproduce(
    *, out: Path | str | None = None, seed: int = 0, progress: bool = False
) -> GateClockReproduction:
    """Compute every figure and negative control of the paper's section 7.

    Args:
        out: A folder for `gate-clock.html`.
        seed: Draws the dense and sign teachers.
        progress: Shows a bar on stderr.

    Returns:
        Each statement of the paper beside ours. It is true if each matches, or differs for a shown reason.
    """
    page = output_path(out, "gate-clock.html", PAGE_MARK)
    # A unit for each prediction, each engine comparison and each difference, and ten for each long wait.
    units = len(statements.SETTINGS) + 3 * len(PROFILES) + 7 + 2 * 10
    with terminal.progress("reproducing", units, shown=progress) as advance:

        def each[T](items: Iterable[T]) -> Iterable[T]:
            for item in items:
                advance(1)
                yield item

        clocks = dict(each(statements.predictions(seed)))
        autograd = statements.confirm_with_autograd(clocks["development point"])
        advance(10)
        gaps = dict(each((profile, statements.engine_gap(profile, seed)) for profile in PROFILES))
        result = GateClockReproduction(
            comparisons=tuple(statements.compare(clocks, autograd, gaps)),
            differences=tuple(each(differences(clocks))),
            clocks=clocks,
            autograd=autograd,
            seed=seed,
            page=page,
        )
        if result.page:
            context = {"roles": ROLES, "dev": NAMED["dev"], "pictures": gallery(clocks, autograd)}
            write_page(result.page, Path(__file__).with_name("page.html"), result=result, **context)
        advance(10)
    return result
