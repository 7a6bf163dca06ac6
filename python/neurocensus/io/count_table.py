"""Counts as text or in a workbook: a matrix either way round, or UMI-tools' long table."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import count_lines, limits, numbers, text
from neurocensus.io.assemble import annotations, assemble
from neurocensus.io.count_rows import CountRows, Layout, Line
from neurocensus.io.genes import STABLE_ID, SYMBOL_HEADER
from neurocensus.io.orientation import CELL_HEADER, GENE_HEADER, genes_are_in_rows
from neurocensus.io.sheets import clean, listing, squashed

_ROW_NAMES = re.compile(r"|unnamed0|index|id|names?|rownames|x")
_DESCRIBES = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene|effective)?length|clusters?(id)?|batch|label|celltype"
    r"|n(count|feature)rna|numi|ngenes?|ncounts"
)
_TOTAL = re.compile(r"(grand)?totals?(counts?|umis?|reads)?|(col|row)sums?|sum|mean|average")
_COUNT = re.compile(r"(umi|read)?counts?|umis?|value|n")
_HEAD_LINES = 40


def read_count_table(
    path: Path,
    *,
    genes_in: str | None,
    sheet: str | int | None,
    blank_as_zero: bool,
    decimal: str | None,
    encoding: str | None,
) -> AnnData:
    """Read a table of any size, holding only its non-zero counts."""
    where = str(path)
    with closing(count_lines.lines_of(path, sheet, encoding)) as lines:
        head = list(islice(lines, _HEAD_LINES))
        layout, start = _find_layout(head, where)
        body = chain(head[start:], lines)
        if _is_long(layout):
            return _long(body, layout, where, decimal)
        rows = CountRows(layout, where, decimal, blank_as_zero)
        matrix = rows.read(body)
    if rows.without_counts:
        _note(where, f"lines without counts are left out ({listing(rows.without_counts)}).")
    return _wide(matrix, rows.labels, layout, genes_in, where)


def _find_layout(head: list[Line], where: str) -> tuple[Layout, int]:
    """The layout, and how many of these lines come before the counts."""
    separator = text.separator_of([line for _, line in head])
    rows = [next(text.split([line.rstrip("\n")], separator)) for _, line in head]
    sizes = [sum(map(bool, row)) for row in rows]
    full = [
        i
        for i, size in enumerate(sizes)
        if size >= max(1, np.median(sizes[len(rows) // 2 :]) - 1) * 0.6 and len(rows[i]) > 1
    ]
    first = next((i for i in full if _is_counts(rows[i])), None)
    if first is None:
        raise InputError(f"{where} holds no table of counts: no row of numbers is near its top.")
    above = [i for i in full if i < first]
    if _is_numbered_header(rows[first]) and not (above and sizes[above[-1]] >= sizes[first] - 1):
        header, start = rows[first], first + 1
    elif above:
        header, start = rows[above[-1]], above[-1] + 1
        if len(above) > 1 and sizes[above[-2]] >= max(sizes[above[-1]] - 1, 4):
            raise InputError(
                f"{where} has several rows of text above its counts (rows {head[above[-2]][0]} and "
                f"{head[above[-1]][0]}). Keep only the one that names the cells or genes."
            )
    else:
        _note(where, "there is no header, so the columns are numbered.")
        header, start = ["", *map(str, range(1, len(rows[first])))], first
        if numbers.is_number(rows[first][0].strip()):
            header = list(map(str, range(1, len(header) + 1)))
    body = [rows[i] for i in full if i >= start] or [header]
    if all(_length(row) == _length(header) + 1 for row in body) and header[0]:
        header = ["", *header]  # R leaves out the header of its row names
    labels, counts = _split_columns(header, body)
    if not counts:
        raise InputError(f"{where} holds no table of counts: no column has numbers.")
    return Layout(separator, header, labels, counts), start


def _length(row: list[str]) -> int:
    return next((len(row) - back for back, field in enumerate(reversed(row)) if field.strip()), 0)


def _is_counts(row: list[str]) -> bool:
    fields = [field.strip() for field in row[-200:] if field.strip()]
    found = sum(map(numbers.is_number, fields))
    return found > 0 and found >= min(len(fields) / 3, 20)


def _is_numbered_header(row: list[str]) -> bool:
    """Whether a row of numbers names the columns, as a data frame's 0, 1, 2 do."""
    names = [field for field in row[1:] if field]
    return _names_rows(row[0]) and len(set(names)) == len(names)


def _names_rows(header: str) -> bool:
    return any(p.fullmatch(squashed(header)) for p in (_ROW_NAMES, GENE_HEADER, CELL_HEADER))


def _split_columns(header: list[str], body: list[list[str]]) -> tuple[list[int], list[int]]:
    labels: list[int] = []
    counts: list[int] = []
    for column, name in enumerate(header):
        near_edge = column < 30 or column >= len(header) - 30
        if (
            name
            and not near_edge
            and numbers.is_number(body[0][column : column + 1][0] if column < len(body[0]) else "0")
        ):
            counts.append(column)
            continue
        values = [clean(row[column]) for row in body if column < len(row)]
        if not name.strip() and not any(values):
            continue
        is_text = 2 * sum(map(numbers.is_text, values)) > sum(map(bool, values))
        names_rows = not counts and (not labels or name) and _names_rows(name)
        if is_text or names_rows or _DESCRIBES.fullmatch(squashed(name)):
            labels.append(column)
        else:
            counts.append(column)
    return labels, counts


def _wide(
    matrix: sp.csr_matrix, labels: list[list[str]], layout: Layout, genes_in: str | None, where: str
) -> AnnData:
    header = [numbers.as_label(clean(name)) for name in layout.header]
    titles = [header[column] or f"column_{column + 1}" for column in layout.labels]
    described = pd.DataFrame(labels, columns=titles, dtype=object)
    naming = _naming_column(described)
    rows = list(
        map(str, range(1, len(labels) + 1)) if naming is None else described.iloc[:, naming]
    )
    columns = [header[column] for column in layout.counts]
    keep_rows = _not_totals(matrix, rows, where)
    keep_columns = _not_totals(matrix.T, columns, where)
    if not (keep_rows.all() and keep_columns.all()):
        matrix = matrix[keep_rows][:, keep_columns]
    corner = "" if naming is None else titles[naming]
    in_rows = genes_are_in_rows(rows, columns, corner, genes_in, where)
    extras = {t: described.iloc[:, i].to_numpy() for i, t in enumerate(titles) if i != naming}
    down = annotations(rows, extras)[keep_rows]
    across = annotations(columns)[keep_columns]
    if in_rows:
        return assemble(matrix.T, across, _with_symbols(down), where)
    return assemble(matrix, down, across, where)


def _naming_column(described: pd.DataFrame) -> int | None:
    """The first column of names, passing over row numbers if there is anything better."""
    usable = [i for i, title in enumerate(described) if not _DESCRIBES.fullmatch(squashed(title))]
    textual = [i for i in usable if not all(map(str.isdigit, described.iloc[:200, i]))]
    named = [i for i in textual if _names_rows(described.columns[i]) or i == usable[0]]
    return next(iter(named or usable), None)


def _with_symbols(var: pd.DataFrame) -> pd.DataFrame:
    """Mark a column of ids as such. Symbols in a later column are promoted by `tidy_genes`."""
    for title in var:
        if STABLE_ID.fullmatch(var[title].iloc[0]):
            return var.rename(columns={title: "gene_ids"})
        if GENE_HEADER.fullmatch(squashed(title)) and not SYMBOL_HEADER.fullmatch(squashed(title)):
            return (
                var.rename(columns={title: "symbol"}) if STABLE_ID.fullmatch(var.index[0]) else var
            )
    return var


def _not_totals(matrix: Any, names: list[str], where: str) -> np.ndarray:
    """Totals are known by name or, at either end of a table, by being the sum of the rest."""
    is_total = np.array([len(n) < 20 and bool(_TOTAL.fullmatch(squashed(n))) for n in names])
    if len(names) > 3 and matrix.shape[1] > 2 and not is_total.any():
        sums = np.asarray(matrix.sum(axis=1)).ravel()
        for end in (0, len(names) - 1):
            if sums[end] > 0 and np.isclose(2 * sums[end], sums.sum(), rtol=1e-9):
                own = matrix[[end]].toarray().ravel()
                is_sum = np.allclose(2 * own, np.asarray(matrix.sum(axis=0)).ravel(), rtol=1e-9)
                is_total[end] = is_sum and np.count_nonzero(sums) > 3
    if is_total.any():
        found = listing(names[index] or "unnamed" for index in np.flatnonzero(is_total))
        _note(where, f"totals are left out ({found}).")
    return ~is_total


def _is_long(layout: Layout) -> bool:
    titles = [squashed(layout.header[column]) for column in (*layout.labels, *layout.counts)]
    roles = GENE_HEADER, CELL_HEADER, _COUNT
    return len(titles) <= 4 and all(any(map(role.fullmatch, titles)) for role in roles)


def _long(lines: Iterator[Line], layout: Layout, where: str, decimal: str | None) -> AnnData:
    titles = [squashed(name) for name in layout.header]
    columns = [
        next(i for i, title in enumerate(titles) if role.fullmatch(title))
        for role in (CELL_HEADER, GENE_HEADER, _COUNT)
    ]
    known: list[dict[numbers.Value, int]] = [{}, {}, {}]
    codes: list[list[np.ndarray]] = [[], [], []]
    while block := "".join(line for _, line in islice(lines, 500_000)):
        table = pd.read_csv(
            io.StringIO(block),
            sep=layout.separator,
            names=range(len(titles) + 1),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL,
        )
        if (table[len(titles)] != "").any():
            raise InputError(f"{where} is ragged: a row has more fields than the header.")
        for column, seen, found in zip(columns, known, codes, strict=True):
            local, spellings = pd.factorize(table[column])
            own = [seen.setdefault(clean(spelling), len(seen)) for spelling in spellings]
            found.append(np.array(own, dtype=np.int32)[local])
        limits.check_matrix(len(known[0]), len(known[1]), 500_000 * len(codes[0]), where)
    cell, gene, count = map(np.concatenate, codes)
    cells, genes = ([numbers.as_label(name) for name in seen] for seen in known[:2])
    decimal = decimal or numbers.decimal_mark(known[2], layout.separator, where)
    values = np.array([numbers.to_float(value, decimal) for value in known[2]])[count]
    is_cell, is_gene = (
        np.array([bool(name) and not _TOTAL.fullmatch(squashed(name)) for name in names])
        for names in (cells, genes)
    )
    used = is_cell[cell] & is_gene[gene]
    for row in np.flatnonzero(np.isnan(values) & used)[:1]:
        raise InputError(
            f"{where}: gene {genes[gene[row]]!r} in cell {cells[cell[row]]!r} has "
            f"{list(known[2])[count[row]] or 'nothing'} for a count. Is the file cut short?"
        )
    if not used.all():
        _note(where, f"{(~used).sum():,} row(s) of totals, or with no gene or cell, are left out.")
    matrix = sp.csr_matrix((values[used], (cell[used], gene[used])), (len(cells), len(genes)))
    if matrix.nnz < used.sum():
        _note(where, "some genes are listed twice for one cell, and their counts are added.")
    obs, var = annotations(cells)[is_cell], annotations(genes)[is_gene]
    return assemble(matrix if used.all() else matrix[is_cell][:, is_gene], obs, var, where)


def _note(where: str, message: str) -> None:
    warnings.warn(f"{where}: {message}", stacklevel=2)
