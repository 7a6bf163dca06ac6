"""A Matrix Market file beside its lists of cells and genes: Cell Ranger, STARsolo, kallisto."""

import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.counts.rows import CELL_HEADER, GENE_HEADER
from neurocensus.io.counts.stores import annotations, assemble
from neurocensus.io.genes import ID_HEADER, are_row_numbers
from neurocensus.io.tables import squashed, text

_CELL_LISTS = ("barcodes", "cells", "cell_metadata", "barcode")
_GENE_LISTS = ("features", "genes", "all_genes")
_MOST_DEFLATE_SAVES = 1100
_NO_TITLE = re.compile(r"|x|v?\d|unnamed0|index|id|bcwells")


def read_matrix_market(
    path: Path, genes_in: str | None, encoding: str | None, whole: bool
) -> AnnData:
    """Read the matrix with the names that lie beside it; if ``whole``, with kb's other parts."""
    shape = _declared_shape(path)
    cells_path, genes_path = (_beside(path, kinds) for kinds in (_CELL_LISTS, _GENE_LISTS))
    cells, genes = _list(cells_path, shape, encoding), _list(genes_path, shape, encoding)
    if shape not in ((len(genes), len(cells)), (len(cells), len(genes))):
        raise InputError(
            f"{path} is {shape[0]:,} x {shape[1]:,}, but {genes_path.name} lists {len(genes):,} "
            f"genes and {cells_path.name} {len(cells):,} cells. One of them is cut short, or "
            "from another sample."
        )
    if len(cells) != len(genes):
        in_rows = shape[0] == len(genes)
    elif genes_in is None:
        in_rows = _by_convention(path, cells_path)
    else:
        in_rows = genes_in == "rows"
    matrix = _values(path)
    for part in ("nascent", "ambiguous") if whole and ".mature.mtx" in path.name else ():
        other = path.with_name(path.name.replace(".mature.", f".{part}."))
        with limits.reading(other):
            if _declared_shape(other) != shape:
                raise InputError(f"{other} is not of the same size as {path.name}.")
            matrix = matrix + _values(other)
    symbols = genes_path.with_name(genes_path.name.replace(".genes.txt", ".genes.names.txt"))
    if symbols != genes_path and symbols.exists():
        genes[1] = _list(symbols, shape, encoding).iloc[:, 0]
    return assemble(matrix.T if in_rows else matrix, _named(cells), _genes(genes), path)


class _AsReal:
    """A file whose header says real. scipy reads the integer 1e+05, which R writes, as 1."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._header = re.sub(rb"(?i)\S*integer", b"real", file.readline(1000))

    def read(self, size: int = -1) -> bytes:
        header, self._header = self._header, b""
        return header or self._file.read(size)


def _values(path: Path) -> Any:
    with text.open_bytes(path) as file:
        return scipy.io.mmread(_AsReal(file), spmatrix=False)


def _declared_shape(path: Path) -> tuple[int, int]:
    with text.open_bytes(path) as file:
        start = file.read(1 << 20)
    sizes = re.search(rb"^[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?\s*$", start, re.MULTILINE)
    if not start.startswith(b"%") or sizes is None:
        raise InputError(f"{path} is cut short or not Matrix Market: it has no header.")
    rows, columns = int(sizes[1]), int(sizes[2])
    entries = rows * columns if sizes[3] is None else int(sizes[3])
    limits.check_matrix(max(rows, columns), min(rows, columns), entries, path)
    size = path.stat().st_size
    with path.open("rb") as file:
        room = size if file.read(1) == b"%" else size * _MOST_DEFLATE_SAVES
    if 2 * entries > room:
        raise InputError(f"{path} is cut short: {entries:,} entries cannot fit in {size:,} bytes.")
    return rows, columns


def _by_convention(path: Path, cells_path: Path) -> bool:
    """Whether a square matrix has genes in rows, from which program's file names it has."""
    name = text.plain_name(cells_path)
    if name.endswith("barcodes.tsv"):
        return True
    if name.endswith((".barcodes.txt", "cell_metadata.csv")):
        return False
    raise InputError(f"{path} is square. Pass --genes-in rows or --genes-in columns.")


def _beside(path: Path, kinds: tuple[str, ...]) -> Path:
    """The list whose name shares most with the matrix's, as GSM1_barcodes.tsv does GSM1_matrix."""
    own = _words(text.plain_name(path)[: -len(".mtx")])
    ranked = []
    for other in sorted(path.parent.iterdir()):
        stem, _, suffix = text.plain_name(other).lower().rpartition(".")
        if suffix not in ("tsv", "txt", "csv") or other.name.startswith("."):
            continue
        for rank, kind in enumerate(kinds):
            before, found, after = stem.rpartition(kind)
            if found and (rest := _words(f"{before} {after}")) <= own:
                ranked.append((-len(rest), rank, other))
    if not ranked:
        raise InputError(
            f"{path} has no list of {kinds[0]} beside it. Expected {kinds[0]}.tsv or "
            f"{kinds[1]}.txt, with the same prefix as the matrix if it has one."
        )
    return min(ranked)[2]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _list(path: Path, shape: tuple[int, int], encoding: str | None) -> pd.DataFrame:
    """A row for each cell or gene. Columns that have no real title are numbered."""
    with limits.reading(path):
        content = text.decode(text.read_bytes(path, 10 * limits.MAX_TABLE_BYTES), encoding)
        is_csv = text.plain_name(path).endswith(".csv") and "\t" not in content
        separator = (";" if ";" in content[:1000] else ",") if is_csv else "\t"
        rows = list(filter(any, text.split(content.splitlines(), separator))) or [[""]]
    first = squashed(rows[0][0])
    titles = _NO_TITLE, GENE_HEADER, CELL_HEADER
    is_short = len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1  # as R writes it
    has_header = len(rows) - 1 in shape and (is_short or any(t.fullmatch(first) for t in titles))
    if first.isdigit() and len(rows) in shape:
        has_header = False
    table = pd.DataFrame(rows[has_header:], dtype=object).fillna("")
    header = dict(enumerate([""] * is_short + rows[0])) if has_header else {}
    if table.shape[1] > 1 and are_row_numbers(table[0]) and not are_row_numbers(table[1]):
        is_id = not has_header or not _NO_TITLE.fullmatch(squashed(header[0]))
        table = table if is_id and "barcode" not in path.name.lower() else table.drop(columns=0)
    named = {c: header[c] for c in table if not _NO_TITLE.fullmatch(squashed(header.get(c, "")))}
    return table.set_axis([named.get(c, place) for place, c in enumerate(table)], axis=1)


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """The first column names the rows, and those with titles describe them."""
    columns = {t: table[t].to_numpy() for t in table.columns[1:] if isinstance(t, str)}
    for title, values in columns.items():
        with suppress(ValueError):
            columns[title] = pd.to_numeric(values)
    return annotations(table.iloc[:, 0], columns)


def _genes(table: pd.DataFrame) -> pd.DataFrame:
    """Without titles, the columns are Cell Ranger's: id, symbol and kind."""
    table = table.rename(columns={1: "gene_name", 2: "feature_types"})
    var = _named(table)
    first = table.columns[0]
    if "gene_name" in var and (first == 0 or ID_HEADER.fullmatch(squashed(first))):
        symbols = var.pop("gene_name")
        var.insert(0, "gene_ids", var.index)
        var.index = pd.Index(np.where(symbols == "", var.index, symbols.astype(str)), dtype=object)
    return var
