"""The paper's three experiments and a control, with its depths beside ours."""

from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

from gateclock.files import write_json, write_text
from gateclock.models import limits
from gateclock.models.arrays import whole_number
from gateclock.models.quasiregular.experiments import EPOCHS
from gateclock.models.quasiregular.problem import CURVES
from gateclock.pages import write_page, write_picture
from gateclock.quasiregular import paper
from gateclock.quasiregular.figures import band, figures
from gateclock.quasiregular.paper import CONDITIONS, EXCESS, SEEDS, Claim, Finding
from gateclock.quasiregular.runs import Curves, curves_of
from gateclock.terminal import Printable, table

MAX_SEEDS = 1000
HEADER = "condition", "peak", "trough", "D", "95 % interval", "the paper's D", ""


@dataclass(frozen=True, repr=False)
class Reproduction(Printable):
    """`findings` has the twelve conditions, and the main offset less the control's."""

    seeds: range
    epochs: int
    trained: int
    findings: dict[str, Finding]
    claims: list[Claim]
    curves: Curves
    page: Path

    @property
    def depth(self) -> dict[str, float]:
        return {name: self.findings[name].ours.depth for name in CONDITIONS}

    @property
    def differences(self) -> list[str]:
        """Where we do not match the paper."""
        depths = [
            f"D of {_label(name)} is {found.ours.depth:.3f}, not {found.paper_words}"
            for name, found in self.findings.items()
            if found.match == "differs"
        ]
        return depths + [f"we do not see that {claim.statement}" for claim in self.claims if not claim.holds]

    def rows(self) -> list[tuple[str | None, ...]]:
        return [
            (
                _label(name),
                *(f"{value:.3f}" for value in (found.ours.peak, found.ours.trough, found.ours.depth)),
                "{:.3f} to {:.3f}".format(*found.interval) if found.interval else None,
                found.paper_words,
                found.match or "",
            )
            for name, found in self.findings.items()
        ]

    def notes(self) -> list[str]:
        control, excess = (self.findings[name].ours.depth for name in ("control", EXCESS))
        notes = [f"We do not match the paper: {'; '.join(self.differences)}."] if self.differences else []
        if control > paper.NEAR_ZERO:
            notes.append(
                f"The control has no exceptions, yet D = {control:.3f}: a large D alone does not show that "
                f"exceptions were learned and lost. The main offset less the control's has D = {excess:.3f}."
            )
        if len(self.seeds) < SEEDS:
            notes.append(f"The paper has {SEEDS} seeds. With {len(self.seeds)}, these comparisons are rough.")
        return notes

    def __str__(self) -> str:
        claims = [(claim.statement, "yes" if claim.holds else "NO", claim.seen) for claim in self.claims]
        runs = len(self.seeds) * len(CONDITIONS)
        return "\n\n".join(
            [
                f"Quasiregular learning: {runs} runs of {self.epochs:,} epochs, {self.trained} trained now",
                table(HEADER, self.rows()),
                table(("the paper's claim", "seen", "ours"), claims),
                *(fill(note, 100) for note in self.notes()),
                f"Figures and curves: {self.page}",
            ]
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": "gateclock.quasiregular-reproduction",
            "version": 1,
            "seeds": list(self.seeds),
            "epochs": self.epochs,
            "trained": self.trained,
            "depth": self.depth,
            "findings": {name: asdict(found) for name, found in self.findings.items()},
            "claims": [asdict(claim) for claim in self.claims],
            "differences": self.differences,
            "page": str(self.page),
        }


def reproduce(
    out: Path | str = "reports",
    *,
    seeds: int = SEEDS,
    seed: int = 0,
    scheduler: str | None = None,
    progress: bool = False,
) -> Reproduction:
    """Train each condition on `seeds` seeds from `seed` on, but for the runs that `out` holds already."""
    folder, first = Path(out), whole_number("seed", seed, least=0)
    limits.within("the number of seeds", whole_number("seeds", seeds, least=1), MAX_SEEDS)
    chosen = range(first, first + int(seeds))
    curves, trained = curves_of(
        CONDITIONS,
        chosen,
        EPOCHS,
        folder / "quasiregular-runs",
        scheduler=scheduler,
        progress=progress,
    )
    # A seed has the same inputs and weights in both, so the difference is paired.
    curves[EXCESS] = {"offset": curves["main"]["offset"] - curves["control"]["offset"]}
    findings = {name: paper.finding(name, runs["offset"], first) for name, runs in curves.items()}
    claims = paper.claims(curves, findings)
    result = Reproduction(chosen, EPOCHS, trained, findings, claims, curves, folder / "quasiregular.html")

    drawn = list(figures(curves, findings, first))
    for name, _, figure in drawn:
        write_picture(folder / f"quasiregular-{name}.png", figure)
    write_page(result.page, "quasiregular.html", result=result, header=HEADER, figures=drawn)
    write_text(folder / "quasiregular-curves.csv", _csv(curves), replace=True)
    write_json(folder / "quasiregular.json", result.to_json(), replace=True)
    return result


def _label(name: str) -> str:
    return f"prevalence {100 * paper.PREVALENCES[name]:g} %" if name in paper.PREVALENCES else name


def _csv(curves: Curves) -> str:
    import polars as pl

    def frame(name: str) -> pl.DataFrame:
        columns = {
            key + suffix: column
            for key in CURVES
            for suffix, column in zip(("", "_low", "_high"), band(curves[name][key]), strict=True)
        }
        return pl.DataFrame(columns).with_row_index("epoch").select(pl.lit(name).alias("condition"), pl.all())

    return pl.concat(map(frame, CONDITIONS)).write_csv(float_scientific=True, float_precision=6)
