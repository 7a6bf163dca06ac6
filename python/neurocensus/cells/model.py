"""A fitted model with its names and levels, stored as model.h5."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from neurocensus import _core
from neurocensus.errors import InputError
from neurocensus.io import limits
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
_VARIATION = ("cluster_sizes", "cluster_depths", "variance_ratios", "loadings")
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
    levels: dict[str, pd.Categorical] = field(default_factory=dict)
    """From coarse to fine, each cluster's label. If empty, the types are the one level."""
    cluster_labels: list[str] = field(default_factory=list)
    """What clusters are called, if not by their numbers. Those called alike count as one."""
    trained: bool = False
    """Whether the levels were given, so that the clusters are only parts of the finest labels."""

    @property
    def clusters(self) -> pd.Categorical:
        """The label of each of the core's clusters."""
        return in_order(self.cluster_labels or map(str, range(len(self.types))))

    @property
    def taxonomy(self) -> dict[str, pd.Categorical]:
        return self.levels or {"type": numbered(self.types)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as HDF5, whole or not at all, and over nothing but a model."""
        fields = self.core.fields()
        arrays = {name: fields[name] for name in (*_ARRAYS, *_VARIATION)}
        arrays |= {"types": self.types, "linkage": self.linkage}
        arrays |= {name: _bytes(getattr(self, name)) for name in (*_TEXT, "cluster_labels")}
        arrays["level_names"] = _bytes(self.levels)
        for number, level in enumerate(self.levels.values()):
            arrays[f"level_{number}_labels"] = _bytes(level.categories)
            arrays[f"level_{number}_codes"] = level.codes.astype(np.int32)
        with hdf5_file(path, FORMAT, FORMAT_VERSION) as file:
            file.attrs.update({name: fields[name] for name in (*_SCALARS, "temperature")})
            file.attrs["trained"] = self.trained
            for name, array in arrays.items():
                file.create_dataset(name, data=array, **_packing(array))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CellModel":
        """Read a model.h5, or the one in a folder of results."""
        path = Path(path).expanduser()
        path = path / "model.h5" if path.is_dir() else path
        with limits.reading(path), h5py.File(path, "r") as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(
                    f"{path} is not a model. Give the model.h5 of `cluster` or `train`."
                )
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade neurocensus.")
            stored = list(file.values())  # at once, since the iterator holds h5py's lock
            limits.at_most(sum(array.size for array in stored), _MAX_VALUES, "values", path)
            fields = {name: file[name][()] for name in _ARRAYS}
            fields |= {name: file.attrs[name].item() for name in _SCALARS}
            names: dict[str, Any] = {name: _text(file[name]) for name in _TEXT}
            fields["batch_factors"] = np.empty((0, fields["means"].shape[-1]), np.float32)
            if version == 1:
                fields["batch_factors"] = file["batch_factors"][()]
                names["batch_names"] = _text(file["batch_names"])
            else:
                fields |= {name: file[name][()] for name in _VARIATION}
                fields["temperature"] = file.attrs["temperature"].item()
                names["trained"] = bool(file.attrs["trained"])
                names["cluster_labels"] = _text(file["cluster_labels"])
                names["levels"] = {
                    name: pd.Categorical.from_codes(
                        file[f"level_{number}_codes"][()], _text(file[f"level_{number}_labels"])
                    )
                    for number, name in enumerate(_text(file["level_names"]))
                }
            model = cls(
                _core.Model(fields), **names, types=file["types"][()], linkage=file["linkage"][()]
            )
            num_clusters, num_genes = fields["means"].shape
            if not (
                len(model.types) == len(model.cluster_names) == num_clusters
                and len(model.cluster_labels) in (0, num_clusters)
                and all(len(level) == num_clusters for level in model.levels.values())
                and len(model.gene_names) == num_genes
                and len(model.gene_ids) in (0, num_genes)
                and len(fields["batch_factors"]) in (0, len(model.batch_names))
                and np.isin(model.types, np.arange(num_clusters)).all()
            ):
                raise InputError(f"{path} is damaged: its names do not match its means.")
            return model

    def cell_table(self, cells: dict[str, np.ndarray], prefix: str = "") -> pd.DataFrame:
        """A clustering's own cells as labelled columns. Unassigned cells have missing values."""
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


def numbered(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [str(number) for number in range(codes.max() + 1)])


def in_order(labels: Iterable[Any]) -> pd.Categorical:
    """Categories in order of appearance."""
    return pd.Categorical.from_codes(*pd.factorize(np.array(list(labels), dtype=object)))


def _bytes(values: Iterable[str]) -> np.ndarray:
    return np.array([value.encode() for value in values], dtype=bytes)


def _text(dataset: h5py.Dataset) -> list[str]:
    return [value.decode() for value in dataset[()]]


def _packing(array: np.ndarray) -> dict[str, object]:
    """Relatives share most of their means, which compresses well when they share a chunk."""
    if array.size < 1000:
        return {"fletcher32": True}
    chunks = (len(array), min(array.shape[1], 256)) if array.ndim == 2 else True
    return {"compression": "gzip", "compression_opts": 1, "chunks": chunks, "fletcher32": True}
