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
from neurocensus.io import text

_FILLER = re.compile(
    r"[._-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|matrix|cells_x_genes)$"
    r"|^(outs|filtered|raw|Gene|Solo\.out|counts_(un)?filtered)$"
)
_SUFFIX = re.compile(r"\.(mtx|h5|h5ad|zarr|loom|csv|tsv|txt|xlsx?|tar|tgz|zip)$", re.IGNORECASE)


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
    """Stack the cells in order, matching genes by id where every sample has ids."""
    by_id = all("gene_ids" in sample.var for sample in samples.values())
    keys = {name: _keys(sample, by_id) for name, sample in samples.items()}
    var = pd.concat([sample.var for sample in samples.values()], join="inner")
    every = pd.Index(np.concatenate(list(keys.values())))
    var, genes = var[~every.duplicated()], every.unique()
    blocks = []
    measured = np.ones(len(genes), dtype=bool)
    for name, sample in samples.items():
        places = genes.get_indexer(keys[name])
        _check_overlap(name, keys)
        own = sp.csr_matrix(sample.X)
        parts = own.data, places.astype(own.indices.dtype)[own.indices], own.indptr
        blocks.append(sp.csr_matrix(parts, shape=(sample.n_obs, len(genes))))
        # A sample that lists genes with no counts lists all it measured; others drop their zeros.
        if not np.bincount(own.indices, minlength=sample.n_vars).all():
            measured &= np.isin(np.arange(len(genes)), places)
    _report_genes(keys, measured)
    counts = sp.vstack(blocks, format="csr")
    counts = counts if measured.all() else counts[:, measured]
    counts.sort_indices()
    return AnnData(counts, obs=_cells(samples), var=var[measured])


def _keys(sample: AnnData, by_id: bool) -> np.ndarray:
    """A name that is used twice matches its first use to the first, its second to the second."""
    names = pd.Series(sample.var["gene_ids"].to_numpy() if by_id else sample.var_names).astype(str)
    return (names + "\t" + names.groupby(names).cumcount().astype(str)).to_numpy()


def _check_overlap(name: str, keys: dict[str, np.ndarray]) -> None:
    first, own = next(iter(keys)), keys[name]
    shared = len(set(own) & set(keys[first]))
    if 4 * shared < min(len(own), len(keys[first])):
        examples = (keys[sample][0].split("\t")[0] for sample in (first, name))
        raise InputError(
            f"Samples {first!r} and {name!r} share only {shared:,} genes (they start with "
            f"{' and '.join(examples)}). They need the same species and the same kind of gene name."
        )


def _report_genes(keys: dict[str, np.ndarray], measured: np.ndarray) -> None:
    if dropped := int((~measured).sum()):
        message = f"{dropped:,} genes that not every sample measured are left out."
        warnings.warn(message, stacklevel=2)
    if any(len(own) < measured.sum() for own in keys.values()):
        message = "Samples list different genes; one that a sample does not list counts 0 there."
        warnings.warn(message, stacklevel=2)


def _cells(samples: dict[str, AnnData]) -> pd.DataFrame:
    obs = pd.concat([sample.obs for sample in samples.values()])
    obs = obs.rename(columns={"batch": "original_batch"})
    codes = np.repeat(np.arange(len(samples)), [sample.n_obs for sample in samples.values()])
    obs["batch"] = pd.Categorical.from_codes(codes, list(samples))
    if not obs.index.is_unique:
        obs.index = pd.Index([f"{b}_{c}" for b, c in zip(obs["batch"], obs.index, strict=True)])
    return obs
