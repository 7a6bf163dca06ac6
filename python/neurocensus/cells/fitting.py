"""`fit`: the one way to a clustering, for ``nc.tl.cluster``, ``ProMMT`` and the command."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
from anndata import AnnData

from neurocensus import _core, defaults
from neurocensus.cells import checkpoint, inputs, repeats
from neurocensus.cells.storage import Source
from neurocensus.cells.tables import Clustering, as_tables
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback, execution
from neurocensus.io.genes import mitochondrial, names_and_ids
from neurocensus.io.results import hdf5_target

_FIXED_BYTES = 250e6  # Python, its libraries and a block of counts
_BYTES_PER_CELL = 400  # names, labels and the table written
_LEAST = {"rounds": 0, "min_cells": 1, "num_genes": 1, "seed": 0}


@dataclass(frozen=True)
class Options:
    """What decides the result, besides the counts and the choice of cells and genes."""

    preset: str = "standard"
    rounds: int = defaults.CLUSTERING.rounds
    min_cells: int = defaults.CLUSTERING.min_cells
    num_genes: int = defaults.CLUSTERING.num_genes
    seed: int = defaults.CLUSTERING.seed
    batch_key: inputs.BatchKey = None
    init: str | None = None
    flag_cells: bool = True

    def __post_init__(self) -> None:
        if self.preset not in _core.Preset.__members__:
            raise InputError(f"preset must be 'standard' or 'paper', not {self.preset!r}.")
        for name, least in _LEAST.items():
            value, most = getattr(self, name), 2**32 - 1 if name == "seed" else 2**31 - 1
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")

    def check(self, adata: AnnData) -> None:
        """Refuse a wrong column now, since opening the counts can take minutes."""
        inputs.batches(adata, self.batch_key)
        if self.init is not None:
            inputs.groups(adata, self.init)

    def for_core(self, adata: AnnData) -> _core.ClusterOptions:
        settings = _core.ClusterOptions()
        settings.preset = _core.Preset[self.preset]
        for name in _LEAST:
            setattr(settings, name, getattr(self, name))
        settings.flag_cells, settings.mitochondrial = self.flag_cells, mitochondrial(adata.var)
        if self.init is not None:
            settings.initial_labels = inputs.groups(adata, self.init).codes
        return settings


def fit(
    source: Source,
    adata: AnnData,
    options: Options,
    *,
    mask_var: inputs.Mask = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    n_jobs: int | None = None,
    memory: float = defaults.MEMORY,
    checkpoint_path: str | os.PathLike[str] | None = None,
    progress: ProgressCallback | None = None,
) -> Clustering:
    """Cluster the counts of ``source``, whose cells and genes ``adata`` describes."""
    gene_mask, cell_mask = inputs.gene_mask(adata, mask_var), inputs.cell_mask(adata, restrict_to)
    batches, settings = inputs.batches(adata, options.batch_key), options.for_core(adata)
    settings.max_memory, n_jobs = share_memory(source, memory, n_jobs)
    if checkpoint_path is not None:
        path = hdf5_target(checkpoint_path, checkpoint.FORMAT)
        settings.save, settings.resume = partial(checkpoint.save, path), checkpoint.load(path)
    first = cell = np.arange(source.shape[0])
    if options.preset == "standard":
        first = repeats.originals(source, gene_mask, cell_mask)
    if settings.resume and len(begun := settings.resume.integers.get("labels", ())) == len(cell):
        first = cell if (begun[first != cell] >= 0).any() else first  # as that run began
    if copies := np.count_nonzero(first != cell):
        message = f"{copies:,} cell(s) are copies of others: they take the same labels."
        warnings.warn(message, stacklevel=3)
    design = inputs.design(gene_mask, cell_mask & (first == cell), batches)
    gene_names, _ = names_and_ids(adata.var)
    found = _core.cluster(source.core, design, settings, gene_names, execution(n_jobs, progress))
    if copies:
        for table in (found["cells"], found["quality"]):
            table |= {name: values[first] for name, values in table.items()}
        for state in found["states"]:
            state["scores"] = state["scores"][first]

    blank = cell_mask & (found["cells"]["labels"] < 0)
    if len(flags := found["quality"]["flags"]):
        droplets = flags == _core.Flag.empty.value
        if options.flag_cells:
            flags[blank] = _core.Flag.empty.value
        blank &= not droplets.any()
    if blank.any():
        message = f"{blank.sum():,} cell(s) have no counts, and are left unassigned."
        warnings.warn(message, stacklevel=3)
    if options.rounds and not found["converged"] and found["rounds"] >= options.rounds:
        warnings.warn(
            f"The search stopped at its limit of {options.rounds} round(s), and may have missed "
            "clusters. Raise --rounds (rounds= in Python).",
            stacklevel=3,
        )
    chosen = np.atleast_1d([] if restrict_to is None else restrict_to[1]).astype(str)
    return as_tables(found, adata, batches, "-".join(chosen) + "," if len(chosen) else "")


def share_memory(source: Source, gigabytes: float, n_jobs: int | None) -> tuple[int, int]:
    """The bytes left for the core's tables, and the threads whose samples fit."""
    num_cells = source.shape[0]
    allowed = min(gigabytes, 1e6) * 1e9 if gigabytes > 0 else 0
    left = int(allowed - _FIXED_BYTES - _BYTES_PER_CELL * num_cells)
    spare, threads = _core.plan_memory(source.core, left, execution(n_jobs))
    if spare < 1:
        raise InputError(
            f"{num_cells:,} cells need more than the {gigabytes:g} GB of memory allowed. "
            f"Raise --memory (memory= in Python) above {math.ceil((allowed - spare) / 1e8) / 10:g}."
        )
    return spare, threads
