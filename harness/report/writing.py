"""certificate.json and certificate.html."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gateclock.files import write_text
from gateclock.pages import new_figure, write_page
from gateclock.report import text
from gateclock.report.records import Exhibit, Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_NAME, PAGE_NAME = "certificate.json", "certificate.html"


def write_report(folder: Path, report: Report) -> None:
    write_text(folder / JSON_NAME, report.model_dump_json() + "\n", replace=True)
    write_page(folder / PAGE_NAME, "certificate.html", report=report, text=text, plot=_plot)


def _plot(exhibit: Exhibit) -> "Figure":
    figure = new_figure(10, 3.4)
    curves, gaps = figure.subplots(1, 2)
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
        axes.legend(fontsize=8, loc="best", framealpha=0.7)
    return figure
