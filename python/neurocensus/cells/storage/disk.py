"""Stream counts from an HDF5 file or a Zarr store."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.cells.storage.source import borrow
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.io import limits
from neurocensus.io.counts import stores
from neurocensus.io.counts.backed import stamp, unchanged

_ENTRY = np.dtype([("cell", np.int32), ("gene", np.int32), ("value", np.float32)])


def block_entries(memory: float) -> int:
    """Matrix entries to handle at once, given the gigabytes allowed."""
    return int(np.clip(memory * 2e6, 1e5, 8e6))


def open_stored(matrix: Any, memory: float, scratch: Path | None, stack: ExitStack) -> _core.Source:
    """Read uncompressed CSR in an HDF5 file where it lies; unpack anything else once."""
    num_cells, num_genes = stores.shape_of(matrix)
    limit = block_entries(memory)
    if path := _path_of(matrix):
        stack.enter_context(unchanged(path, stamp(path)))
    if hasattr(matrix, "shape"):
        return unpack(_dense_blocks(matrix, limit), num_genes, memory, scratch, stack)
    offsets = np.asarray(_read(matrix["indptr"], slice(None)), np.int64)
    by_gene = not stores.by_cell(matrix)
    if (
        len(offsets) != (num_genes if by_gene else num_cells) + 1
        or (np.diff(offsets, prepend=0) < 0).any()
        or offsets[-1] > min(matrix["data"].shape[0], matrix["indices"].shape[0])
    ):
        raise InputError("The sparse matrix is corrupt: its offsets do not match its values.")
    if by_gene:
        blocks = _transposed(_lines(matrix, offsets, num_cells, limit), matrix, limit, scratch)
        return unpack(blocks, num_genes, memory, scratch, stack)
    values, indices = _in_place(matrix["data"]), _in_place(matrix["indices"])
    if values and indices:
        return _core.Source.file(num_genes, offsets, values, indices)
    return unpack(_lines(matrix, offsets, num_genes, limit), num_genes, memory, scratch, stack)


def _path_of(element: Any) -> Path | None:
    """The absolute path of a read-only HDF5 file, if its name still leads to the open file.

    It does not after a change of the working directory, or once the file has been replaced.
    """
    if not isinstance(element, h5py.HLObject):
        return None
    file = element.file
    path = Path(file.filename).resolve()
    if file.mode != "r" or file.driver != "sec2" or not path.exists():
        return None
    return path if os.path.samestat(path.stat(), os.fstat(file.id.get_vfd_handle())) else None


def _in_place(array: Any) -> _core.FileArray | None:
    """Where an array's bytes lie in its file, if they are there as plain numbers."""
    if (path := _path_of(array)) is None:
        return None
    plain = array.dtype.isnative and (array.dtype.kind in "iu" or array.dtype.char in "fd")
    if not plain or array.id.get_create_plist().get_nfilters() or array.file.userblock_size:
        return None
    if array.chunks is None:
        length, starts = array.size, [array.id.get_offset()]
    else:
        length = array.chunks[0]
        found: dict[int, int] = {}
        array.id.chunk_iter(lambda chunk: found.update({chunk.chunk_offset[0]: chunk.byte_offset}))
        starts = [found.get(start) for start in range(0, array.size, length)]
    if None in starts:
        return None
    return _core.FileArray(path, array.dtype, length, np.array(starts))


def _read(array: Any, span: slice) -> np.ndarray:
    with limits.decoding(array.file.filename if isinstance(array, h5py.Dataset) else array.store):
        return array[span]


def _dense_blocks(array: Any, limit: int) -> Iterator[np.ndarray]:
    step = max(1, limit // max(array.shape[1], 1))
    if array.chunks and array.chunks[0] <= 4 * step:  # so that no chunk is unpacked twice
        step = max(1, step // array.chunks[0]) * array.chunks[0]
    for start in range(0, array.shape[0], step):
        yield _read(array, slice(start, start + step))


def _lines(group: Any, offsets: np.ndarray, width: int, limit: int) -> Iterator[sp.csr_array]:
    """Blocks of a sparse matrix along its stored axis."""
    cuts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], limit))
    for start, stop in pairwise(np.unique([0, *cuts, len(offsets) - 1])):
        span = slice(int(offsets[start]), int(offsets[stop]))
        own = (offsets[start : stop + 1] - offsets[start]).astype(np.int32)
        values = _read(group["data"], span).astype(np.float32, copy=False)
        indices = _read(group["indices"], span)
        yield sp.csr_array((values, indices, own), shape=(stop - start, width))


def _transposed(
    gene_blocks: Iterable[sp.csr_array], group: Any, limit: int, scratch: Path | None
) -> Iterator[sp.csr_array]:
    """Blocks of cells from blocks of genes, by way of one temporary file for each block."""
    num_cells, num_genes = stores.shape_of(group)
    step = max(1, limit * num_cells // max(group["data"].shape[0], limit))
    with tempfile.TemporaryDirectory(prefix="neurocensus-", dir=scratch) as folder:
        paths = {start: Path(folder, str(start)) for start in range(0, num_cells, step)}
        first_gene = 0
        for block in gene_blocks:
            by_cell = stores.checked(block).T.tocsr()
            for start, path in paths.items():
                part = by_cell[start : start + step].tocoo()
                with path.open("ab") as file:
                    columns = [part.row, part.col + first_gene, part.data]
                    file.write(np.rec.fromarrays(columns, dtype=_ENTRY).data)
            first_gene += block.shape[0]
        for start, path in paths.items():
            entries = np.fromfile(path, _ENTRY)
            path.unlink()
            shape = min(step, num_cells - start), num_genes
            yield sp.csr_array((entries["value"], (entries["cell"], entries["gene"])), shape=shape)


def unpack(
    blocks: Iterable[Any], num_genes: int, memory: float, scratch: Path | None, stack: ExitStack
) -> _core.Source:
    """Gather blocks of cells in memory or, once they prove large, in plain temporary files."""

    def checked() -> Iterator[tuple[np.ndarray, ...]]:
        first = 0
        for block in blocks:
            source = _core.Source.memory(borrow(block), first)
            yield source.fetch(np.arange(source.num_cells), execution(1))
            first += source.num_cells

    parts = checked()
    held: list[tuple[np.ndarray, ...]] = [
        (np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(1, np.int64))
    ]
    for part in parts:
        held.append(part)
        if sum(len(values) for values, _, _ in held) > 2 * block_entries(memory):
            folder = tempfile.TemporaryDirectory(prefix="neurocensus-", dir=scratch)
            return _spool(chain(held, parts), num_genes, Path(stack.enter_context(folder)))
    values, genes, offsets = zip(*held, strict=True)
    joined = _join_offsets(offsets)
    arrays = np.concatenate(values), np.concatenate(genes), joined
    return _core.Source.memory(_core.Counts.sparse(len(joined) - 1, num_genes, True, *arrays))


def _join_offsets(offsets: Iterable[np.ndarray]) -> np.ndarray:
    return np.cumsum(np.concatenate([[0], *map(np.diff, offsets)]), dtype=np.int64)


def _spool(parts: Iterable[tuple[np.ndarray, ...]], num_genes: int, folder: Path) -> _core.Source:
    types = {
        folder / "values": np.dtype(np.float32),
        folder / "genes": np.min_scalar_type(num_genes),
    }
    offsets = []
    for *arrays, own_offsets in parts:
        offsets.append(own_offsets)
        for array, (path, dtype) in zip(arrays, types.items(), strict=True):
            with path.open("ab") as file:
                file.write(array.astype(dtype, copy=False).data)
    joined = _join_offsets(offsets)
    values, genes = (_core.FileArray(p, t, joined[-1], np.zeros(1)) for p, t in types.items())
    return _core.Source.file(num_genes, joined, values, genes)
