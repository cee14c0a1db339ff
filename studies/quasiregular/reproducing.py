"""The paper's three experiments and our controls, with its depths beside ours."""

from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import polars as pl

from gateclock.models.quasiregular.experiments import EPOCHS, Draw
from gateclock.models.quasiregular.problem import CURVES
from gateclock.studies.quasiregular import paper
from gateclock.studies.quasiregular.figures import band, figures
from gateclock.studies.quasiregular.paper import (
    CONTROLS,
    EXCESSES,
    SEEDS,
    DepthFinding,
    PaperClaim,
    with_interval,
)
from gateclock.studies.quasiregular.runs import Curves, curves_of
from gateclock.support import limits
from gateclock.support.arrays import whole_number
from gateclock.support.files import locked, output_path, write_json, write_text
from gateclock.support.pages import PAGE_MARK, PICTURE_MARK, write_page, write_picture
from gateclock.support.terminal import Printable, table

MAX_SEEDS = 1000
# Each file that the command replaces, with the mark by which it knows its own.
_REPORTS = {
    "quasiregular.html": PAGE_MARK,
    "quasiregular.json": rb'{\s*"kind": "gateclock.quasiregular-reproduction"',
    "quasiregular-curves.csv": b"condition,epoch,train_risk,",
    **{
        f"quasiregular-{one}.png": PICTURE_MARK for one in ("target", "u-shape", "prevalence", "regularities")
    },
}
MEAN_CURVE, PER_SEED = "mean curve", "per seed"
HEADER = "condition", "peak", "trough", f"D, {MEAN_CURVE}", f"D, {PER_SEED}", "the paper's D", "matched by"
LEGEND = (
    "D is the largest fall of the smoothed offset. The paper does not say whether it averages over seeds "
    f'before finding that fall ("{MEAN_CURVE}") or after ("{PER_SEED}"), so both are shown, with 95 % '
    "bootstrap intervals. The peak and the trough are the mean curve's."
)


@dataclass(frozen=True, repr=False)
class QuasiregularReproduction(Printable):
    """`findings` has the fifteen conditions, and each regularity's offset less its control's."""

    seeds: range
    epochs: int
    draw: Draw
    trained: int
    findings: dict[str, DepthFinding]
    claims: list[PaperClaim]
    curves: Curves
    page: Path

    @property
    def depth(self) -> dict[str, float]:
        """D of each condition's mean curve."""
        return {name: self.findings[name].ours.depth for name in paper.conditions()}

    @property
    def per_seed_depth(self) -> dict[str, float]:
        """For each condition, the mean of its seeds' own D."""
        return {name: self.findings[name].per_seed.depth for name in paper.conditions()}

    @property
    def differences(self) -> list[str]:
        """Where we do not match the paper, in either order of averaging."""
        depths = []
        for name, found in self.findings.items():
            if differing := _orders(found, "differs"):
                ours = " or ".join(f"{value:.3f} ({order})" for order, value in differing.items())
                depths.append(f"D of {_label(name)} is {ours}, not {found.paper_words}")
        return depths + [f"we do not see that {claim.statement}" for claim in self.claims if not claim.holds]

    def rows(self) -> list[tuple[str | None, ...]]:
        return [
            (
                _label(name),
                f"{found.ours.peak:.3f}",
                f"{found.ours.trough:.3f}",
                with_interval(found.ours.depth, found.interval),
                with_interval(found.per_seed.depth, found.per_seed.interval),
                found.paper_words,
                _matched_by(found),
            )
            for name, found in self.findings.items()
        ]

    def notes(self) -> list[str]:
        notes = [f"We do not match the paper: {'; '.join(self.differences)}."] if self.differences else []
        if falling := [name for name, control in CONTROLS.items() if self.depth[control] > paper.NEAR_ZERO]:
            controls, excesses = (
                ", ".join(f"{self.findings[names[name]].ours.depth:.3f} for {name}" for name in falling)
                for names in (CONTROLS, EXCESSES)
            )
            notes.append(
                f"A control has no exceptions, yet its mean curve has D = {controls}. So a large D alone "
                "does not show that exceptions were learned and lost. The offset less its control's has "
                f"D = {excesses}."
            )
        if self.draw == "count":
            notes.append("Each prevalence is met by an exact count here. The paper draws it by probability.")
        if len(self.seeds) < SEEDS:
            notes.append(f"The paper has {SEEDS} seeds. With {len(self.seeds)}, these comparisons are rough.")
        return notes

    def __str__(self) -> str:
        claims = [(claim.statement, "yes" if claim.holds else "NO", claim.seen) for claim in self.claims]
        runs = len(self.seeds) * len(paper.conditions())
        return "\n\n".join(
            [
                f"Quasiregular learning: {runs} runs of {self.epochs:,} epochs, {self.trained} trained now",
                table(HEADER, self.rows()),
                fill(LEGEND, 100),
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
            "draw": self.draw,
            "trained": self.trained,
            "depth": self.depth,
            "per_seed_depth": self.per_seed_depth,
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
    draw: Draw = "probability",
    scheduler: str | None = None,
    progress: bool = False,
) -> QuasiregularReproduction:
    """Train the paper's conditions and the controls, and write the page, figures, curves and JSON.

    Args:
        out: The folder for the results. Runs that it holds already are not trained again.
        seeds: The number of seeds for each condition.
        seed: The first of those seeds. It also fixes the bootstrap.
        draw: How a prevalence is met, as in `Experiment`. Only stored runs of this draw are used.
        scheduler: The address of a Dask cluster to train on, or None for this machine's cores.
        progress: Whether to show a progress bar on stderr.

    Returns:
        The depths and claims beside the paper's, and every run's curves.
    """
    folder, first = Path(out), whole_number("seed", seed, least=0)
    limits.within("the number of seeds", whole_number("seeds", seeds, least=1), MAX_SEEDS)
    chosen = range(first, first + int(seeds))
    conditions, kept = paper.conditions(draw), folder / "quasiregular-runs"
    for name, mark in _REPORTS.items():
        output_path(folder, name, mark)
    with locked(folder):
        curves, trained = curves_of(conditions, chosen, EPOCHS, kept, scheduler=scheduler, progress=progress)
    # A seed has the same inputs and weights in both, so the difference is paired.
    for name, control in CONTROLS.items():
        curves[EXCESSES[name]] = {"offset": curves[name]["offset"] - curves[control]["offset"]}
    findings = {name: paper.finding(name, runs["offset"], first) for name, runs in curves.items()}
    claims = paper.claims(curves, findings, first)
    result = QuasiregularReproduction(
        chosen, EPOCHS, draw, trained, findings, claims, curves, folder / "quasiregular.html"
    )

    drawn = list(figures(curves, findings, first))
    for name, _, figure in drawn:
        write_picture(folder / f"quasiregular-{name}.png", figure)
    write_page(
        result.page,
        Path(__file__).with_name("page.html"),
        result=result,
        header=HEADER,
        legend=LEGEND,
        figures=drawn,
    )
    write_text(folder / "quasiregular-curves.csv", _csv(curves), replace=True)
    write_json(folder / "quasiregular.json", result.to_json(), replace=True)
    return result


def _label(name: str) -> str:
    if name in paper.PREVALENCES:
        return f"prevalence {100 * paper.PREVALENCES[name]:g} %"
    return {control: f"control of {regularity}" for regularity, control in CONTROLS.items()}.get(name, name)


def _orders(found: DepthFinding, match: paper.Match) -> dict[str, float]:
    """D in each order of averaging that compares with the paper in this way."""
    both = (MEAN_CURVE, found.ours.depth, found.match), (PER_SEED, found.per_seed.depth, found.per_seed.match)
    return {order: value for order, value, seen in both if seen == match}


def _matched_by(found: DepthFinding) -> str:
    if found.match in (None, "undecided"):
        return found.match or ""
    orders = list(_orders(found, "matches"))
    return "both" if len(orders) == 2 else orders[0] if orders else "neither"


def _csv(curves: Curves) -> str:
    def frame(name: str) -> pl.DataFrame:
        columns = {
            key + suffix: column
            for key in CURVES
            for suffix, column in zip(("", "_low", "_high"), band(curves[name][key]), strict=True)
        }
        return pl.DataFrame(columns).with_row_index("epoch").select(pl.lit(name).alias("condition"), pl.all())

    return pl.concat(map(frame, paper.conditions())).write_csv(float_scientific=True, float_precision=6)
