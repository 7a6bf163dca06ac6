"""Divide a run's memory between Python, the threads and the core's tables."""

import math

from neurocensus.cells.storage import Source
from neurocensus.errors import InputError
from neurocensus.execution import execution

_FIXED_BYTES = 250e6  # Python, its libraries and a block of counts
_BYTES_PER_CELL = 400  # names, labels and the table written
_SAMPLE_CELLS = 2000  # that each thread holds while it seeks a split
_BYTES_PER_SAMPLED_COUNT = 16
_FETCHED_CELLS = 32_000  # that come from Dask workers at once
_BYTES_PER_FETCHED_COUNT = 24


def share_memory(source: Source, gigabytes: float, n_jobs: int | None) -> tuple[int, int]:
    """The bytes left for the core's tables, and the threads whose samples fit."""
    some = source.spread(100)
    num_cells, counts_per_cell = source.shape[0], some.nnz / some.shape[0]
    per_thread = 1e6 + _BYTES_PER_SAMPLED_COUNT * counts_per_cell * min(num_cells, _SAMPLE_CELLS)
    needed = _FIXED_BYTES + _BYTES_PER_CELL * num_cells + per_thread
    if source.core.is_remote:
        needed += _BYTES_PER_FETCHED_COUNT * counts_per_cell * min(num_cells, _FETCHED_CELLS)
    spare = min(gigabytes, 1e6) * 1e9 - needed
    if not spare >= 1:
        raise InputError(
            f"{num_cells:,} cells need more than the {gigabytes:g} GB of memory allowed. "
            f"Raise --memory (memory= in Python) above {math.ceil(needed / 1e8) / 10:g}."
        )
    threads = min(execution(n_jobs).num_threads, 1 + int(spare / 2 / per_thread))
    return int(spare - (threads - 1) * per_thread), threads
