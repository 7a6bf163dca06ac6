"""What Python asks of the counts."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.execution import execution

_BLOCK_CELLS = 4096


class Source:
    """Cells x genes counts, checked as they are read."""

    def __init__(self, core: _core.Source, n_jobs: int | None = None) -> None:
        self.core = core
        self.shape: tuple[int, int] = core.num_cells, core.num_genes
        self._n_jobs = n_jobs

    def rows(self, cells: np.ndarray) -> sp.csr_array:
        """The counts of these cells, in this order."""
        values, genes, offsets = self.core.fetch(cells, execution(self._n_jobs))
        if offsets[-1] < 2**31:
            offsets = offsets.astype(np.int32)  # or scipy would widen the indices to match
        return sp.csr_array((values, genes, offsets), shape=(len(cells), self.shape[1]))

    def spread(self, count: int) -> sp.csr_array:
        """At most ``count`` cells, evenly spaced."""
        return self.rows(np.unique(np.linspace(0, self.shape[0] - 1, count).astype(np.int64)))

    def blocks(self, cells: np.ndarray | None = None) -> Iterator[sp.csr_array]:
        """These cells, or all, a few thousand at a time."""
        cells = np.arange(self.shape[0]) if cells is None else cells
        for start in range(0, len(cells), _BLOCK_CELLS):
            yield self.rows(cells[start : start + _BLOCK_CELLS])

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each cell's total count, with genes weighted or masked by ``weights``."""
        weights = np.ones(self.shape[1]) if weights is None else weights
        return self.core.depths(weights, execution(self._n_jobs))

    def group_sums(self, codes: np.ndarray, num_groups: int) -> np.ndarray:
        """Groups x genes sums of counts. Cells with a negative code are left out."""
        cells = np.flatnonzero(codes >= 0)
        moves = np.ones(len(cells), _core.move_dtype())
        moves["cell"], moves["from"], moves["to"] = cells, -1, codes[cells]
        return self.core.tally(moves, num_groups, execution(self._n_jobs))[:, ::2]
