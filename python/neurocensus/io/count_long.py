"""Counts as a line for each gene and cell, as UMI-tools writes them."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import limits, numbers
from neurocensus.io.assemble import annotations, assemble
from neurocensus.io.count_rows import TOTAL, Layout, Line
from neurocensus.io.orientation import CELL_HEADER, GENE_HEADER
from neurocensus.io.sheets import clean, squashed

_ROLES = CELL_HEADER, GENE_HEADER, re.compile(r"(umi|read)?counts?|umis?|value|n")
_BLOCK_LINES = 200_000


def long_columns(header: list[str]) -> list[int]:
    """Where the cell, the gene and the count are; nothing if this is no long table's header."""
    titles = list(map(squashed, header)) if len(header) < 12 else []
    found = [[i for i, title in enumerate(titles) if role.fullmatch(title)] for role in _ROLES]
    return [places[0] for places in found] if all(found) else []


def read_long(lines: Iterator[Line], layout: Layout, where: str, decimal: str | None) -> AnnData:
    """Cells and genes come in the order of their first lines."""
    (cell, cells), (gene, genes), (count, counts) = _coded_columns(lines, layout, where)
    decimal = decimal or numbers.decimal_mark([counts], layout.separator, where)
    values = np.array([numbers.to_float(value, decimal) for value in counts])[count]
    used = _is_name(cells)[cell] & _is_name(genes)[gene]
    for row in np.flatnonzero(np.isnan(values) & used)[:1]:
        found = counts[count[row]]
        cause = f"{found!r}, which is not a count." if found else "no count. Is the file cut short?"
        raise InputError(
            f"{where}: gene {genes[gene[row]]!r} in cell {cells[cell[row]]!r} has {cause}"
        )
    matrix = sp.csr_matrix((values[used], (cell[used], gene[used])), (len(cells), len(genes)))
    obs, var = annotations(cells), annotations(genes)
    if matrix.nnz < used.sum():
        message = "some genes are listed twice for one cell, and their counts are added"
        warnings.warn(f"{where}: {message}.", stacklevel=2)
    if not used.all():
        message = f"{(~used).sum():,} row(s) of totals, or with no gene or cell, are left out"
        warnings.warn(f"{where}: {message}.", stacklevel=2)
        rows, columns = np.unique(cell[used]), np.unique(gene[used])
        matrix, obs, var = matrix[rows][:, columns], obs.iloc[rows], var.iloc[columns]
    return assemble(matrix, obs, var, where)


def _is_name(labels: list[str]) -> np.ndarray:
    return np.array([bool(label) and not TOTAL.fullmatch(squashed(label)) for label in labels])


def _coded_columns(
    lines: Iterator[Line], layout: Layout, where: str
) -> list[tuple[np.ndarray, list[str]]]:
    """The cells, genes and counts, each as codes into a list of its distinct values."""
    width = len(layout.header)
    known: list[dict[str, int]] = [{}, {}, {}]
    codes: list[list[np.ndarray]] = [[], [], []]
    while block := "".join([line for _, line in islice(lines, _BLOCK_LINES)]):
        table = pd.read_csv(
            io.StringIO(block),
            sep=layout.separator,
            names=range(width + 1),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
        )
        if table[width].to_numpy().any() or not isinstance(table.index, pd.RangeIndex):
            raise InputError(f"{where} is ragged: a row has more fields than the header.")
        for column, seen, found in zip(layout.labels + layout.counts, known, codes, strict=True):
            local, spellings = pd.factorize(table[column].to_numpy())
            own = [seen.setdefault(numbers.as_label(clean(s)), len(seen)) for s in spellings]
            found.append(np.array(own, dtype=np.int32)[local])
        limits.check_matrix(len(known[0]), len(known[1]), _BLOCK_LINES * len(codes[0]), where)
    if not codes[0]:
        raise InputError(f"{where} has a header, but no counts.")
    return [(np.concatenate(found), list(seen)) for found, seen in zip(codes, known, strict=True)]
