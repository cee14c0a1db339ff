"""The paper's conditions, the depths that it reports, and its claims tested on our curves."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from gateclock.models.quasiregular.depth import (
    BURN_IN,
    Depth,
    Interval,
    bootstrap_interval,
    depth,
    depth_interval,
    seed_depths,
)
from gateclock.models.quasiregular.experiments import REGULARITIES, Draw, Experiment
from gateclock.studies.quasiregular.runs import Curves
from gateclock.support.arrays import Array

SEEDS = 20
PREVALENCES = {f"{share:g}": share for share in (0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4)}
# For each regularity, the name of its run with no exceptions, and that of its offset less this control's.
CONTROLS = {name: "control" if name == "main" else f"control-{name}" for name in REGULARITIES}
EXCESSES = {name: f"{name} less control" for name in REGULARITIES}
# What we take the paper's "almost zero" to mean, and so the least depth that counts as a U shape.
NEAR_ZERO = 0.05
# Each depth, how closely the paper's words fix it, and those words.
_REPORTED = {
    "main": (0.22, 0.01, "about 0.22"),
    "f2": (0.356, 0.0005, "0.356"),
    "f3": (0.005, 0.0005, "0.005"),
    "0.025": (0.5, 0.05, "about 0.5"),
    "0.4": (0.0, NEAR_ZERO, "almost 0"),
}

Match = Literal["matches", "differs", "undecided"]


@dataclass(frozen=True)
class PerSeed:
    """The mean of the seeds' own depths, its 95 % bootstrap interval, and how it compares with the paper."""

    depth: float
    interval: Interval | None
    match: Match | None


@dataclass(frozen=True)
class DepthFinding:
    """One condition's depth beside the paper's, in both orders of averaging, since the paper states neither.

    `ours`, `interval` and `match` describe the mean curve, and `per_seed` is the other order.
    """

    ours: Depth
    interval: Interval | None
    paper: float | None
    paper_words: str | None
    match: Match | None
    per_seed: PerSeed


@dataclass(frozen=True)
class PaperClaim:
    statement: str
    holds: bool
    seen: str


def conditions(draw: Draw = "probability") -> dict[str, Experiment]:
    """The paper's experiments, and a control for each regularity.

    Args:
        draw: How a prevalence is met, as in `Experiment`.

    Returns:
        Each experiment by its condition's name.
    """
    return {
        **{name: Experiment(regularity=name) for name in REGULARITIES},
        **{name: Experiment(prevalence=share, draw=draw) for name, share in PREVALENCES.items()},
        **{control: Experiment(regularity=name, c=0.0) for name, control in CONTROLS.items()},
    }


def finding(name: str, offsets: Array, seed: int) -> DepthFinding:
    """Measure one condition's depth both ways.

    Args:
        name: The condition.
        offsets: Its offset curves, a row for each seed.
        seed: Fixes the bootstrap.

    Returns:
        Both depths, each compared with the paper's if it gives one.
    """
    ours, interval, each = depth(offsets), depth_interval(offsets, seed=seed), seed_depths(offsets)
    mean, of_mean = float(each.mean()), bootstrap_interval(each, lambda means: means, seed)
    per_seed = PerSeed(mean, of_mean, _match(name, mean, of_mean, len(offsets)))
    value, _, words = _REPORTED.get(name, (None, None, None))
    return DepthFinding(
        ours, interval, value, words, _match(name, ours.depth, interval, len(offsets)), per_seed
    )


def _match(name: str, ours: float, interval: Interval | None, runs: int) -> Match | None:
    if name not in _REPORTED:
        return None
    if interval is None:
        return "undecided"
    value, vagueness, _ = _REPORTED[name]
    # The paper's value has the sampling error of its own 20 seeds, besides that of ours.
    side = interval[1] - ours if value > ours else ours - interval[0]
    allowed = max(side, 0) * math.sqrt(1 + runs / SEEDS) + vagueness
    return "matches" if abs(value - ours) <= allowed else "differs"


def with_interval(value: float, interval: Interval | None, digits: int = 3) -> str:
    """Write a figure for a table.

    Args:
        value: The figure.
        interval: Its interval, if it has one.
        digits: The number of decimals.

    Returns:
        Text such as "0.143 (0.125 to 0.163)".
    """
    ends = f" ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})" if interval else ""
    return f"{value:.{digits}f}{ends}"


def claims(curves: Curves, findings: dict[str, DepthFinding], seed: int = 0) -> list[PaperClaim]:
    """Test what the paper says in words, on the curves averaged over seeds.

    Args:
        curves: The runs of every condition.
        findings: Their depths.
        seed: Fixes the bootstrap.

    Returns:
        Each claim, whether we see it, and the figures that decide it.
    """
    depths = {name: found.ours for name, found in findings.items()}
    found = []
    for name in ("main", "f1", "f2"):
        d, last = depths[name], curves[name]["offset"][:, -1].mean()
        holds = d.depth > NEAR_ZERO and last - d.trough > NEAR_ZERO
        seen = f"{d.peak:.3f}, {d.trough:.3f}, {last:.3f}"
        found.append(PaperClaim(f"the offset of {name} falls and recovers", bool(holds), seen))
    main, errors = depths["main"], curves["main"]["exceptional_risk"]
    exceptional, regular = (
        curves["main"][name][:, main.trough_epoch].mean() / curves["main"][name][:, main.peak_epoch].mean()
        for name in ("exceptional_risk", "regular_risk")
    )
    by_share, rare = [depths[name].depth for name in PREVALENCES], depths["0.025"]
    return [
        *found,
        # The paper does not say where the first fall starts, and the answer depends on it.
        _first_fall("from epoch 0", errors, 1, main.trough_epoch, seed),
        _first_fall("from its early high", errors, BURN_IN, main.trough_epoch, seed),
        PaperClaim(
            "as the offset falls, exceptional error at least doubles while regular error drops",
            bool(exceptional >= 2 and regular < 1),
            f"times {exceptional:.2f} and {regular:.2f}",
        ),
        PaperClaim(
            "D falls at every rise in prevalence",
            all(rarer > commoner for rarer, commoner in pairwise(by_share)),
            f"{by_share[0]:.3f} to {by_share[-1]:.3f}",
        ),
        PaperClaim("at 2.5 % the offset first passes 0.5", rare.peak > 0.5, f"{rare.peak:.3f}"),
        PaperClaim(
            "f3 has almost no regression", depths["f3"].depth < NEAR_ZERO, f"{depths['f3'].depth:.3f}"
        ),
    ]


def _first_fall(start: str, errors: Array, early_epochs: int, trough_epoch: int, seed: int) -> PaperClaim:
    """The highest mean error of the early epochs, over the lowest from the burn-in to the offset's trough."""

    def factor(means: Array) -> Array:
        high, low = (
            means[..., :early_epochs].max(axis=-1),
            means[..., BURN_IN : trough_epoch + 1].min(axis=-1),
        )
        return np.asarray(high / low)

    ours = float(factor(errors.mean(axis=0)))
    seen = with_interval(ours, bootstrap_interval(errors, factor, seed), digits=2)
    return PaperClaim(f"exceptional error first falls by 1.5 to 2 times, {start}", 1.5 <= ours <= 2, seen)
