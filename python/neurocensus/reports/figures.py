"""What the figures of cells and of tracing share: colours, safe labels, axes and saving."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay distinct with any colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[:2]
GREY, INK = "#8b95a1", "#1d2733"
#: Inches that fill the width of the report.
PAGE_WIDTH = 10.5


def plain(text: object, longest: int = 32) -> str:
    """A user's text as a label: shortened in the middle if long, and never read as mathematics."""
    label = " ".join(str(text).split())
    if len(label) > longest:
        label = f"{label[: longest - 13]}\N{HORIZONTAL ELLIPSIS}{label[-12:]}"
    return label.replace("$", r"\$")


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
