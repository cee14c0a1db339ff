"""The paper's conditions, the depths that it reports, and its claims tested on our curves."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from gateclock.models.arrays import Array
from gateclock.models.quasiregular.depth import Depth, depth, depth_interval
from gateclock.models.quasiregular.experiments import REGULARITIES, Experiment
from gateclock.quasiregular.runs import Curves

SEEDS = 20
PREVALENCES = {f"{share:g}": share for share in (0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4)}
CONDITIONS = {
    **{name: Experiment(regularity=name) for name in REGULARITIES},
    **{name: Experiment(prevalence=share) for name, share in PREVALENCES.items()},
    "control": Experiment(c=0.0),
}
EXCESS = "main less control"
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
class Finding:
    """One condition's depth, with its 95 % bootstrap interval, beside the paper's if it gives one."""

    ours: Depth
    interval: tuple[float, float] | None
    paper: float | None = None
    paper_words: str | None = None
    match: Match | None = None


@dataclass(frozen=True)
class Claim:
    statement: str
    holds: bool
    seen: str


def finding(name: str, offsets: Array, seed: int) -> Finding:
    ours, interval = depth(offsets), depth_interval(offsets, seed=seed)
    if name not in _REPORTED:
        return Finding(ours, interval)
    value, vagueness, words = _REPORTED[name]
    if interval is None:
        return Finding(ours, interval, value, words, "undecided")
    # The paper's value has the sampling error of its own 20 seeds, besides that of ours.
    side = interval[1] - ours.depth if value > ours.depth else ours.depth - interval[0]
    allowed = max(side, 0) * math.sqrt(1 + len(offsets) / SEEDS) + vagueness
    return Finding(
        ours, interval, value, words, "matches" if abs(value - ours.depth) <= allowed else "differs"
    )


def claims(curves: Curves, findings: dict[str, Finding]) -> list[Claim]:
    depths = {name: found.ours for name, found in findings.items()}
    found = []
    for name in ("main", "f1", "f2"):
        d, last = depths[name], curves[name]["offset"][:, -1].mean()
        holds = d.depth > NEAR_ZERO and last - d.trough > NEAR_ZERO
        seen = f"{d.peak:.3f}, {d.trough:.3f}, {last:.3f}"
        found.append(Claim(f"the offset of {name} rises, falls and recovers", bool(holds), seen))
    main = depths["main"]
    exceptional, regular = (
        curves["main"][name][:, main.trough_epoch].mean() / curves["main"][name][:, main.peak_epoch].mean()
        for name in ("exceptional_risk", "regular_risk")
    )
    by_share, rare = [depths[name].depth for name in PREVALENCES], depths["0.025"]
    return [
        *found,
        Claim(
            "as it falls, exceptional error at least doubles while regular error drops",
            bool(exceptional >= 2 and regular < 1),
            f"times {exceptional:.2f} and {regular:.2f}",
        ),
        Claim(
            "D falls at every rise in prevalence",
            all(rarer > commoner for rarer, commoner in pairwise(by_share)),
            f"{by_share[0]:.3f} to {by_share[-1]:.3f}",
        ),
        Claim("at 2.5 % the offset first passes 0.5", rare.peak > 0.5, f"{rare.peak:.3f}"),
        Claim("f3 has almost no regression", depths["f3"].depth < NEAR_ZERO, f"{depths['f3'].depth:.3f}"),
    ]
