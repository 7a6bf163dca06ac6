"""Clustering and assignment on an AnnData, in scanpy's manner."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import defaults
from neurocensus.cells import inputs
from neurocensus.cells.dendrogram import scanpy_dendrogram
from neurocensus.cells.fitting import Clustering, Options, fit
from neurocensus.cells.model import FORMAT as MODEL_FORMAT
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
    batch_key: str | None = None,
    init: str | None = None,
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
    """Find clusters and types in raw counts, which may be in memory, backed or on Dask.

    Parameters
    ----------
    preset
        ``"paper"`` follows Harris et al. (2018) to the letter.
    rounds
        Most rounds of splitting. A run ends sooner once its score stops improving.
    min_cells
        Smallest cluster of the standard preset.
    num_genes
        Genes that differ between clusters in the paper preset.
    batch_key
        Column of ``obs`` whose batches may shift every gene.
    init
        Column of ``obs`` with labels to start from. Some may be missing.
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
    Writes ``obs["prommt_cluster"]``, ``_type``, ``_name``, ``_probability`` and ``_runner_up``
    (missing for empty cells); ``var["prommt_selected"]``; the tree as
    ``uns["dendrogram_prommt_cluster"]``; and ``uns["prommt"]`` with ``params``, ``summary``,
    ``linkage`` and the tables ``clusters`` and ``pairs``. Markers, verdicts and colours of
    the labels that these replace are removed.
    """
    adata = inputs.writable(adata, copy)
    if save_model is not None:
        save_model = hdf5_target(save_model, MODEL_FORMAT)
        if checkpoint is not None and save_model == Path(checkpoint).expanduser().resolve():
            raise InputError("checkpoint and save_model must be different files.")
    options = Options(preset, rounds, min_cells, num_genes, random_state, batch_key, init)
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
        for level in ("cluster", "type"):
            categories = kept.append(cells[level].cat.categories).unique()
            cells[level] = pd.Categorical(np.where(inside, cells[level], others), categories)
    write_cells(adata, cells, key)
    adata.var[f"{key}_selected"] = result.genes["selected"].to_numpy()
    adata.uns[key] = {
        "params": {name: value for name, value in params.items() if value is not None},
        "summary": result.summary,
        "clusters": result.clusters.rename(columns=lambda name: name.replace("/", "|")),
        "pairs": result.pairs,
        "linkage": result.model.linkage,
    }
    if restrict_to is None and len(result.clusters) > 1:
        adata.uns[f"dendrogram_{key}_cluster"] = scanpy_dendrogram(
            result.model.linkage, result.clusters["cluster"], f"{key}_cluster"
        )


def write_cells(adata: AnnData, cells: pd.DataFrame, key: str) -> None:
    for name, values in cells.items():
        adata.obs[f"{key}_{name}"] = values.array
    for stale in derived_from(adata.uns, [f"{key}_{name}" for name in cells]):
        del adata.uns[stale]
