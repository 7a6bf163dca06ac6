"""Summed counts of each sample and type, for tests between conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import TYPE, labels_of
from neurocensus.cells.selection import Selection, select
from neurocensus.errors import InputError
from neurocensus.tl.expression import sound_codes

_ADDED = "sample", "group", "cells"


def pseudobulk(
    adata: AnnData,
    sample_key: str | Sequence[str],
    groupby: str = TYPE,
    *,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> AnnData:
    """Add up the raw counts of each group in each sample, in one pass over the counts.

    Cells that `cluster` flagged are left out.

    Parameters
    ----------
    sample_key
        A column of ``obs``, or several whose values together make a sample, such as
        ``["donor", "treatment"]``.
    layer, mask_var, assume_counts, n_jobs
        As in `cluster`.

    Returns
    -------
    A row for each sample and group that share a cell. ``obs`` has ``sample``, ``group``,
    ``cells``, the keys, and other columns that never vary within a sample, such as its condition.
    """
    samples = samples_of(adata, sample_key)
    with select(adata, layer, mask_var, None, assume_counts, n_jobs, labelled=groupby) as data:
        return summed(data, groupby, samples)


def samples_of(adata: AnnData, sample_key: str | Sequence[str]) -> pd.Categorical:
    """Each cell's sample, named by its values of the keys."""
    keys = [sample_key] if isinstance(sample_key, str) else list(sample_key)
    if not keys:
        raise InputError("sample_key must name at least one column of obs.")
    parts = pd.DataFrame({key: inputs.batches(adata, key) for key in keys})
    by_sample = parts.groupby(list(parts), observed=True)
    names = by_sample.size().index.to_frame().astype(str).agg("_".join, axis=1)
    return pd.Categorical.from_codes(by_sample.ngroup(), make_index_unique(pd.Index(list(names))))


def summed(data: Selection, groupby: str, samples: pd.Categorical) -> AnnData:
    """See `pseudobulk`."""
    groups, codes = data.labels(groupby).categories, sound_codes(data, groupby)
    cells = np.flatnonzero(codes >= 0)
    joint = samples.codes[cells].astype(np.int64) * len(groups) + codes[cells]
    pairs, first, rows, sizes = np.unique(joint, True, True, True)
    codes[cells] = rows
    sums = _core.summed_counts(data.source.core, codes, data.execution)[:, data.genes]
    obs = pd.DataFrame(
        {
            "sample": samples[cells[first]],
            "group": pd.Categorical.from_codes(pairs % len(groups), groups),
            "cells": sizes,
        }
    )
    for name, values in data.adata.obs.items():
        if name != groupby and _is_constant(values, samples):
            obs[f"obs_{name}" if name in _ADDED else name] = values.array[cells[first]]
    titles = obs["sample"].astype(str) + "_" + obs["group"].astype(str)
    obs.index = make_index_unique(pd.Index(list(titles)))
    var = data.adata.var.iloc[data.genes]
    var = var.set_axis(make_index_unique(var.index))
    return AnnData(sums if (sums % 1).any() else sums.astype(np.int64), obs=obs, var=var)


def _is_constant(values: pd.Series, samples: pd.Categorical) -> bool:
    codes = pd.factorize(values)[0]
    of_sample = np.empty(len(samples.categories), codes.dtype)
    of_sample[samples.codes] = codes
    return bool((codes >= 0).any() and (of_sample[samples.codes] == codes).all())


def make_up(adata: AnnData, groupby: str, bulk: AnnData) -> pd.DataFrame:
    """Samples x groups numbers of cells, with zeros for those that are absent."""
    table = bulk.obs.pivot(index="sample", columns="group", values="cells")
    groups = labels_of(adata, groupby).remove_unused_categories().categories
    return (
        table.reindex(index=bulk.obs["sample"].cat.categories, columns=groups).fillna(0).astype(int)
    )
