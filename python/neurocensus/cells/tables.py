"""The core's clustering as a model and labelled tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells.dendrogram import as_linkage
from neurocensus.cells.model import CellModel, numbered, without_batches
from neurocensus.io.genes import names_and_ids

FLAGS = [flag.name for flag in _core.Flag][1:]
VERDICTS = ["continuous", "discrete", "undecided"]
_JUDGED_CELLS = 50
"""With as many on both sides, an undecided pair is too close for a gap, not merely too few."""


@dataclass(frozen=True)
class Clustering:
    """A model, and tables with a row for each cell, cluster, type, gene, pair of neighbours, and
    gene of a state."""

    model: CellModel
    cells: pd.DataFrame
    clusters: pd.DataFrame
    types: pd.DataFrame
    genes: pd.DataFrame
    pairs: pd.DataFrame
    states: pd.DataFrame
    summary: dict[str, float | int | bool]


def as_tables(
    found: dict[str, Any], adata: AnnData, batches: pd.Categorical | None, prefix: str
) -> Clustering:
    """Labels are ``prefix`` and a number."""
    gene_names, gene_ids = names_and_ids(adata.var)
    fields = found["model"].fields()
    labels, selected = found["cells"]["labels"], fields["genes"]
    linkage = as_linkage(found["tree"]["joins"])
    model = CellModel(
        without_batches(found["model"]),
        gene_names,
        gene_ids,
        found["names"],
        found["types"],
        linkage,
        levels={"class": numbered(found["classes"]), "type": numbered(found["types"])},
    )
    cells = model.cell_table(found["cells"], prefix)
    classes = [f"{prefix}{k}" for k in range(found["classes"].max() + 1)]
    codes = np.append(found["classes"], -1)[labels]
    cells.insert(2, "class", pd.Categorical.from_codes(codes, classes))
    type_codes, after_name = np.append(found["types"], -1)[labels], list(cells).index("name") + 1
    cells.insert(after_name, "class_name", pd.Categorical.from_codes(codes, found["class_names"]))
    cells.insert(
        after_name, "type_name", pd.Categorical.from_codes(type_codes, found["type_names"])
    )
    cells = with_quality(cells, found["quality"], found["types"])
    for number, state in enumerate(found["states"], 1):
        cells[f"state_{number}"] = np.where(labels < 0, np.nan, state["scores"])
    names = cells["cluster"].cat.categories
    clusters = pd.DataFrame(
        {
            "cluster": names,
            "name": model.cluster_names,
            "type": cells["type"].cat.categories[found["types"]],
            "class": np.array(classes)[found["classes"]],
            "cells": np.bincount(labels[labels >= 0], minlength=len(names)),
            "isolation": found["isolation"] if len(names) > 1 else np.nan,
            "stability": found["stability"] if len(found["stability"]) else np.nan,
        }
    )
    clusters = with_make_up(clusters, cells, batches)
    pairs = pair_table(found["pairs"], names)
    genes = pd.DataFrame(
        {
            "gene": gene_names,
            "selected": np.isin(np.arange(len(gene_names)), selected),
            "gain": found["gene_gains"],
            "dispersion": np.where(fields["depth_weights"] > 0, fields["dispersions"], np.nan),
        }
    )
    summary = {name: found[name] for name in ("score", "rounds", "converged")}
    summary["selected_gain"] = float(found["gene_gains"][selected].sum())
    summary |= {flag: int(size) for flag, size in cells["flag"].value_counts(sort=False).items()}
    types = type_table(clusters, pairs, found["type_stability"])
    types.insert(1, "name", found["type_names"])
    class_names = dict(zip(classes, found["class_names"], strict=True))
    types.insert(3, "class_name", types["class"].map(class_names))
    states = _state_table(found["states"], gene_names)
    return Clustering(model, cells, clusters, types, genes, pairs, states, summary)


def with_quality(
    cells: pd.DataFrame, quality: dict[str, np.ndarray], types: np.ndarray
) -> pd.DataFrame:
    """The table of cells with their flags, given each cluster's type. The paper preset has none."""
    if not len(quality["flags"]):
        flags = pd.Categorical.from_codes(np.full(len(cells), -1), FLAGS)
        return cells.assign(flag=flags, doublet_score=np.float32(np.nan))
    partners = np.append(types, -1)[quality["partners"]]
    counts = quality["counts"]
    return cells.assign(
        flag=pd.Categorical.from_codes(quality["flags"] - 1, FLAGS),
        doublet_score=np.where(cells["type"].isna(), np.nan, quality["doublet_scores"]),
        doublet_with=pd.Categorical.from_codes(partners, cells["type"].cat.categories),
        counts=counts,
        genes=quality["genes"],
        mito_share=quality["mitochondrial"] / np.where(counts > 0, counts, np.nan),
    )


def with_make_up(
    groups: pd.DataFrame, cells: pd.DataFrame, samples: pd.Categorical | None
) -> pd.DataFrame:
    """A table of clusters or of types, with each one's number of cells from each sample."""
    if samples is None:
        return groups
    codes, width = cells[groups.columns[0]].cat.codes.to_numpy(np.int64), len(samples.categories)
    places = (codes * width + samples.codes)[(codes >= 0) & (samples.codes >= 0)]
    counts = np.bincount(places, minlength=len(groups) * width).reshape(-1, width)
    return groups.join(pd.DataFrame(counts, columns=samples.categories).add_prefix("cells_in_"))


def type_table(clusters: pd.DataFrame, pairs: pd.DataFrame, stability: Any) -> pd.DataFrame:
    """A row for each type, with the types into which it runs without a gap."""
    counted = [name for name in clusters if name.startswith("cells_in_")]
    by_type = clusters.groupby("type", sort=False)
    table = by_type.agg(
        **{"class": ("class", "first"), "cells": ("cells", "sum"), "clusters": ("cells", "size")}
    )
    table["stability"] = stability if len(stability) else np.nan
    type_of = dict(zip(clusters["cluster"], clusters["type"], strict=True))
    neighbours: dict[str, set[str]] = {name: set() for name in table.index}
    large = clusters["cluster"][clusters["cells"] >= _JUDGED_CELLS]
    borderline = pairs["first"].isin(large) & pairs["second"].isin(large)
    joined = pairs[
        (pairs["verdict"] == "continuous") | (borderline & (pairs["verdict"] != "discrete"))
    ]
    for first, second in zip(joined["first"], joined["second"], strict=True):
        neighbours[type_of[first]].add(type_of[second])
        neighbours[type_of[second]].add(type_of[first])
    place = {name: i for i, name in enumerate(table.index)}
    table["continuous_with"] = [
        "; ".join(sorted(others - {name}, key=place.__getitem__))
        for name, others in neighbours.items()
    ]
    return table.join(by_type[counted].sum()).reset_index()


def pair_table(pairs: list[dict[str, Any]], names: pd.Index) -> pd.DataFrame:
    """The core's comparisons, a row each."""

    def values(key: str, dtype: type) -> np.ndarray:
        return np.array([pair[key] for pair in pairs], dtype)

    return pd.DataFrame(
        {
            "first": pd.Categorical.from_codes(values("first", int), names),
            "second": pd.Categorical.from_codes(values("second", int), names),
            "d_prime": values("d_prime", float),
            "valley": values("valley", float),
            "verdict": pd.Categorical.from_codes(values("verdict", int), VERDICTS),
            "confounded": values("confounded", bool),
        }
    )


def _state_table(states: list[dict[str, np.ndarray]], gene_names: list[str]) -> pd.DataFrame:
    numbers = [n for n, state in enumerate(states, 1) for _ in state["genes"]]
    genes = [gene_names[g] for state in states for g in state["genes"]]
    weights = np.concatenate([np.empty(0, np.float32), *(state["weights"] for state in states)])
    return pd.DataFrame(
        {"state": np.array(numbers, int), "gene": pd.Categorical(genes), "weight": weights}
    )
