"""Run the compiled clustering, and turn its result into a model and tables."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd

from neurocensus import _core
from neurocensus.cells import checkpoint, inputs, repeats, tree
from neurocensus.cells.budget import share_memory
from neurocensus.cells.model import CellModel, without_batches
from neurocensus.cells.separation import pair_table
from neurocensus.cells.storage import DEFAULT_MEMORY, Source
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback, execution
from neurocensus.io.results import hdf5_target


@dataclass(frozen=True)
class Options:
    """Everything besides the counts and the design that decides the result."""

    preset: str = "standard"
    rounds: int = 50
    min_cells: int = 5
    num_genes: int = 150
    seed: int = 0

    def __post_init__(self) -> None:
        if self.preset not in _core.Preset.__members__:
            raise InputError(f"preset must be 'standard' or 'paper', not {self.preset!r}.")
        for name, least in {"rounds": 0, "min_cells": 1, "num_genes": 1, "seed": 0}.items():
            value, most = getattr(self, name), 2**32 - 1 if name == "seed" else 2**31 - 1
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")


@dataclass(frozen=True)
class Clustering:
    """A model, and tables with a row for each cell, cluster, gene and pair of neighbours."""

    model: CellModel
    cells: pd.DataFrame
    clusters: pd.DataFrame
    genes: pd.DataFrame
    pairs: pd.DataFrame
    summary: dict[str, float | int | bool]


def cluster(
    source: Source,
    options: Options,
    *,
    gene_names: Sequence[str],
    gene_ids: Sequence[str] = (),
    gene_mask: np.ndarray | None = None,
    cell_mask: np.ndarray | None = None,
    batches: pd.Categorical | None = None,
    initial: pd.Categorical | None = None,
    prefix: str = "",
    n_jobs: int | None = None,
    memory: float = DEFAULT_MEMORY,
    checkpoint_path: str | os.PathLike[str] | None = None,
    progress: ProgressCallback | None = None,
) -> Clustering:
    """Cluster the cells. Cluster and type labels are ``prefix`` and a number."""
    path = None if checkpoint_path is None else hdf5_target(checkpoint_path, checkpoint.FORMAT)
    core_bytes, n_jobs = share_memory(source, memory, n_jobs)
    settings = _core.ClusterOptions()
    settings.preset, settings.max_memory = _core.Preset[options.preset], core_bytes
    for name in ("rounds", "min_cells", "num_genes", "seed"):
        setattr(settings, name, getattr(options, name))
    if initial is not None:
        settings.initial_labels = initial.codes
    resume = None if path is None else checkpoint.load(path)
    if path is not None:
        settings.save, settings.resume = partial(checkpoint.save, path), resume
    first = cell = np.arange(source.shape[0])
    if options.preset == "standard":
        first = repeats.originals(source, gene_mask, cell_mask)
    if resume and len(begun := resume.integers["labels"]) == len(cell):
        first = cell if (begun[first != cell] >= 0).any() else first  # as that run began
    fitted = cell_mask
    if copies := np.count_nonzero(first != cell):
        message = f"{copies:,} cell(s) are copies of others: they take the same labels."
        warnings.warn(message, stacklevel=3)
        fitted = (first == cell) & (True if cell_mask is None else cell_mask)
    design = inputs.design(gene_mask, fitted, batches)
    found = _core.cluster(
        source.core, design, settings, list(gene_names), execution(n_jobs, progress)
    )
    if copies:
        found["cells"] = {name: values[first] for name, values in found["cells"].items()}

    fields = found["model"].fields()
    labels, selected = found["cells"]["labels"], fields["genes"]
    sizes = np.bincount(labels[labels >= 0])
    linkage = tree.as_linkage(found["tree"]["joins"])
    model = CellModel(
        without_batches(found["model"]),
        list(gene_names),
        list(gene_ids),
        found["names"],
        found["types"],
        linkage,
    )
    cells = model.cell_table(found["cells"], prefix)
    if empty := int(np.sum(labels[... if cell_mask is None else cell_mask] < 0)):
        warnings.warn(f"{empty:,} cell(s) have no counts, and are left unassigned.", stacklevel=3)
    names = cells["cluster"].cat.categories
    clusters = pd.DataFrame(
        {
            "cluster": names,
            "name": model.cluster_names,
            "type": cells["type"].cat.categories[model.types],
            "cells": sizes,
            "isolation": found["isolation"] if len(sizes) > 1 else np.nan,
        }
    )
    clusters = with_make_up(clusters, cells, batches)
    if options.rounds and not found["converged"] and found["rounds"] >= options.rounds:
        warnings.warn(
            f"The search stopped at its limit of {options.rounds} round(s), and may have missed "
            "clusters. Raise --rounds (rounds= in Python).",
            stacklevel=3,
        )
    genes = pd.DataFrame(
        {
            "gene": gene_names,
            "selected": np.isin(np.arange(len(gene_names)), selected),
            "gain": found["gene_gains"],
            "dispersion": np.where(fields["depth_weights"] > 0, fields["dispersions"], np.nan),
        }
    )
    summary = {name: found[name] for name in ("score", "rounds", "converged")}
    summary["selected_gain"] = float(found["gene_gains"][selected].sum())
    return Clustering(model, cells, clusters, genes, pair_table(found["pairs"], names), summary)


def with_make_up(
    clusters: pd.DataFrame, cells: pd.DataFrame, samples: pd.Categorical | None
) -> pd.DataFrame:
    """The table of clusters, with each one's number of cells from each sample."""
    if samples is None:
        return clusters
    counts = pd.crosstab(cells["cluster"], samples, dropna=False).loc[clusters["cluster"]]
    return clusters.join(counts[samples.categories].add_prefix("cells_in_").reset_index(drop=True))
