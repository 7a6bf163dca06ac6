"""Marker genes, ranked by effect size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, check_whole, labels_of
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.errors import InputError
from neurocensus.io.genes import names_and_ids

KEY = "rank_genes_groups"
METHOD = "cohen_d"
_TABLED_GENES = 100
_MOST_ROWS = 5_000_000
_ENTRIES_PER_PASS = 8_000_000  # Of groups x genes. The exact sums take 96 bytes for each.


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
    scores: np.ndarray

    def ranking(self, count: int | None = None) -> np.ndarray:
        """Each group's columns from best marker to worst; by mean if there is only one group."""
        table = self.means if len(self.groups) == 1 else self.scores
        count = min(count or len(self.genes), len(self.genes))
        ranking = np.empty((len(table), count), np.int64)
        for ranked, row in zip(ranking, table, strict=True):
            best = np.flatnonzero(row >= np.partition(row, -count)[-count])
            ranked[:] = best[np.argsort(-row[best], kind="stable")[:count]]
        return ranking


def sound_cells(adata: AnnData, groupby: str) -> np.ndarray:
    """Which cells the clustering has not flagged. A group of flagged cells alone keeps them, so
    that every group can be described."""
    names = f"{groupby.rpartition('_')[0]}_flag", "prommt_flag"
    name = next((name for name in names if name in adata.obs), None)
    if name is None:
        return np.ones(adata.n_obs, bool)
    sound, codes = adata.obs[name].isna().to_numpy(), labels_of(adata, groupby).codes
    return sound | ~np.isin(codes, codes[sound])


def sound_codes(data: Selection, groupby: str) -> np.ndarray:
    """`Selection.codes` of the groups, with -1 for flagged cells."""
    codes = data.codes(data.labels(groupby))
    sound = sound_cells(data.adata, groupby)
    return np.where(sound | ~np.isin(codes, codes[sound]), codes, -1)


def measure(
    data: Selection,
    groupby: str,
    genes: np.ndarray | None = None,
    depth_weights: np.ndarray | None = None,
    *,
    with_flagged: bool = False,
) -> Expression:
    """Summarise every group that has cells. Depths are plain totals, unless weights are given."""
    groups, run = data.labels(groupby), data.execution
    genes = data.genes if genes is None else genes
    weights = np.empty(0) if depth_weights is None else depth_weights
    codes = data.codes(groups) if with_flagged else sound_codes(data, groupby)
    symbols = np.array(names_and_ids(data.adata.var)[0], object)[genes]
    shape = len(groups.categories), len(genes)
    step = max(1, _ENTRIES_PER_PASS // shape[0])
    tables = [np.empty(shape, float if step >= len(genes) else np.float32) for _ in range(3)]
    tables += [np.empty(shape, np.float32) for _ in range(3)]
    for part in (slice(first, first + step) for first in range(0, len(genes), step)):
        moments = _core.GroupMoments(
            data.source.core, codes, data.design(), genes[part], weights, run
        )
        sizes = moments.cells()[:, None]
        means = moments.sums() / sizes
        variances = np.maximum(moments.squares() - sizes * means**2, 0) / np.maximum(sizes - 1, 1)
        effects = moments.effects(list(symbols[part]), run)
        found = means, variances, moments.detected() / sizes, *effects
        for table, values in zip(tables, found, strict=True):
            table[:, part] = values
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

    Cohen's d of ln(1 + depth-scaled count) is taken against the average other group and against
    the highest, with 0.25 added to the variances so that slight shifts in abundant genes rank low.
    The score is halfway between them, times the share of the group's mean by which it exceeds that
    of all other cells. Ribosomal and mitochondrial genes score no more than 0, and cells that
    `cluster` flagged are left out. There are no p-values: groups found from these very counts
    differ by construction.

    Writes ``uns["rank_genes_groups"]`` as scanpy's marker plots read it, with NaN for the
    p-values. Its ``table`` has each group's best 100 genes: ``group``, ``gene``, ``score``,
    ``effect``, ``least_effect``, ``log2_fold_change``, ``mean``, ``fraction`` and
    ``fraction_rest``.

    Parameters
    ----------
    n_genes
        Genes kept for each group. By default all, which some of scanpy's plots need, up to
        5 million for all groups together.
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
        measured = measure(data, groupby)
    table = marker_table(
        measured, n_genes or max(_TABLED_GENES, _MOST_ROWS // len(measured.groups))
    )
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
    ranking = expression.ranking(n_genes)
    rows, columns = np.repeat(np.arange(len(ranking)), ranking.shape[1]), ranking.ravel()
    own = expression.sizes[rows]
    others = np.maximum(expression.sizes.sum() - own, 1)

    def in_rest(table: np.ndarray) -> np.ndarray:
        totals = np.einsum("k,kg->g", expression.sizes, table)
        return np.maximum(totals[columns] - table[rows, columns] * own, 0) / others

    mean, effect = expression.means[rows, columns], expression.effects[rows, columns]
    least = expression.least_effects[rows, columns]
    pseudocount = 0.01
    return pd.DataFrame(
        {
            "group": expression.groups[rows],
            "gene": expression.names[columns],
            "score": expression.scores[rows, columns],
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
