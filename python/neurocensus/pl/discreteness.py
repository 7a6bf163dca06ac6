"""Which groups are discrete, and which only tile a continuum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from neurocensus.cells.lookup import CLUSTER, clustering_of, labels_of, leaf_order, stored
from neurocensus.errors import InputError
from neurocensus.pl import style
from neurocensus.reports.figures import BLUE, INK, ORANGE, legend

DISCRETE = "discrete"


def separation(
    adata: AnnData,
    groupby: str = CLUSTER,
    pair: tuple[str, str] | None = None,
    *,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the held-out scores of two groups, from ``nc.tl.separation``: two humps with a gap
    between them are discrete. By default the pair of lowest d'."""
    result = _result(adata, groupby, key)
    pairs = result["pairs"].sort_values("d_prime", kind="stable")
    if pair is not None:
        wanted = [str(group) for group in pair]
        pairs = pairs[pairs["first"].isin(wanted) & pairs["second"].isin(wanted)]
    if pairs.empty:
        raise InputError(
            f"{f'The pair {pair} was not' if pair else 'No pair was'} compared. Only neighbouring "
            "groups are: see the table 'pairs' that nc.tl.separation wrote."
        )
    chosen, scores = pairs.iloc[0], result.get("scores")
    if scores is None:
        raise InputError(f"There are no scores. Run nc.tl.separation(adata, {groupby!r}) first.")
    scores = scores[(scores["first"] == chosen["first"]) & (scores["second"] == chosen["second"])]
    sides = [scores["score"][scores["group"] == chosen[side]] for side in ("first", "second")]
    return draw_pair(chosen, sides, labels_of(adata, groupby).value_counts(), ax)


def draw_pair(
    pair: pd.Series, sides: Sequence[np.ndarray], sizes: pd.Series, ax: Axes | None
) -> Axes:
    """One row of ``pairs``, from the scores of a sample of each group, and the groups' sizes."""
    ax = style.axes(ax, 4.6, 3.2)
    scores, groups = np.concatenate(sides), [pair["first"], pair["second"]]
    span = tuple(np.quantile(scores, [0.002, 0.998])) if len(scores) else (0, 1)
    bins = np.histogram_bin_edges([], int(np.clip(np.sqrt(len(scores)), 12, 45)), span)
    # Scaling each group to the same area would show a dip where there is none.
    heights = [
        np.histogram(side, bins)[0] * sizes[group] / max(len(side), 1)
        for group, side in zip(groups, sides, strict=True)
    ]
    handles = [
        ax.stairs(height, bins, fill=True, color=colour, alpha=0.65)
        for height, colour in zip(heights, (BLUE, ORANGE), strict=True)
    ]
    handles.append(ax.stairs(sum(heights), bins, color=INK, linewidth=0.8))
    in_line = style.room(groups) < 0.8
    ax.set_ylim(top=(1.2 if in_line else 1.45) * ax.get_ylim()[1])
    tight = {"borderaxespad": 0, "handlelength": 1, "columnspacing": 1}
    legend(ax, handles, [*groups, "Both"], loc="upper center", ncols=3 if in_line else 1, **tight)
    ax.set(xlabel="Held-out score", ylabel="Cells")
    title = f"d\N{PRIME} = {pair['d_prime']:.1f}, valley {pair['valley']:.2f}: {pair['verdict']}"
    ax.set_title(title, fontsize=10)
    return ax


def separation_matrix(
    adata: AnnData,
    groupby: str = CLUSTER,
    *,
    key: str | None = None,
    ax: Axes | Figure | None = None,
) -> Axes:
    """Draw d' for every pair that was compared, in the order of the tree. A frame marks each pair
    that is not discrete."""
    pairs = _result(adata, groupby, key)["pairs"]
    order = pd.Index(leaf_order(adata, groupby))
    first, second = (order.get_indexer(pairs[side]) for side in ("first", "second"))
    if (first < 0).any() or (second < 0).any():
        raise InputError(f"The groups of {groupby!r} have changed. Run nc.tl.separation again.")
    values = np.full((len(order), len(order)), np.nan)
    values[first, second] = values[second, first] = pairs["d_prime"]
    texts = np.where(np.isnan(values), "", np.char.mod("%.1f", values))
    table = pd.DataFrame(values, order, order)
    label = "d\N{PRIME} (framed: not discrete)"
    shades = ListedColormap(colormaps["Blues"](np.linspace(1, 0.15, 128)))
    ax = style.matrix(table, ax, label, texts, cmap=shades, vmin=0, vmax=12)
    joined = (pairs["verdict"] != DISCRETE).to_numpy()
    x, y = np.r_[first[joined], second[joined]], np.r_[second[joined], first[joined]]
    ax.bar(
        x,
        0.92,
        0.92,
        y - 0.46,
        fill=False,
        edgecolor=ORANGE,
        linewidth=1.5 if len(order) < 50 else 1,
    )
    return ax


def _result(adata: AnnData, groupby: str, key: str | None) -> Mapping[str, Any]:
    """The result of ``nc.tl.separation``, or failing that the clustering's own comparisons."""
    clustering = clustering_of(adata, groupby)
    if key is None and f"separation_{groupby}" not in adata.uns and clustering is not None:
        return clustering
    return stored(adata.uns, key or f"separation_{groupby}", f"separation(adata, {groupby!r})")
