"""Counts with their labels: from a folder that ``cluster`` wrote, a user's table, or ``obs``."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus.cells.lookup import labels_of, suggest
from neurocensus.cli.cell_runs import Job
from neurocensus.errors import InputError, listing
from neurocensus.io import limits, tables
from neurocensus.io.results import RECORD
from neurocensus.io.tables.markers import read_cell_labels, read_group_labels

CURATED = "curated_label"
_NUMBERED = "cluster", "type", "class", "runner_up", "doublet_with"
_TEXT = "cell", "name", "type_name", "class_name", "flag", *_NUMBERED


@dataclass(frozen=True)
class Labelled:
    adata: AnnData
    groupby: str
    batch_key: str | None  #: That of the clustering.


@dataclass(frozen=True)
class Labelling:
    """The options ``--result``, ``--labels`` and ``--rename``."""

    result: Path | None
    labels: str | None
    rename: Path | None

    def read(self, job: Job) -> Labelled:
        """Read the job's counts, by default with the options of the run that labelled them."""
        new_labels = None if self.rename is None else read_group_labels(self.rename)
        cells, prefix = pd.DataFrame(), ""
        earlier: dict[str, Any] = {}
        if self.result is not None and self.result.is_dir():
            (cells, earlier), prefix = read_result(self.result), "prommt_"
        elif self.result is not None:
            cells = read_cell_labels(self.result)
        job.reading = {k: given or earlier.get(k, given) for k, given in job.reading.items()}
        adata = job.read()
        if self.result is not None:
            _annotate(adata, _aligned(cells, adata.obs_names, self.result), prefix)
        key = self.labels or (cells.columns[0] if cells.shape[1] == 1 else "type")
        if key in cells or (self.labels is None and "prommt_type" in adata.obs):
            key = f"{prefix}{key}" if key in cells else "prommt_type"
        if key not in adata.obs or (self.labels is None and self.result is None and key == "type"):
            known = [*cells, *(c for c in adata.obs if c.removeprefix(prefix) not in cells)]
            problem = (
                f"There is no column {key!r}." if self.labels else "Give --result or --labels."
            )
            raise InputError(f"{problem} {suggest(key, known)}")
        if labels_of(adata, key).isna().all():
            raise InputError(f"No cell has a label in {key!r}.")
        if new_labels is not None:
            adata.obs[CURATED], key = _renamed(labels_of(adata, key), *new_labels), CURATED
        batch_key = earlier.get("batch_key")
        return Labelled(adata, key, batch_key)


def read_result(folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    path = folder / "cells.csv"
    if not (path.is_file() and (folder / RECORD).is_file()):
        raise InputError(
            f"{folder} has no cells.csv and {RECORD}. Give a folder that `cluster` wrote."
        )
    with limits.reading(folder / RECORD):
        options = dict(json.loads((folder / RECORD).read_bytes()).get("options", {}))
    with limits.reading(path):
        cells = pd.read_csv(
            path, dtype=dict.fromkeys(_TEXT, str), keep_default_na=False, na_values=""
        )
    if "cell" not in cells:
        raise InputError(f"{path} has been changed. Give that file itself as --result.")
    return cells.set_index("cell"), options


def _aligned(cells: pd.DataFrame, names: pd.Index, path: Path) -> pd.DataFrame:
    """The table's rows in the order of the counts. Cells that it lacks get no label."""
    if cells.index.equals(names):
        return cells
    own, given = (
        pd.Index([tables.clean(n) for n in index.astype(str)]) for index in (names, cells.index)
    )
    if own.equals(given):
        return cells
    if len(unknown := given[~given.isin(own)]):
        raise InputError(
            f"{len(unknown):,} cell(s) of {path} are not in the counts, such as {unknown[0]}. "
            f"The counts have {listing(names, 3)}. Give the counts that were labelled."
        )
    if not (own.is_unique and given.is_unique):
        raise InputError(f"Names of cells repeat, so {path} must list every cell, in order.")
    if len(given) < len(own):
        message = f"{len(own) - len(given):,} cell(s) are not in {path}, and have no label."
        warnings.warn(message, stacklevel=2)
    return cells.set_axis(given).reindex(own)


def _annotate(adata: AnnData, cells: pd.DataFrame, prefix: str) -> None:
    """A result's columns replace those of any earlier clustering."""
    if prefix:
        adata.obs = adata.obs.drop(columns=[c for c in adata.obs if c.startswith(prefix)])
    elif "flag" in cells and set(cells["flag"].dropna()) <= {"empty", "doublet", "damaged"}:
        adata.obs["prommt_flag"] = pd.Categorical(cells["flag"])  # An edited copy of cells.csv.
    if {"x", "y"} <= set(cells) and prefix:
        adata.obsm["X_nbtsne"] = cells[["x", "y"]].to_numpy(np.float32)
        cells = cells.drop(columns=["x", "y"])
    for name, values in cells.items():
        if values.dtype.kind in "biuf":
            adata.obs[f"{prefix}{name}"] = values.to_numpy()
        else:
            order = sorted(values.dropna().unique(), key=lambda v: (len(v) * v.isdigit(), v))
            adata.obs[f"{prefix}{name}"] = pd.Categorical(values, pd.Index(order, object))


def _renamed(labels: pd.Categorical, new: dict[str, str], sizes: dict[str, int]) -> pd.Categorical:
    """Groups that are given the same label become one."""
    groups = [str(tables.clean(group)) for group in labels.categories]
    if unknown := [group for group in new if group not in groups]:
        raise InputError(
            f"The table of --rename has the group(s) {listing(unknown)}, which the labels lack. "
            f"They have {listing(groups)}. Is --labels the column that was named?"
        )
    for group, size in zip(groups, labels.value_counts(), strict=True):
        if sizes.get(group, size) != size:
            raise InputError(
                f"Group {group} has {size:,} cells, but {sizes[group]:,} in the table of --rename, "
                "which seems to describe other labels. If it does not, delete its column 'cells'."
            )
    codes, names = pd.factorize(pd.Index([new.get(group, group) for group in groups]))
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], names)
