"""Plots of the checks on the cells, the model and the clustering."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from neurocensus.cells.lookup import choose, stored
from neurocensus.pl import style
from neurocensus.reports.figures import BLUE, GREY, INK, ORANGE, legend, log_axis, plain


def quality_control(adata: AnnData, *, key: str = "qc", ax: Axes | None = None) -> Axes:
    """Draw each cell's score from ``nc.tl.quality_control`` against its depth, with the threshold.
    If no gene went into the score, the genes detected are drawn instead."""
    result = stored(adata.uns, key, "quality_control")
    cells = adata.obs[adata.obs[f"{key}_counts"] > 0]
    scored, passed = len(result["genes"]) > 0, cells[f"{key}_pass"]
    ax = style.axes(ax)
    ax.scatter(
        cells[f"{key}_counts"],
        cells[f"{key}_score" if scored else f"{key}_genes"],
        float(np.clip(20_000 / len(cells), 0.5, 12)),
        np.where(passed, 0, 1),
        cmap=ListedColormap([BLUE, ORANGE]),
        vmin=0,
        vmax=1,
        alpha=0.6,
        linewidths=0,
        rasterized=True,
    )
    log_axis(ax, "x")
    label = f"Scaled counts of {len(result['genes'])} suspect genes" if scored else "Genes detected"
    ax.set(xlabel="Counts in the cell", ylabel=label)
    if result["params"].get("max_score") is not None:
        ax.axhline(result["params"]["max_score"], color=INK, linestyle="--", linewidth=1)
    ax.set_title(f"{passed.sum():,} of {adata.n_obs:,} cells pass", fontsize=10)
    return ax


def mean_variance(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table from ``nc.tl.mean_variance``: each gene, beside the two noise models."""
    table = table[table["sd"] > 0].sort_values("mean")
    ax = style.axes(ax)
    handles = [
        ax.scatter(table["mean"], table["sd"], 4, GREY, alpha=0.5, linewidths=0, rasterized=True),
        ax.scatter(table["mean"], table["negative_binomial"], 2, ORANGE, lw=0, rasterized=True),
        *ax.plot(table["mean"], table["poisson"], color=BLUE, linestyle="--"),
    ]
    log_axis(ax, "x")
    log_axis(ax, "y")
    ax.set(xlabel="Mean scaled count", ylabel="Standard deviation")
    legend(ax, handles, ["Genes", "Fitted negative binomial", "Poisson"], loc="upper left")
    return ax


def saturation(
    table: pd.DataFrame, varied: Literal["cells", "depth"] = "cells", *, ax: Axes | None = None
) -> Axes:
    """Draw the clusters and types that ``nc.tl.saturation`` found against cells, or depth."""
    axes = {"cells": ("cells", "Cells"), "depth": ("mean_counts", "Mean counts per cell")}
    column, label = choose("varied", varied, axes)
    runs = table[table["varied"] == varied]
    means = runs.groupby("fraction")[[column, "clusters", "types"]].mean()
    ax = style.axes(ax)
    handles = []
    for found, colour, marker, line in ("clusters", BLUE, "o", "-"), ("types", ORANGE, "x", "--"):
        ax.plot(means[column], means[found], color=colour, linestyle=line)
        handles.append(ax.scatter(runs[column], runs[found], 28, colour, marker=marker))
    ax.set(xlabel=label, ylabel="Number found", xlim=(0, None), ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, handles, ["Clusters", "Types"], loc="lower right")
    return ax


def crosstab(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table from ``nc.tl.crosstab``, shaded by each square's share of its row."""
    shares = table.div(table.sum(axis=1), axis=0)
    texts = np.where(table > 0, table.astype(str), "")
    ax = style.matrix(shares, ax, "Share of the row", texts, cmap=style.SEQUENTIAL, vmin=0, vmax=1)
    ax.set(xlabel=plain(table.columns.name or ""), ylabel=plain(table.index.name or ""))
    return ax
