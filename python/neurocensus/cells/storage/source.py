"""What Python asks of the counts, and how it lends those in memory to the core."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.errors import InputError
from neurocensus.execution import execution


class Source:
    """Cells x genes counts, checked as they are read."""

    def __init__(self, core: _core.Source, n_jobs: int | None = None) -> None:
        self.core = core
        self.shape: tuple[int, int] = core.num_cells, core.num_genes
        self._n_jobs = n_jobs

    def rows(self, cells: np.ndarray, genes: np.ndarray | None = None) -> sp.csr_array:
        """The counts of these cells, in this order. To choose ``genes``, the cells must ascend."""
        run = execution(self._n_jobs)
        found = (
            self.core.fetch(cells, run)
            if genes is None
            else self.core.fetch_genes(cells, genes, run)
        )
        values, columns, offsets = found
        width = self.shape[1] if genes is None else len(genes)
        if offsets[-1] < 2**31:
            offsets = offsets.astype(np.int32)  # or scipy would widen the indices to match
        return sp.csr_array((values, columns, offsets), shape=(len(cells), width))

    def spread(self, count: int) -> sp.csr_array:
        """At most ``count`` cells, evenly spaced."""
        return self.rows(np.unique(np.linspace(0, self.shape[0] - 1, count).astype(np.int64)))

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each cell's total count, with genes weighted or masked by ``weights``."""
        weights = np.ones(self.shape[1]) if weights is None else weights
        return self.core.depths(weights, execution(self._n_jobs))


def borrow(matrix: Any) -> _core.Counts:
    """View cells x genes counts. Contiguous dense, CSR and CSC matrices are not copied."""
    if not sp.issparse(matrix):
        values = _native(np.asarray(matrix))
        if values.ndim != 2:
            raise InputError(f"Counts must be a cells x genes matrix, not of shape {values.shape}.")
        return _core.Counts.dense(values)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    indices, offsets = (
        _native(a if a.dtype in (np.int32, np.int64) else a.astype(np.int64))
        for a in (matrix.indices, matrix.indptr)
    )
    num_cells, num_genes = matrix.shape
    by_cell = matrix.format == "csr"
    return _core.Counts.sparse(
        num_cells, num_genes, by_cell, _native(matrix.data), indices, offsets
    )


def _native(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"Counts must be numbers, not {array.dtype}.")
    if array.dtype in (bool, np.float16, np.longdouble) or not array.dtype.isnative:
        return array.astype(np.float32)
    return array if array.flags.forc and array.flags.aligned else array.copy()
