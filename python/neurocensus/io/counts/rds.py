"""Seurat and SingleCellExperiment objects, and plain matrices, as R's saveRDS writes them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.counts import stores
from neurocensus.io.tables import text


def read_rds(path: Path, layer: str | None) -> AnnData:
    """The counts of the assay ``layer``: by default RNA or counts, or else the first."""
    try:
        import rdata
    except ImportError:
        raise InputError(f"To read {path}, run: pip install 'neurocensus[rds]'") from None
    content = text.read_bytes(path, limits.MAX_UNPACKED_BYTES)
    with warnings.catch_warnings(action="ignore"):  # about kinds of object that are not used here
        root = rdata.parser.parse_data(content, extension=".rds").object
    del content
    if "assays" not in (slots := _slots(root)):
        if layer is not None:
            raise InputError(f"{path} has one matrix and no layers. Leave out --layer.")
        return stores.assemble(_matrix(root, path), *_names(root), path)
    is_seurat = "meta.data" in slots
    assays = _items(slots["assays"] if is_seurat else _slot(root, "assays/data/listData"))
    name = layer or next((n for n in ("RNA", "counts", *assays) if n in assays), "counts")
    if name not in assays:
        raise InputError(f"{path} has no assay {name!r}. It has {listing(assays) or 'none'}.")
    return stores.assemble(*(_seurat if is_seurat else _experiment)(root, assays[name], path), path)


def _seurat(root: Any, assay: Any, path: Path) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    slots, meta = _slots(assay), _slot(root, "meta.data")
    if "layers" in slots:
        matrix, cells, genes = _joined_layers(slots, path)
    else:  # before Seurat 5
        matrix = _matrix(slots["counts"], path)
        cells, genes = (frame.index for frame in _names(slots["counts"]))
    if not matrix.shape[0]:
        raise InputError(f"{path} holds no counts in this assay. Choose another with --layer.")
    obs = _frame(meta, _vector(_slot(meta, "row.names"))).reindex(cells)
    return matrix, obs, _frame(slots.get("meta.features", slots.get("meta.data")), genes)


def _joined_layers(slots: dict[str, Any], path: Path) -> tuple[Any, pd.Index, pd.Index]:
    """Seurat 5 keeps each sample's counts as a layer, with a map of its cells and genes."""
    layers = {n: m for n, m in _items(slots["layers"]).items() if n.split(".")[0] == "counts"}
    maps = []
    for axis in (slots["cells"], slots["features"]):
        columns, rows = (frame.index for frame in _names(axis))
        maps.append(pd.DataFrame(np.reshape(axis.value, (len(columns), -1)).T, rows, columns))
    cells, genes = (found[list(layers)].astype(bool) for found in maps)
    if (cells.sum(axis=1) > 1).any():
        raise InputError(f"{path} has several layers of counts for one cell: {listing(layers)}.")
    kept = cells.any(axis=1).to_numpy()
    blocks, order = [sp.csr_matrix((0, len(genes)))], [np.empty(0, int)]
    for name, layer in layers.items():
        own, places = _matrix(layer, path), np.flatnonzero(genes[name]).astype(np.int32)
        blocks.append(stores.rows(own.data, places[own.indices], own.indptr, len(genes)))
        order.append(np.flatnonzero(cells[name]))
    matrix = sp.vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]
    if not (shared := genes.all(axis=1).to_numpy()).all():
        message = f"{np.sum(~shared):,} genes that not every sample lists are left out."
        warnings.warn(message, stacklevel=2)
    return matrix[:, shared], cells.index[kept], genes.index[shared]


def _experiment(root: Any, assay: Any, path: Path) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    matrix = _matrix(assay, path)
    places = "rowRanges/partitioning/NAMES", "rowRanges/ranges/NAMES", "NAMES"
    genes = next(filter(len, (_vector(_slot(root, p)) for p in places)), range(matrix.shape[1]))
    cells = _vector(_slot(root, "colData/rownames"))
    obs = _frame(_slot(root, "colData/listData"), cells if len(cells) else range(matrix.shape[0]))
    described = _slot(root, "rowRanges/elementMetadata") or _slot(root, "elementMetadata")
    return matrix, obs, _frame(_slot(described, "listData"), genes)


def _matrix(matrix: Any, path: Path) -> sp.csr_matrix:
    """Cells x genes, from R's genes x cells."""
    slots = _slots(matrix)
    if "dim" in slots and matrix.info.type.name in ("INT", "REAL"):
        values = np.ma.filled(matrix.value.astype(np.float32), np.nan)
        return sp.csr_matrix(values.reshape(_vector(slots["dim"])[::-1]))
    if not {"Dim", "i", "x"} <= slots.keys():
        kind = listing(_vector(slots.get("class"))) or "list or vector"
        raise InputError(
            f"{path} holds an R {kind} in place of counts. Save one Seurat object, "
            "SingleCellExperiment or matrix, with its counts in memory as a dgCMatrix."
        )
    (num_genes, num_cells), genes, values = (slots[name].value for name in ("Dim", "i", "x"))
    if "p" in slots:
        return stores.rows(values, genes, slots["p"].value, num_genes)
    return sp.csr_matrix((values, (slots["j"].value, genes)), (num_cells, num_genes))


def _names(matrix: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The names of a matrix's columns, and of its rows."""
    slots = {name.lower(): value for name, value in _slots(matrix).items()}
    given = map(_vector, slots["dimnames"].value if "dimnames" in slots else [None, None])
    sizes = _vector(slots["dim"])
    rows, columns = (n if len(n) else range(size) for n, size in zip(given, sizes, strict=True))
    return stores.annotations(columns), stores.annotations(rows)


def _frame(columns: Any, names: Any) -> pd.DataFrame:
    vectors = {title: _vector(column) for title, column in _items(columns).items()}
    return stores.annotations(names, {t: v for t, v in vectors.items() if len(v) == len(names)})


def _slots(node: Any) -> dict[str, Any]:
    """An object's attributes, which is where R keeps the slots of a class."""
    found, pair = {}, node and node.attributes
    while pair is not None and pair.info.type.name == "LIST":
        value, rest = pair.value
        symbol = pair.tag.referenced_object or pair.tag
        found[symbol.value.value.decode()], pair = value.referenced_object or value, rest
    return found


def _slot(node: Any, path: str) -> Any:
    for name in path.split("/"):
        node = _slots(node).get(name)
    return node


def _items(node: Any) -> dict[str, Any]:
    names = _vector(_slot(node, "names"))
    return dict(zip(names, node.value, strict=True)) if len(names) else {}


def _vector(node: Any) -> Any:
    """Text, numbers or a factor; nothing for anything else."""
    kind = node and node.info.type.name
    if kind == "STR":
        return np.array([s.value and s.value.decode(errors="replace") for s in node.value], object)
    if kind not in ("INT", "REAL", "LGL"):
        return ()
    if len(levels := _vector(_slot(node, "levels"))):
        return pd.Categorical(np.array([None, *levels])[np.ma.filled(node.value, 0)])
    values = node.value
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
