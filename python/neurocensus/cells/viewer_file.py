"""An annotated .h5ad that cellxgene opens, written a block of cells at a time."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset, write_elem
from anndata.utils import make_index_unique

from neurocensus.cells.selection import Selection
from neurocensus.io.counts import stores
from neurocensus.io.counts.backed import PLACES, BackedAnnData

_BLOCK_CELLS = 4096
_MAX_MAP_COLUMNS = 3


def maps_of(adata: AnnData) -> dict[str, np.ndarray]:
    """The cells' maps and places in the tissue, with ours first, named as cellxgene needs.
    Those in the file of a backed AnnData count too."""
    found: dict[str, Any] = {}

    def collect(obsm: Any, read: Any) -> None:
        for key in obsm:
            shape: Any = getattr(obsm[key], "shape", ())
            if (
                (key.startswith("X_") or key == "spatial")
                and "factors" not in key
                and (len(shape) == 2 and 2 <= shape[1] <= _MAX_MAP_COLUMNS)
            ):
                found.setdefault(f"X_{key.removeprefix('X_')}", np.asarray(read(obsm[key]), "f4"))

    collect(adata.obsm, np.asarray)
    if isinstance(adata, BackedAnnData) and adata.X is None:
        with stores.open_store(adata.origin.path) as store:
            collect(store.get("obsm", {}), read_elem)
    return dict(sorted(found.items(), key=lambda item: item[0] != "X_nbtsne"))


def write_viewer_file(
    data: Selection, obs: pd.DataFrame, maps: dict[str, np.ndarray], path: Path
) -> None:
    """Every cell, and the chosen genes. X is ln(1 + count/depth), which is what viewers colour
    by, and the layer ``counts`` holds the counts."""
    adata, genes = data.adata, data.genes
    annotations = AnnData(
        obs=_plain(obs),
        var=_plain(adata.var.iloc[genes]),
        obsm={k: v for k, v in adata.obsm.items() if k != PLACES and not hasattr(v, "iloc")} | maps,
        varm={
            k: np.asarray(v)[genes]
            for k, v in adata.varm.items()
            if k != PLACES and not sp.issparse(v)
        },
        uns=dict(adata.uns) | {"log1p": {}},
    )
    annotations.write_h5ad(path)
    typical = np.median(data.totals)
    with h5py.File(path, "r+") as file:
        for first in range(0, adata.n_obs, _BLOCK_CELLS):
            cells = np.arange(first, min(first + _BLOCK_CELLS, adata.n_obs))
            counts = sp.csr_matrix(data.source.rows(cells, genes))
            totals = np.asarray(counts.sum(axis=1)).ravel()
            logged = counts.copy()
            logged.data = np.log1p(
                counts.data * (typical / totals.repeat(np.diff(counts.indptr))).astype("f4")
            )
            for key, block in {"X": logged, "layers/counts": counts}.items():
                if first:
                    sparse_dataset(file[key]).append(block)
                else:
                    options = {"indptr_dtype": "int64", "chunks": (1 << 16,)}
                    write_elem(file, key, block, dataset_kwargs=options)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """With the unique names and the simple types of column that cellxgene needs."""
    columns: dict[str, Any] = {}
    for name, values in table.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            column = values.array
        elif values.dtype.kind in "iuf" and not isinstance(values.dtype, np.dtype):
            column = values.to_numpy(float, na_value=np.nan)
        elif isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            wide = values.dtype.kind in "iu" and values.abs().max() >= 2**31
            column = values.to_numpy(float if wide else None)
        else:
            column = pd.Categorical(values.astype(str).where(values.notna()).astype(object))
        columns[str(name).replace("/", "|")] = column
    return pd.DataFrame(columns, make_index_unique(pd.Index(table.index, object)).rename(None))
