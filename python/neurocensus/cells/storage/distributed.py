"""Counts in a Dask array. The blocks stay on the workers; sums, labels and samples travel."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.cells.borrow import borrow
from neurocensus.cells.storage import disk
from neurocensus.cells.storage.source import Source
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.io import stores

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError("Dask is not installed. Install neurocensus with its [dask] extra.") from error

_BLOCK_CELLS = 10_000
_FAN_IN = 8


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Make the scheduler at ``address`` the one that Dask arrays are computed on."""
    with distributed.Client(address):
        yield


def lazy_array(matrix: Any) -> Any:
    """A stored matrix as a Dask array. Workers must see the file under the same path."""
    from anndata.experimental import read_elem_lazy

    num_cells, num_genes = stores.shape_of(matrix)
    if matrix.attrs.get("encoding-type") == "csc_matrix":
        share = _BLOCK_CELLS * num_genes // num_cells
        return read_elem_lazy(matrix, chunks=(-1, min(max(share, 1), num_genes)))
    rows = _BLOCK_CELLS // 5 if hasattr(matrix, "shape") else _BLOCK_CELLS
    return read_elem_lazy(matrix, chunks=(min(rows, num_cells), -1))


def open_array(array: Any, memory: float, scratch: Path | None, stack: ExitStack) -> _core.Source:
    """Work on the current client's workers or, without one, unpack the array once, locally."""
    if len(array.chunks[1]) > 1:
        array = array.rechunk({0: min(max(array.chunks[0]), _BLOCK_CELLS), 1: -1})
    blocks = list(array.to_delayed().ravel())
    try:
        client = distributed.default_client()
    except ValueError:
        computed = (block.compute(scheduler="synchronous") for block in blocks)
        return disk.unpack(computed, array.shape[1], memory, scratch, stack)
    # Models are meant to travel with the tasks, so that a lost worker takes nothing with it.
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}))
    workers = _Workers(client, blocks, array.chunks[0])
    stack.callback(client.cancel, workers.blocks)
    return _core.Source.remote(workers, *array.shape)


class _Workers:
    """The operations of a count source, each a task per block followed by a join or a sum."""

    def __init__(self, client: Any, blocks: list[Any], sizes: tuple[int, ...]) -> None:
        self._client = client
        edges = np.cumsum([0, *sizes])
        # Small blocks are joined, since every task builds the model's tables anew.
        firsts = np.unique(edges[:-1] // _BLOCK_CELLS, return_index=True)[1]
        self._edges = np.append(edges[firsts], edges[-1])
        groups = pairwise([*firsts, len(blocks)])
        load = dask.delayed(_load, pure=False)
        self.blocks = client.compute([load(int(edges[a]), *blocks[a:b]) for a, b in groups])

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def _divide(self, cells: np.ndarray) -> Iterator[tuple[Any, int, slice]]:
        """Each block that holds some of the ascending ``cells``, its first cell, and which."""
        spans = pairwise(np.searchsorted(cells, self._edges))
        for block, first, (start, stop) in zip(self.blocks, self._edges, spans, strict=False):
            if stop > start:
                yield block, first, slice(start, stop)

    def depths(self, weights: np.ndarray) -> np.ndarray:
        tasks = [self._submit(_depths, block, weights) for block in self.blocks]
        return np.concatenate(self._client.gather(tasks))

    def fetch(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        wanted, order = np.unique(cells, return_inverse=True)
        tasks = [self._submit(_fetch, b, wanted[s] - first) for b, first, s in self._divide(wanted)]
        rows = sp.vstack(self._client.gather(tasks), format="csr")[order]
        return rows.data, rows.indices, rows.indptr

    def tally(self, moves: np.ndarray, num_groups: int) -> np.ndarray:
        tasks = [
            self._submit(_tally, block, moves[span], first, num_groups)
            for block, first, span in self._divide(moves["cell"])
        ]
        while len(tasks) > 1:
            tasks = [
                self._submit(_add, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        return tasks[0].result().toarray()

    def assign(
        self, model: _core.Model, depths: np.ndarray, batches: np.ndarray, with_misfits: bool
    ) -> dict[str, np.ndarray]:
        shared = self._submit(_core.Model, model.fields())
        tasks = [
            self._submit(_assign, block, shared, depths[a:b], batches[a:b], with_misfits)
            for block, (a, b) in zip(self.blocks, pairwise(self._edges), strict=True)
        ]
        parts = self._client.gather(tasks)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


# These run on the workers, one thread each: Dask runs as many at once as a worker has threads.


def _open(block: Any, first: int = 0) -> _core.Source:
    return _core.Source.memory(borrow(block), first)


def _load(first: int, *parts: Any) -> sp.csr_array:
    blocks = []
    for part in parts:
        blocks.append(_fetch(part, np.arange(part.shape[0]), first))
        first += part.shape[0]
    return sp.vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]


def _depths(block: sp.csr_array, weights: np.ndarray) -> np.ndarray:
    return _open(block).depths(weights, execution(1))


def _fetch(block: Any, cells: np.ndarray, first: int = 0) -> sp.csr_array:
    return Source(_open(block, first), 1).rows(cells)


def _tally(block: sp.csr_array, moves: np.ndarray, first: int, num_groups: int) -> sp.csr_array:
    moves = moves.copy()
    moves["cell"] -= first
    return sp.csr_array(_open(block).tally(moves, num_groups, execution(1)))


def _add(*sums: sp.csr_array) -> sp.csr_array:
    return sum(sums[1:], sums[0])


def _assign(
    block: sp.csr_array,
    model: _core.Model,
    depths: np.ndarray,
    batches: np.ndarray,
    with_misfits: bool,
) -> dict[str, np.ndarray]:
    return _open(block).assign(model, depths, batches, with_misfits, execution(1))
