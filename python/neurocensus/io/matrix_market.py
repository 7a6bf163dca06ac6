"""A Matrix Market file beside its lists of cells and genes: Cell Ranger, STARsolo, kallisto."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import limits, orientation, text
from neurocensus.io.assemble import annotations, assemble
from neurocensus.io.sheets import squashed

_CELL_LISTS = ("barcodes", "cells", "cell_metadata", "barcode")
_GENE_LISTS = ("features", "genes", "all_genes")
_MOST_DEFLATE_SAVES = 1100


def read_matrix_market(path: Path, *, genes_in: str | None, encoding: str | None) -> AnnData:
    """Read the matrix at ``path`` with the names that lie beside it."""
    shape = _declared_shape(path)
    cells_path, genes_path = (_beside(path, kinds) for kinds in (_CELL_LISTS, _GENE_LISTS))
    cells, genes = _list(cells_path, encoding), _list(genes_path, encoding)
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
    with text.open_bytes(path) as file:
        matrix = scipy.io.mmread(file, spmatrix=False)
    var = _genes(genes, genes_path, encoding)
    return assemble(matrix.T if in_rows else matrix, annotations(cells[:, 0]), var, path)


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


def _list(path: Path, encoding: str | None) -> np.ndarray:
    """A row for each cell or gene, less any header."""
    with limits.reading(path):
        content = text.decode(text.read_bytes(path, 10 * limits.MAX_TABLE_BYTES), encoding)
        is_csv = text.plain_name(path).endswith(".csv") and "\t" not in content
        separator = "," if is_csv else "\t"
        lines = io.BytesIO(content.encode())
        rows = pd.read_csv(lines, sep=separator, header=None, dtype=object, na_filter=False)
    first = squashed(rows.iloc[0, 0])
    headers = orientation.GENE_HEADER, orientation.CELL_HEADER
    is_header = first in ("", "x", "id", "bcwells") or any(h.fullmatch(first) for h in headers)
    return rows.to_numpy()[int(is_header) :]


def _genes(rows: np.ndarray, path: Path, encoding: str | None) -> pd.DataFrame:
    symbols = path.with_name(path.name.replace(".genes.txt", ".genes.names.txt"))
    if symbols != path and symbols.exists():
        rows = np.column_stack([rows[:, 0], _list(symbols, encoding)[:, 0]])
    ids, *more = rows.T
    if not more:
        return annotations(ids)
    kinds = {"feature_types": more[1]} if len(more) > 1 else {}
    return annotations(np.where(more[0] == "", ids, more[0]), {"gene_ids": ids} | kinds)
