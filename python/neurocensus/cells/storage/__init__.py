"""Counts in memory, on disk or on Dask workers, behind one interface."""

from neurocensus.cells.storage.opening import DEFAULT_MEMORY, open_source
from neurocensus.cells.storage.source import Source

__all__ = ["DEFAULT_MEMORY", "Source", "open_source"]
