"""Self-contained HTML pages and the plots in them."""

import base64
import io
from pathlib import Path
from typing import Any

lazy from jinja2 import Environment, FileSystemLoader, StrictUndefined
lazy from matplotlib.figure import Figure

from gateclock.support.files import write_text, writing

RISK_COLOURS = {"train": "#1f5fbf", "heldout": "#d9541e"}
# For `output_path`: how every picture and every page of gateclock's begins.
PICTURE_MARK, PAGE_MARK = rb"\x89PNG.*tEXtAuthor\0gateclock", "<!doctype html>.* · gateclock</title>".encode()


def write_page(path: Path, template: Path, **context: Any) -> None:
    """Write the page that `render` makes of `template` to `path`. A page replaces the old one."""
    write_text(path, render(template, **context), replace=True)


def render(template: Path, **context: Any) -> str:
    """The file `template`, filled from `context` with every value escaped. It may extend base.html."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "\N{EN DASH}" if value is None else value,
    )
    environment.filters["data_uri"] = _data_uri
    return environment.get_template(template.name).render(context)


def new_figure(width: float = 9.0, height: float = 4.0) -> Figure:
    """A figure made without pyplot, so that the user's backend and open figures are left alone."""
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def write_picture(path: Path, figure: Figure) -> None:
    with writing(path, replace=True) as scratch:
        figure.savefig(scratch, metadata={"Author": "gateclock"})


def _data_uri(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
