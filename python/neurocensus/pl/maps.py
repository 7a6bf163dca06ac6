"""The map of the cells."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import CenteredNorm, Normalize, to_rgba_array
from matplotlib.lines import Line2D

from neurocensus.cells.lookup import (
    CLUSTER,
    colours_of,
    factor_values,
    label_places,
    labels_of,
    stored,
    suggest,
)
from neurocensus.cells.selection import select
from neurocensus.errors import InputError
from neurocensus.pl import style
from neurocensus.reports.figures import GREY, legend, plain

_MOST_IN_LEGEND = 9


def nbtsne(
    adata: AnnData,
    color: str | None = None,
    *,
    size: str | None = None,
    factor: int | None = None,
    groups: Sequence[str] | None = None,
    labels: bool | None = None,
    point_size: float | None = None,
    basis: str = "nbtsne",
    factor_key: str = "nbfactors",
    layer: str | None = None,
    assume_counts: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the map. In vector output the points are one image, and the text stays text.

    Groups keep their colours in ``uns[f"{color}_colors"]``, where scanpy finds them too.

    Parameters
    ----------
    color
        A column of ``obs``, a gene, or ``"factor"``. By default the clusters, if there are any.
    size
        A gene. Each symbol's area shows its depth-scaled count; cells without it are pale dots.
    factor
        Colour by this latent factor, counted from 0.
    groups
        Colour only these groups.
    labels
        Name the groups on the map, not in a legend. By default when there are more than nine.
    point_size
        In square points. By default it follows the number of cells.
    """
    read = partial(_scaled_counts, adata, layer, assume_counts)
    places = np.asarray(stored(adata.obsm, basis, "nbtsne"))[:, :2]
    cells = np.flatnonzero(np.isfinite(places).all(axis=1))
    cells = np.random.default_rng(0).permutation(cells)  # No group hides another by its order.
    if factor is not None or (color == "factor" and color not in adata.obs):
        color = f"Latent factor {factor or 0}"
        values = pd.Series(factor_values(adata, factor_key, factor or 0))
        shading = {"cmap": "coolwarm", "norm": CenteredNorm(0, _top(values.abs()))}
    else:
        color = CLUSTER if color is None and CLUSTER in adata.obs else color
        values, shading = _colour_values(adata, color, read)
    grouped = isinstance(values.dtype, pd.CategoricalDtype)
    side = float(np.clip(4 + 0.4 * np.sqrt(values.nunique() if grouped else 0), 5, 11))
    names = values.cat.categories if grouped else []
    if labels is None:
        labels = len(names if groups is None else groups) > _MOST_IN_LEGEND
    ax = style.axes(
        ax, side + 1 + (0 if labels else style.room(names) * (len(names) // 25 + 1)), side
    )
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    area = point_size or float(np.clip(1200 * side**2 / max(len(cells), 1), 0.25, 30))

    def draw(cells: np.ndarray, **look: Any) -> PathCollection:
        return ax.scatter(places[cells, 0], places[cells, 1], lw=0, rasterized=True, **look)

    areas = np.full(adata.n_obs, area)
    shown = values.notna().to_numpy()
    if groups is not None:
        shown = _in_groups(values, groups)
    if size is not None:
        counts = read(size)
        shown = shown & (counts > 0)
        areas = _size_scale(ax, counts, size, area)
        cells = cells[np.argsort(-areas[cells], kind="stable")]
    draw(cells[~shown[cells]], s=0.6 * area, c=style.PALE)
    front = cells[shown[cells]]
    if grouped:
        colours = colours_of(adata, color) if color else {"": GREY}
        fills = to_rgba_array(list(colours.values()))[values.cat.codes.to_numpy()[front]]
        draw(front, s=areas[front], c=fills, alpha=0.7 if size else 1)
        if color:
            if not adata.is_view:
                adata.uns.setdefault(f"{color}_colors", list(colours.values()))
            named = values if groups is None else values.where(_in_groups(values, groups))
            _name_groups(ax, places[cells], named.array[cells], colours, labels)
    else:
        points = draw(front, s=areas[front], c=values.iloc[front], **shading)
        style.colour_bar(ax, points, color)
    ax.set_title(plain(size or (color if grouped else None) or ""), fontsize=11)
    return ax


def _top(values: pd.Series | np.ndarray) -> float:
    """The top of a scale: high, but not set by a few outliers."""
    positive = np.asarray(values)[np.asarray(values) > 0]
    return float(np.quantile(positive, 0.99)) if len(positive) else 1.0


def _colour_values(
    adata: AnnData, color: str | None, read: Callable[[str], np.ndarray]
) -> tuple[pd.Series, dict]:
    """A value for each cell, and the colour scale if they are numbers."""
    if color is None:
        return pd.Series([""] * adata.n_obs, dtype="category"), {}
    if color in adata.obs:
        if adata.obs[color].dtype.kind in "iuf":
            return adata.obs[color].astype(float), {"cmap": "viridis", "norm": Normalize()}
        return pd.Series(labels_of(adata, color)), {}
    if color not in adata.var_names:
        hint = suggest(color, [*adata.obs, *adata.var_names])
        raise InputError(f"{color!r} is neither a column of obs nor a gene. {hint}")
    counts = pd.Series(read(color))
    return counts.where(counts > 0), {"cmap": style.EXPRESSION, "norm": Normalize(0, _top(counts))}


def _scaled_counts(adata: AnnData, layer: str | None, assume_counts: bool, gene: str) -> np.ndarray:
    """Genes that share the name are added up."""
    with select(adata, layer, assume_counts=assume_counts) as data:
        counts = data.read(np.arange(len(data)), data.find_genes([gene])).toarray().sum(axis=1)
    return np.nan_to_num(data.for_all_cells(counts / data.depths))


def _in_groups(values: pd.Series, groups: Sequence[str]) -> np.ndarray:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        raise InputError("groups needs a color that is a column of labels.")
    groups = [groups] if isinstance(groups, str) else list(map(str, groups))
    for group in groups:
        if group not in values.cat.categories:
            raise InputError(
                f"There is no group {group!r}. {suggest(group, values.cat.categories)}"
            )
    return values.isin(groups).to_numpy()


def _size_scale(ax: Axes, counts: np.ndarray, gene: str, area: float) -> np.ndarray:
    """Each cell's symbol area, and a key to them."""
    top = float(f"{_top(counts):.1g}")
    largest = max(8 * area, 12)
    steps = top * np.array([0.1, 0.5, 1])
    handles = [_dot(GREY, np.sqrt(largest * step / top)) for step in steps]
    texts = [f"{steps[0]:g}", f"{steps[1]:g}", f"{top:g} or more"]
    legend(ax, handles, texts, loc="lower left", bbox_to_anchor=(1, 0), title=plain(gene))
    key = ax.get_legend()
    assert key is not None
    key.remove()  # As a plain artist it outlives the legend of the groups.
    ax.add_artist(key).set_clip_on(False)
    return largest * np.minimum(counts / top, 1)


def _dot(colour: str, diameter: float) -> Line2D:
    return Line2D([], [], color=colour, marker="o", markersize=diameter, linestyle="", mew=0)


def _name_groups(
    ax: Axes,
    places: np.ndarray,
    groups: pd.Categorical,
    colours: dict[str, str],
    on_map: bool,
) -> None:
    present = groups.remove_unused_categories().categories
    if on_map:
        anchors = label_places(places, groups)
        style.annotate(ax, anchors.to_numpy(), list(anchors.index), 9 if len(present) < 60 else 7)
    else:
        handles = [_dot(colours[group], 7) for group in present]
        columns = len(present) // 25 + 1
        legend(ax, handles, list(present), loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
