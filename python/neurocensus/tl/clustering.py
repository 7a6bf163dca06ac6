"""Clustering and assignment on an AnnData, in scanpy's manner."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import defaults
from neurocensus.cells import inputs
from neurocensus.cells.dendrogram import cut_linkage, scanpy_dendrogram
from neurocensus.cells.fitting import Options, fit
from neurocensus.cells.model import FORMAT as MODEL_FORMAT
from neurocensus.cells.tables import Clustering
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback
from neurocensus.io.derived import derived_from
from neurocensus.io.results import hdf5_target

PathLike = str | os.PathLike[str]


def cluster(
    adata: AnnData,
    *,
    preset: str = "standard",
    rounds: int = defaults.CLUSTERING.rounds,
    min_cells: int = defaults.CLUSTERING.min_cells,
    num_genes: int = defaults.CLUSTERING.num_genes,
    batch_key: inputs.BatchKey = None,
    init: str | None = None,
    flag_cells: bool = True,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    assume_counts: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    memory: float = defaults.MEMORY,
    checkpoint: PathLike | None = None,
    save_model: PathLike | None = None,
    progress: ProgressCallback | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find clusters, types and classes in raw counts, which may be in memory, backed or on Dask.

    Parameters
    ----------
    preset
        ``"paper"`` follows Harris et al. (2018) to the letter.
    rounds
        Most rounds of splitting. A run ends sooner once nothing is left to split.
    min_cells
        Smallest cluster of the standard preset.
    num_genes
        Genes that differ between clusters in the paper preset.
    batch_key
        Column of ``obs`` whose batches may shift every gene, or a list of such columns.
    init
        Column of ``obs`` with labels to start from. Some may be missing.
    flag_cells
        Flag empty droplets, doublets and damaged cells, and keep them from shaping the clusters.
    layer
        Layer that holds the counts, instead of ``X``.
    mask_var
        Genes to use: a boolean array, a Series indexed by gene, or a column of ``var``. ERCC
        spike-ins are always left out.
    restrict_to
        A column of ``obs`` and some of its values. Only those cells are clustered, with labels
        such as ``"3,0"``; the others keep their value in that column.
    assume_counts
        Go on even if the values look normalised.
    random_state
        Seed for the samples of cells.
    n_jobs
        Threads; by default all cores. The result does not depend on it.
    memory
        Gigabytes that the run may use, besides counts already in memory.
    checkpoint
        File for the state after each round. If it exists, the run resumes from it.
    save_model
        File for the model, which `assign` reads. It replaces nothing but an earlier model.
    progress
        Called with the stage, the work done and the total.
    key_added
        Prefix of what is written: ``"prommt"``, or ``"prommt_R"`` with ``restrict_to``.
    copy
        Return a changed copy instead of changing ``adata``.

    Returns
    -------
    Writes the columns of the command's ``cells.csv`` to ``obs``, as ``prommt_cluster``,
    ``prommt_type``, ``prommt_class``, ``prommt_name``, ``prommt_flag`` and so on (labels are
    missing for empty droplets); ``var["prommt_selected"]``; the tree as
    ``uns["dendrogram_prommt_cluster"]``; and ``uns["prommt"]`` with ``params``, ``summary``,
    ``linkage`` and the tables ``clusters``, ``types``, ``pairs`` and ``states``. Markers, verdicts
    and colours of the labels that these replace are removed.
    """
    adata = inputs.writable(adata, copy)
    if save_model is not None:
        save_model = hdf5_target(save_model, MODEL_FORMAT)
        if checkpoint is not None and save_model == Path(checkpoint).expanduser().resolve():
            raise InputError("checkpoint and save_model must be different files.")
    keys = batch_key if batch_key is None or isinstance(batch_key, str) else list(batch_key)
    options = Options(preset, rounds, min_cells, num_genes, random_state, keys, init, flag_cells)
    options.check(adata)
    opened = inputs.open_counts(
        adata, layer, assume_counts=assume_counts, n_jobs=n_jobs, memory=memory
    )
    with opened as source:
        result = fit(
            source,
            adata,
            options,
            mask_var=mask_var,
            restrict_to=restrict_to,
            n_jobs=n_jobs,
            memory=memory,
            checkpoint_path=checkpoint,
            progress=progress,
        )
    record(adata, result, asdict(options) | {"layer": layer}, key_added, restrict_to)
    if save_model is not None:
        result.model.save(save_model)
    return adata if copy else None


def record(
    adata: AnnData,
    result: Clustering,
    params: dict[str, Any],
    key: str | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
) -> None:
    """Write a clustering into ``adata``."""
    key = key or ("prommt" if restrict_to is None else "prommt_R")
    cells = result.cells.copy()
    if restrict_to is not None:
        inside = inputs.cell_mask(adata, restrict_to)
        others = inputs.groups(adata, restrict_to[0])
        kept = others[~inside].remove_unused_categories().categories
        for level in ("cluster", "type", "class"):
            categories = kept.append(cells[level].cat.categories).unique()
            cells[level] = pd.Categorical(np.where(inside, cells[level], others), categories)
    if key in adata.uns:  # An earlier run may have had more states, or another preset's columns.
        earlier = re.compile(rf"{re.escape(key)}_(state_\d+|doublet_with|counts|genes|mito_share)")
        adata.obs = adata.obs.drop(columns=list(filter(earlier.fullmatch, map(str, adata.obs))))
    write_cells(adata, cells, key)
    adata.var[f"{key}_selected"] = result.genes["selected"].to_numpy()
    adata.uns[key] = {
        "params": {name: value for name, value in params.items() if value is not None},
        "summary": result.summary,
        "clusters": result.clusters.rename(columns=lambda name: name.replace("/", "|")),
        "types": result.types.rename(columns=lambda name: name.replace("/", "|")),
        "pairs": result.pairs,
        "states": result.states,
        "linkage": result.model.linkage,
    }
    if restrict_to is None and len(result.clusters) > 1:
        adata.uns[f"dendrogram_{key}_cluster"] = scanpy_dendrogram(
            result.model.linkage, result.clusters["cluster"], f"{key}_cluster"
        )


def cut(
    adata: AnnData,
    n_groups: int,
    *,
    key: str = "prommt",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cut a clustering's tree into any number of groups, up to that of its clusters.

    Writes ``obs[key_added]``, by default ``prommt_<n_groups>``. Fewer groups than types are unions
    of types, and more are parts of types. ``key`` is the ``key_added`` of `cluster`.
    """
    if "linkage" not in adata.uns.get(key, {}):
        raise InputError(f"There is no clustering in uns[{key!r}]. Run nc.tl.cluster first.")
    adata = inputs.writable(adata, copy)
    result = adata.uns[key]
    groups = cut_linkage(result["linkage"], n_groups)
    places = pd.Index(result["clusters"]["cluster"]).get_indexer(adata.obs[f"{key}_cluster"])
    labels = pd.Categorical.from_codes(np.append(groups, -1)[places], [*map(str, range(n_groups))])
    column = key_added or f"{key}_{n_groups}"
    adata.obs[column] = labels
    for stale in derived_from(adata.uns, [column]):
        del adata.uns[stale]
    return adata if copy else None


def write_cells(adata: AnnData, cells: pd.DataFrame, key: str) -> None:
    for name, values in cells.items():
        adata.obs[f"{key}_{name}"] = values.array
    for stale in derived_from(adata.uns, [f"{key}_{name}" for name in cells]):
        del adata.uns[stale]
