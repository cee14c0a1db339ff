"""The pictures of the reproduction's page."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from gateclock.studies.gated.clock_plots import HELDOUT, clock_figure, draw
from gateclock.studies.gated.predicting import Prediction
from gateclock.studies.gated.reproduction.statements import NEARBY, TEACHERS
from gateclock.studies.gated.running import RunResult
from gateclock.support.pages import new_figure

_BASE = "development point"
_ABLATIONS = "gate gets decay only", "lambda_z = 0", "frozen gate", "lambda_q = lambda_m"
# A title, the last step shown, and the settings.
_PANELS = (
    ("Ablations", 24_000, (_BASE, *_ABLATIONS)),
    ("Nearby settings", 24_000, (_BASE, *NEARBY)),
    ("Another start, another scale", 125_000, (_BASE, "theta = 2", "q0 = -2")),
    ("Teachers in span and out of it", 250_000, (*TEACHERS["dense"], *TEACHERS["sign"])),
)


def gallery(clocks: dict[str, Prediction], autograd: RunResult) -> Iterator[tuple[str, Figure]]:
    """Each picture, with its caption."""
    base = clocks[_BASE]
    yield (
        f"The development point, with autograd's first {autograd.predicted.steps:,} steps dashed over the "
        "prediction. The band after the transition is the oscillation of difference 3.",
        clock_figure("The development point", base, base.outline, autograd.outline),
    )
    figure = new_figure(11, 7.4)
    for axes, (title, last, names) in zip(figure.subplots(2, 2).flat, _PANELS, strict=True):
        for name in names:
            style = {"color": "black"} if name == _BASE else {}
            # The two gates that never open draw the same line.
            dashes = "--" if name == "frozen gate" else "-"
            draw(axes, clocks[name].outline, HELDOUT, label=name, ls=dashes, **style)
        axes.set(title=title, xlim=(0, last), ylim=(0, None), xlabel="step", ylabel="held-out risk")
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend(fontsize=8, loc="center right")
    yield "Held-out risk in every setting of the table.", figure
