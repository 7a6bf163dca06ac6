"""Analyses of an AnnData, in the manner of ``scanpy.tl``."""

from neurocensus.cells.annotate import assign, cluster
from neurocensus.cells.separation import separation

__all__ = ["assign", "cluster", "separation"]
