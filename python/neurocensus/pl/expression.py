"""Marker genes by group: beside the tree, and as dots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neurocensus.cells.lookup import CLUSTER, colours_of, leaf_order, stored_tree, titles_of
from neurocensus.cells.selection import select
from neurocensus.pl import style
from neurocensus.reports.figures import GREY, INK, legend
from neurocensus.tl import curation
from neurocensus.tl.expression import Expression, measure

_MOST_GENES = 72
_SCALE = "Mean, relative to the highest"


def tree(
    adata: AnnData,
    groupby: str = CLUSTER,
    *,
    genes: Sequence[str] | None = None,
    n_genes: int | None = None,
    layer: str | None = None,
    assume_counts: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree of the groups beside a heat map of their mean expression.

    ``genes`` are by default each group's ``n_genes`` best markers, or as many as make a page.
    Groups with no tree in ``uns`` get one from ``nc.tl.tree``. Branch heights are square roots.
    """
    if stored_tree(adata, groupby) is None:
        curation.tree(adata, groupby, layer=layer, assume_counts=assume_counts)
    return draw_tree(
        adata, groupby, *_measured(adata, groupby, genes, n_genes, layer, assume_counts), ax
    )


def markers(
    adata: AnnData,
    groupby: str = CLUSTER,
    *,
    genes: Sequence[str] | None = None,
    n_genes: int | None = None,
    layer: str | None = None,
    assume_counts: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each group and gene: its area is the share of cells with the gene, its shade
    the mean. ``genes`` and ``n_genes`` are as for `tree`."""
    expression, columns = _measured(adata, groupby, genes, n_genes, layer, assume_counts)
    rows = _rows(adata, groupby, expression)
    groups, names = expression.groups[rows], expression.names[columns]
    width, height = style.extent(len(names)), style.extent(len(groups))
    ax = style.axes(ax, width + style.room(groups) + 1.6, max(height + style.room(names) + 0.5, 4))
    largest = (62 * min(width / len(names), height / len(groups))) ** 2
    y, x = np.indices((len(groups), len(names))).reshape(2, -1)
    areas = largest * expression.fractions[np.ix_(rows, columns)].ravel()
    shades = _relative_means(expression, rows, columns).ravel()
    dots = ax.scatter(
        x, y, areas, shades, cmap=style.EXPRESSION, vmin=0, vmax=1, lw=0, rasterized=True
    )
    ax.set(xlim=(-0.6, len(names) - 0.4), ylim=(len(groups) - 0.4, -0.6))
    style.label_ticks(ax, "x", names)
    style.label_ticks(ax, "y", groups)
    style.colour_bar(ax, dots, _SCALE)
    shares = 0.1, 0.5, 1
    handles = [Line2D([], [], c=GREY, marker="o", ms=np.sqrt(largest * s), ls="") for s in shares]
    texts = [f"{share:.0%}" for share in shares]
    legend(ax, handles, texts, loc="lower left", bbox_to_anchor=(1, 0), title="Cells")
    return ax


def _measured(
    adata: AnnData,
    groupby: str,
    genes: Sequence[str] | None,
    n_genes: int | None,
    layer: str | None,
    assume_counts: bool,
) -> tuple[Expression, np.ndarray]:
    """The groups' expression, and which of its columns to show."""
    with select(adata, layer, assume_counts=assume_counts, labelled=groupby) as data:
        expression = measure(data, groupby, None if genes is None else data.find_genes(genes))
    if genes is not None:
        return expression, np.arange(len(expression.genes))
    return expression, best_columns(adata, groupby, expression, n_genes)


def _rows(adata: AnnData, groupby: str, expression: Expression) -> np.ndarray:
    rows = expression.groups.get_indexer(leaf_order(adata, groupby))
    return rows[rows >= 0]


def best_columns(
    adata: AnnData, groupby: str, expression: Expression, n_genes: int | None = None
) -> np.ndarray:
    """The best markers along the tree. If even one each is too many, of evenly spaced groups."""
    rows = _rows(adata, groupby, expression)
    if n_genes is None:
        n_genes = int(np.clip(_MOST_GENES // len(rows), 1, 5))
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_GENES)).round().astype(int)]
    return pd.unique(expression.ranking()[rows, :n_genes].ravel())


def _relative_means(expression: Expression, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    means = expression.means[np.ix_(rows, columns)]
    return means / np.maximum(means.max(axis=0), 1e-12)


def draw_tree(
    adata: AnnData,
    groupby: str,
    expression: Expression,
    columns: np.ndarray,
    ax: Axes | Figure | None,
) -> Axes:
    """`tree`, from expression that is already measured."""
    leaves = leaf_order(adata, groupby)
    rows = expression.groups.get_indexer(leaves)
    names = expression.names[columns]
    labels = list(titles_of(adata, groupby)[leaves])
    width, height = style.extent(len(names)) * 0.7, style.extent(len(leaves))
    ax = style.axes(ax, width + style.room(labels) + 2.4, height + style.room(names) + 1.1)
    shades = np.where(rows[:, None] < 0, np.nan, _relative_means(expression, rows, columns))
    image = ax.imshow(shades, style.SEQUENTIAL, vmin=0, vmax=1, aspect="auto", interpolation="none")

    inch = len(names) / width
    colours = colours_of(adata, groupby)
    fills = [colours[leaf] for leaf in leaves]
    ax.barh(range(len(leaves)), 0.12 * inch, 1, -0.5 - 0.16 * inch, color=fills, linewidth=0)
    _branches(ax, stored_tree(adata, groupby), -0.5 - 0.18 * inch, 1.4 * inch)
    ax.set(xlim=(-0.5 - 1.65 * inch, len(names) - 0.5), ylim=(len(leaves) - 0.5, -0.5))
    ax.yaxis.tick_right()
    ax.xaxis.tick_top()
    style.label_ticks(ax, "x", names)
    ax.tick_params("x", rotation=90)
    style.label_ticks(ax, "y", labels)
    ax.spines[:].set_visible(False)
    place = ax.inset_axes((0.02, -0.25 / height, min(0.9, 1.8 / (width + 1.6)), 0.1 / height))
    ax.figure.colorbar(image, cax=place, orientation="horizontal").set_label(_SCALE, fontsize=8)
    place.tick_params(labelsize=8)
    return ax


def _branches(ax: Axes, dendrogram: Mapping[str, Any] | None, base: float, reach: float) -> None:
    if dendrogram is None or not len(dendrogram["dendrogram_info"]["icoord"]):
        return
    along = (np.asarray(dendrogram["dendrogram_info"]["icoord"]) - 5) / 10
    heights = np.sqrt(np.maximum(dendrogram["dendrogram_info"]["dcoord"], 0))
    across = base - reach * heights / max(heights.max(), 1e-12)
    ax.add_collection(LineCollection(list(np.dstack([across, along])), colors=INK, linewidths=0.7))
