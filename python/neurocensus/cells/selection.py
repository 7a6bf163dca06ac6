"""The cells and genes that an analysis uses, read in blocks from wherever the counts are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.annotations import labels_of, suggest
from neurocensus.cells.borrow import borrow
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback, execution

Restriction = tuple[str, Sequence[str]] | None

_BLOCK_CELLS = 4096
_SAMPLED_COUNTS = 30_000_000


@contextmanager
def select(
    adata: AnnData,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
    *,
    labelled: str | None = None,
    among: np.ndarray | None = None,
) -> Iterator["Selection"]:
    """Open the counts. ``labelled`` also leaves out the cells with no label in that column, and
    ``among`` those for which it is false."""
    genes, cells = inputs.gene_mask(adata, mask_var), inputs.cell_mask(adata, restrict_to)
    if labelled is not None:
        cells = cells & (labels_of(adata, labelled).codes >= 0)
    if among is not None:
        cells = cells & among
    with inputs.open_counts(adata, layer, assume_counts=assume_counts, n_jobs=n_jobs) as source:
        yield Selection(adata, source, genes, cells, n_jobs, progress)


class Selection:
    """The chosen genes, and the chosen cells that have counts of them.

    ``cells`` and ``genes`` are positions in ``obs`` and ``var``. A *row* is a position in
    ``cells``.
    """

    def __init__(
        self,
        adata: AnnData,
        source: Source,
        gene_mask: np.ndarray,
        cell_mask: np.ndarray,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.adata, self.source, self._progress = adata, source, progress
        self.execution = execution(n_jobs, progress)
        totals = source.totals(gene_mask).astype(float)
        self.genes = np.flatnonzero(gene_mask)
        self.cells = np.flatnonzero(cell_mask & (totals > 0))
        if not len(self.cells):
            raise InputError("None of the chosen cells has a count of any of the chosen genes.")
        self.totals = totals[self.cells]
        #: Each cell's total over the mean total.
        self.depths = self.totals / self.totals.mean()

    def __len__(self) -> int:
        return len(self.cells)

    def labels(self, key: str) -> pd.Categorical:
        """Each row's label, among only the groups that have a row."""
        return labels_of(self.adata, key)[self.cells].remove_unused_categories()

    def find_genes(self, names: Sequence[str]) -> np.ndarray:
        """The positions in ``var`` of the named genes, in the order given, without repeats."""
        known = self.adata.var_names
        names = [names] if isinstance(names, str) else names
        places = known.get_indexer_for(list(dict.fromkeys(names)))
        if not len(places):
            raise InputError("The list of genes is empty.")
        if (places < 0).any():
            name = next(name for name in names if name not in known)
            raise InputError(f"There is no gene {name!r}. {suggest(name, known)}")
        return places

    def affordable(self, count: int, genes: np.ndarray | None = None) -> int:
        """``count``, or fewer if so many cells have too many counts of ``genes`` to hold."""
        some = self.read(self.sample(100, 0), genes)
        return min(count, _SAMPLED_COUNTS * some.shape[0] // (some.nnz + 1))

    def sample(
        self, count: int | None, seed: int, groups: np.ndarray | None = None, per_group: int = 0
    ) -> np.ndarray:
        """``count`` random rows in order, and more so that each group has ``per_group``, or all."""
        if count is not None and count < 1:
            raise InputError(f"max_cells must be at least 1, not {count}.")
        if count is None or count >= len(self):
            return np.arange(len(self))
        shuffled = np.random.default_rng(seed).permutation(len(self))
        taken = np.arange(len(self)) < count
        if groups is not None:
            order = np.argsort(groups[shuffled], kind="stable")
            labels = groups[shuffled[order]]
            taken[order] |= np.arange(len(self)) - np.searchsorted(labels, labels) < per_group
        return np.sort(shuffled[taken])

    def blocks(
        self,
        rows: np.ndarray | None = None,
        genes: np.ndarray | None = None,
        stage: str = "",
    ) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
        """Yield some of the rows at a time, with their counts of ``genes`` (positions in var)."""
        rows = np.arange(len(self)) if rows is None else rows
        genes = self.genes if genes is None else genes
        whole = np.array_equal(genes, np.arange(self.adata.n_vars))
        for first in range(0, len(rows), _BLOCK_CELLS):
            if stage and self._progress is not None:
                self._progress(stage, first, len(rows))
            block = rows[first : first + _BLOCK_CELLS]
            counts = self.source.rows(self.cells[block])
            yield block, counts if whole else counts[:, genes]

    def read(self, rows: np.ndarray, genes: np.ndarray | None = None) -> sp.csr_array:
        """The counts of a bounded number of rows."""
        return sp.vstack([counts for _, counts in self.blocks(rows, genes)], "csr")

    def lend(
        self, rows: np.ndarray, counts: sp.csr_array, groups: np.ndarray | None = None
    ) -> _core.CellBlock:
        """These rows' counts, for the core. ``groups`` has a code for every row."""
        codes = np.empty(0) if groups is None else groups[rows]
        return _core.CellBlock(borrow(counts), self.depths[rows], codes)

    def for_all_cells(self, values: np.ndarray) -> np.ndarray:
        """Values by row as values by cell, with NaN for the cells left out."""
        whole = np.full((self.adata.n_obs, *values.shape[1:]), np.nan, values.dtype)
        whole[self.cells] = values
        return whole
