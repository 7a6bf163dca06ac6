"""Divide a run's memory between Python, the threads and the core's tables."""

import math

from neurocensus import _core
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError
from neurocensus.execution import execution

_FIXED_BYTES = 250e6  # Python, its libraries and a block of counts
_BYTES_PER_CELL = 400  # names, labels and the table written


def share_memory(source: Source, gigabytes: float, n_jobs: int | None) -> tuple[int, int]:
    """The bytes left for the core's tables, and the threads whose samples fit."""
    num_cells = source.shape[0]
    allowed = min(gigabytes, 1e6) * 1e9 if gigabytes > 0 else 0
    left = int(allowed - _FIXED_BYTES - _BYTES_PER_CELL * num_cells)
    spare, threads = _core.plan_memory(source.core, left, execution(n_jobs))
    if spare < 1:
        raise InputError(
            f"{num_cells:,} cells need more than the {gigabytes:g} GB of memory allowed. "
            f"Raise --memory (memory= in Python) above {math.ceil((allowed - spare) / 1e8) / 10:g}."
        )
    return spare, threads
