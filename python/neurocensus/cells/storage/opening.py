"""Open a matrix, wherever it is kept, for the compiled core."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from neurocensus import _core, defaults
from neurocensus.cells.storage import disk
from neurocensus.cells.storage.source import Source, borrow
from neurocensus.errors import InputError


@contextmanager
def open_source(
    matrix: Any,
    *,
    n_jobs: int | None = None,
    memory: float = defaults.MEMORY,
    scratch: Path | None = None,
) -> Iterator[Source]:
    """Open a dense or sparse matrix, a Dask array, or a matrix in an HDF5 file or a Zarr store.

    Stored counts that cannot be read a cell at a time are unpacked once, into memory if they are
    small and otherwise into a temporary folder within ``scratch``.
    """
    with ExitStack() as stack:
        matrix = getattr(matrix, "group", matrix)  # a backed AnnData's sparse X
        if hasattr(matrix, "dask"):
            from neurocensus.cells.storage import distributed

            core = distributed.open_array(matrix, memory, scratch, stack)
        elif hasattr(matrix, "attrs") and not hasattr(matrix, "iloc"):
            core = disk.open_stored(matrix, memory, scratch, stack)
        else:
            core = _core.Source.memory(borrow(matrix))
        if core.num_cells == 0 or core.num_genes == 0:
            raise InputError(f"The counts have no {'genes' if core.num_cells else 'cells'}.")
        yield Source(core, n_jobs)
