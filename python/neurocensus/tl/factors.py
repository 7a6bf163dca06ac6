"""Negative binomial latent factors, and how genes correlate with them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core, defaults
from neurocensus.cells import inputs
from neurocensus.cells.lookup import TYPE, check_whole, factor_values, result_keys
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.cells.storage.source import borrow
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback

#: The column of `factor_correlations` that holds the correlation across all cells.
ALL_CELLS = "all cells"
_FEWEST_CELLS = 10


def latent_factors(
    adata: AnnData,
    n_factors: int = defaults.FACTORS.num_factors,
    *,
    groupby: str | None = None,
    genes: Sequence[str] | None = None,
    penalty: float = defaults.FACTORS.penalty,
    max_cells: int | None = defaults.FACTOR_SAMPLE.max_cells,
    max_iter: int = defaults.FACTORS.max_iterations,
    tol: float = defaults.FACTORS.tolerance,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    key_added: str | None = None,
    random_state: int = 0,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find continuous axes of variation by negative binomial factor analysis (Harris et al. 2018).

    Writes ``obsm["X_nbfactors"]`` (NaN for cells that are empty or left out), ``varm["nbfactors"]``
    (0 for genes not used), and ``uns["nbfactors"]`` with ``params``, ``genes``, ``converged`` and
    the ``objective`` after each iteration. A factor times a gene's weight is the change in the log
    of that gene's mean. Each factor's sign is such that the cubes of its weights sum above zero.

    Parameters
    ----------
    groupby
        Column of ``obs`` whose groups get their own intercepts, so that the factors describe
        variation within them.
    genes
        By default those with at least 5 counts in at least 10 cells. In data too shallow to have
        100 such genes, the 100 that come nearest.
    penalty
        On the squares of factors and weights. Higher values shrink weak factors to zero.
    max_cells
        The weights are fitted to about this many cells, and the rest are then scored with them.
        None fits to all cells, and holds their counts of the genes in memory twice.
    tol
        Stop once an iteration gains less than this, in nats per cell.
    layer, mask_var, restrict_to, assume_counts, random_state, n_jobs, progress, copy
        As in `cluster`.
    key_added
        Write to ``obsm``, ``varm`` and ``uns`` under this key instead.
    """
    check_whole("n_factors", n_factors, 1, 100)
    check_whole("max_iter", max_iter, 1, 1_000_000)
    check_whole("random_state", random_state, 0, 2**32 - 1)
    if max_cells is not None:
        check_whole("max_cells", max_cells, 1, 2**62)
    options, sample = _core.FactorOptions(), _core.FactorSample()
    sample.max_cells = max_cells or 0
    options.num_factors, options.penalty, options.seed = n_factors, penalty, random_state
    options.max_iterations, options.tolerance = max_iter, tol
    adata = inputs.writable(adata, copy)
    reading = layer, mask_var, restrict_to, assume_counts, n_jobs, progress
    with select(adata, *reading, labelled=groupby) as data:
        if genes is not None:
            sample.genes = data.find_genes(genes)
        groups = None if groupby is None else data.labels(groupby)
        factors, weights, result = fit_factors(data, options, sample, groups)
    result["params"] |= {"groupby": groupby, "layer": layer}
    obsm_key, key = result_keys("nbfactors", key_added)
    adata.obsm[obsm_key], adata.varm[key], adata.uns[key] = factors, weights, result
    return adata if copy else None


def fit_factors(
    data: Selection,
    options: _core.FactorOptions,
    sample: _core.FactorSample,
    groups: pd.Categorical | None,
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """What `latent_factors` writes to ``obsm``, ``varm`` and ``uns``."""
    sample.totals = data.for_all_cells(data.totals)
    fit = _core.latent_factors(
        data.source.core, data.codes(groups), data.design(), options, sample, data.execution
    )
    if not fit.converged:
        message = f"The factors were still changing at max_iter={options.max_iterations}."
        warnings.warn(message, stacklevel=3)
    weights = np.zeros((data.adata.n_vars, options.num_factors), "f4")
    weights[fit.genes()] = fit.weights()
    result = {
        "params": {
            "n_factors": options.num_factors,
            "penalty": options.penalty,
            "max_cells": sample.max_cells or None,
            "max_iter": options.max_iterations,
            "tol": options.tolerance,
            "random_state": options.seed,
        },
        "genes": data.adata.var_names[fit.genes()].to_numpy(object),
        "objective": fit.objective(),
        "converged": fit.converged,
    }
    return fit.factors().astype("f4"), weights, result


def factor_correlations(
    adata: AnnData,
    groupby: str | None = TYPE,
    *,
    factor: int = 0,
    key: str = "nbfactors",
    max_cells: int | None = 30_000,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    random_state: int = 0,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Spearman's correlation of each gene's depth-scaled counts with a factor.

    Returns a table of genes with the column ``"all cells"``, then one for each group of
    ``groupby``. A gene seen in fewer than 10 of those cells gets NaN. Larger data are sampled
    down to ``max_cells``, with small groups topped up to 500 cells for their own columns.
    """
    values = factor_values(adata, key, factor)
    reading = layer, mask_var, restrict_to, assume_counts, n_jobs
    with select(adata, *reading, among=np.isfinite(values)) as data:
        subsets = {ALL_CELLS: data.sample(max_cells, random_state)}
        if groupby is not None and (groupby != TYPE or TYPE in adata.obs):
            groups = data.labels(groupby)
            if ALL_CELLS in groups.categories:
                raise InputError(f"A group is called {ALL_CELLS!r}, as the first column is.")
            rows = data.sample(max_cells, random_state, groups.codes, per_group=500)
            subsets |= {name: rows[groups[rows] == name] for name in groups.categories}
        columns = {name: _correlate(data, rows, values) for name, rows in subsets.items()}
    return pd.DataFrame(columns, index=adata.var_names[data.genes].rename("gene"))


def _correlate(data: Selection, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    counts = data.read(rows)
    block = _core.CellBlock(borrow(counts), data.depths[rows], np.empty(0))
    found = _core.rank_correlations(block, values[data.cells[rows]], data.execution)
    seen = np.bincount(counts.indices, minlength=len(found))
    return np.where(seen >= _FEWEST_CELLS, found, np.nan)


def factor_agreement(
    correlations: pd.DataFrame, scores: pd.Series | pd.DataFrame | None = None
) -> pd.DataFrame:
    """How alike genes follow the factor in different groups: Spearman's correlation, across genes,
    between the columns of `factor_correlations`.

    With ``scores`` of your own, indexed by gene, each group is compared with those instead.
    """
    if scores is None:
        return correlations.corr("spearman", min_periods=3)
    if isinstance(scores, pd.Series):
        scores = scores.to_frame("score" if scores.name is None else scores.name)
    scores = scores.groupby(level=0).mean().reindex(correlations.index)
    if scores.notna().any(axis=1).sum() < 3:
        raise InputError(
            "Fewer than three of the scores' genes are in the data. Index the scores by names "
            f"such as {correlations.index[0]!r}."
        )
    ours, theirs = correlations.reset_index(drop=True), scores.reset_index(drop=True)
    return theirs.apply(lambda score: ours.apply(lambda group: group.corr(score, "spearman", 3)))
