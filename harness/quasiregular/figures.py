"""The paper's four figures from our runs, with the control beside them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gateclock.models.arrays import Array
from gateclock.pages import new_figure
from gateclock.quasiregular.paper import CONDITIONS, EXCESS, PREVALENCES, Finding
from gateclock.quasiregular.runs import Curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OURS, _OTHER, _THIRD, _GREY = "#1f5fa8", "#c4491d", "#2c8a4b", "#6b7480"


def band(runs: Array) -> tuple[Array, Array, Array]:
    """The mean over seeds, and the range that holds the middle 80 % of them."""
    low, high = np.quantile(runs, (0.1, 0.9), axis=0)
    return runs.mean(axis=0), low, high


def figures(curves: Curves, findings: dict[str, Finding], seed: int) -> Iterator[tuple[str, str, "Figure"]]:
    """Each with its file's name and its caption."""
    yield "target", "The main target, and one seed's training points", _target(seed)
    yield "u-shape", "The offset and the errors in the main setting", _u_shape(curves, findings)
    yield "prevalence", "The offset and its depth at seven prevalences", _prevalence(curves, findings)
    yield "regularities", "Three other regularities", _regularities(curves, findings)


def _target(seed: int) -> "Figure":
    figure = new_figure(9, 3.2)
    axes, problem = figure.subplots(), CONDITIONS["main"].problem(seed)
    _draw_target(axes, "main")
    axes.plot(problem.x_train, problem.y_train, ".", color="black", markersize=3, label="training points")
    axes.legend(frameon=False)
    return figure


def _u_shape(curves: Curves, findings: dict[str, Finding]) -> "Figure":
    figure = new_figure()
    left, right = figure.subplots(1, 2)
    shown = ("control", "control, c = 0", _GREY), (EXCESS, EXCESS, _THIRD), ("main", "main", _OURS)
    for name, label, colour in shown:
        _draw_offset(left, curves[name]["offset"], findings[name], label, colour)
    _offset_axes(left)
    for name, colour in (("regular", _OURS), ("exceptional", _OTHER)):
        _draw_band(right, curves["main"][f"{name}_risk"], f"{name} points", colour)
    right.set(xlabel="epoch", ylabel="mean squared error", yscale="log")
    right.legend(frameon=False)
    return figure


def _prevalence(curves: Curves, findings: dict[str, Finding]) -> "Figure":
    from matplotlib import colormaps

    figure = new_figure()
    left, right = figure.subplots(1, 2)
    for (name, share), tone in zip(PREVALENCES.items(), np.linspace(0, 0.9, len(PREVALENCES)), strict=True):
        _draw_band(left, curves[name]["offset"], f"{100 * share:g} %", colormaps["viridis"](tone))
    _offset_axes(left, columns=4)
    found = {100 * share: findings[name] for name, share in PREVALENCES.items()}
    right.plot(
        list(found), [f.ours.depth for f in found.values()], "o-", color=_OURS, markersize=4, label="ours"
    )
    for percent, f in found.items():
        if f.interval:
            right.vlines(percent, *f.interval, color=_OURS)
    reported = {percent: f.paper for percent, f in found.items() if f.paper is not None}
    right.plot(list(reported), list(reported.values()), "x", color=_OTHER, label="the paper, approximately")
    right.set(xlabel="exceptions in the training set, %", ylabel="depth D")
    right.legend(frameon=False)
    return figure


def _regularities(curves: Curves, findings: dict[str, Finding]) -> "Figure":
    figure = new_figure(9, 5.2)
    for name, (top, bottom) in zip(("f1", "f2", "f3"), figure.subplots(2, 3, sharey="row").T, strict=True):
        _draw_target(top, name)
        top.set_title(name)
        _draw_offset(bottom, curves[name]["offset"], findings[name], name, _OURS)
        _offset_axes(bottom)
    return figure


def _draw_target(axes: "Axes", name: str) -> None:
    experiment = replace(CONDITIONS[name], h=800)
    problem = experiment.problem()
    axes.axvspan(*experiment.region, color=_OTHER, alpha=0.1, linewidth=0, label="exception region")
    axes.plot(problem.x_heldout, problem.f_heldout, "--", color=_GREY, label="regularity")
    axes.plot(problem.x_heldout, problem.y_heldout, color=_OURS, label="target")
    axes.set(xlabel="x", xlim=(0, 1))


def _draw_band(axes: "Axes", runs: Array, label: str, colour: Any) -> None:
    mean, low, high = band(runs)
    axes.fill_between(np.arange(len(mean)), low, high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(mean, color=colour, linewidth=1.3, label=label)
    axes.set_xlim(0, len(mean) - 1)


def _draw_offset(axes: "Axes", runs: Array, found: Finding, label: str, colour: str) -> None:
    d = found.ours
    _draw_band(axes, runs, f"{label}: D = {d.depth:.3f}", colour)
    axes.plot([d.peak_epoch, d.trough_epoch], [d.peak, d.trough], "o", color=colour, markersize=4)


def _offset_axes(axes: "Axes", columns: int = 1) -> None:
    for level in (0, CONDITIONS["main"].c):
        axes.axhline(level, color=_GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="epoch", ylabel="exception offset", ylim=(-0.35, 1.0))
    axes.legend(frameon=False, ncols=columns, loc="lower right", fontsize="small", columnspacing=1)
