"""The look that the tracing figures share."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from neurocensus.tracing.columns import INPUTS

#: Okabe and Ito's colours, which stay distinct with any colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[:2]
GREY, INK = "#8b95a1", "#1d2733"
#: Inches that fill the width of the report.
PAGE_WIDTH = 10.5
_MARKERS = "os^Dv"
_LONGEST_LABEL = 32

#: Draws on the axes that it is given as ``ax``.
Draw = Callable[..., object]


def axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """The given axes, or those of a new figure, without the top and right edges."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def series_style(index: int) -> dict[str, Any]:
    """A colour and marker for one of several series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def plain(text: object) -> str:
    """A user's text as a label: shortened in the middle if long, and never read as mathematics."""
    label = " ".join(str(text).split())
    if len(label) > _LONGEST_LABEL:
        label = f"{label[: _LONGEST_LABEL - 13]}\N{HORIZONTAL ELLIPSIS}{label[-12:]}"
    return label.replace("$", r"\$")


def area_label(area: str) -> str:
    """An area's name as a label."""
    return "Whole brain" if area == INPUTS else plain(area)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], **options: Any) -> None:
    """A legend whose labels are shown as they are."""
    ax.legend(handles, [plain(label) for label in labels], frameon=False, fontsize=9, **options)


def tick_label(value: float, _position: float = 0) -> str:
    """1,000 and 0.01 rather than powers of ten."""
    if 1e6 <= abs(value) < 1e9:
        return f"{value / 1e6:g}M"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


class _ReadableLogLocator(ticker.Locator):
    """Powers of ten, with round values between them when the axis spans few."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        decades = np.log10(high / low)
        if decades < 0.9:
            return ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        steps = (1, 2, 5) if decades < 1.5 else (1, 3) if decades < 2.3 else (1,)
        return ticker.LogLocator(subs=steps, numticks=7).tick_values(low, high)


def log_axis(ax: Axes, which: str) -> None:
    """Make the ``"x"`` or ``"y"`` axis logarithmic, with plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(_ReadableLogLocator())
    axis.set_major_formatter(tick_label)
    axis.set_minor_locator(ticker.NullLocator())


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot does not hold on to."""
    return Figure((width, height), layout="constrained")


def side_by_side(panels: Sequence[Draw], height: float = 3.7, *, rows: bool = False) -> Figure:
    """Panels in a line. With ``rows`` they share their labels of areas."""
    figure = new_figure(min(PAGE_WIDTH, 1.5 + 4.5 * len(panels)), height)
    line = figure.subplots(1, len(panels), squeeze=False, sharey=rows)[0]
    for draw, ax in zip(panels, line, strict=True):
        draw(ax=ax)
    return figure


def saved(figure: Figure, format: str) -> bytes:
    """The figure as SVG or PDF with editable text, and the same bytes every time."""
    image = io.BytesIO()
    metadata = {"Date" if format == "svg" else "CreationDate": None}
    settings: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "0", "pdf.fonttype": 42}
    with mpl.rc_context(settings), warnings.catch_warnings():
        if format == "svg":  # The viewer's fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=format, metadata=metadata)
    return image.getvalue()
