"""Carry renamed and merged groups into a saved model."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from neurocensus.cells.lookup import clustering_of
from neurocensus.cells.model import CellModel, in_order
from neurocensus.cells.training import leaf_labels
from neurocensus.errors import InputError


def origins(clustering: Mapping[str, Any]) -> pd.DataFrame:
    """For each cluster as it was found, its ``name`` then, and the ``cluster`` it is in now."""
    return clustering.get("origins", clustering["clusters"])[["name", "cluster"]].astype(str)


def relabel_model(
    path: str | os.PathLike[str], adata: AnnData, groupby: str, renamed: pd.Series
) -> None:
    """Bring the file up to date, once the groups of ``adata`` have been ``renamed``."""
    path = Path(path).expanduser()
    path = path / "model.h5" if path.is_dir() else path
    model = CellModel.load(path)
    if model.trained:
        level = model.levels.get(groupby)
        changed = renamed.index[renamed.index != renamed]
        if level is None or not changed.isin(level.categories).all():
            raise InputError(f"{path} was not trained on these groups of {groupby!r}.")
        levels = model.levels | {groupby: in_order(renamed.get(old, old) for old in level)}
        leaves = leaf_labels(levels)
        model = replace(model, levels=levels, cluster_labels=leaves, cluster_names=leaves)
    else:
        found = [clustering_of(adata, groupby, level) for level in ("cluster", *model.taxonomy)]
        clustering = next(filter(None, found), None)
        if clustering is None or list(origins(clustering)["name"]) != model.cluster_names:
            raise InputError(f"{path} is not the model of the clustering in {groupby!r}.")
        clusters = list(origins(clustering)["cluster"])
        rows = clustering["clusters"].astype(str).set_index("cluster").loc[clusters]
        levels = {name: in_order(rows[name]) for name in model.taxonomy}
        model = replace(model, levels=levels, cluster_labels=clusters)
    model.save(path)
