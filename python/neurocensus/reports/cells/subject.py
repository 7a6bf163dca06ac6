"""What a report is about. Metadata that the user has not named never gets past this module."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, TYPE, choose, labels_of, suggest
from neurocensus.cells.selection import Selection
from neurocensus.cells.storage import Source
from neurocensus.cells.storage.source import borrow
from neurocensus.cells.viewer_file import maps_of
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback
from neurocensus.io.genes import mitochondrial
from neurocensus.tl.expression import sound_codes
from neurocensus.tl.samples import samples_of

FLAG = "prommt_flag"
_MAX_LEVELS = 5000
#: Whole numbers with more values than this are measurements, not labels.
_MAX_NUMBERED_LEVELS = 40
_SAMPLE_CELLS, _SAMPLE_COUNTS = 20_000, 15_000_000


@dataclass(frozen=True)
class Contents:
    """See `report`."""

    title: str = "Cell types"
    groupby: str = TYPE
    obs: Sequence[str] = ()
    sample_key: str | Sequence[str] | None = None
    batch_key: inputs.BatchKey = None
    basis: str | None = None

    def metadata(self, adata: AnnData) -> dict[str, pd.Categorical | np.ndarray]:
        """The named columns by their titles, as labels or as numbers. Refuses bad names."""
        found: dict[str, pd.Categorical | np.ndarray] = {}
        if (batches := inputs.batches(adata, self.batch_key)) is not None:
            found[_joined(self.batch_key)] = batches
        if self.sample_key:
            found[_joined(self.sample_key)] = samples_of(adata, self.sample_key)
        for key in self.obs:
            if key not in adata.obs:
                raise InputError(f"obs has no column {key!r}. {suggest(key, adata.obs)}")
            found.setdefault(key, _labels_or_numbers(adata, key))
        return found


def _joined(keys: Any) -> str:
    return keys if isinstance(keys, str) else ", ".join(keys)


def _labels_or_numbers(adata: AnnData, key: str) -> pd.Categorical | np.ndarray:
    column = adata.obs[key]
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        values = np.where(np.isfinite(values), values, np.nan)
        if (np.nan_to_num(values) % 1).any() or column.nunique() > _MAX_NUMBERED_LEVELS:
            return values
    labels = inputs.groups(adata, key)
    if len(labels.categories) > _MAX_LEVELS:
        raise InputError(
            f"{key!r} has {len(labels.categories):,} different labels, and a report can show "
            f"{_MAX_LEVELS:,}. Leave that column out."
        )
    return labels


class Subject:
    """The labelled cells. Arrays have a value for each row of ``data``, unless they say otherwise.

    ``sample`` holds the counts of its ``sample_rows`` in memory: a random part of the cells, with
    small groups topped up. Only the map and the factor read the counts of the others.
    """

    def __init__(
        self,
        adata: AnnData,
        source: Source,
        contents: Contents,
        mask_var: inputs.Mask = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.adata, self.contents = adata, contents
        #: What ``nc.tl.cluster`` wrote to ``uns``, if anything.
        self.clustering: dict[str, Any] = adata.uns.get("prommt", {})
        self.seed = int(self.clustering.get("params", {}).get("seed", 0))
        #: The flag of every barcode.
        self.flags = labels_of(adata, FLAG) if FLAG in adata.obs else None
        #: The named columns, for every barcode.
        self.metadata = contents.metadata(adata)
        #: The batch of every barcode.
        self.batches = inputs.batches(adata, contents.batch_key)
        maps = {key.removeprefix("X_"): places for key, places in maps_of(adata).items()}
        if contents.basis is not None:
            maps["nbtsne"] = choose("basis", contents.basis.removeprefix("X_"), maps)

        genes = inputs.gene_mask(adata, mask_var)
        labelled = labels_of(adata, contents.groupby).codes >= 0
        if self.flags is not None:
            labelled &= np.asarray(self.flags != "empty")
        if not labelled.any():
            raise InputError(f"No cell has a label in {contents.groupby!r}.")
        self.data = data = Selection(adata, source, genes, labelled, n_jobs, progress)
        self.groups = data.labels(contents.groupby)
        self.sound = np.ones(len(data), bool)
        if self.flags is not None:
            self.sound = self.flags.codes[data.cells] < 0
        self.clusters = self.own_labels(CLUSTER)
        #: The map that the cells already have, and their places in the tissue.
        self.map, self.tissue = (
            maps[key][data.cells, :2] if key in maps else None for key in ("nbtsne", "spatial")
        )
        if self.tissue is not None and not np.isfinite(self.tissue).any():
            self.tissue = None
        self.sample_rows, self.sample = self._draw(genes, n_jobs)

    def own_labels(self, key: str) -> pd.Categorical | None:
        """A column that the clustering wrote, if it has a label for every row."""
        labels = self.data.labels(key) if key in self.adata.obs else None
        return None if labels is None or labels.isna().any() else labels

    def own_numbers(self, name: str) -> np.ndarray | None:
        """A column that the clustering wrote, for every barcode."""
        column = self.adata.obs.get(f"prommt_{name}")
        return None if column is None else column.to_numpy(float, na_value=np.nan)

    def sampled(self, key: str, labels: pd.Categorical) -> str:
        """Give the sample these labels, as the column ``key``."""
        self.sample.adata.obs[key] = labels[self.sample_rows]
        return key

    def sample_codes(self, labels: pd.Categorical) -> np.ndarray:
        """The sample's labels as the core takes them, with -1 for flagged cells."""
        return sound_codes(self.sample, self.sampled("labels", labels))

    def batches_of(self, rows: np.ndarray | slice = slice(None)) -> pd.Categorical | None:
        """Among only the batches of these rows."""
        if self.batches is None:
            return None
        return self.batches[self.data.cells[rows]].remove_unused_categories()

    def sections(self) -> pd.Categorical | None:
        """The samples, or else the batches."""
        if not self.contents.sample_key:
            return self.batches_of()
        return self.metadata[_joined(self.contents.sample_key)][self.data.cells]

    def quality(self) -> dict[str, np.ndarray]:
        """Counts, genes and mitochondrial share: the clustering's, or else of the sample alone."""
        data, sample = self.data, self.sample
        genes, share = self.own_numbers("genes"), self.own_numbers("mito_share")
        if genes is not None and share is not None:
            genes, share = genes[data.cells], share[data.cells]
        else:
            genes, share = np.full((2, len(data)), np.nan)
            for rows, counts in sample.blocks():
                genes[self.sample_rows[rows]] = np.diff(counts.indptr)
            marked = np.asarray(mitochondrial(self.adata.var), bool) & inputs.gene_mask(self.adata)
            share[self.sample_rows] = sample.source.totals(marked) / sample.totals
        found = {"Counts": data.totals, "Genes": genes, "Mitochondrial %": 100 * share}
        return {name: values for name, values in found.items() if np.nansum(values) > 0}

    def _draw(self, genes: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, Selection]:
        data = self.data
        per_cell = data.read(data.sample(100, self.seed)).nnz / min(100, len(data))
        count = min(_SAMPLE_CELLS, int(_SAMPLE_COUNTS / per_cell) + 1)
        per_group = int(np.clip(count / len(self.groups.categories), 25, 200))
        rows = data.sample(count, self.seed, self.groups.codes, per_group)
        cells = data.cells[rows]
        obs = pd.DataFrame(index=pd.RangeIndex(len(rows)).astype(str))
        if self.flags is not None:
            obs[FLAG] = self.flags[cells]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Variable names are not unique")
            adata = AnnData(obs=obs, var=self.adata.var)
        source = Source(_core.Source.memory(borrow(data.source.rows(cells))), n_jobs)
        return rows, Selection(adata, source, genes, np.ones(len(rows), bool), n_jobs)


def counterparts(labels: pd.Categorical, coarser: pd.Categorical) -> np.ndarray:
    """For each group of ``labels``, the group of ``coarser`` that holds it whole, or else -1."""
    found = np.full(len(labels.categories), -1)
    found[labels.codes] = coarser.codes
    found[labels.codes[found[labels.codes] != coarser.codes]] = -1
    return found
