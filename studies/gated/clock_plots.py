"""Pictures of a run: both risks, the gate and the events."""

import math
import textwrap
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from gateclock.models.gated.endpoint import Endpoint
from gateclock.studies.gated.curve_follower import Outline
from gateclock.support.pages import RISK_COLOURS, new_figure
from gateclock.support.terminal import inert

TRAIN, HELDOUT, GATE = range(3)
_STYLES = {
    TRAIN: {"label": "train risk", "color": RISK_COLOURS["train"]},
    HELDOUT: {"label": "held-out risk", "color": RISK_COLOURS["heldout"]},
    GATE: {"label": "gate g", "color": "#2e8b57"},
}
_FLOOR, _CEILING = 1e-8, 1e8  # of the log axis, as shares of the first risk


def clock_figure(title: str, clock: Endpoint, outline: Outline, observed: Outline | None = None) -> Figure:
    """The whole run on log axes, and its transition on linear ones. `observed` is dashed over it."""
    figure = new_figure(11, 4.4)
    figure.suptitle(textwrap.fill(inert(title), 110, max_lines=3), parse_math=False)
    whole, close = figure.subplots(1, 2)
    last = max(int(outline.steps[-1]), 2) if clock.nonfinite is None else math.ceil(1.1 * clock.nonfinite) + 2
    scale = _scale(outline)

    whole.set(xscale="log", yscale="log", xlim=(1, last), xlabel="step", ylabel="risk, and gate g")
    whole.set_title("The whole run")
    tops = outline.high[np.isfinite(outline.high)]
    top = min(max(tops.max(initial=0), scale), scale * _CEILING)
    whole.set_ylim(min(scale, 1) * _FLOOR, 200 * max(top, 1))
    mark(whole, {"t_mem": clock.t_mem, "T90": clock.t90})
    lapses = {"train relapse": clock.train_relapse, "test relapse": clock.test_relapse}
    mark(whole, lapses | {"nonfinite": clock.nonfinite}, color="#b3261e")

    span = (0, last)
    if clock.t10 is not None and clock.t90 is not None:
        margin = max((clock.t90 - clock.t10) // 2, 20)
        span = max(clock.t10 - margin, 0), min(clock.t90 + margin, last)
    shown = outline.high[:GATE, (outline.steps >= span[0]) & (outline.steps <= span[1])]
    height = min(shown[np.isfinite(shown)].max(initial=scale), 10 * scale)
    close.set(xlim=span, ylim=(-0.03 * height, 1.3 * height), xlabel="step", ylabel="risk")
    close.set_title("On linear axes" if clock.t90 is None else "The transition")
    close.locator_params(axis="x", nbins=6)
    close.xaxis.set_major_formatter("{x:,.0f}")
    mark(close, {"T10": clock.t10, "T50": clock.t50, "T90": clock.t90})
    opening = close.twinx()
    opening.set(ylim=(-0.03, 1.3), yticks=[0, 0.25, 0.5, 0.75, 1], ylabel="gate g")

    for curve, style in _STYLES.items():
        draw(whole, outline, curve, **style)
        draw(opening if curve == GATE else close, outline, curve, **style)
    if observed is not None:
        for axes in (whole, close):
            draw(axes, observed, TRAIN, color="black", linestyle="--", linewidth=0.9, label="observed")
            draw(axes, observed, HELDOUT, color="black", linestyle="--", linewidth=0.9)
    figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def draw(axes: Axes, outline: Outline, curve: int, **style: Any) -> None:
    """One curve. Where it swings within a bin, the swing shows as a band."""
    # matplotlib's own arithmetic overflows near the ends of the doubles.
    low, high = (np.clip(values[curve], 1e-100, 1e100) for values in (outline.low, outline.high))
    middles = (outline.steps + np.append(outline.steps[1:] - 1, outline.steps[-1])) / 2
    (line,) = axes.plot(middles, (low + high) / 2, **style)
    axes.fill_between(middles, low, high, color=line.get_color(), alpha=0.25, linewidth=0)


def mark(axes: Axes, events: dict[str, int | None], color: str = "#566173") -> None:
    """A labelled line at each event that exists. The labels are staggered, since events crowd."""
    for name, step in events.items():
        if step is not None:
            at, height = max(step, axes.get_xlim()[0]), 0.95 - 0.06 * len(axes.texts)
            on_right = axes.transAxes.inverted().transform(axes.transData.transform((at, 1)))[0] > 0.8
            axes.axvline(at, color=color, linestyle=":", linewidth=1)
            axes.annotate(
                f"{name} {step:,}",
                (at, height),
                xycoords=axes.get_xaxis_transform(),
                xytext=(-3 if on_right else 3, 0),
                textcoords="offset points",
                horizontalalignment="right" if on_right else "left",
                color=color,
                fontsize=9,
                bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
            )


def _scale(outline: Outline) -> float:
    """The larger risk at the start, if that is a size that can be drawn."""
    first = float(np.fmax(outline.high[TRAIN, 0], outline.high[HELDOUT, 0]))
    return first if 1e-80 < first < 1e80 else 1.0
