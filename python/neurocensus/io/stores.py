"""The matrices inside an .h5ad file or an AnnData Zarr store, looked at without loading them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from neurocensus.errors import InputError
from neurocensus.io import limits

_SAMPLE_CELLS = 400
_SAMPLE_ENTRIES = 4_000_000


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def is_store(path: Path) -> bool:
    """Whether AnnData wrote this file or folder."""
    if path.is_dir():
        return is_zarr(path)
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return "obs" in file and "var" in file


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
        offsets.shape[0] != (num_cells if _by_cell(matrix) else num_genes) + 1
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
    if _is_group(matrix) and not _by_cell(matrix):
        end = int(np.searchsorted(matrix["indptr"][:], _SAMPLE_ENTRIES))
        matrix = lines(matrix, 0, min(max(end, 1), num_genes), num_cells).T.tocsr()
    size = max(1, min(_SAMPLE_CELLS, 5 * _SAMPLE_ENTRIES // max(num_genes, 1)) // 2)
    spans = [(0, num_cells)]
    if num_cells > 2 * size:
        spans = [(0, size), (num_cells // 2, num_cells // 2 + size)]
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
    span = slice(int(offsets[0]), int(offsets[-1]))
    parts = group["data"][span].astype(np.float64), group["indices"][span], offsets - offsets[0]
    return checked(sp.csr_array(parts, shape=(stop - start, width)))


def checked(matrix: Any) -> Any:
    """Refuse corrupt sparse indices, which scipy would follow out of bounds."""
    if sp.issparse(matrix):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"The sparse matrix has corrupt indices: {error}.") from error
    return matrix


def _is_group(element: Any) -> bool:
    return hasattr(element, "attrs") and not hasattr(element, "shape")


def _by_cell(group: Any) -> bool:
    return group.attrs.get("encoding-type") != "csc_matrix"
