"""Counts as a line for each gene and cell, as UMI-tools writes them."""

import heapq
import re
import warnings
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.counts.rows import CELL_HEADER, GENE_HEADER, TOTAL, Layout
from neurocensus.io.counts.stores import annotations, assemble
from neurocensus.io.tables import clean, numbers, squashed, text

_ROLES = CELL_HEADER, GENE_HEADER, re.compile(r"(umi|read)?counts?|umis?|value|n")


def long_columns(header: list[str]) -> list[int]:
    """Where the cell, the gene and the count are; nothing if this is no long table's header."""
    titles = list(map(squashed, header)) if len(header) < 12 else []
    found = [[i for i, title in enumerate(titles) if role.fullmatch(title)] for role in _ROLES]
    found[0].sort(key=lambda place: titles[place].startswith("sample"))
    return [places[0] for places in found] if all(found) else []


def read_long(blocks: Iterator[str], layout: Layout, where: str, decimal: str | None) -> AnnData:
    """Cells and genes come in the order of the matrix that the lines were written from."""
    (cell, cells), (gene, genes), (count, counts) = _coded_columns(blocks, layout, where)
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
        twice = pd.DataFrame({"cell": cell, "gene": gene})[used].duplicated().idxmax()
        raise InputError(
            f"{where} lists gene {genes[gene[twice]]!r} twice for cell {cells[cell[twice]]!r}. If "
            "it holds several samples, give each a file, or its cells names of their own."
        )
    if lost := np.count_nonzero(~used & ~np.isnan(values)):
        message = f"{lost:,} row(s) of totals, or with no gene or cell, are left out"
        warnings.warn(f"{where}: {message}.", stacklevel=2)
    rows, columns = _order(cell[used], gene[used]), _order(gene[used], cell[used])
    adata = assemble(matrix[rows][:, columns], obs.iloc[rows], var.iloc[columns], where)
    adata.uns["unlisted_genes_are_zero"] = True
    return adata


def _order(codes: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The codes in use, in an order that agrees with every run of lines for one gene (or cell).

    The first gene lists only the cells that have it, so first appearance would shuffle them.
    """
    present = np.flatnonzero(np.bincount(codes))
    size = int(codes.max(initial=-1)) + 1
    follows = (other[1:] == other[:-1]) & (codes[1:] != codes[:-1])
    pairs = codes[:-1][follows], codes[1:][follows]
    after = sp.csr_matrix((np.ones(len(pairs[0]), dtype=bool), pairs), (size, size))
    waiting = np.bincount(after.indices, minlength=size)
    ready, order = present[waiting[present] == 0].tolist(), []
    while ready:
        order.append(code := heapq.heappop(ready))
        later = after.indices[after.indptr[code] : after.indptr[code + 1]]
        waiting[later] -= 1
        for freed in later[waiting[later] == 0].tolist():
            heapq.heappush(ready, freed)
    return np.array(order, dtype=int) if len(order) == len(present) else present


def _is_name(labels: list[str]) -> np.ndarray:
    return np.array([bool(label) and not TOTAL.fullmatch(squashed(label)) for label in labels])


def _coded_columns(
    blocks: Iterator[str], layout: Layout, where: str
) -> list[tuple[np.ndarray, list[str]]]:
    """The cells, genes and counts, each as codes into a list of its distinct values."""
    width = len(layout.header)

    def fitted(row: list[str]) -> list[str]:
        if any(row[width:]):
            raise InputError(f"{where} is ragged: a row has more fields than the header.")
        return (row + [""] * width)[:width]

    known: list[dict[str, int]] = [{}, {}, {}]
    codes: list[list[np.ndarray]] = [[], [], []]
    num_lines = 0
    for block in filter(str.strip, blocks):
        last = block.rpartition("\n")[2]
        if last.strip() and last.count(layout.separator) < width - 1:
            raise InputError(f"{where} is cut short: it ends in the middle of a row.")
        rows = filter(None, text.split(block.splitlines(keepends=True), layout.separator))
        fields = chain.from_iterable(row if len(row) == width else fitted(row) for row in rows)
        table = np.fromiter(fields, object).reshape(-1, width)
        for column, seen, found in zip(layout.labels + layout.counts, known, codes, strict=True):
            local, spellings = pd.factorize(table[:, column])
            own = [seen.setdefault(numbers.as_label(clean(s)), len(seen)) for s in spellings]
            found.append(np.array(own, dtype=np.int32)[local])
        num_lines += len(table)
        limits.check_matrix(len(known[0]), len(known[1]), num_lines, where)
    if not codes[0]:
        raise InputError(f"{where} has a header, but no counts.")
    return [(np.concatenate(found), list(seen)) for found, seen in zip(codes, known, strict=True)]
