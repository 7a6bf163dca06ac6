"""From an AnnData and scanpy's usual arguments to counts, masks and labels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core, defaults
from neurocensus.cells.storage import Source, open_source
from neurocensus.errors import InputError, listing
from neurocensus.io.counts import rawness, stores
from neurocensus.io.counts.backed import BackedAnnData, unchanged
from neurocensus.io.genes import usable

Mask: TypeAlias = str | np.ndarray | pd.Series | None
"""A boolean array, or the name of a boolean column."""

BatchKey: TypeAlias = str | Sequence[str] | None
"""A column of ``obs``, or several: each combination of their values is then a batch."""

_CHECKED_CELLS = 400
_FEW_BATCHES = 12
_RARE_CELLS = 5


@contextmanager
def open_counts(
    adata: AnnData,
    layer: str | None = None,
    *,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    memory: float = defaults.MEMORY,
    scratch: Path | None = None,
    scheduler: str | None = None,
) -> Iterator[Source]:
    """Open the raw counts of an AnnData: in memory, backed, on Dask, or left on disk by `read`.

    With a ``scheduler``, counts on disk are read by its workers.
    """
    with ExitStack() as stack:
        origin: Any = adata
        if layer is not None:
            if layer not in adata.layers:
                known = listing(adata.layers) or "none"
                raise InputError(f"There is no layer {layer!r}. The layers are: {known}.")
            matrix = adata.layers[layer]
        elif (matrix := adata.X) is None:
            if not isinstance(adata, BackedAnnData):
                raise InputError("There is no X. Name the layer that holds the counts.")
            origin, element = adata.origin.path, adata.origin.element
            stack.enter_context(unchanged(origin, adata.origin.stamp))
            store = stack.enter_context(stores.open_store(origin))
            if not adata.matches(store):
                raise InputError(
                    "The cells or genes no longer match the counts on disk. Choose them with "
                    "restrict_to and mask_var instead, or read the file without backed=True."
                )
            matrix = store[element]
        if scheduler is not None:
            from neurocensus.cells.storage import distributed

            if not isinstance(origin, Path):
                raise InputError("--scheduler needs one .h5ad file or Zarr store of counts.")
            stack.enter_context(distributed.connect(scheduler))
            matrix = distributed.lazy_array(adata.origin, matrix)
        source = stack.enter_context(
            open_source(matrix, n_jobs=n_jobs, memory=memory, scratch=scratch)
        )
        if not assume_counts:
            check_counts(source, rawness.find_alternatives(origin))
        yield source


def writable(adata: AnnData, copy: bool) -> AnnData:
    """The AnnData that results go to. A copy of a backed one holds its counts in memory."""
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.isbacked and adata.is_view:
        raise InputError(
            "A view of a backed AnnData cannot take results. Pass copy=True, or pass the whole "
            "AnnData and choose cells and genes with restrict_to and mask_var."
        )
    return adata


def check_counts(source: Source, alternatives: Iterator[str] | tuple[()] = ()) -> None:
    """Refuse values that have been normalised, logged or scaled."""
    try:
        sample = source.spread(_CHECKED_CELLS)
    except InputError as error:
        places = " or ".join(map(rawness.how_to_select, alternatives))
        raise InputError(f"{error} Counts are in {places}." if places else str(error)) from None
    rawness.check_raw(sample, alternatives=alternatives)


def column(frame: pd.DataFrame, name: str, where: str = "obs") -> pd.Series:
    """A column, or a message that lists those there are."""
    if name not in frame:
        known = listing(frame.columns, 20) or "none"
        raise InputError(f"There is no column {name!r} in {where}. The columns are: {known}.")
    return frame[name]


def gene_mask(adata: AnnData, mask_var: Mask = None) -> np.ndarray:
    """The genes to use: those of ``mask_var``, less spike-ins and features that are not genes."""
    mask = usable(adata.var)
    if mask_var is None:
        return mask
    given = mask_values(adata, mask_var)
    if given.dtype != bool or given.shape != mask.shape:
        raise InputError(f"mask_var must hold True or False for each of the {len(mask)} genes.")
    return mask & given


def mask_values(adata: AnnData, mask_var: Mask) -> np.ndarray:
    """A mask's value for each gene, in the order of ``var``."""
    if isinstance(mask_var, str):
        return np.asarray(column(adata.var, mask_var, "var"))
    ids = [pd.Index(adata.var["gene_ids"])] if "gene_ids" in adata.var else []
    return np.asarray(aligned(mask_var, "mask_var", adata.var_names, *ids))


def aligned(values: Any, argument: str, *namings: pd.Index) -> Any:
    """A Series in the order of the names that index it. Anything else goes by position."""
    if not isinstance(values, pd.Series) or any(map(values.index.equals, namings)):
        return values
    for names in namings:
        if values.index.is_unique and names.is_unique and names.isin(values.index).all():
            return values.loc[names]
    if values.index.equals(pd.RangeIndex(len(values))):
        return values
    raise InputError(
        f"{argument} is a Series whose index ({listing(values.index, 3)}) does not name each of "
        f"{listing(namings[0], 3)} once. To go by position, pass its .to_numpy()."
    )


def groups(adata: AnnData, key: str) -> pd.Categorical:
    """A column of obs as string categories, each with a cell. Missing values stay missing."""
    values = pd.Categorical(column(adata.obs, key)).remove_unused_categories()
    return values.rename_categories(values.categories.astype(str))


def cell_mask(adata: AnnData, restrict_to: tuple[str, Any] | None) -> np.ndarray:
    """The cells in ``restrict_to``: a column of obs, and some of its values."""
    if restrict_to is None:
        return np.ones(adata.n_obs, bool)
    if isinstance(restrict_to, str) or len(restrict_to) != 2:
        raise InputError('restrict_to must be a column and its values, as in ("leiden", ["3"]).')
    labels = groups(adata, restrict_to[0])
    wanted = [str(value) for value in np.atleast_1d(restrict_to[1])]
    if unknown := [value for value in wanted if value not in labels.categories]:
        raise InputError(
            f"No cell has {listing(unknown)} in {restrict_to[0]!r}. "
            f"Its values are {listing(labels.categories, 20)}."
        )
    return np.asarray(labels.isin(wanted))


def batches(adata: AnnData, batch_key: BatchKey) -> pd.Categorical | None:
    """Each cell's batch. A string that is no column may name several, with commas between."""
    if isinstance(batch_key, str):
        keys = [batch_key] if batch_key in adata.obs else list(map(str.strip, batch_key.split(",")))
    elif batch_key is None or not (keys := list(batch_key)):
        return None
    labels = _batches(adata, keys[0])
    for other in (_batches(adata, key) for key in keys[1:]):
        width = len(other.categories)
        both, codes = np.unique(labels.codes * np.int64(width) + other.codes, return_inverse=True)
        names = labels.categories[both // width] + "+" + other.categories[both % width]
        labels = pd.Categorical(names[codes], names.unique())
    return labels


def _batches(adata: AnnData, batch_key: str) -> pd.Categorical:
    labels = groups(adata, batch_key)
    if (missing := labels.isna()).any():
        raise InputError(
            f"{missing.sum():,} cells have no value in {batch_key!r}, such as "
            f"{adata.obs_names[missing][0]}. Give them a batch of their own."
        )
    sizes = np.bincount(labels.codes)
    if is_measurement(pd.Categorical(adata.obs[batch_key]).categories, sizes):
        raise InputError(
            f"{batch_key!r} has {len(sizes):,} values for {adata.n_obs:,} cells, so it is a "
            "measurement or a name, not a batch. Give a column of donors, runs or chemistries."
        )
    return labels


def is_measurement(values: pd.Index, sizes: np.ndarray) -> bool:
    """Measurements thin out into rare values, and names are all rare. A few batches may be."""
    rare = sizes < _RARE_CELLS
    if len(sizes) <= _FEW_BATCHES:
        return False
    if values.dtype.kind not in "iuf":
        return bool(sizes[rare].sum() > sizes.sum() / 2)
    return bool(rare.mean() > 0.25 or (np.asarray(values) % 1 != 0).any())


def design(
    genes: np.ndarray | None, cells: np.ndarray | None, batch: pd.Categorical | None
) -> _core.Design:
    """Masks and batches for the core. None means all genes, all cells or one batch."""
    given = genes, cells, None if batch is None else batch.codes
    return _core.Design(*(np.empty(0) if values is None else values for values in given))
