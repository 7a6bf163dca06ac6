"""Join several samples into one matrix, with each as a batch."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError
from neurocensus.io import genes
from neurocensus.io.tables import text

_FILLER = re.compile(
    r"[._-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|(count_)?matrix|filtered"
    r"|cells_x_genes(\.\w+)?)$"
    r"|^(outs|filtered|raw|Gene|Solo\.out|(counts|DGE)_(un)?filtered|count)$"
)
_SUFFIX = re.compile(
    r"\.(mtx|h5|h5ad|h5mu|rds|zarr|loom|csv|tsv|txt|xlsx?|tar|tgz|zip)$", re.IGNORECASE
)


def batch_names(paths: Sequence[Path]) -> list[str]:
    """The last part of each path that tells it from the others."""
    parts = [
        [kept for part in path.absolute().parts if (kept := _FILLER.sub("", _stem(part)))]
        for path in paths
    ]
    for back in range(1, min(map(len, parts)) + 1):
        if len(set(names := [own[-back] for own in parts])) == len(paths):
            return names
    return [str(path) for path in paths]


def _stem(name: str) -> str:
    return _SUFFIX.sub("", text.plain_name(Path(name)))


def join(samples: dict[str, AnnData]) -> AnnData:
    """Stack the cells in order, with the genes that every sample measured."""
    keys = _keys(samples)
    var = pd.concat([sample.var for sample in samples.values()], join="inner")
    blocks = [sp.csr_matrix(sample.X) for sample in samples.values()]
    if all(own.equals(keys[0]) for own in keys):
        var = var.iloc[: len(keys[0])]
    else:
        every = keys[0].append(keys[1:])
        kept = ~every.duplicated()
        for sample, own in zip(samples.values(), keys, strict=True):
            if not sample.uns.get("unlisted_genes_are_zero"):
                kept &= every.isin(own)
        if dropped := every.nunique() - kept.sum():
            message = f"{dropped:,} genes that not every sample lists are left out."
            warnings.warn(message, stacklevel=2)
        var = var[kept]
        blocks = [_with_genes(b, own, every[kept]) for b, own in zip(blocks, keys, strict=True)]
    counts = sp.vstack(blocks, format="csr")
    counts.sum_duplicates()  # of a repeated name, whose genes cannot be told apart
    return AnnData(counts, obs=_cells(samples), var=var, uns={"joined_samples": list(samples)})


def _keys(samples: dict[str, AnnData]) -> list[pd.Index]:
    """Each sample's ids if all have them, or else its names."""
    named = [genes.names_and_ids(sample.var) for sample in samples.values()]
    ids = [own or names * bool(genes.STABLE_ID.fullmatch(names[0])) for names, own in named]
    keys = [pd.Index(genes.keys(own)) for own in (ids if all(ids) else (n for n, _ in named))]
    for name, own in zip(samples, keys, strict=True):
        if genes.are_row_numbers(own):
            raise InputError(f"Sample {name!r} has row numbers for gene names. Name its genes.")
        if 4 * (shared := own.isin(keys[0]).sum()) < min(len(own), len(keys[0])):
            raise InputError(
                f"Samples {next(iter(samples))!r} and {name!r} share only {shared:,} genes (they "
                f"start with {keys[0][0]} and {own[0]}). They need the same species and the same "
                "kind of gene name."
            )
    return keys


def _with_genes(counts: sp.csr_matrix, own: pd.Index, wanted: pd.Index) -> sp.csr_matrix:
    places = wanted.get_indexer(own).astype(counts.indices.dtype)
    if (places < 0).any():
        counts, places = counts[:, places >= 0], places[places >= 0]
    parts = counts.data, places[counts.indices], counts.indptr
    return sp.csr_matrix(parts, shape=(counts.shape[0], len(wanted)))


def _cells(samples: dict[str, AnnData]) -> pd.DataFrame:
    obs = pd.concat([sample.obs for sample in samples.values()])
    obs = obs.rename(columns={"batch": "original_batch"})
    codes = np.repeat(np.arange(len(samples)), [sample.n_obs for sample in samples.values()])
    obs["batch"] = pd.Categorical.from_codes(codes, list(samples))
    if not obs.index.is_unique:
        obs.index = pd.Index([f"{b}_{c}" for b, c in zip(obs["batch"], obs.index, strict=True)])
    return obs
