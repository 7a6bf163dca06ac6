"""Matrices as files store them: looked at without loading, checked, and given their names."""

import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from anndata.io import read_elem

from neurocensus.errors import InputError
from neurocensus.io import limits

if importlib.util.find_spec("hdf5plugin"):
    importlib.import_module("hdf5plugin")  # registers Zstandard, Blosc and other filters

_SAMPLE_CELLS = 400
_SAMPLE_SPANS = 8
_SAMPLE_ENTRIES = 4_000_000
_CORRUPT = "The sparse matrix has corrupt indices: they do not match its values or its shape."


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def is_store(path: Path) -> bool:
    """Whether AnnData wrote this file or folder."""
    if path.is_dir():
        return is_zarr(path)
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return "obs" in file and "var" in file and "mod" not in file


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """The root group, for reading."""
    if path.is_dir():
        import zarr

        yield zarr.open_group(path, mode="r")
    else:
        with h5py.File(path, "r") as file:
            yield file


def matrices(store: Any) -> dict[str, Any]:
    """X, each layer and raw/X, by their paths in the store."""
    layers = [f"layers/{name}" for name in sorted(store["layers"])] if "layers" in store else []
    names = ["X", *layers, *(["raw/X"] if "raw" in store and _is_group(store["raw"]) else [])]
    found = {name: store[name] for name in names if name in store}
    return {n: m for n, m in found.items() if "shape" in m.attrs or getattr(m, "ndim", 0) == 2}


def shape_of(matrix: Any) -> tuple[int, int]:
    num_cells, num_genes = matrix.attrs["shape"] if _is_group(matrix) else matrix.shape
    return int(num_cells), int(num_genes)


def check_size(matrix: Any, where: object, *, on_disk: bool) -> None:
    """Refuse a matrix whose declared size is beyond the limits, or is not what it stores."""
    num_cells, num_genes = shape_of(matrix)
    if not _is_group(matrix):
        limits.check_matrix(num_cells, num_genes, num_cells * num_genes, where, on_disk=on_disk)
        check_written(matrix, where)
        return
    stored = matrix["data"].shape[0]
    limits.check_matrix(num_cells, num_genes, stored, where, on_disk=on_disk)
    check_written(matrix["data"], where)
    _check_chunks(matrix["data"], where)
    if stored > max(num_cells, num_genes):  # fewer could all be 0, and Zarr omits zeros
        _check_chunks(matrix["indices"], where)
    offsets = matrix["indptr"]
    if (
        offsets.shape[0] != (num_cells if by_cell(matrix) else num_genes) + 1
        or matrix["indices"].shape[0] != stored
        or offsets[-1] > stored
    ):
        raise InputError(f"{where} is damaged: its sparse matrix is not of the size it declares.")


def check_written(array: Any, where: object) -> None:
    """Refuse an HDF5 array that is nearly all header: reading its absent zeros would take hours."""
    if isinstance(array, h5py.Dataset) and not array.is_virtual:
        stored = array.id.get_storage_size()
        if array.size > 10**9 + 10**4 * stored:
            raise InputError(
                f"{where} is damaged: it declares {array.size:,} entries in {stored:,} bytes."
            )


def _check_chunks(array: Any, where: object) -> None:
    """Zarr reads a missing chunk as zeros, so a copy that stopped halfway would pass for whole."""
    if not isinstance(array, h5py.Dataset) and array.size:
        if array.nchunks_initialized < array.nchunks:
            raise InputError(f"{where} is cut short: chunks of {array.path} are missing.")
        array[-1]  # the likeliest to be cut short, which then fails before any work


def bytes_in(group: Any) -> int:
    """The memory that all arrays below a group would take."""
    if not _is_group(group):
        return int(np.prod(group.shape or (), dtype=float)) * group.dtype.itemsize
    return sum(bytes_in(group[name]) for name in group)


def sample_cells(matrix: Any) -> sp.csr_array:
    """A few hundred cells of a matrix in memory or in a store; if stored by gene, some genes."""
    num_cells, num_genes = shape_of(matrix)
    if _is_group(matrix) and not by_cell(matrix):
        end = int(np.searchsorted(matrix["indptr"][:], _SAMPLE_ENTRIES))
        matrix = lines(matrix, 0, min(max(end, 1), num_genes), num_cells).T.tocsr()
    size = max(1, min(_SAMPLE_CELLS, 5 * _SAMPLE_ENTRIES // max(num_genes, 1)) // _SAMPLE_SPANS)
    spans = [(0, num_cells)]
    if num_cells > _SAMPLE_SPANS * size:
        starts = np.linspace(0, num_cells - size, _SAMPLE_SPANS).astype(int).tolist()
        spans = [(start, start + size) for start in starts]
    if _is_group(matrix):
        return sp.vstack([lines(matrix, *span, num_genes) for span in spans], format="csr")
    blocks = [matrix[start:stop] for start, stop in spans]
    return sp.vstack([_compressed(block) for block in blocks], format="csr")


def _compressed(block: Any) -> sp.csr_array:
    block = block.compute() if hasattr(block, "compute") else block
    return sp.csr_array(block.astype(np.float64))


def lines(group: Any, start: int, stop: int, width: int) -> sp.csr_array:
    """Some cells of a stored sparse matrix or, if it is stored by gene, some genes."""
    offsets = group["indptr"][start : stop + 1]
    if (np.diff(offsets.astype(np.int64), prepend=0) < 0).any():
        raise InputError(_CORRUPT)
    span = slice(int(offsets[0]), int(offsets[-1]))
    values = group["data"][span].astype(np.float64)
    return sp.csr_array(rows(values, group["indices"][span], offsets - offsets[0], width))


def rows(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, width: int) -> sp.csr_matrix:
    """A matrix from the three arrays of a file, which scipy would follow out of bounds."""
    _check_indices(len(values), indices, offsets, width)
    return sp.csr_matrix((values, indices, offsets), shape=(len(offsets) - 1, width))


def checked(matrix: Any) -> Any:
    """As `rows`, for a matrix that another library read. scipy's own check misses some."""
    if sp.issparse(matrix):
        width = matrix.shape[matrix.format == "csr"]
        _check_indices(len(matrix.data), matrix.indices, matrix.indptr, width)
    return matrix


def _check_indices(size: int, indices: np.ndarray, offsets: np.ndarray, width: int) -> None:
    steps = np.diff(offsets.astype(np.int64), append=size)
    if len(indices) != size or list(offsets[:1]) != [0] or (steps < 0).any():
        raise InputError(_CORRUPT)
    if (used := indices[: offsets[-1]]).size and not 0 <= used.min() <= used.max() < width:
        raise InputError(_CORRUPT)


def frame(group: Any) -> pd.DataFrame:
    """An obs or var. SeuratDisk does not say that its tables are tables."""
    table = read_elem(group)
    if isinstance(table, dict):
        index = table.pop(attribute(group, "_index") or "_index")
        return pd.DataFrame({n: c for n, c in table.items() if np.shape(c) == index.shape}, index)
    return table


def attribute(element: Any, name: str) -> Any:
    """Some writers store text with a fixed length, which h5py returns as bytes."""
    value = element.attrs.get(name)
    return value.decode() if isinstance(value, bytes) else value


def _is_group(element: Any) -> bool:
    return hasattr(element, "attrs") and not hasattr(element, "shape")


def by_cell(group: Any) -> bool:
    """Whether a stored sparse matrix is CSR."""
    return attribute(group, "encoding-type") != "csc_matrix"


def annotations(names: Iterable[Any], columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A table for obs or var."""
    return pd.DataFrame(dict(columns or {}), index=pd.Index(list(map(str, names)), dtype=object))


def assemble(matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, where: object) -> AnnData:
    """Cells x genes as CSR, with whole counts as 32-bit integers and fractional ones as read."""
    if matrix.shape != (len(obs), len(var)):
        raise InputError(
            f"{where} is damaged: its matrix is {matrix.shape[0]:,} x {matrix.shape[1]:,}, but it "
            f"names {len(obs):,} cells and {len(var):,} genes."
        )
    counts = sp.csr_matrix(matrix)
    counts.data = compact(counts.data)
    counts.sum_duplicates()
    return AnnData(counts, obs=obs, var=var)


def compact(values: np.ndarray) -> np.ndarray:
    """The same values as int32, if that loses nothing."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32, copy=False)
    return whole if whole is values or np.array_equal(whole, values) else values
