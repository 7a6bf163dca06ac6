"""Marker genes, ranked by effect size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, check_whole
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.errors import InputError

KEY = "rank_genes_groups"
METHOD = "cohen_d"
_TABLED_GENES = 100


@dataclass(frozen=True)
class Expression:
    """Depth-scaled expression by group. The tables are groups x genes."""

    groups: pd.Index
    genes: np.ndarray  #: Positions in ``var``.
    names: pd.Index
    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    fractions: np.ndarray
    effects: np.ndarray
    least_effects: np.ndarray

    def ranking(self) -> np.ndarray:
        """Each group's columns from best marker to worst; by mean if there is only one group."""
        if len(self.groups) == 1:
            return np.argsort(-self.means, axis=1, kind="stable")
        return np.argsort(-(self.effects + self.least_effects), axis=1, kind="stable")


def measure(
    data: Selection,
    groupby: str,
    genes: np.ndarray | None = None,
    depth_weights: np.ndarray | None = None,
) -> Expression:
    """Summarise every group that has cells. Depths are plain totals, unless weights are given."""
    groups, run = data.labels(groupby), data.execution
    genes = data.genes if genes is None else genes
    weights = np.empty(0) if depth_weights is None else depth_weights
    moments = _core.GroupMoments(
        data.source.core, data.codes(groups), data.design(), genes, weights, run
    )
    sizes = moments.cells()[:, None]
    means = moments.sums() / sizes
    variances = np.maximum(moments.squares() - sizes * means**2, 0) / np.maximum(sizes - 1, 1)
    tables = means, variances, moments.detected() / sizes, *moments.effects(run)
    return Expression(groups.categories, genes, data.adata.var_names[genes], sizes.ravel(), *tables)


def markers(
    adata: AnnData,
    groupby: str = CLUSTER,
    *,
    n_genes: int | None = None,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    key_added: str = KEY,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rank each group's genes by how much higher they are than in the other groups.

    Cohen's d of ln(1 + depth-scaled count) is taken against every other group in turn, with 0.25
    added to the variances so that slight shifts in abundant genes rank low. The score is halfway
    between its mean and its least value, so a gene ranks highest when it also tells the group
    from its closest relative. There are no p-values: groups found from these very counts differ
    by construction.

    Writes ``uns["rank_genes_groups"]`` as scanpy's marker plots read it, with NaN for the
    p-values. Its ``table`` has each group's best 100 genes: ``group``, ``gene``, ``score``,
    ``effect``, ``least_effect``, ``log2_fold_change``, ``mean``, ``fraction`` and
    ``fraction_rest``.

    Parameters
    ----------
    n_genes
        Genes kept for each group. By default all, which some of scanpy's plots need.
    layer, mask_var, restrict_to, assume_counts, n_jobs, copy
        As in `cluster`.
    """
    if n_genes is not None:
        check_whole("n_genes", n_genes, 1, 2**31)
    adata = inputs.writable(adata, copy)
    with select(
        adata, layer, mask_var, restrict_to, assume_counts, n_jobs, labelled=groupby
    ) as data:
        if len(data.labels(groupby).categories) < 2:
            raise InputError(f"Markers compare groups, but {groupby!r} has only one.")
        table = marker_table(measure(data, groupby), n_genes)
    params: dict[str, Any] = {
        "groupby": groupby,
        "reference": "rest",
        "method": METHOD,
        "use_raw": False,
    }
    params |= {"layer": layer, "n_genes": n_genes, "assume_counts": assume_counts}
    if mask_var is not None:
        params["mask_var"] = (
            mask_var if isinstance(mask_var, str) else inputs.mask_values(adata, mask_var)
        )
    if restrict_to is not None:
        params["restrict_to"] = [restrict_to[0], *map(str, np.atleast_1d(restrict_to[1]))]
    adata.uns[key_added] = {"params": params, **scanpy_fields(table)}
    return adata if copy else None


def marker_table(expression: Expression, n_genes: int | None) -> pd.DataFrame:
    """The best genes of each group, in order."""
    ranking = expression.ranking()[:, :n_genes]
    rows, columns = np.repeat(np.arange(len(ranking)), ranking.shape[1]), ranking.ravel()
    own = expression.sizes[rows]
    others = np.maximum(expression.sizes.sum() - own, 1)

    def in_rest(table: np.ndarray) -> np.ndarray:
        totals = (table * expression.sizes[:, None]).sum(axis=0)
        return np.maximum(totals[columns] - table[rows, columns] * own, 0) / others

    mean, effect = expression.means[rows, columns], expression.effects[rows, columns]
    least = expression.least_effects[rows, columns]
    pseudocount = 0.01
    return pd.DataFrame(
        {
            "group": expression.groups[rows],
            "gene": expression.names[columns],
            "score": (effect + least) / 2,
            "effect": effect,
            "least_effect": least,
            "log2_fold_change": np.log2(
                (mean + pseudocount) / (in_rest(expression.means) + pseudocount)
            ),
            "mean": mean,
            "fraction": expression.fractions[rows, columns],
            "fraction_rest": in_rest(expression.fractions),
        }
    )


def scanpy_fields(table: pd.DataFrame) -> dict[str, Any]:
    """The top of the table, and its columns as record arrays with a field for each group."""
    groups = table["group"].unique()

    def records(values: pd.Series, dtype: str) -> np.ndarray:
        columns = list(values.to_numpy(dtype).reshape(len(groups), -1))
        return np.rec.fromarrays(columns, dtype=[(group, dtype) for group in groups])

    return {
        "table": table.groupby("group").head(_TABLED_GENES).reset_index(drop=True),
        "names": records(table["gene"], "O"),
        "scores": records(table["score"], "f4"),
        "logfoldchanges": records(table["log2_fold_change"], "f4"),
        "pvals": records(table["score"] * np.nan, "f4"),
        "pvals_adj": records(table["score"] * np.nan, "f4"),
    }
