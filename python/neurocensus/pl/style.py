"""The look that the plots of cells share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from neurocensus.reports.figures import plain

#: Points with no value.
PALE = "#d5d9de"
DIVERGING, SEQUENTIAL = "RdBu_r", "Blues"
#: Expression on a white page: pale for little, and dark for much.
EXPRESSION = ListedColormap(colormaps["Reds"](np.linspace(0.15, 1, 256)))


def axes(ax: Axes | Figure | None, width: float = 5, height: float = 3.8) -> Axes:
    """The given axes, or new ones in a figure of this size, without the top and right edges."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(layout="constrained")
    if isinstance(ax, Figure):
        ax.set_size_inches(width, height)
        ax = ax.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def extent(count: int) -> float:
    """The inches in which this many rows or columns each have room for a label."""
    return max(min(0.3 * count, 3 + 0.115 * count), 0.6)


def room(labels: Sequence[object] | pd.Index) -> float:
    """The inches that the longest label takes."""
    return 0.07 * max((len(plain(label)) for label in labels), default=0)


def label_ticks(ax: Axes, which: str, labels: Sequence[object] | pd.Index) -> None:
    """Label the places 0, 1, ... of the ``"x"`` or ``"y"`` axis; every few if space is short."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    box = ax.get_window_extent()
    length = (box.width if which == "x" else box.height) * 72 / ax.figure.dpi
    pitch = length / max(len(labels), 1)
    size = float(np.clip(pitch, 6, 9))
    step = int(np.ceil(5 / pitch))
    upright = which == "x" and room(labels) * 72 > pitch * step * 0.8
    shown = [plain(label) for label in labels[::step]]
    axis.set_ticks(range(0, len(labels), step), shown, fontsize=size, rotation=90 * upright)
    axis.set_tick_params(length=0)


def colour_bar(ax: Axes, shades: ScalarMappable, label: object, **options: Any) -> Colorbar:
    """A bar at the top right, of one size however large the plot is."""
    box = ax.get_window_extent()
    width, height = box.width / ax.figure.dpi, box.height / ax.figure.dpi
    share = min(1, 1.8 / height)
    place = ax.inset_axes((1 + 0.15 / width, 1 - share, 0.13 / width, share))
    bar = ax.figure.colorbar(shades, cax=place, **options)
    bar.set_label(plain(label), fontsize=9)
    bar.outline.set_visible(False)
    place.tick_params(labelsize=8)
    return bar


def matrix(
    table: pd.DataFrame,
    ax: Axes | Figure | None,
    label: str,
    texts: np.ndarray | None = None,
    **options: Any,
) -> Axes:
    """A heat map of a table. Where squares are large enough they show their ``texts``."""
    height, width = table.shape
    pitch = 0.42 if max(height, width) <= 16 else extent(max(height, width)) / max(height, width)
    size = pitch * width + room(table.index) + 1.7, pitch * height + room(table.columns) + 0.8
    ax = axes(ax, size[0], max(size[1], 2.2))
    image = ax.imshow(table.to_numpy(float), aspect="auto", interpolation="none", **options)
    if texts is not None and max(height, width) <= 16:
        for (row, column), text in np.ndenumerate(texts):
            red, green, blue, alpha = np.ravel(image.to_rgba(np.array([table.iat[row, column]])))
            ink = "white" if alpha and 0.3 * red + 0.6 * green + 0.1 * blue < 0.5 else "black"
            ax.text(column, row, text, color=ink, ha="center", va="center", fontsize=7)
    label_ticks(ax, "x", table.columns)
    label_ticks(ax, "y", table.index)
    ax.spines[:].set(visible=True, color=PALE)
    beyond = table.max(axis=None) > options["vmax"] + 1e-9
    colour_bar(ax, image, label, extend="max" if beyond else "neither")
    return ax


def annotate(ax: Axes, places: np.ndarray, labels: Sequence[object], size: float) -> None:
    """Label places in order, each on a free side. A label that has none is dropped."""
    ax.autoscale_view()
    ax.apply_aspect()
    centres = ax.transData.transform(places) * 72 / ax.figure.dpi
    taken = np.empty((0, 4))
    moves = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (-1, 1), (1, -1), (0, 2), (0, -2)]
    for place, centre, label in zip(places, centres, map(plain, labels), strict=True):
        half = np.array([0.31 * size * len(label) + 1, 0.55 * size])
        for move in moves:
            offset = np.multiply(move, half + 0.3 * size)
            if (np.abs(taken[:, :2] - centre - offset) < taken[:, 2:] + half).all(axis=1).any():
                continue
            taken = np.vstack([taken, [*(centre + offset), *half]])
            ax.annotate(
                label,
                place,
                offset,
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=size,
                bbox={"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.7},
            )
            break
