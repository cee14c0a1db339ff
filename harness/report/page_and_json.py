"""certificate.json and certificate.html."""

import html
import math
from pathlib import Path

import numpy as np
lazy from matplotlib.colors import TwoSlopeNorm
lazy from matplotlib.figure import Figure

from gateclock.properties.findings import ErrorMap
from gateclock.report import text
from gateclock.report.records import UNASKED, Exhibit, ReportRecord
from gateclock.support.files import write_text
from gateclock.support.pages import new_figure, render

JSON_NAME, PAGE_NAME = "certificate.json", "certificate.html"
_TEMPLATE = Path(__file__).with_name("certificate.html")


def write_report(folder: Path, report: ReportRecord, *, page: bool = True) -> None:
    """Write `report` to `folder` as JSON and, with `page`, as HTML."""
    write_text(folder / JSON_NAME, report.model_dump_json() + "\n", replace=True)
    if page:
        write_text(folder / PAGE_NAME, _page(report), replace=True)


def notebook_html(report: ReportRecord) -> str:
    """The page of `report` in a frame, which keeps its styles from the notebook's."""
    style = "width: 100%; height: 640px; border: 0"
    return f'<iframe sandbox srcdoc="{html.escape(_page(report))}" style="{style}"></iframe>'


def _page(report: ReportRecord) -> str:
    return render(_TEMPLATE, report=report, text=text, plot=_plot, error_map=_error_map, unasked=UNASKED)


def _error_map(picture: ErrorMap) -> Figure:
    figure = new_figure(10, 3.2)
    axes, columns = figure.subplots(), picture.shape[-1] if picture.shape else 1
    shares = np.log10(np.maximum(picture.shares, 0.01))
    image = axes.imshow(
        shares,
        cmap="RdBu_r",
        norm=TwoSlopeNorm(0, -2, max(shares.max(), 1)),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, columns - 0.5, math.prod(picture.shape) / columns - 0.5, -0.5),
    )
    axes.locator_params(integer=True, min_n_ticks=1)
    axes.set(xlabel="last axis", ylabel="the other axes, in order")
    axes.set_title(f"{picture.quantity}, of shape {tuple(picture.shape)}", parse_math=False)
    figure.colorbar(image, label="gap / allowed", format=lambda power, _: f"{10.0**power:.3g}")
    return figure


def _plot(exhibit: Exhibit) -> Figure:
    figure = new_figure(10, 3.4)
    # Fixed margins and plain labels, since fitting the layout and typesetting powers would double the time.
    figure.set_layout_engine(None)
    curves, gaps = figure.subplots(
        1, 2, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.14, "top": 0.91}
    )
    for number, series in enumerate(exhibit.series):
        got, expected, gap, allowed = (
            np.array(column, dtype=float)
            for column in (series.got, series.expected, series.gap, series.allowed)
        )
        colour = f"C{number}"
        curves.plot(
            series.steps, expected, colour, linewidth=5, alpha=0.3, label=f"{series.quantity}, reference"
        )
        curves.plot(series.steps, got, colour, linewidth=1.2, label=f"{series.quantity}, engine")
        gaps.plot(
            series.steps, allowed, colour, linestyle="--", linewidth=1, label=f"{series.quantity}, allowed"
        )
        gaps.plot(
            series.steps, np.where(gap > 0, gap, np.nan), colour, linewidth=1, label=f"{series.quantity}, gap"
        )
    for axes, title in ((curves, "Both engines"), (gaps, "Their gap")):
        axes.set(yscale="log", xlabel="step", title=title)
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:g}")
        axes.legend(fontsize=8, loc="best", framealpha=0.7)
    return figure
