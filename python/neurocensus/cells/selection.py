"""The cells and genes that an analysis uses, wherever the counts are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import labels_of, suggest
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback, execution

Restriction = tuple[str, Sequence[str]] | None

_BLOCK_CELLS = 4096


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
        self._masks = gene_mask, cell_mask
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

    def codes(self, groups: pd.Categorical | None) -> np.ndarray:
        """The rows' groups as a code for every cell, as the core takes them; empty for None."""
        if groups is None:
            return np.empty(0, np.int32)
        codes = np.full(self.adata.n_obs, -1, np.int32)
        codes[self.cells] = groups.codes
        return codes

    def design(self, batches: pd.Categorical | None = None) -> _core.Design:
        """These cells and genes, for the core. ``batches`` has a value for every cell."""
        return inputs.design(*self._masks, batches)

    def model(self, groupby: str, batch_key: str | None = None, seed: int = 0) -> _core.Model:
        """The standard preset's model of the groups that have a row."""
        labels, batches = self.codes(self.labels(groupby)), inputs.batches(self.adata, batch_key)
        return _core.fit_model(self.source.core, labels, self.design(batches), seed, self.execution)

    def sample(
        self, count: int | None, seed: int, groups: np.ndarray | None = None, per_group: int = 0
    ) -> np.ndarray:
        """``count`` random rows in order, and more so that each group has ``per_group``, or all."""
        if count is not None and count < 1:
            raise InputError(f"max_cells must be at least 1, not {count}.")
        groups = np.zeros(len(self)) if groups is None else groups
        return _core.draw(groups, min(count or len(self), len(self)), per_group, seed)

    def blocks(
        self,
        rows: np.ndarray | None = None,
        genes: np.ndarray | None = None,
        stage: str = "",
    ) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
        """Yield some of the rows at a time, with their counts of ``genes`` (positions in var)."""
        rows = np.arange(len(self)) if rows is None else rows
        for first in range(0, len(rows), _BLOCK_CELLS):
            if stage and self._progress is not None:
                self._progress(stage, first, len(rows))
            block = rows[first : first + _BLOCK_CELLS]
            yield block, self.read(block, genes)

    def read(self, rows: np.ndarray, genes: np.ndarray | None = None) -> sp.csr_array:
        """The counts of a bounded number of rows, which ascend."""
        return self.source.rows(self.cells[rows], self.genes if genes is None else genes)

    def for_all_cells(self, values: np.ndarray) -> np.ndarray:
        """Values by row as values by cell, with NaN for the cells left out."""
        whole = np.full((self.adata.n_obs, *values.shape[1:]), np.nan, values.dtype)
        whole[self.cells] = values
        return whole
