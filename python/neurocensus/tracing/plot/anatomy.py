"""Many areas at once: the atlas's hierarchy, a heat map of brains, and bars with their brains."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from neurocensus.errors import InputError
from neurocensus.reports import figures
from neurocensus.tracing.checks import Names, as_list, require_choice
from neurocensus.tracing.covariates import groups_of
from neurocensus.tracing.plot import style
from neurocensus.tracing.simulation.pool import simulate_pool_fit
from neurocensus.tracing.statistics.least_squares import ratio
from neurocensus.tracing.statistics.testing import mean
from neurocensus.tracing.table import Brains, Table, prepare

_FOLD_LIMITS = 1 / 4, 4
_FOLDS = colors.LogNorm(*_FOLD_LIMITS)
_CHANGE = colors.LinearSegmentedColormap.from_list("", [figures.BLUE, "#f7f7f7", figures.ORANGE])
_NEUTRAL = "#e4e8ed"
#: Steps of the hierarchy that nearly every cell passes through.
_TRIVIAL = ("root", "grey", "CTXpl")


def _fold_bar(ax: Axes, label: str) -> None:
    bar = ax.figure.colorbar(ScalarMappable(_FOLDS, _CHANGE), ax=ax, shrink=0.6, extend="both")
    bar.set_ticks([0.25, 0.5, 1, 2, 4], labels=["1/4", "1/2", "1", "2", "4"])
    bar.minorticks_off()
    bar.set_label(label)


def _paths(brains: Brains) -> dict[str, tuple[str, ...]]:
    """For each area with cells, in the atlas's order: its side, the regions above it and itself."""
    if brains.atlas is None or not brains.sites:
        raise InputError("The hierarchy needs areas that are named as in the atlas.")
    paths = {}
    for area in np.array(brains.names)[brains.separate & (brains.cells > 0)]:
        if site := brains.sites.get(area):
            own, *above = (region.acronym for region in brains.atlas.lineage(site.region))
            steps = [step for step in above[::-1] if step not in _TRIVIAL]
            paths[str(area)] = (*filter(None, [site.side]), *steps, own)
    return dict(sorted(paths.items(), key=lambda item: (item[1][0] != "ipsi", item[1])))


def hierarchy(table: Table, pair: pd.DataFrame | None = None, *, ax: Axes | None = None) -> Axes:
    """The atlas from its root (left) to the areas (right), each as tall as its share of the cells.

    Areas are coloured by that share or, given one ``pair`` of ``compare_pairs``, by their relative
    fold change where they differ.
    """
    brains, ax = prepare(table), style.axes(ax, 7)
    paths = _paths(brains)
    shares = np.array([brains.cells[brains.row(area)] for area in paths]) / brains.cells[0]
    edges, depth = np.r_[0, np.cumsum(shares)], max(map(len, paths.values()), default=1)
    if pair is None:
        scale = ScalarMappable(colors.LogNorm(0.01, 30), colormaps["YlGnBu"])
        fills = list(scale.to_rgba(100 * shares))
        ax.figure.colorbar(scale, ax=ax, shrink=0.6, label="Share of inputs (%)", format="%g")
    else:
        folds = pair[pair["relative_differs"]].set_index("area")["relative_fold_change"]
        folds = folds.clip(*_FOLD_LIMITS)
        fills = [_CHANGE(_FOLDS(folds[a])) if a in folds else "white" for a in paths]
        a, b = (figures.plain(pair[side].iloc[0]) for side in ("group_a", "group_b"))
        _fold_bar(ax, f"Relative fold change, {a} / {b}")
    spans: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for index, path in enumerate(paths.values()):
        for step in range(1, len(path)):
            spans[path[:step]] += [edges[index], edges[index + 1]]
    boxes: list[tuple[Any, ...]] = [
        (p[-1], len(p) - 1, len(p), min(y), max(y), _NEUTRAL) for p, y in spans.items()
    ]
    boxes += [
        (path[-1], len(path) - 1, depth + 0.5, *edges[index : index + 2], fills[index])
        for index, path in enumerate(paths.values())
    ]
    corners = [[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for _, x0, x1, y0, y1, _ in boxes]
    widths = [0.4 if y1 - y0 > 0.003 * edges[-1] else 0 for *_, y0, y1, _ in boxes]
    faces = [box[-1] for box in boxes]
    ax.add_collection(
        PolyCollection(corners, facecolors=faces, edgecolors=figures.GREY, linewidths=widths)
    )
    for label, x0, x1, y0, y1, fill in boxes:
        if y1 - y0 > 0.013 * edges[-1]:
            ink = "white" if sum(colors.to_rgb(fill)) < 1.5 else figures.INK
            middle = (x0 + x1) / 2, (y0 + y1) / 2
            ax.text(*middle, figures.plain(label), ha="center", va="center", size=7, color=ink)
    ax.set(xlim=(0, depth + 0.5), ylim=(edges[-1] or 1, 0))
    ax.set_axis_off()
    return ax


def _members(brains: Brains, group: Names | None) -> dict[str, np.ndarray]:
    return {"": brains.starters > 0} if group is None else groups_of(brains, group)


def heatmap(
    table: Table, areas: Names | None = None, *, group: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Each brain's input fractions over the areas' means. Brains run by group, then by starters."""
    brains = prepare(table, covariates=as_list(group))
    brains = brains if areas is None else brains.only(as_list(areas))
    members = _members(brains, group)
    rank = np.select(list(members.values()), list(range(len(members))), len(members))
    order = np.lexsort([brains.starters, rank])
    fractions = ratio(brains.counts[1:], brains.total)[:, order]
    folds = ratio(fractions, mean(fractions)[:, None]).clip(*_FOLD_LIMITS)
    ax = style.area_axes(ax, brains.areas)
    shades = _CHANGE.with_extremes(bad=figures.GREY)
    ax.imshow(folds, cmap=shades, norm=_FOLDS, aspect="auto", interpolation="none")
    shown = range(len(order)) if len(order) <= 60 else range(0)
    ax.set_xticks(
        shown, [figures.plain(brains.ids[order[i]], 20) for i in shown], rotation=90, size=7
    )
    if group is not None:
        middles = [np.flatnonzero(keep[order]).mean() for keep in members.values()]
        labels = [figures.plain(name, 20) for name in members]
        ax.secondary_xaxis("top").set_xticks(middles, labels, size=8)
        for edge in np.flatnonzero(np.diff(rank[order])):
            ax.axvline(edge + 0.5, color=figures.INK, linewidth=1)
    _fold_bar(ax, "Input fraction over the area's mean")
    return ax


def bars(
    table: Table,
    areas: Names | None = None,
    *,
    group: Names | None = None,
    split: float | None = None,
    measure: Literal["fraction", "convergence"] = "fraction",
    ax: Axes | None = None,
) -> Axes:
    """Each area's mean as a bar, with a dot for each brain.

    There is a bar for each ``group``, or for brains with up to and over ``split`` starters.
    """
    require_choice("measure", measure, ("fraction", "convergence"))
    brains = prepare(table, covariates=as_list(group))
    brains = brains if areas is None else brains.only(as_list(areas))
    members = _members(brains, group)
    if split is not None:
        few = brains.starters <= split
        members = {f"Up to {split:g} starters": few, f"Over {split:g}": ~few}
    per = brains.total / 100 if measure == "fraction" else brains.starters
    values = ratio(brains.counts[1:], per)
    ax = style.area_axes(ax, brains.areas)
    handles = []
    for index, (keep, rows) in enumerate(
        zip(members.values(), style.lanes(len(values), len(members)), strict=True)
    ):
        colour, half = style.series_style(index)["color"], 0.4 / len(members)
        ends = zip(np.nan_to_num(mean(values[:, keep])), rows - half, rows + half, strict=True)
        corners = [[(0, y0), (x, y0), (x, y1), (0, y1)] for x, y0, y1 in ends]
        handles.append(ax.add_collection(PolyCollection(corners, facecolors=colour, alpha=0.4)))
        ax.plot(values[:, keep].ravel(), np.repeat(rows, keep.sum()), ".", color=colour, ms=3)
    ax.set_xlabel("Input fraction (%)" if measure == "fraction" else "Convergence index")
    ax.set_xlim(left=0)
    if len(members) > 1:
        figures.legend(ax, handles, list(members), loc="lower right")
    return ax


def pool_fractions(
    table: Table, fits: pd.DataFrame, areas: Names | None = None, *, ax: Axes | None = None
) -> Axes:
    """The bars of these brains' input fractions, beside those that ``fit_pool``'s curves give."""
    brains = prepare(table)
    brains = brains if areas is None else brains.only(as_list(areas))
    ax = bars(brains, ax=ax)
    x = np.unique(brains.starters)
    simulated = simulate_pool_fit(fits[fits["area"].isin(brains.names)], x)
    counts = simulated.pivot_table("median", "area", "starters")
    counts = counts.reindex(index=brains.names, columns=brains.starters).to_numpy()
    fitted = mean(ratio(counts[1:], counts[0] / 100))
    (marks,) = ax.plot(fitted, range(len(fitted)), "D", color=figures.ORANGE, markersize=4)
    figures.legend(ax, [ax.collections[0], marks], ["Data", "Pool model"], loc="lower right")
    return ax
