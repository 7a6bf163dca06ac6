"""Analyse a clustering and write its page."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from markupsafe import Markup
from matplotlib.figure import Figure

from neurocensus import _core, pl
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, colours_of, leaf_order
from neurocensus.cells.selection import Selection
from neurocensus.cells.storage import Source
from neurocensus.cells.storage.source import borrow
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback, execution
from neurocensus.pl import discreteness, expression
from neurocensus.reports.cells.payload import map_payload
from neurocensus.reports.figures import PAGE_WIDTH, new_figure, saved
from neurocensus.reports.page import image_html, render
from neurocensus.tl.expression import Expression, marker_table, measure
from neurocensus.tl.factors import fit_factors
from neurocensus.tl.maps import MapOptions, map_cells

_MARKERS = 6
_HISTOGRAMS = 6
_TRAINING_CELLS = 2000
_FITTED_COUNTS = 30_000_000
_FIXED_BYTES, _BYTES_PER_CELL = 1.5e9, 2500


def check_memory(num_cells: int, gigabytes: float) -> None:
    """Refuse, before any work, a report whose map would not fit."""
    needed = (_FIXED_BYTES + _BYTES_PER_CELL * num_cells) / 1e9
    if needed > gigabytes:
        raise InputError(
            f"The report on {num_cells:,} cells needs up to {math.ceil(needed)} GB. "
            "Raise --memory, or leave out --report."
        )


def write_report(
    adata: AnnData,
    source: Source,
    folder: Path,
    title: str,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Write ``report.html`` for an AnnData that holds a clustering, and whose counts are
    ``source``. Adds the map and the latent factor to it, and returns each cell's ``x``, ``y`` and
    ``factor``."""
    params = adata.uns["prommt"]["params"]
    assigned = adata.obs[CLUSTER].notna().to_numpy()
    data = Selection(adata, source, inputs.gene_mask(adata), assigned, n_jobs, progress)
    batch_key, seed = params.get("batch_key"), params["seed"]
    if batch_key is not None:
        adata.obs[batch_key] = inputs.groups(adata, batch_key)  # Numbers too are labels here.
    # The article's divergence has no place for batches.
    preset = params["preset"] if batch_key is None else "standard"
    options = MapOptions(preset, batch_key=batch_key, random_state=seed)
    adata.obsm["X_nbtsne"], adata.uns["nbtsne"] = map_cells(data, options)
    fitting, sample = _core.FactorOptions(), _core.FactorSample()
    fitting.seed, sample.max_counts = seed, _FITTED_COUNTS
    fit = fit_factors(data, fitting, sample, batch_key)
    adata.obsm["X_nbfactors"], adata.varm["nbfactors"], adata.uns["nbfactors"] = fit
    write_page(data, folder / "report.html", title)
    columns = np.column_stack([adata.obsm["X_nbtsne"], adata.obsm["X_nbfactors"]]).astype(float)
    return pd.DataFrame(columns.round(4), columns=["x", "y", "factor"])


def write_page(data: Selection, path: Path, title: str) -> None:
    """The page, from the clustering, map and factor in ``data.adata``."""
    adata = data.adata
    measured = measure(data, CLUSTER)
    markers = marker_table(measured, _MARKERS)
    ranked = measured.genes[measured.ranking()[:, :_MARKERS]]
    markers["position"] = ranked.ravel()
    if len(measured.groups) > 1:
        markers = markers[markers["effect"] > 0]
    weights = adata.varm["nbfactors"][:, 0]
    by_weight = np.argsort(weights, kind="stable")
    rising = [gene for gene in by_weight[::-1][:_MARKERS] if weights[gene] > 0]
    falling = [gene for gene in by_weight[:_MARKERS] if weights[gene] < 0]
    listed = np.r_[ranked[:, 0], _in_names(adata), rising, falling, ranked.T.ravel()].astype(int)
    others = measured.genes[np.argsort(-measured.effects.max(axis=0), kind="stable")]
    payload = map_payload(data, pd.unique(np.r_[listed, others]), set(listed))

    page = render(
        Path(__file__).parent / "cells.html",
        title=title,
        num_cells=adata.n_obs,
        num_assigned=len(data),
        median_counts=float(np.median(data.totals)),
        clustering=adata.uns["prommt"],
        num_selected=int(adata.var["prommt_selected"].sum()),
        map=adata.uns["nbtsne"],
        factor=adata.uns["nbfactors"],
        gene_names=adata.var_names,
        rising=rising,
        falling=falling,
        payload=payload,
        on_map={gene["position"] for gene in payload["genes"]},
        clusters=_cluster_rows(adata, markers),
        figures=_figures(data, measured),
    )
    path.write_text(page, encoding="utf-8")


def _in_names(adata: AnnData) -> np.ndarray:
    """The genes after which clusters are named. A gene's own name may hold dots."""
    joined = "".join(f".{name.split(' (')[0]}." for name in adata.uns["prommt"]["clusters"]["name"])
    selected = np.flatnonzero(adata.var["prommt_selected"])
    return selected[[f".{gene}." in joined for gene in adata.var_names[selected]]]


def _cluster_rows(adata: AnnData, markers: pd.DataFrame) -> list[dict[str, Any]]:
    """For each cluster: its row of the clustering's table, its neighbours and its markers."""
    table, pairs = (adata.uns["prommt"][name] for name in ("clusters", "pairs"))
    swapped = pairs.rename(columns={"first": "second", "second": "first"})
    both = pd.concat([pairs, swapped]).sort_values("d_prime", kind="stable")
    rows = {row["cluster"]: row for row in table.to_dict("records")}
    colours = colours_of(adata, CLUSTER)
    for cluster, row in rows.items():
        own = both[both["first"] == cluster]
        row["colour"] = colours[cluster]
        row["nearest"] = own.iloc[0].to_dict() if len(own) else None
        row["joined"] = list(own["second"][own["verdict"] != discreteness.DISCRETE])
        row["markers"] = markers[markers["group"] == cluster].to_dict("records")
    return [rows[cluster] for cluster in leaf_order(adata, CLUSTER)]


def _figures(data: Selection, measured: Expression) -> dict[str, Markup]:
    adata = data.adata
    figures = {name: new_figure(PAGE_WIDTH, 4) for name in ("tree", "factor")}
    columns = expression.best_columns(adata, CLUSTER, measured)
    expression.draw_tree(adata, CLUSTER, measured, columns, figures["tree"])
    pl.factor(adata, ax=figures["factor"])
    pairs = adata.uns["prommt"]["pairs"]
    if len(pairs):
        figures["matrix"] = new_figure(PAGE_WIDTH, 4)
        pl.separation_matrix(adata, ax=figures["matrix"])
        figures["histograms"] = _histograms(data, pairs)
    descriptions = {
        "tree": "The tree of the clusters beside a heat map of their markers",
        "factor": "The latent factor in each cluster",
        "matrix": "d prime for neighbouring clusters",
        "histograms": "Held-out scores for the pairs of clusters that are hardest to judge",
    }
    return {
        name: image_html(
            saved(figure, "svg"), descriptions[name], "svg", round(96 * figure.get_figwidth())
        )
        for name, figure in figures.items()
    }


def _histograms(data: Selection, pairs: pd.DataFrame) -> Figure:
    """The pairs nearest the line: the closest discrete ones, and the most distant of the rest."""
    pairs = pairs.sort_values("d_prime", kind="stable")
    discrete = pairs["verdict"] == discreteness.DISCRETE
    joined = pairs[~discrete].tail(max(_HISTOGRAMS // 2, _HISTOGRAMS - discrete.sum()))
    chosen = pd.concat([joined, pairs[discrete]]).head(_HISTOGRAMS)
    columns = min(len(chosen), 3)
    rows = math.ceil(len(chosen) / columns)
    figure = new_figure(PAGE_WIDTH * columns / 3, 2.7 * rows)
    sizes = data.adata.obs[CLUSTER].value_counts()
    for place, (_, pair) in enumerate(chosen.iterrows(), 1):
        sides = _scores(data, [pair["first"], pair["second"]])
        discreteness.draw_pair(pair, sides, sizes, figure.add_subplot(rows, columns, place))
    return figure


def _scores(data: Selection, pair: list[str]) -> list[np.ndarray]:
    """Held-out scores, from a sample of two clusters."""
    params = data.adata.uns["prommt"]["params"]
    codes = data.labels(CLUSTER).set_categories(pair).codes
    rows = data.sample(1, params["seed"], codes, _TRAINING_CELLS)
    rows = rows[codes[rows] >= 0]
    batches = inputs.batches(data.adata, params.get("batch_key"))
    if batches is not None:
        batches = batches[data.cells[rows]].remove_unused_categories()
    (found,) = _core.separation(
        _core.Source.memory(borrow(data.read(rows))),
        codes[rows],
        inputs.design(None, None, batches),
        1,
        _TRAINING_CELLS,
        params["seed"],
        execution(data.execution.num_threads),
    )
    return [found["first_scores"], found["second_scores"]]
