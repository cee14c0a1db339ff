"""A sweep as a picture: the categories, T90, and the boundary of stable step sizes over both."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from gateclock.models.gated.endpoint import CATEGORIES
from gateclock.studies.gated.sweeps.grid import Grid
from gateclock.studies.gated.sweeps.verdicts import PASSING
from gateclock.support.arrays import Array
from gateclock.support.pages import new_figure
from gateclock.support.terminal import inert

# In the order of CATEGORIES.
_COLOURS = (
    "#000000",
    "#332288",
    "#AA4499",
    "#882255",
    "#DDDDDD",
    "#88CCEE",
    "#CC6677",
    "#999933",
    "#DDCC77",
    "#117733",
)
_MOST_SLICES = 6
_HATCH, _HATCH_MEANS = "///", "step size does not pass (paths tested in float64)"


class _Axis(NamedTuple):
    key: str
    edges: Array  # of the cells
    scale: str
    names: list[str] | None  # for values that are text or unevenly spaced

    @property
    def centres(self) -> Array:
        low, high = self.edges[:-1], self.edges[1:]
        return np.sqrt(low) * np.sqrt(high) if self.scale == "log" else (low + high) / 2

    def label(self, axes: Axes, side: str) -> None:
        axes.set(**{f"{side}scale": self.scale, f"{side}label": self.key})
        axes.set(**{f"{side}lim": sorted(self.edges[[0, -1]])})
        if self.names is not None:
            every = -(-len(self.names) // 10)
            getattr(axes, f"set_{side}ticks")(self.centres[::every], self.names[::every], parse_math=False)


_FLAT = _Axis("", np.array([0.0, 1.0]), "linear", [""])  # where only one key has many values


def sweep_figure(label: str, grid: Grid, cells: pl.DataFrame) -> Figure:
    """The two keys with the most values are the axes. Each value of the others gets a row of panels."""
    keys = list(grid.axes)
    across, *rest = sorted(sorted(range(len(keys)), key=lambda axis: -grid.shape[axis])[:2])
    up = next((axis for axis in rest if grid.shape[axis] > 1), None)
    if up is not None and grid.shape[across] == 1:
        across, up = up, None
    drawn = [across] if up is None else [up, across]
    others = [axis for axis in range(len(keys)) if axis not in drawn]
    x = _axis(keys[across], grid.axes[keys[across]])
    y = _FLAT if up is None else _axis(keys[up], grid.axes[keys[up]])

    def slices(column: pl.Series) -> NDArray[Any]:
        values = column.to_numpy().reshape(grid.shape).transpose(*others, *drawn)
        return values.reshape(-1, len(y.centres), len(x.centres))

    categories = slices(cells["category"].cast(pl.Enum(CATEGORIES)).to_physical())
    t90, doubted = slices(cells["t90"].cast(pl.Float64)), slices(~cells["gate_verdict"].is_in(PASSING))
    shown = min(len(t90), _MOST_SLICES)
    figure = new_figure(10.5, 1.0 + (3.7 if shown == 1 else 2.9) * shown)
    some = f" (the first {shown} of {len(t90):,} slices)" if shown < len(t90) else ""
    horizon = "" if "steps" in grid.axes or "steps=" in label else f", {grid.run.steps:,} steps"
    figure.suptitle(inert(f"{label}{horizon}{some}"), parse_math=False, wrap=True)
    reached = t90[np.isfinite(t90)]
    norm = LogNorm(reached.min(), reached.max() + 1) if reached.size else None
    palette = ListedColormap(_COLOURS)

    for row, (left, right) in enumerate(figure.subplots(shown, 2, squeeze=False)):
        place = np.unravel_index(row, [grid.shape[axis] for axis in others]) if others else ()
        fixed = [
            f", {keys[axis]} = {_name(grid.axes[keys[axis]][at])}"
            for axis, at in zip(others, place, strict=True)
        ]
        left.set_title("".join(["Category", *fixed]), parse_math=False)
        right.set_title("T90 (blank where there is none)")
        left.pcolormesh(x.edges, y.edges, categories[row], cmap=palette, vmin=-0.5, vmax=len(_COLOURS) - 0.5)
        for axes in (left, right):
            x.label(axes, "x")
        for axes in (left,) if up is None else (left, right):
            y.label(axes, "y")
            _outline(axes, x, y, doubted[row])
        if up is None:
            left.set_yticks([])
            right.set_yticks([])
        if norm and up is None:
            right.set(yscale="log", ylabel="step")
            right.scatter(
                x.centres, t90[row, 0], c=palette(categories[row, 0]), edgecolors="black", linewidths=0.3
            )
            _plain_steps(right, reached)
        elif norm:
            mesh = right.pcolormesh(x.edges, y.edges, t90[row], norm=norm, cmap="viridis")
            _plain_steps(figure.colorbar(mesh, ax=right, label="step").ax, reached)

    legend = [Patch(color=_COLOURS[code], label=CATEGORIES[code]) for code in np.unique(categories[:shown])]
    if doubted[:shown].any():
        legend.append(Patch(fill=False, hatch=_HATCH, label=_HATCH_MEANS))
    figure.legend(handles=legend, loc="outside lower center", ncols=5, frameon=False)
    return figure


def _axis(key: str, values: list[Any]) -> _Axis:
    """To scale where the values are evenly spaced, linearly or logarithmically; otherwise by name."""
    if len(values) > 8 and not isinstance(values[0], str) and max(map(abs, values)) < 1e100:
        numbers = np.array(values, dtype=float)
        for scale in ("linear", "log") if numbers.min() > 1e-100 else ("linear",):
            places = np.log(numbers) if scale == "log" else numbers
            step = (places[-1] - places[0]) / (len(places) - 1)
            is_resolved = abs(step) > 1e-9 * max(float(abs(places).max()), 1e-90)
            if is_resolved and np.allclose(np.diff(places), step, rtol=1e-3, atol=0):
                edges = np.append(places, places[-1] + step) - step / 2
                return _Axis(key, np.exp(edges) if scale == "log" else edges, scale, None)
    return _Axis(key, np.arange(len(values) + 1.0), "linear", [_name(value) for value in values])


def _name(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else inert(str(value))[-24:]


def _outline(axes: Axes, x: _Axis, y: _Axis, marked: NDArray[np.bool_]) -> None:
    """Hatch the marked cells, and draw the line between them and the rest."""
    if marked.any():
        # Each cell is given at its four corners, so the contour follows the edges of the cells.
        corners = np.repeat(x.edges, 2)[1:-1], np.repeat(y.edges, 2)[1:-1]
        field = marked.astype(np.float32).repeat(2, axis=0).repeat(2, axis=1)
        hatching = axes.contourf(*corners, field, [0.5, 1.5], colors="none", hatches=[_HATCH], zorder=2)
        hatching.set(edgecolor=(0, 0, 0, 0.35), linewidth=0)
        if not marked.all():
            axes.contour(*corners, field, [0.5], colors="black", linewidths=1.5, zorder=3)


def _plain_steps(axes: Axes, steps: Array) -> None:
    """Whole numbers on a log axis, as many as its span has room for."""
    decades = math.log10(steps.max() / steps.min())
    spaced = LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
    axes.yaxis.set_major_locator(spaced if decades > 0.8 else MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(NullFormatter())
