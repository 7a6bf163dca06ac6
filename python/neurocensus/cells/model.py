"""A fitted model with its names: stored as model.h5, and used to label new cells."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.genes import match_genes, names_and_ids
from neurocensus.io.results import hdf5_file

FORMAT = "neurocensus model"
FORMAT_VERSION = 2

_ARRAYS = (
    "priors",
    "means",
    "dispersions",
    "depth_weights",
    "genes",
    "misfit_limits",
)
_SCALARS = ("typical_depth", "rescale")
_TEXT = ("gene_names", "gene_ids", "cluster_names")
_MAX_VALUES = 2_000_000_000


@dataclass(frozen=True)
class CellModel:
    """The mixture, and what its genes and clusters are called."""

    core: _core.Model
    gene_names: list[str]
    gene_ids: list[str]
    """Empty if the counts had none."""
    cluster_names: list[str]
    types: np.ndarray
    """Each cluster's type."""
    linkage: np.ndarray
    batch_names: list[str] = field(default_factory=list)
    """Only from a version 1 file, as are the core's batch factors. Neither is used or saved."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as HDF5, whole or not at all, and over nothing but a model."""
        fields = self.core.fields()
        arrays = {name: fields[name] for name in _ARRAYS}
        with hdf5_file(path, FORMAT, FORMAT_VERSION) as file:
            file.attrs.update({name: fields[name] for name in _SCALARS})
            for name, array in (arrays | {"types": self.types, "linkage": self.linkage}).items():
                file.create_dataset(name, data=array, **_packing(array))
            for name in _TEXT:
                text = np.array([value.encode() for value in getattr(self, name)], dtype=bytes)
                file.create_dataset(name, data=text, **_packing(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CellModel":
        """Read a model.h5, or the one in a folder of results."""
        path = Path(path).expanduser()
        path = path / "model.h5" if path.is_dir() else path
        with limits.reading(path), h5py.File(path, "r") as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path} is not a model. Give the model.h5 that `cluster` wrote.")
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade neurocensus.")
            limits.at_most(sum(array.size for array in file.values()), _MAX_VALUES, "values", path)
            fields = {name: file[name][()] for name in _ARRAYS}
            fields |= {name: file.attrs[name].item() for name in _SCALARS}
            text = {name: [value.decode() for value in file[name][()]] for name in _TEXT}
            fields["batch_factors"] = np.empty((0, fields["means"].shape[-1]), np.float32)
            if version == 1:
                fields["batch_factors"] = file["batch_factors"][()]
                text["batch_names"] = [value.decode() for value in file["batch_names"][()]]
            model = cls(
                _core.Model(fields), **text, types=file["types"][()], linkage=file["linkage"][()]
            )
            num_clusters, num_genes = fields["means"].shape
            if not (
                len(model.types) == len(model.cluster_names) == num_clusters
                and len(model.gene_names) == num_genes
                and len(model.gene_ids) in (0, num_genes)
                and len(fields["batch_factors"]) in (0, len(model.batch_names))
                and np.isin(model.types, np.arange(num_clusters)).all()
            ):
                raise InputError(f"{path} is damaged: its names do not match its means.")
            return model

    def label(
        self,
        source: Source,
        adata: AnnData,
        execution: _core.Execution,
        batch_key: str | None = None,
        mask_var: inputs.Mask = None,
    ) -> pd.DataFrame:
        """The table of cells for counts whose genes and batches ``adata`` names."""
        places = match_genes(self.gene_names, self.gene_ids, *names_and_ids(adata.var))
        places[~inputs.gene_mask(adata, mask_var)] = -1
        batches = inputs.batches(adata, batch_key)
        return self.cell_table(self.assign(source, execution, places, batches))

    def assign(
        self,
        source: Source,
        execution: _core.Execution,
        places: np.ndarray | None = None,
        batches: pd.Categorical | None = None,
    ) -> dict[str, np.ndarray]:
        """Label cells whose genes are at ``places`` in the model, or else are the model's own.

        Every batch is new, whatever its name, and has its factors estimated from its own cells.
        """
        core = without_batches(self.core)
        if places is not None:
            self._check_overlap(places)
            core = core.for_genes(places)
        codes = np.empty(0) if batches is None else batches.codes
        return _core.assign(source.core, core, codes, execution)

    def _check_overlap(self, places: np.ndarray) -> None:
        selected = self.core.fields()["genes"]
        found = np.isin(selected, places).sum()
        if (places < 0).all() or (len(selected) and not found):
            raise InputError(
                "The counts have none of the genes that tell the model's clusters apart, which are "
                f"named like {listing(self.gene_names, 3)}. Check the species and the kind of name."
            )
        if found < len(selected) / 2:
            warnings.warn(
                f"Only {found:,} of the model's {len(selected):,} informative genes were measured. "
                "The others are left out.",
                stacklevel=2,
            )

    def cell_table(self, cells: dict[str, np.ndarray], prefix: str = "") -> pd.DataFrame:
        """The core's assignment as labelled columns. Unassigned cells have missing values."""
        labels = cells["labels"]
        clusters = [f"{prefix}{k}" for k in range(len(self.types))]
        types = [f"{prefix}{t}" for t in range(self.types.max() + 1)]
        return pd.DataFrame(
            {
                "cluster": pd.Categorical.from_codes(labels, clusters),
                "type": pd.Categorical.from_codes(np.append(self.types, -1)[labels], types),
                "name": pd.Categorical.from_codes(labels, self.cluster_names),
                "probability": np.where(labels < 0, np.nan, cells["probabilities"]),
                "runner_up": pd.Categorical.from_codes(cells["runners_up"], clusters),
            }
        )


def without_batches(core: _core.Model) -> _core.Model:
    """The model of the average batch. A batch's factors are a profile of its donor."""
    fields = core.fields()
    return _core.Model(fields | {"batch_factors": fields["batch_factors"][:0]})


def _packing(array: np.ndarray) -> dict[str, object]:
    """Relatives share most of their means, which compresses well when they share a chunk."""
    if array.size < 1000:
        return {"fletcher32": True}
    chunks = (len(array), min(array.shape[1], 256)) if array.ndim == 2 else True
    return {"compression": "gzip", "compression_opts": 1, "chunks": chunks, "fletcher32": True}
