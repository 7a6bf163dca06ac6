"""Latent factors: by group, and against genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from neurocensus.cells.lookup import (
    CLUSTER,
    choose,
    colours_of,
    factor_values,
    labels_of,
    titles_of,
)
from neurocensus.errors import InputError
from neurocensus.pl import style
from neurocensus.reports.figures import BLUE, GREY, INK, ORANGE, plain
from neurocensus.tl.factors import ALL_CELLS

_DOTS_PER_GROUP = 300


def factor(
    adata: AnnData,
    groupby: str = CLUSTER,
    *,
    factor: int = 0,
    key: str = "nbfactors",
    ax: Axes | Figure | None = None,
) -> Axes:
    """Draw a latent factor in each group, by falling median: up to 300 cells as dots, and the
    median and quartiles of all."""
    cells = pd.DataFrame({"value": factor_values(adata, key, factor)})
    cells = cells.assign(group=labels_of(adata, groupby)).dropna()
    quartiles = cells.groupby("group", observed=True)["value"].quantile(np.array([0.25, 0.5, 0.75]))
    summary = quartiles.unstack().sort_values(0.5, ascending=False, kind="stable")
    groups = list(summary.index)
    labels = list(titles_of(adata, groupby)[groups])
    ax = style.axes(ax, 5 + style.room(labels), style.extent(len(groups)) + 0.9)

    random = np.random.default_rng(0)
    dots = cells.sample(frac=1, random_state=random)
    dots = dots.groupby("group", observed=True).head(_DOTS_PER_GROUP)
    rows = dots["group"].cat.set_categories(groups).cat.codes.to_numpy()
    colours = colours_of(adata, groupby)
    fills = to_rgba_array([colours[group] for group in groups])[rows]
    heights = rows + random.uniform(-0.33, 0.33, len(rows))
    ax.scatter(dots["value"], heights, 4, fills, alpha=0.6, linewidths=0, rasterized=True)
    ax.hlines(range(len(groups)), summary[0.25], summary[0.75], color=INK, linewidth=1.2)
    ax.scatter(summary[0.5], range(len(groups)), 14, "white", edgecolors=INK, zorder=3)
    ax.set(xlabel=f"Latent factor {factor}", ylim=(len(groups) - 0.4, -0.6))
    ax.tick_params(labeltop=len(groups) > 40)
    style.label_ticks(ax, "y", labels)
    return ax


def factor_correlations(
    correlations: pd.DataFrame,
    x: str = ALL_CELLS,
    y: str | pd.Series | None = None,
    *,
    genes: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each gene's correlation with the factor in group ``x`` against that in group ``y``, or
    against a score of your own by gene. Without ``y``, draw the extreme genes as bars.

    ``correlations`` comes from ``nc.tl.factor_correlations``. The extreme genes are named, unless
    you list ``genes``.
    """
    columns = dict(correlations.items())
    table, label = choose("x", x, columns).to_frame("x"), f"Correlation in {plain(x)}"
    if y is None:
        values = table["x"] if genes is None else table["x"][table.index.isin(genes)]
        return _bars(values, 12 if genes is None else len(values), label, ax)
    if isinstance(y, str):
        table["y"], y_label = choose("y", y, columns).to_numpy(), f"Correlation in {plain(y)}"
    else:
        table["y"] = y.groupby(level=0).mean().reindex(table.index).to_numpy()
        y_label = plain("Score" if y.name is None else y.name)
    table = table.dropna()
    if len(table) < 3:
        raise InputError("Fewer than three genes have a value on both axes.")
    if genes is None:
        distances = (((table - table.mean()) / table.std()) ** 2).sum(axis=1)
        named = table.iloc[np.argsort(-distances.to_numpy())[:12]]
    else:
        named = table[table.index.isin(genes)]

    ax = style.axes(ax, 5, 4.6)
    ax.scatter(table["x"], table["y"], 5, GREY, alpha=0.6, linewidths=0, rasterized=True)
    ax.scatter(named["x"], named["y"], 14, ORANGE, linewidths=0)
    ax.set(xlabel=label, ylabel=y_label)
    ax.margins(0.12)
    agreement = table["x"].corr(table["y"], "spearman")
    ax.set_title(f"Spearman's \N{GREEK SMALL LETTER RHO} = {agreement:.2f}", fontsize=10)
    style.annotate(ax, named.to_numpy(), list(named.index), 8)
    return ax


def factor_agreement(agreement: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table from ``nc.tl.factor_agreement``."""
    values = agreement.to_numpy(float)
    texts = np.where(np.isnan(values), "", np.char.mod("%.2f", values))
    return style.matrix(agreement, ax, "Agreement", texts, cmap=style.DIVERGING, vmin=-1, vmax=1)


def gene_sets(scores: pd.DataFrame, n_sets: int = 10, *, ax: Axes | None = None) -> Axes:
    """Draw the ``n_sets`` sets at each end of the table from ``nc.tl.gene_set_scores``."""
    return _bars(scores.set_index("gene_set")["z"], n_sets, "Correlation, standardised", ax)


def _bars(values: pd.Series, count: int, label: str, ax: Axes | None) -> Axes:
    """The ``count`` most positive values, and the ``count`` most negative."""
    values = values.dropna().sort_values(ascending=False)
    ends = pd.concat([values[values > 0].head(count), values[values <= 0].tail(count)])
    if ends.empty:
        raise InputError("There are no values to draw.")
    names = [plain(name, 60) for name in ends.index]
    ax = style.axes(ax, 4 + 0.07 * max(map(len, names)), style.extent(len(ends)) + 0.8)
    ax.barh(range(len(ends)), ends, color=np.where(ends > 0, ORANGE, BLUE))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(range(len(ends)), names, fontsize=9)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel=label, ylim=(len(ends) - 0.4, -0.6))
    return ax
