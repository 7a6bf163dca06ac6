"""What Python asks of the counts."""

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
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
