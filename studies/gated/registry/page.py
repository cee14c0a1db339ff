"""The judge's page: the grid of cells, the rule, every time, and the curves."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gateclock.studies.gated.registry.records import Seal
from gateclock.studies.gated.registry.results import RegistryResult
from gateclock.studies.gated.registry.rules import Cell
from gateclock.support.pages import RISK_COLOURS, new_figure, write_page

_PANELS = 3


def write_verdict_page(path: Path, result: RegistryResult, seal: Seal) -> None:
    rows: dict[str, list[Cell]] = {}
    for cell in result.cells:
        rows.setdefault(cell.task, []).append(cell)
    drawn = [cell for cell in result.cells if cell.predicted or cell.observed]
    # Drawn one at a time as the page is rendered, so that a large registry never holds them all.
    figures = (_figure(drawn[first : first + _PANELS]) for first in range(0, len(drawn), _PANELS))
    write_page(
        path,
        Path(__file__).with_name("page.html"),
        result=result,
        seal=seal,
        rows=rows,
        figures=figures,
        colours=RISK_COLOURS,
    )


def digests_on_page(html: str) -> set[str]:
    """The digests that a page of `write_verdict_page` lists, which say whose verdict it is."""
    return set(re.findall(r" digest</th><td><code>(\w+)</code>", html))


def _figure(cells: Sequence[Cell]) -> Figure:
    figure = new_figure(9.4, 2.3)
    for column, cell in enumerate(cells, 1):
        _draw(figure.add_subplot(1, _PANELS, column), cell)
    figure.axes[0].set_ylabel("risk")
    return figure


def _draw(axes: Axes, cell: Cell) -> None:
    for outcome, width, alpha, dashes in ((cell.predicted, 5.0, 0.25, "--"), (cell.observed, 1.1, 1.0, ":")):
        if outcome is None:
            continue
        for name, colour in RISK_COLOURS.items():
            # A diverging run is cut off where the axis could no longer be scaled.
            risks = np.array(getattr(outcome.curves, name), dtype=float).clip(-1e100, 1e100)
            axes.plot(outcome.curves.steps, risks, color=colour, linewidth=width, alpha=alpha)
        if outcome.t90 is not None:
            axes.axvline(outcome.t90, color="#566173", linewidth=0.8, linestyle=dashes)
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set_xlim(left=0)
    axes.set_title(cell.name, fontsize=10, parse_math=False)
    axes.set_xlabel("step")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
