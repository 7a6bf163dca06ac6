"""Results of simulations, as one line for each value of a setting."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neurocensus.reports import figures
from neurocensus.tracing.plot import style

_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def _lines(
    ax: Axes | None, table: pd.DataFrame, x: str, y: str, by: str, spread: str | None = None
) -> Axes:
    ax = style.axes(ax)
    handles, labels = [], []
    for index, (value, rows) in enumerate(table.groupby(by, sort=False, dropna=False)):
        errors = None if spread is None else rows[spread]
        look = style.series_style(index)
        handles.append(ax.errorbar(rows[x], rows[y], errors, markersize=4, linewidth=1.2, **look))
        labels.append(value if isinstance(value, str) else figures.tick_label(value))
    figures.legend(ax, handles, labels, title=_words(by), **_BESIDE)
    ax.set(xlabel=_words(x), ylabel=_words(y))
    return ax


def _words(column: str) -> str:
    return "Connection probability" if column == "p" else column.replace("_", " ").capitalize()


def sweep(table: pd.DataFrame, parameter: str = "slope", *, ax: Axes | None = None) -> Axes:
    """The mean ``slope`` or ``intercept`` and its SD, from either kind of sweep."""
    by, x = table.columns[:2]
    ax = _lines(ax, table, x, parameter, by, f"{parameter}_sd")
    if (table[x] > 0).all():
        figures.log_axis(ax, "x")
    return ax


def slope_intercept(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Slope against intercept: of each area in ``fit``, or of each setting in a sweep."""
    if "area" not in table:
        return _lines(ax, table, "intercept", "slope", table.columns[0])
    ax = style.axes(ax)
    rows = table[np.isfinite(table["intercept"] + table["slope"])]
    ax.plot(rows["intercept"], rows["slope"], "o", color=figures.BLUE, markersize=4)
    for row in rows.itertuples():
        place: dict[str, Any] = {"xytext": (3, 3), "textcoords": "offset points", "size": 7}
        ax.annotate(style.area_label(row.area), (row.intercept, row.slope), **place)
    ax.set(xlabel="Intercept (log10 inputs at one starter)", ylabel="Slope")
    return ax


def degrees(table: pd.DataFrame, side: str = "starter", *, ax: Axes | None = None) -> Axes:
    """The distribution from ``simulate_degrees`` for ``starter`` or ``input`` cells."""
    rows = table[table["side"] == side]
    ax = style.axes(ax)
    ax.stairs(rows["share"], [*(rows["degree"] - 0.5), rows["degree"].max() + 0.5], fill=True)
    ax.set(xlabel=f"Connections per {side} cell", ylabel="Share of cells")
    return ax


def area_fractions(brains: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The input fractions of every area in the brains of ``simulate_areas``."""
    ax = style.axes(ax)
    areas = brains.drop(columns=["brain", "starters", "inputs"])
    ax.set_prop_cycle(color=figures.COLOURS)
    dots = ax.plot(brains["starters"], areas.div(brains["inputs"], axis=0), ".", markersize=3)
    ax.set(xlabel="Starter cells", ylabel="Input fraction")
    if len(dots) <= len(figures.COLOURS):
        figures.legend(ax, dots, list(areas), markerscale=3, **_BESIDE)
    return ax


def fraction_drift(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """From ``simulate_areas``: how far each fraction drifts, against the area's relative p."""
    ax = style.axes(ax)
    ax.axhline(1, color=figures.GREY, linewidth=1)
    ax.plot(table["relative_p"], table["ratio"], "o", color=figures.BLUE, markersize=3, alpha=0.6)
    ax.set(xlabel="p over the mean of the areas", ylabel="Fraction, many starters / few")
    return ax


def sectioning(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Estimate over truth and its SD, from one density of ``simulate_sectioning``."""
    # Nudged apart, so that the error bars do not hide each other.
    nudge = 0.015 * table["thickness"].max() * (table["every"].rank(method="dense") - 1)
    nudged = table.assign(thickness=table["thickness"] + nudge - nudge.mean())
    ax = _lines(ax, nudged, "thickness", "ratio", "every", "sd")
    ax.axhline(1, color=figures.GREY, linewidth=1)
    ax.set(xlabel="Section thickness (\N{MICRO SIGN}m)", ylabel="Estimate / truth")
    ax.set(title=f"{table['cells'].mean():,.0f} cells", xticks=table["thickness"].unique())
    return ax


def power(table: pd.DataFrame, *, corrected: bool = False, ax: Axes | None = None) -> Axes:
    """Power against brains per group, for one fold change of ``plan`` and a few areas."""
    labelled = table.assign(area=table["area"].replace("inputs", "Whole brain"))
    ax = _lines(
        ax, labelled, "brains_per_group", "power_corrected" if corrected else "power", "area"
    )
    search = "searching all areas" if corrected else "one area chosen in advance"
    title = f"Fold change {table['fold_change'].iloc[0]:g},\n{search}"
    ax.set(title=title, ylabel="Power", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True)
    return ax
