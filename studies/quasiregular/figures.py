"""The paper's four figures from our runs, with the controls beside them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gateclock.models.quasiregular.experiments import REGULARITIES, Experiment
from gateclock.studies.quasiregular.paper import CONTROLS, EXCESSES, PREVALENCES, DepthFinding
from gateclock.studies.quasiregular.runs import Curves
from gateclock.support.arrays import Array
from gateclock.support.pages import new_figure

_OURS, _OTHER, _THIRD, _GREY = "#1f5fa8", "#c4491d", "#2c8a4b", "#6b7480"


def band(runs: Array) -> tuple[Array, Array, Array]:
    """Summarise a curve over seeds.

    Args:
        runs: The curve, a row for each seed.

    Returns:
        Its mean, and the low and high ends of the range that holds the middle 80 % of the seeds.
    """
    low, high = np.quantile(runs, (0.1, 0.9), axis=0)
    return runs.mean(axis=0), low, high


def figures(
    curves: Curves, findings: dict[str, DepthFinding], seed: int
) -> Iterator[tuple[str, str, Figure]]:
    """Draw the four figures.

    Args:
        curves: The runs of every condition, and each regularity's offset less its control's.
        findings: Their depths.
        seed: The seed whose training points are shown.

    Yields:
        Each figure's file name, its caption and the figure.
    """
    yield "target", "The main target, and one seed's training points", _target(seed)
    yield "u-shape", "The offset and the errors in the main setting", _u_shape(curves, findings)
    yield "prevalence", "The offset and its depth at seven prevalences", _prevalence(curves, findings)
    yield "regularities", "The four regularities, each with its control", _regularities(curves, findings)


def _target(seed: int) -> Figure:
    figure = new_figure(9, 3.2)
    axes, problem = figure.subplots(), Experiment().problem(seed)
    _draw_target(axes, "main")
    axes.plot(problem.x_train, problem.y_train, ".", color="black", markersize=3, label="training points")
    axes.legend(frameon=False)
    return figure


def _u_shape(curves: Curves, findings: dict[str, DepthFinding]) -> Figure:
    figure = new_figure()
    left, right = figure.subplots(1, 2)
    _draw_with_control(left, curves, findings, "main")
    for name, colour in (("regular", _OURS), ("exceptional", _OTHER)):
        _draw_band(right, curves["main"][f"{name}_risk"], f"{name} points", colour)
    right.set(xlabel="epoch", ylabel="mean squared error", yscale="log")
    right.legend(frameon=False)
    return figure


def _prevalence(curves: Curves, findings: dict[str, DepthFinding]) -> Figure:
    figure = new_figure()
    left, right = figure.subplots(1, 2)
    for (name, share), tone in zip(PREVALENCES.items(), np.linspace(0, 0.9, len(PREVALENCES)), strict=True):
        _draw_band(left, curves[name]["offset"], f"{100 * share:g} %", colormaps["viridis"](tone))
    _offset_axes(left, columns=4)
    found = {100 * share: findings[name] for name, share in PREVALENCES.items()}
    orders = {
        ("ours, of the mean curve", _OURS): [(f.ours.depth, f.interval) for f in found.values()],
        ("ours, per seed", _THIRD): [(f.per_seed.depth, f.per_seed.interval) for f in found.values()],
    }
    for (label, colour), points in orders.items():
        right.plot(list(found), [value for value, _ in points], "o-", color=colour, markersize=4, label=label)
        for percent, (_, interval) in zip(found, points, strict=True):
            if interval:
                right.vlines(percent, *interval, color=colour)
    reported = {percent: f.paper for percent, f in found.items() if f.paper is not None}
    right.plot(list(reported), list(reported.values()), "x", color=_OTHER, label="the paper, approximately")
    right.set(xlabel="exceptions in the training set, %", ylabel="depth D")
    right.legend(frameon=False)
    return figure


def _regularities(curves: Curves, findings: dict[str, DepthFinding]) -> Figure:
    figure = new_figure(11, 6.2)
    grid = figure.subplots(2, len(REGULARITIES), sharey="row", height_ratios=(1, 2))
    for name, (top, bottom) in zip(REGULARITIES, grid.T, strict=True):
        _draw_target(top, name)
        top.set_title(name)
        _draw_with_control(bottom, curves, findings, name)
    grid[0, 0].set_ylabel("target")
    grid[1, 0].set_ylim(-1.0, 1.35)  # The curves of f3 reach further both ways.
    for bottom in grid[1, 1:]:
        bottom.set_ylabel("")
    return figure


def _draw_target(axes: Axes, name: str) -> None:
    experiment = Experiment(regularity=name, h=800)
    problem = experiment.problem()
    axes.axvspan(*experiment.region, color=_OTHER, alpha=0.1, linewidth=0, label="exception region")
    axes.plot(problem.x_heldout, problem.f_heldout, "--", color=_GREY, label="regularity")
    axes.plot(problem.x_heldout, problem.y_heldout, color=_OURS, label="target")
    axes.set(xlabel="x", xlim=(0, 1))


def _draw_band(axes: Axes, runs: Array, label: str, colour: Any) -> None:
    mean, low, high = band(runs)
    axes.fill_between(np.arange(len(mean)), low, high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(mean, color=colour, linewidth=1.3, label=label)
    axes.set_xlim(0, len(mean) - 1)


def _draw_with_control(axes: Axes, curves: Curves, findings: dict[str, DepthFinding], name: str) -> None:
    shown = (CONTROLS[name], "control", _GREY), (EXCESSES[name], "difference", _THIRD), (name, name, _OURS)
    for key, label, colour in shown:
        d = findings[key].ours
        _draw_band(axes, curves[key]["offset"], f"{label}: D = {d.depth:.3f}", colour)
        axes.plot([d.peak_epoch, d.trough_epoch], [d.peak, d.trough], "o", color=colour, markersize=4)
    _offset_axes(axes)


def _offset_axes(axes: Axes, columns: int = 1) -> None:
    for level in (0, Experiment().c):
        axes.axhline(level, color=_GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="epoch", ylabel="exception offset", ylim=(-0.35, 1.0))
    axes.legend(frameon=False, ncols=columns, loc="lower right", fontsize="small", columnspacing=1)
