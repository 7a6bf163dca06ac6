"""The look that the tracing figures share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurocensus.reports.figures import COLOURS, PAGE_WIDTH, new_figure, plain
from neurocensus.tracing.columns import INPUTS

_MARKERS = "os^Dv"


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


def area_label(area: str) -> str:
    """An area's name as a label."""
    return "Whole brain" if area == INPUTS else plain(area)


def height_for(rows: int) -> float:
    """Inches that leave room for one label per row."""
    return 1.2 + 0.21 * rows


def area_axes(ax: Axes | None, areas: Sequence[str]) -> Axes:
    """Axes with a labelled row for each area, from the top down."""
    ax = axes(ax, height_for(len(areas)))
    ax.set_yticks(range(len(areas)), [area_label(area) for area in areas], fontsize=9)
    ax.set_ylim(len(areas) - 0.4, -0.6)
    return ax


def lanes(rows: int, series: int) -> np.ndarray:
    """Series x rows: where each series lies within each row."""
    return np.arange(rows) + 0.8 * ((np.arange(series)[:, None] + 0.5) / series - 0.5)


def side_by_side(panels: Sequence[Draw], height: float = 3.7, *, rows: bool = False) -> Figure:
    """Panels in a line. With ``rows`` they share their labels of areas."""
    figure = new_figure(
        min(PAGE_WIDTH if rows else 4.5 + 3 * len(panels), 1.5 + 4.5 * len(panels)), height
    )
    line = figure.subplots(1, len(panels), squeeze=False, sharey=rows)[0]
    for draw, ax in zip(panels, line, strict=True):
        draw(ax=ax)
    return figure
