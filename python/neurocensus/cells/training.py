"""A model of given labels, from cells or from a table of means, and how well it does."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.model import CellModel, in_order
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError, listing
from neurocensus.io.genes import names_and_ids

_RESERVED = ("cell", "probability", "runner_up", "reason", "flag", "doublet_score")


@dataclass(frozen=True)
class Training:
    model: CellModel
    accuracy: pd.DataFrame
    """A row for each label of each level."""
    confusion: pd.DataFrame
    """A row for each label and what it was mistaken for."""

    def summary(self) -> dict[str, float]:
        """For each level, the share of cells that are labelled rightly."""
        tried = self.accuracy.dropna(subset="accuracy")
        return {
            str(level): round(float(np.average(rows["accuracy"], weights=rows["share"])), 4)
            for level, rows in tried.groupby("level", sort=False)
        }


def label_table(adata: AnnData, keys: Sequence[str]) -> pd.DataFrame:
    """Each cell's labels, from coarse to fine. Blank labels are missing."""
    if not keys or len(set(keys)) < len(keys):
        raise InputError("Name each column of labels once, from coarse to fine.")
    if taken := [key for key in keys if key in _RESERVED]:
        raise InputError(f"`assign` writes its own column {taken[0]!r}. Rename those labels.")
    columns = {}
    for key in keys:
        labels = inputs.groups(adata, key)
        labels = labels.remove_categories([name for name in labels.categories if not name.strip()])
        sizes = labels.value_counts().to_numpy()
        values = pd.Categorical(adata.obs[key]).categories
        fractions = values.dtype.kind == "f" and (values.to_numpy() % 1 != 0).any()
        if len(sizes) > 12 and (fractions or sizes[sizes < 3].sum() > sizes.sum() / 2):
            raise InputError(
                f"{key!r} has {len(sizes):,} values for {adata.n_obs:,} cells, so it is a "
                "measurement or a name. Give a column of cell types."
            )
        columns[key] = labels
    table = pd.DataFrame(columns)
    if table[keys[-1]].nunique() < 2:
        raise InputError(f"{keys[-1]!r} needs two labels or more to tell apart.")
    for coarse, fine in pairwise(keys):
        parents = table.groupby(fine, observed=True)[coarse].nunique()
        children = table.groupby(coarse, observed=True)[fine].nunique()
        if parents.mean() > children.mean() and len(parents) < len(children):
            raise InputError(f"{coarse!r} is finer than {fine!r}. List labels from coarse to fine.")
    return table


def from_cells(
    source: Source,
    adata: AnnData,
    labels: pd.DataFrame,
    execution: _core.Execution,
    mask_var: inputs.Mask = None,
    seed: int = 0,
) -> Training:
    """Train on the cells that `label_table` labels.

    A cell whose labels stop early is left out, unless no cell under its last label goes further.
    """
    keys = list(labels)
    codes = pd.DataFrame({key: labels[key].cat.codes for key in keys})
    kept = (codes >= 0).any(axis=1)
    for depth, key in enumerate(keys[1:], 1):
        kept &= (codes[key] >= 0) | (codes.groupby(keys[:depth])[key].transform("max") < 0)
    genes = inputs.gene_mask(adata, mask_var)
    if left_out := int((~kept).sum()):
        warnings.warn(f"{left_out:,} cells lack a label, and are left out.", stacklevel=3)
    leaves = codes[kept].groupby(keys)
    numbers = np.full(len(codes), -1, np.int32)
    numbers[kept] = leaves.ngroup()
    found = _core.train(source.core, numbers, inputs.design(genes, None, None), seed, execution)
    paths = leaves.size().index.to_frame()
    levels = {
        key: pd.Categorical.from_codes(
            paths[key].to_numpy(), labels[key].cat.categories
        ).remove_unused_categories()
        for key in keys
    }
    return _training(found["model"], adata, levels, found["labels"], found["held_out"])


def from_means(
    means: AnnData, execution: _core.Execution, mask_var: inputs.Mask = None
) -> Training:
    """A model of classes x genes mean counts. Its accuracy is that on simulated cells."""
    values = means.X.toarray() if sp.issparse(means.X) else means.X
    if means.n_obs < 2 or not means.obs_names.is_unique:
        raise InputError("A table of means needs two classes or more, each with its own name.")
    means = means[:, (genes := inputs.gene_mask(means, mask_var))]
    core = _core.model_of_means(np.asarray(values, np.float32)[:, genes])
    if core.fields()["typical_depth"] < 1.5:
        raise InputError("The classes have hardly a count each. Give mean counts per cell.")
    classes = np.arange(means.n_obs)
    trial = _core.simulate_trial(core, classes, np.arange(means.n_vars), execution)
    return _training(core, means, {"label": in_order(means.obs_names)}, classes, trial)


def check_means(adata: AnnData) -> None:
    """Refuse cells that were given without their labels."""
    values = adata.X.data if sp.issparse(adata.X) else adata.X
    if values is None or not (np.asarray(values) % 1).any():
        known = listing(adata.obs.columns, 20) or "none"
        raise InputError(
            "These are cells, not a table of mean counts, so name their labels. "
            f"The columns are: {known}."
        )


def leaf_labels(levels: dict[str, pd.Categorical]) -> list[str]:
    """Each cluster's finest label."""
    return [next(filter(pd.notna, path[::-1])) for path in zip(*levels.values(), strict=True)]


def _training(
    core: _core.Model,
    adata: AnnData,
    leaves: dict[str, pd.Categorical],
    leaf_of: np.ndarray,
    trial: dict[str, Any],
) -> Training:
    levels = {key: level[leaf_of] for key, level in leaves.items()}
    names = leaf_labels(levels)
    model = CellModel(
        core,
        *names_and_ids(adata.var),
        names,
        leaf_of.astype(np.int32),
        np.empty((0, 4)),
        levels=levels,
        cluster_labels=names,
        trained=True,
    )
    return Training(
        model, *score_trial(trial, leaves, np.bincount(leaf_of, core.fields()["priors"]))
    )


def score_trial(
    trial: dict[str, Any], levels: dict[str, pd.Categorical], shares: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tables of accuracy and confusion. ``levels`` and ``shares`` describe the trial's labels."""
    truths, calls = trial["truths"], trial["calls"]
    weights = shares[truths] / np.bincount(truths)[truths]  # Rare labels are tried more often.
    accuracies, confusions = [], []
    for level in levels.values():
        labels = np.array([*level, None], dtype=object)
        cells = pd.DataFrame(
            {"label": labels[truths], "taken_for": labels[calls], "share": weights}
        )
        cells = cells.dropna(subset="label").fillna({"taken_for": ""})
        cells["share"] /= cells.groupby("label")["share"].transform("sum")
        pairs = cells.groupby(["label", "taken_for"], as_index=False)["share"].sum()
        right = pairs["label"] == pairs["taken_for"]
        wrong = pairs[~right].sort_values("share", ascending=False, kind="stable")
        table = pd.DataFrame({"share": pd.Series(shares).groupby(labels[:-1], sort=False).sum()})
        table["tried"] = cells["label"].value_counts().reindex(table.index, fill_value=0)
        hits = pairs[right].set_index("label")["share"].reindex(table.index, fill_value=0.0)
        table["accuracy"] = hits.where(table["tried"] > 0)
        rivals = wrong.drop_duplicates("label").set_index("label")["taken_for"]
        table["taken_for"] = rivals.reindex(table.index, fill_value="")
        accuracies.append(table.rename_axis("label").reset_index())
        confusions.append(wrong)
    accuracy, confusion = (
        pd.concat(tables, keys=list(levels), names=["level"]).reset_index(0).reset_index(drop=True)
        for tables in (accuracies, confusions)
    )
    return accuracy.round({"accuracy": 4}), confusion.round(4)
