"""Counts in a Dask array. The blocks stay on the workers; sums, labels and samples travel."""

import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.cells.storage import disk
from neurocensus.cells.storage.source import Source, borrow
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.io import limits
from neurocensus.io.counts import stores
from neurocensus.io.counts.backed import Origin, Stamp, stamp

try:
    import dask.array
    import distributed
except ImportError as error:
    raise InputError("Dask is not installed. Install neurocensus with its [dask] extra.") from error

BLOCK_CELLS = 10_000
_FAN_IN = 8
POLL_SECONDS = 1.0
GRACE_SECONDS = 60.0
"""How long to wait for a worker to be restarted, once the last one has gone."""

Arrays = dict[str, np.ndarray]
#: Sums as a sparse matrix with a row for each group, and each group's number of sums.
Sums = tuple[sp.csr_array, np.ndarray]


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Make the scheduler at ``address`` the one that Dask arrays are computed on."""
    try:
        client = distributed.Client(address)
    except ValueError as error:
        raise InputError(f"--scheduler takes tcp://HOST:PORT, not {address!r}.") from error
    with client:
        try:
            yield
        except distributed.KilledWorker as error:
            raise OSError("One worker after another died. Give the workers more memory.") from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise OSError(f"Lost the scheduler at {address}. Repeat the command.") from error


def lazy_array(origin: Origin, matrix: Any) -> Any:
    """A stored matrix as a Dask array. Workers must see the same file under the same path."""
    num_cells, num_genes = shape = stores.shape_of(matrix)
    by_gene = not stores.by_cell(matrix)
    if by_gene:
        sizes = -1, max(BLOCK_CELLS * num_genes // max(num_cells, 1), 1)
    else:
        sizes = BLOCK_CELLS // 5 if hasattr(matrix, "shape") else BLOCK_CELLS, -1
    name = f"counts-{uuid.uuid4().hex}"
    return dask.array.map_blocks(
        partial(_read_block, origin.path, origin.stamp, name, origin.element, by_gene),
        chunks=dask.array.core.normalize_chunks(sizes, shape),
        meta=sp.csr_matrix((0, 0), dtype=np.float32),
        name=name,
    )


def open_array(array: Any, memory: float, scratch: Path | None, stack: ExitStack) -> _core.Source:
    """Work on the current client's workers or, without one, unpack the array once, locally."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if len(array.chunks[1]) > 1:
        array = array.rechunk({0: min(max(array.chunks[0]), BLOCK_CELLS), 1: -1})
    blocks = list(array.to_delayed().ravel())
    try:
        client = distributed.default_client()
    except ValueError:
        computed = (block.compute(scheduler="synchronous") for block in blocks)
        return disk.unpack(computed, array.shape[1], memory, scratch, stack)
    # Tables are meant to travel with the tasks, so that a lost worker takes nothing with it.
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}))
    workers = _Workers(client, blocks, array)
    stack.callback(client.cancel, workers.blocks)
    return _core.Source.remote(workers, *array.shape)


class _Workers:
    """The operations of a count source, each a task per block followed by a join or a sum."""

    def __init__(self, client: Any, blocks: list[Any], array: Any) -> None:
        self._client = client
        self._had_workers = bool(client.nthreads())
        self._num_genes = array.shape[1]
        edges = np.cumsum([0, *array.chunks[0]])
        # Small blocks are joined, since every task has a fixed cost.
        firsts = np.unique(edges[:-1] // BLOCK_CELLS, return_index=True)[1]
        self._edges = np.append(edges[firsts], edges[-1])
        groups = pairwise([*firsts, len(blocks)])
        load = dask.delayed(_load, pure=False)
        self.blocks = client.compute([load(int(edges[a]), *blocks[a:b]) for a, b in groups])

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def _gather(self, tasks: list[Any]) -> list[Any]:
        """The tasks' results. Dask itself would wait for ever once its last worker has died."""
        alone_since = None
        while True:
            try:
                distributed.wait(tasks, timeout=POLL_SECONDS)
            except TimeoutError:
                if self._client.nthreads():
                    self._had_workers, alone_since = True, None
                elif alone_since is None:
                    alone_since = time.monotonic()
                    warnings.warn("Dask has no workers. Waiting for one to join.", stacklevel=2)
                elif self._had_workers and time.monotonic() - alone_since > GRACE_SECONDS:
                    raise OSError(
                        "The last Dask worker has died. Start one, and run again."
                    ) from None
            else:
                self._had_workers = True
                return self._client.gather(tasks)

    def _divide(self, cells: np.ndarray) -> Iterator[tuple[Any, int, slice]]:
        """Each block that holds some of the ascending ``cells``, its first cell, and which."""
        spans = pairwise(np.searchsorted(cells, self._edges))
        for block, first, (start, stop) in zip(self.blocks, self._edges, spans, strict=False):
            if stop > start:
                yield block, first, slice(start, stop)

    def fetch(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        wanted, order = np.unique(cells, return_inverse=True)
        tasks = [self._submit(_fetch, b, wanted[s] - first) for b, first, s in self._divide(wanted)]
        values, genes, sizes = map(np.concatenate, zip(*self._gather(tasks), strict=True))
        offsets = np.cumsum(np.append(0, sizes)).astype(np.min_scalar_type(-len(genes) - 1))
        rows = sp.csr_array((values, genes, offsets), shape=(len(wanted), self._num_genes))[order]
        return rows.data, rows.indices, rows.indptr

    def run(
        self, name: str, tables: Arrays, cells: np.ndarray, inputs: Arrays
    ) -> tuple[Arrays, tuple[np.ndarray, ...]]:
        # Dask copies the pass to each worker once; there it keeps what it builds from its tables.
        work = self._submit(_core.Pass, name, tables)
        tasks = []
        for block, first, span in self._divide(cells):
            own = {key: value.reshape(len(cells), -1)[span] for key, value in inputs.items()}
            tasks.append(self._submit(_run, block, work, (cells[span] - first).astype("i4"), own))
        while len(tasks) > 1:
            tasks = [
                self._submit(_join, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        outputs, (sums, widths) = self._gather(tasks)[0]
        return outputs, (sums.data, sums.indices, sums.indptr, widths)


# These run on the workers, one thread each: Dask runs as many at once as a worker has threads.


@lru_cache(maxsize=8)
def _check_same_file(path: Path, expected: Stamp, run: str) -> None:
    """Once for each ``run``, since a Zarr store may have many files."""
    if not path.exists():
        raise InputError(f"A worker cannot see {path}. Put it on a shared file system.")
    if stamp(path) != expected:
        raise InputError(
            f"A worker has another version of {path}: its size or time differs. Put it on a "
            "shared file system, or copy it again with its times kept (cp -p, rsync -a)."
        )


def _read_block(
    path: Path, expected: Stamp, run: str, element: str, by_gene: bool, block_info: Any
) -> sp.csr_matrix:
    _check_same_file(path, expected, run)
    cells, genes = block_info[None]["array-location"]
    with limits.reading(path), stores.open_store(path) as store:
        matrix = store[element]
        if hasattr(matrix, "shape"):
            block = matrix[slice(*cells)].astype(np.float32)
        elif by_gene:
            block = stores.lines(matrix, genes[0], genes[1], cells[1]).T
        else:
            block = stores.lines(matrix, cells[0], cells[1], genes[1])
    return sp.csr_matrix(block, dtype=np.float32)


def _open(block: Any, first: int = 0) -> _core.Source:
    return _core.Source.memory(borrow(block), first)


def _load(first: int, *parts: Any) -> sp.csr_array:
    blocks = []
    for part in parts:
        blocks.append(Source(_open(part, first), 1).rows(np.arange(part.shape[0])))
        first += part.shape[0]
    return sp.vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]


def _fetch(block: sp.csr_array, cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """Values, genes and row sizes, in 16 bits where that loses nothing."""
    values, genes, offsets = _open(block).fetch(cells, execution(1))
    whole = np.minimum(values, 2**16 - 1).astype(np.uint16)
    values = whole if np.array_equal(whole, values) else values
    return values, genes.astype(np.min_scalar_type(block.shape[1])), np.diff(offsets)


def _run(
    block: sp.csr_array, work: _core.Pass, cells: np.ndarray, inputs: Arrays
) -> tuple[Arrays, Sums]:
    outputs, (values, places, offsets, widths) = _open(block).run(work, cells, inputs, execution(1))
    offsets = offsets.astype(np.min_scalar_type(-len(values) - 1))  # or scipy widens the places
    sums = sp.csr_array((values, places, offsets), shape=(len(widths), widths.max(initial=0)))
    return outputs, (sums, widths)


def _join(*parts: tuple[Arrays, Sums]) -> tuple[Arrays, Sums]:
    outputs = {key: np.concatenate([own[key] for own, _ in parts]) for key in parts[0][0]}
    shape = np.max([sums.shape for _, (sums, _) in parts], axis=0)
    total, widest = sp.csr_array(tuple(shape)), np.zeros(shape[0], np.int64)
    for _, (sums, widths) in parts:
        offsets = np.pad(sums.indptr, (0, shape[0] - len(widths)), "edge")
        total += sp.csr_array((sums.data, sums.indices, offsets), shape=total.shape)
        widest[: len(widths)] = np.maximum(widest[: len(widths)], widths)
    return outputs, (total, widest)
