"""Cell Ranger's .h5 files (which CellBender also writes) and loom files."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.counts import stores
from neurocensus.io.counts.annotated import choose_matrix, read_modality
from neurocensus.io.counts.stores import annotations, assemble, compact

_LOOM_CELLS = ("CellID", "obs_names", "cell_names", "cell_id", "Barcode")
_LOOM_GENES = ("Gene", "var_names", "gene_names", "gene_name", "Accession")
_BLOCK_ENTRIES = 1 << 23


def read_hdf5(path: Path, *, layer: str | None, genome: str | None, assume_counts: bool) -> AnnData:
    """Read any of these, or MuData, whatever the file is called."""
    with h5py.File(path, "r") as file:
        limits.at_most(
            stores.bytes_in(file), 10 * limits.MAX_UNPACKED_BYTES, "bytes unpacked", path
        )
        if "mod" in file:
            return read_modality(file, path, layer, assume_counts)
        if isinstance(file.get("matrix"), h5py.Dataset):
            return _loom(file, path, layer, assume_counts)
        groups = [n for n, g in _members(file) if isinstance(g, h5py.Group) and "barcodes" in g]
        if not groups:
            raise InputError(
                f"{path} is HDF5, but not AnnData, loom or a Cell Ranger matrix. It holds "
                f"{listing(file)}."
            )
        if layer is not None:
            raise InputError(f"{path} has one matrix and no layers. Leave out --layer.")
        if groups == ["matrix"]:
            return _cell_ranger(file["matrix"], path)
        if genome in groups or (genome is None and len(groups) == 1):
            adata = _cell_ranger(file[genome or groups[0]], path)
            adata.var["genome"] = genome or groups[0]
            return adata
        raise InputError(f"{path} holds the genomes {listing(groups)}. Choose one with --genome.")


def _cell_ranger(group: h5py.Group, path: Path) -> AnnData:
    num_genes, num_cells = map(int, group["shape"][:2])
    limits.check_matrix(num_cells, num_genes, group["data"].shape[0], path)
    if "features" in group:
        features = group["features"]
        names = features["name"]
        columns = {"gene_ids": "id", "feature_types": "feature_type", "genome": "genome"}
    else:
        features, names, columns = group, group["gene_names"], {"gene_ids": "genes"}
    known = {ours: _values(features[name]) for ours, name in columns.items() if name in features}
    parts = group["data"][:], group["indices"][:], group["indptr"][:]
    matrix = stores.rows(*parts, num_genes)
    cells = annotations(_values(group["barcodes"]))
    return assemble(matrix, cells, annotations(_values(names), known), path)


class _ByCell:
    """A loom matrix, which has genes in rows, sliced by cell."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.shape = dataset.shape[::-1]

    def __getitem__(self, cells: slice) -> np.ndarray:
        return self.dataset[:, cells].T


def _loom(file: h5py.File, path: Path, layer: str | None, assume_counts: bool) -> AnnData:
    """Read with h5py: anndata's reader needs loompy, and fails on attributes of shape (n, 1)."""
    num_genes, num_cells = file["matrix"].shape
    limits.check_matrix(num_cells, num_genes, num_cells * num_genes, path, on_disk=True)
    layers = {f"layers/{name}": _ByCell(data) for name, data in _members(file.get("layers", {}))}
    found = {"X": _ByCell(file["matrix"])} | layers
    dataset = found[choose_matrix(found, path, layer, assume_counts)].dataset
    stores.check_written(dataset, path)
    height = dataset.chunks[0] if dataset.chunks else 1
    step = height * max(1, _BLOCK_ENTRIES // (height * max(num_cells, 1)))
    blocks = [sp.csr_matrix(compact(dataset[at : at + step])) for at in range(0, num_genes, step)]
    obs = _attributes(file.get("col_attrs", {}), _LOOM_CELLS, num_cells)
    var = _attributes(file.get("row_attrs", {}), _LOOM_GENES, num_genes)
    return assemble(sp.vstack(blocks).T, obs, var.rename(columns={"Accession": "gene_ids"}), path)


def _attributes(group: Any, index_names: tuple[str, ...], length: int) -> pd.DataFrame:
    shapes = (length,), (length, 1)
    plain = {n: a for n, a in _members(group) if a.shape in shapes and not a.dtype.names}
    columns = {name: _values(data) for name, data in plain.items()}
    index = next((columns.pop(name) for name in index_names if name in columns), range(length))
    return annotations(index, columns)


def _values(dataset: h5py.Dataset) -> np.ndarray:
    is_text = h5py.check_string_dtype(dataset.dtype) is not None
    return (dataset.asstr("utf-8", "replace") if is_text else dataset)[:].ravel()


def _members(group: Any) -> list[tuple[str, Any]]:
    """h5py's own iterator holds its global lock, and if left half-way by an error would keep it."""
    return list(group.items())
