"""Counts in memory, on disk or on Dask workers, behind one interface."""

from neurocensus.cells.storage.opening import open_source
from neurocensus.cells.storage.source import Source

__all__ = ["Source", "open_source"]
