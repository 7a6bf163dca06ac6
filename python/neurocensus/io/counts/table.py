"""Counts as text or in a workbook: a matrix either way round, or UMI-tools' long table."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io.counts.long import long_columns, read_long
from neurocensus.io.counts.rows import (
    CELL_HEADER,
    GENE_HEADER,
    TOTAL,
    CountRows,
    Layout,
    Line,
    open_lines,
)
from neurocensus.io.counts.stores import annotations, assemble
from neurocensus.io.genes import STABLE_ID
from neurocensus.io.tables import clean, numbers, squashed, text

_ROW_NAMES = re.compile(r"|unnamed0|index|id|names?|rownames|x")
_DESCRIBES = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene|effective)?length|clusters?(id)?|batch|label|celltype"
    r"|n(count|feature)rna|numi|ngenes?(bycounts)?|ncounts|(percent|pctcounts)mt|sizefactor"
    r"|leiden|louvain|seuratclusters|(umap|tsne)\d|donor|fov|slide(id)?|(cell|nucleus)area|volume"
    r"|(center|centroid|global)[xyz](global|local)?(px)?|[xyz](centroid|coord|location)"
)
_LEAST_TOTAL = 50  # less could be the sum of the rest by chance
_HEAD_LINES = 40
_HEAD_CHARACTERS = 4_000_000
_EDGE = 40  # columns that describe the rows lie this near one side or the other
_FAMILIES = (
    r"RP[LS]\d+[AXL]?|MRP[LS]\d+|MT-(ND\d|CO\d|ATP\d|CYT?B)|SLC\d+A\d+|ZNF\d+|ZFP\d+|TMEM\d+[A-Z]?"
    r"|NDUF[ABSV]\d+|COX\d[ABC]\d?|KCN[A-Z]\d+|CACN[ABG]\d[A-Z]?|GABR[ABG]\d|GRI[AKN]\d[A-D]?"
    r"|CCDC\d+|FAM\d+[A-Z]|LINC\d{5}|C\d+ORF\d+|GM\d{3,5}|\d{7}[A-Z]\d\dRIK|A[CLP]\d{6}\.\d"
    r"|OLFR\d+|ERCC-\d{5}|EEF\d[A-Z]?\d?|EIF\d[A-Z]\d?|COL\d+A\d|S100(A\d+|B)|HLA-\w+|UNC-\d+"
)
_WELL_KNOWN = (
    "ACTB GAPDH MALAT1 B2M TMSB4X XIST NEAT1 FTH1 FTL TP53 A1BG A2M XKR4 SOX17 SNAP25 SYT1 RBFOX3 "
    "GAD1 GAD2 SST VIP PVALB NPY CCK LAMP5 RELN CALB1 CALB2 CAMK2A GFAP AQP4 MBP PLP1 MOG OLIG1 "
    "OLIG2 PDGFRA CX3CR1 CLDN5 SOX2 PAX6 FOS APOE CD3D CD3E MS4A1 CD79A NKG7 LYZ PTPRC"
)
_GENE = re.compile(
    rf"{STABLE_ID.pattern}.*|gene[ _.-]?\w*\d+|{_FAMILIES}|{_WELL_KNOWN.replace(' ', '|')}", re.I
)
_CELL = re.compile(
    r".*[ACGT]{10}.*|[ACGT]{6,}(-\d+)?|(.*[ _.-])?(?i:cell|nucleus|well|sample)[ _.#-]?\d+.*"
    r"|(GSM|[SE]RR)\d{5,}.*"
)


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
    with open_lines(path, sheet, encoding) as lines:
        head = list(islice(lines, 3))
        longest = max((len(line) for _, line in head), default=1)
        head += islice(lines, min(_HEAD_LINES, _HEAD_CHARACTERS // longest))
        layout, start = _find_layout(head, where)
        if layout.long:
            begun = "".join(line for _, line in head[start:])
            return read_long(chain([begun], lines.blocks()), layout, where, decimal)
        rows = CountRows(layout, where, decimal, blank_as_zero)
        matrix = rows.read(chain(head[start:], lines))
    if rows.without_counts:
        _note(where, f"lines without counts are left out ({listing(rows.without_counts)}).")
    return _wide(matrix, rows.labels, layout, genes_in, where)


def _find_layout(head: list[Line], where: str) -> tuple[Layout, int]:
    """The layout, and how many of these lines come before the counts."""
    separator = text.separator_of([line for _, line in head])
    rows = [next(text.split([line.rstrip("\n")], separator)) for _, line in head]
    for index, row in enumerate(rows):
        if columns := long_columns(row):
            return Layout(separator, row, columns[:2], columns[2:], long=True), index + 1
    sizes = [sum(map(bool, row)) for row in rows]
    usual = np.median(sizes[len(rows) // 2 :] or [0])
    full = [i for i, row in enumerate(rows) if len(row) > 1 and sizes[i] >= 0.6 * (usual - 1)]
    counted = [i for i in full if _is_counts(rows[i])]
    # A title may hold a year, but it is shorter than a row of counts, and the header follows it.
    first = next((i for i in counted if sizes[i] >= usual or {i + 1} & {*counted, len(rows)}), None)
    if first is None:
        raise InputError(f"{where} holds no table of counts: no row of numbers is near its top.")
    above = [i for i in full if i < first]
    above = [i for i in above if sizes[i] >= usual - 1] or above[-1:]
    if _is_numbered_header(rows[first]) and not (above and sizes[above[-1]] >= sizes[first] - 1):
        header, start = rows[first], first + 1
    elif above:
        header, start = _one_header(rows, above, head, where)
    else:
        _note(where, "there is no header, so the columns are numbered.")
        numbered = [str(n) for n in range(1, len(rows[first]) + 1)]
        header, start = (
            numbered if numbers.is_number(rows[first][0]) else ["", *numbered[:-1]],
            first,
        )
    body = [rows[i] for i in full if i >= start] or [header]
    is_short = all(_length(row) == _length(header) + 1 for row in body)
    if is_short and header[0] and (len(header) < len(body[0]) or numbers.is_text(body[0][0])):
        header = ["", *header]  # R leaves out the header of its row names
    labels, counts = _split_columns(header, body)
    if not counts:
        raise InputError(f"{where} holds no table of counts: no column has numbers.")
    return Layout(separator, header, labels, counts), start


def _one_header(
    rows: list[list[str]], above: list[int], head: list[Line], where: str
) -> tuple[list[str], int]:
    """Of the rows of text above the counts, the names differ most; labels and units repeat."""
    texts = {i: {field for field in rows[i][1:] if numbers.is_text(field.strip())} for i in above}
    above = [i for i in above if texts[i] or i == above[0]]  # a row of NA is a row of counts
    best, *others = sorted(above, key=lambda i: -len(texts[i]))
    if others:
        places = listing(head[i][0] for i in sorted(others))
        if len(texts[others[0]]) == len(texts[best]):
            raise InputError(
                f"{where} has several rows of text above its counts (rows {head[best][0]}, "
                f"{places}). Keep only the one that names the cells or genes."
            )
        _note(where, f"row {head[best][0]} gives the names; other text is left out (row {places}).")
    return rows[best], max(above) + 1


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
        if name and _EDGE <= column < len(header) - _EDGE:
            counts.append(column)
            continue
        values = [clean(row[column]) for row in body if column < len(row)]
        if not name.strip() and not any(values):
            continue
        is_text = 2 * sum(map(numbers.is_text, values)) > sum(map(bool, values))
        names_rows = not counts and (not labels or name) and _names_rows(name)
        is_id = CELL_HEADER.fullmatch(squashed(name)) and squashed(name).endswith("id")
        if is_text or names_rows or is_id or _DESCRIBES.fullmatch(squashed(name)):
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
    if naming is not None and "fov" in titles and all(map(str.isdigit, rows)):
        # CosMx numbers the cells in each field of view. Number 0 is all that lies outside them.
        keep_rows &= (np.array(rows) != "0") | (titles[naming] != "cell_ID")
        rows = [f"{fov}_{cell}" for fov, cell in zip(described["fov"], rows, strict=True)]
    keep_columns = _not_totals(matrix.T, columns, where)
    if not (keep_rows.all() and keep_columns.all()):
        matrix = matrix[keep_rows][:, keep_columns]
    corner = "" if naming is None else titles[naming]
    in_rows = _genes_are_in_rows(rows, columns, corner, genes_in, where)
    extras = {t: described.iloc[:, i].to_numpy() for i, t in enumerate(titles) if i != naming}
    if extras:
        _note(where, f"these columns describe the rows, and are not counts: {listing(extras)}.")
    down = annotations(rows, extras)[keep_rows]
    across = annotations(columns)[keep_columns]
    if in_rows:
        return assemble(matrix.T, across, _with_ids(down), where)
    return assemble(matrix, down, across, where)


def _naming_column(described: pd.DataFrame) -> int | None:
    """The first column of names, passing over row numbers if there is anything better."""
    usable = [i for i, title in enumerate(described) if not _DESCRIBES.fullmatch(squashed(title))]
    textual = [i for i in usable if not all(map(str.isdigit, described.iloc[:200, i]))]
    named = [i for i in textual if _names_rows(described.columns[i]) or i == usable[0]]
    return next(iter(named or usable), None)


def _with_ids(var: pd.DataFrame) -> pd.DataFrame:
    """Mark a column of ids as such, whatever its title."""
    titles = [title for title in var if STABLE_ID.fullmatch(var[title].iloc[0])]
    return var.rename(columns=dict.fromkeys(titles[:1], "gene_ids"))


def _not_totals(matrix: Any, names: list[str], where: str) -> np.ndarray:
    """Totals are known by name or, at either end of a table, by being the sum of the rest."""
    is_total = np.array([len(n) < 20 and bool(TOTAL.fullmatch(squashed(n))) for n in names])
    if len(names) > 3 and matrix.shape[1] > 2 and not is_total.any():
        sums = np.asarray(matrix.sum(axis=1)).ravel()
        for end in (0, len(names) - 1):
            if sums[end] > _LEAST_TOTAL and np.isclose(2 * sums[end], sums.sum(), rtol=1e-9):
                own = matrix[[end]].toarray().ravel()
                is_sum = np.allclose(2 * own, np.asarray(matrix.sum(axis=0)).ravel(), rtol=1e-9)
                is_total[end] = is_sum and np.count_nonzero(sums) > 3
    if is_total.any():
        found = listing(names[index] or "unnamed" for index in np.flatnonzero(is_total))
        _note(where, f"totals are left out ({found}).")
    return ~is_total


def _genes_are_in_rows(
    rows: Sequence[str], columns: Sequence[str], corner: str, genes_in: str | None, where: object
) -> bool:
    """Decide from the names, or else from the header above the row names; never from the shape."""
    if genes_in is not None:
        return genes_in == "rows"
    for_rows = _look_like_genes(rows) or _look_like_cells(columns)
    for_columns = _look_like_genes(columns) or _look_like_cells(rows)
    if for_rows != for_columns:
        return for_rows
    header = squashed(corner)
    if not for_rows and (GENE_HEADER.fullmatch(header) or CELL_HEADER.fullmatch(header)):
        in_rows = bool(GENE_HEADER.fullmatch(header))
        warnings.warn(
            f"{where}: the first column is headed {corner!r}, so each row is taken as a "
            f"{'gene' if in_rows else 'cell'}. If not, pass --genes-in "
            f"{'columns' if in_rows else 'rows'}.",
            stacklevel=2,
        )
        return in_rows
    raise InputError(
        f"{where}: the names do not show which way round the table is. Its rows are "
        f"{listing(rows, 3)}; its columns are {listing(columns, 3)}. Pass --genes-in rows or "
        "--genes-in columns (genes_in=...)."
    )


def _look_like_genes(names: Sequence[str]) -> bool:
    share = _share(_GENE, names)
    return share >= 0.2 or (share >= 0.01 and share * len(names) >= 3)


def _look_like_cells(names: Sequence[str]) -> bool:
    return _share(_CELL, names) > 0.5


def _share(pattern: re.Pattern[str], names: Sequence[str]) -> float:
    sample = names[:: len(names) // 3000 + 1]
    return sum(bool(pattern.fullmatch(name[:100])) for name in sample) / max(len(sample), 1)


def _note(where: str, message: str) -> None:
    warnings.warn(f"{where}: {message}", stacklevel=2)
