"""Checks on the cells, the model and the clustering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, TYPE, labels_of, leaf_order, options_of
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.errors import InputError
from neurocensus.tl.clustering import cluster
from neurocensus.tl.expression import measure

_NUCLEAR_GENES = "meg3", "malat1", "snhg11"
_PAPER_DISPERSION = 0.5


def quality_control(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    max_score: float | None = None,
    layer: str | None = None,
    key_added: str = "qc",
    assume_counts: bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure each cell's depth, and its load of the genes that mark a damaged cell.

    Writes to ``obs``: ``qc_counts``, ``qc_genes`` (detected), ``qc_score`` (the depth-scaled
    counts of ``genes``) and ``qc_pass``. No cell is removed.

    Parameters
    ----------
    genes
        By default Meg3, Malat1, Snhg11 and the mitochondrial genes (``mt-``), in any case.
    max_score
        Cells above this fail, as empty cells always do. The article's 600 suits its depth and
        tissue only: choose yours from ``nc.pl.quality_control``.
    """
    adata = inputs.writable(adata, copy)
    with select(adata, layer, assume_counts=assume_counts, n_jobs=n_jobs) as data:
        if genes is None:
            names = adata.var_names.str.casefold()
            suspect = np.flatnonzero(names.isin(_NUCLEAR_GENES) | names.str.startswith("mt-"))
        else:
            suspect = data.find_genes(genes)
        if max_score is not None and not len(suspect):
            raise InputError("No gene is called Meg3, Malat1, Snhg11 or mt-*. List yours in genes.")
        load = data.source.totals(np.isin(np.arange(adata.n_vars), suspect))[data.cells]
        sizes = np.concatenate([np.diff(counts.indptr) for _, counts in data.blocks()])
    measures = np.column_stack([data.totals, sizes, load / data.depths])
    totals, detected, score = data.for_all_cells(measures).T
    adata.obs[f"{key_added}_counts"] = np.nan_to_num(totals)
    adata.obs[f"{key_added}_genes"] = np.nan_to_num(detected).astype(int)
    adata.obs[f"{key_added}_score"] = score
    adata.obs[f"{key_added}_pass"] = score <= (np.inf if max_score is None else max_score)
    adata.uns[key_added] = {
        "params": {"max_score": max_score, "layer": layer},
        "genes": adata.var_names[suspect].to_numpy(object),
    }
    return adata if copy else None


def mean_variance(
    adata: AnnData,
    group: str | None = None,
    *,
    groupby: str = CLUSTER,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Check the noise model within one group, by default the largest.

    Returns, for each gene seen in it, the ``mean`` and ``sd`` of the depth-scaled counts, and the
    standard deviations that ``poisson`` and ``negative_binomial`` noise would give at these cells'
    depths. Depths, batch factors and each gene's dispersion are those of the model of all the
    groups, with the options of `cluster` if it found them. After the paper preset, r is 2.
    """
    if group is None:
        group = labels_of(adata, groupby).value_counts().idxmax()
    inside = inputs.cell_mask(adata, (groupby, [group]))
    params = options_of(adata, groupby)
    batch_key = params.get("batch_key")
    with select(adata, layer, mask_var, None, assume_counts, n_jobs, labelled=groupby) as data:
        genes = inputs.gene_mask(adata, mask_var)
        weights, dispersions = genes.astype(float), np.full(len(genes), _PAPER_DISPERSION)
        factors = np.empty((0, len(genes)))
        if params.get("preset") != "paper":
            model = data.model(groupby, batch_key, params.get("seed", 0)).fields()
            weights, dispersions = model["depth_weights"], model["dispersions"]
            factors = model["batch_factors"]
        own = Selection(adata, data.source, genes, inside, n_jobs)
        if len(own) < 2:
            raise InputError(f"Group {group!r} has one cell, so it has no variance.")
        expression = measure(own, groupby, depth_weights=weights, with_flagged=True)
        depths = data.source.totals(weights)[own.cells]
    mean, excess = expression.means[0], dispersions[genes]
    if len(factors) and (batches := inputs.batches(adata, batch_key)) is not None:
        shares = np.bincount(batches.codes[own.cells], minlength=len(factors)) / len(own)
        excess = (1 + excess) * (shares @ factors**2 / (shares @ factors) ** 2)[genes] - 1
    sampling = mean * np.mean(depths.mean() / depths)
    table = pd.DataFrame(
        {
            "mean": mean,
            "sd": np.sqrt(expression.variances[0]),
            "poisson": np.sqrt(sampling),
            "negative_binomial": np.sqrt(sampling + excess * mean**2),
        },
        index=expression.names.rename("gene"),
    )
    return table[mean > 0]


def crosstab(adata: AnnData, first: str, second: str) -> pd.DataFrame:
    """Count cells by two labellings, leaving out those that lack either.

    Rows follow the tree of ``first``, and each column sits by the row that holds most of its cells,
    so that agreement shows as a diagonal.
    """
    rows = labels_of(adata, first).reorder_categories(leaf_order(adata, first))
    table = pd.crosstab(rows, labels_of(adata, second), rownames=[first], colnames=[second])
    if table.empty:
        raise InputError(f"No cell has a label in both {first!r} and {second!r}.")
    return table.iloc[:, np.argsort(table.to_numpy().argmax(axis=0), kind="stable")]


def saturation(
    adata: AnnData,
    fractions: Sequence[float] = (0.125, 0.25, 0.5, 1),
    *,
    n_repeats: int = 1,
    max_cells: int | None = 100_000,
    batch_key: str | None = None,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    random_state: int = 0,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Cluster again with fewer cells, and with fewer counts: would more of either find more types?

    Returns a row for each run: ``varied`` (``"cells"``, or ``"depth"`` by binomial thinning),
    ``fraction``, ``repeat``, ``cells``, ``mean_counts``, ``clusters`` and ``types``. The runs start
    from at most ``max_cells`` cells, held in memory. ``options`` go to ``nc.tl.cluster``.
    """
    if n_repeats < 1 or not len(fractions) or not all(0 < f <= 1 for f in fractions):
        raise InputError("Give fractions above 0 and at most 1, and n_repeats of at least 1.")
    with select(adata, layer, mask_var, restrict_to, assume_counts, n_jobs) as data:
        rows = data.sample(max_cells, random_state)
        counts = data.read(rows)
    options |= {"batch_key": batch_key, "assume_counts": True, "n_jobs": n_jobs}
    obs = adata.obs.iloc[data.cells[rows], :0].copy()
    if batch_key is not None:
        obs[batch_key] = labels_of(adata, batch_key)[data.cells[rows]]

    def run(matrix: sp.csr_array, cells: pd.DataFrame, seed: int) -> list[float]:
        if not matrix.nnz:
            return [len(cells), 0, 0, 0]
        filled = np.diff(matrix.indptr) > 0
        part = AnnData(matrix[filled], cells[filled].reset_index(drop=True).rename(index=str))
        cluster(part, random_state=seed, **options)
        mean_counts = matrix.data.sum(dtype=float) / len(cells)
        return [len(cells), mean_counts, *(part.obs[key].nunique() for key in (CLUSTER, TYPE))]

    results = []
    for repeat in range(n_repeats):
        seed = random_state + repeat
        random = np.random.default_rng(seed)
        shuffled = random.permutation(len(rows))
        for fraction in sorted(fractions):
            kept = np.sort(shuffled[: max(1, round(fraction * len(rows)))])
            found = run(counts[kept], obs.iloc[kept], seed)
            results.append(["cells", fraction, repeat, *found])
            if fraction < 1:
                found = run(thin(counts, fraction, random), obs, seed)
            results.append(["depth", fraction, repeat, *found])
    columns = ["varied", "fraction", "repeat", "cells", "mean_counts", "clusters", "types"]
    return pd.DataFrame(results, columns=columns).sort_values(columns[:3], ignore_index=True)


def thin(counts: sp.csr_array, fraction: float, random: np.random.Generator) -> sp.csr_array:
    """Keep each molecule with probability ``fraction``. A fractional remainder is one molecule."""
    thinned = counts.astype("f4")
    whole = thinned.data.astype("i4")
    remainder = (thinned.data - whole) * (random.random(counts.nnz, "f4") < fraction)
    thinned.data[:] = random.binomial(whole, fraction) + remainder
    thinned.eliminate_zeros()
    return thinned
