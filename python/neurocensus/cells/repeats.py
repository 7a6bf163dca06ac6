"""Cells that are copies of others, which would pass for a type with no noise."""

import numpy as np
import pandas as pd

from neurocensus.cells.storage import Source

_LEAST_GENES = 10  # cells with fewer can be equal by chance
_BLOCK = 2000
_WHOLE_CELLS = 50_000  # in more, a trial spares reading them all


def originals(source: Source, genes: np.ndarray | None, cells: np.ndarray | None) -> np.ndarray:
    """For each cell, the first with the same counts of ``genes``: itself, unless it is a copy."""
    num_cells, num_genes = source.shape
    weights = np.random.default_rng(0).random((3, num_genes)) * (True if genes is None else genes)
    suspects = np.arange(num_cells) if cells is None else np.flatnonzero(cells)
    if len(suspects) > _WHOLE_CELLS and not _repeats_show(source, suspects, weights[2]):
        return np.arange(num_cells)
    sums = pd.DataFrame(index=suspects)
    for attempt in range(2):  # The sums have 24 bits, so in an atlas many are equal by chance.
        sums[attempt] = source.totals(weights[attempt])[sums.index]
        sums = sums[sums.duplicated(keep=False) & (sums[attempt] > 0)].copy()
        if len(sums) <= max(_BLOCK, num_cells // 20):
            break
    suspects, first = sums.index.to_numpy(), np.arange(num_cells)
    exact = np.zeros(len(suspects))
    for start in range(0, len(suspects), _BLOCK):
        rows = source.rows(suspects[start : start + _BLOCK])
        detailed = (rows > 0) @ (weights[2] > 0).astype(int) >= _LEAST_GENES
        exact[start : start + _BLOCK] = (rows @ weights[2]) * detailed
    suspects, exact = suspects[exact > 0], exact[exact > 0]
    _, places, groups = np.unique(exact, return_index=True, return_inverse=True)
    first[suspects] = suspects[places[groups]]
    return first


def _repeats_show(source: Source, cells: np.ndarray, weights: np.ndarray) -> bool:
    """Whether a random sample holds two equal cells. It is large enough for that to be likely if
    a twentieth of the cells have a copy, or one cell has thousands."""
    size = int(12 * np.sqrt(len(cells)))
    sample = np.sort(np.random.default_rng(0).choice(cells, size, replace=False))
    sums = [
        (rows @ weights)[np.diff(rows.indptr) >= _LEAST_GENES]
        for rows in map(source.rows, np.array_split(sample, size // _BLOCK + 1))
    ]
    return bool(pd.Series(np.concatenate(sums)).duplicated().any())
