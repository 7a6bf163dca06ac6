"""Merge and rename groups, and keep what describes them in step."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.dendrogram import as_linkage, scanpy_dendrogram
from neurocensus.cells.lookup import (
    CLUSTER,
    clustering_of,
    colours_of,
    labels_of,
    options_of,
    stored_tree,
    suggest,
)
from neurocensus.cells.relabelling import origins, relabel_model
from neurocensus.cells.selection import select
from neurocensus.errors import InputError
from neurocensus.tl import expression
from neurocensus.tl.clustering import PathLike

_SIDES = "first", "second", "group"


def tree(
    adata: AnnData,
    groupby: str,
    *,
    batch_key: str | None = None,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Build the article's tree for any labels: on the model of the groups, and the genes that tell
    them apart. A clustering's own clusters get its tree, in which types are branches. Writes
    ``uns[f"dendrogram_{groupby}"]``, as scanpy reads it. The arguments are as in `cluster`, whose
    ``batch_key`` is the default for its own labels."""
    adata = inputs.writable(adata, copy)
    names = list(labels_of(adata, groupby).categories)
    own = clustering_of(adata, groupby)
    if own is not None and list(own["clusters"]["cluster"]) == names and len(names) > 1:
        adata.uns[f"dendrogram_{groupby}"] = scanpy_dendrogram(own["linkage"], names, groupby)
        return adata if copy else None
    with select(adata, layer, mask_var, None, assume_counts, n_jobs, labelled=groupby) as data:
        params, groups = options_of(adata, groupby), data.labels(groupby).categories
        model = data.model(groupby, batch_key or params.get("batch_key"), params.get("seed", 0))
    if len(absent := labels_of(adata, groupby).categories.difference(groups)):
        raise InputError(
            f"Group {absent[0]!r} of {groupby!r} has no cell with counts. Drop such groups with "
            "cat.remove_unused_categories()."
        )
    if len(groups) > 1:
        joins = _core.cluster_tree(model, data.execution)["joins"]
        found = scanpy_dendrogram(as_linkage(joins), list(groups), groupby)
        adata.uns[f"dendrogram_{groupby}"] = found
    return adata if copy else None


def rename_clusters(
    adata: AnnData,
    names: Mapping[str, str],
    groupby: str = CLUSTER,
    *,
    model: PathLike | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rename groups by ``{old: new}``: in ``obs``, the tree, the markers and the tables of
    clusters, types and pairs. Each keeps its colour.

    ``model`` is the file that `cluster` or `train` saved for these groups. It takes the names too,
    with any earlier changes to a clustering, so that `assign` gives them to new cells.
    """
    renamed = _relabelling(adata, groupby, list(names.items()))
    if len(twice := renamed[renamed.duplicated()]):
        raise InputError(
            f"Two groups would be called {twice.iloc[0]!r}. Use nc.tl.merge_clusters to join them."
        )
    adata = inputs.writable(adata, copy)
    _relabel(adata, groupby, renamed, None, None, model)
    return adata if copy else None


def merge_clusters(
    adata: AnnData,
    groups: Mapping[str, Sequence[str]] | Sequence[str],
    groupby: str = CLUSTER,
    *,
    model: PathLike | None = None,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Join groups by ``{new: [old, old, ...]}``, or a list of them under a label like ``"3+4"``.

    The new group takes the colour, the gene name and the place in the tree of its largest member.
    Markers are measured again, from ``layer`` if the counts have moved there since. Merging
    clusters of different types merges those types, and likewise their classes. A merged group has
    no stability, and its pairs are dropped from the tables of separation: ``nc.tl.separation``
    tests them again. ``model`` is as in `rename_clusters`.
    """
    if not isinstance(groups, Mapping):
        groups = {"+".join(map(str, groups)): groups}
    moves = [(old, new) for new, members in groups.items() for old in np.atleast_1d(members)]
    renamed = _relabelling(adata, groupby, moves)
    moved = renamed.index.isin([str(old) for old, _ in moves])
    if len(taken := renamed[~moved & renamed.isin(renamed[moved])]):
        raise InputError(f"A group is already called {taken.iloc[0]!r}. List it to merge it too.")
    adata = inputs.writable(adata, copy)
    _relabel(adata, groupby, renamed, layer, n_jobs, model)
    return adata if copy else None


def _relabelling(adata: AnnData, groupby: str, moves: list[tuple[Any, Any]]) -> pd.Series:
    """Every group's new label, indexed by its old one."""
    groups = labels_of(adata, groupby).categories
    given: dict[str, str] = {}
    for old, new in ((str(old), str(new)) for old, new in moves):
        if old not in groups:
            raise InputError(f"{groupby!r} has no group {old!r}. {suggest(old, groups)}")
        if given.setdefault(old, new) != new:
            raise InputError(f"Group {old!r} cannot be both {given[old]!r} and {new!r}.")
        if not new.strip():
            raise InputError(f"The new name of group {old!r} is empty.")
    return pd.Series([given.get(group, group) for group in groups], groups)


def _relabel(
    adata: AnnData,
    groupby: str,
    renamed: pd.Series,
    layer: str | None,
    n_jobs: int | None,
    model: PathLike | None,
) -> None:
    """Apply the new labels whole or not at all."""
    obs, uns = adata.obs.copy(), dict(adata.uns)
    try:
        _Relabeller(adata, layer, n_jobs).apply(groupby, renamed)
        if model is not None:
            relabel_model(model, adata, groupby, renamed)
    except BaseException:
        adata.obs, adata.uns = obs, uns
        raise


def _mapped(labels: Any, renamed: pd.Series) -> pd.Categorical:
    """The labels renamed. Those that ``renamed`` lacks become missing."""
    codes, names = pd.factorize(renamed)
    old = pd.Categorical(labels).rename_categories(str).set_categories(renamed.index)
    return pd.Categorical.from_codes(np.append(codes, -1)[old.codes], names)


class _Relabeller:
    """Entries of ``uns`` are replaced, never changed, so that a shallow copy can restore them."""

    def __init__(self, adata: AnnData, layer: str | None, n_jobs: int | None) -> None:
        self.adata, self.layer, self.n_jobs = adata, layer, n_jobs

    def apply(self, groupby: str, renamed: pd.Series) -> None:
        adata = self.adata
        labels = labels_of(adata, groupby)
        sizes = labels.value_counts().set_axis(renamed.index)
        heirs = sizes.groupby(renamed, sort=False).idxmax()  # The largest member of each new group.
        colours, dendrogram = colours_of(adata, groupby), stored_tree(adata, groupby)

        adata.obs[groupby] = _mapped(labels, renamed)
        uns = adata.uns  # Setting a column turns a view into a copy.
        uns[f"{groupby}_colors"] = [colours[heir] for heir in heirs]
        uns.pop(f"dendrogram_{groupby}", None)
        linkage = np.empty((0, 4))
        if dendrogram is not None and len(heirs) > 1:
            linkage = _prune(dendrogram["linkage"], renamed.index.get_indexer(heirs))
            uns[f"dendrogram_{groupby}"] = scanpy_dendrogram(linkage, list(heirs.index), groupby)
        for key, result in list(uns.items()):
            params = result.get("params") if isinstance(result, Mapping) else None
            if isinstance(params, Mapping) and str(params.get("groupby")) == groupby:
                self._update_result(key, groupby, renamed)
        if clustering_of(adata, groupby) is not None:
            self._update_clusters(groupby.removesuffix("_cluster"), renamed, heirs, linkage)
        elif clustering_of(adata, groupby, "type") is not None:
            self._update_types(groupby.removesuffix("_type"), renamed, heirs)
        elif clustering_of(adata, groupby, "class") is not None:
            self._update_classes(groupby.removesuffix("_class"), renamed, heirs)
        ours = any(clustering_of(adata, groupby, level) for level in ("type", "class"))
        if ours and f"{groupby}_name" in adata.obs:
            names = adata.obs[f"{groupby}_name"].groupby(labels, observed=False).first().astype(str)
            self._follow(
                f"{groupby}_name",
                renamed.map(heirs).map(names).set_axis(names).groupby(level=0).first(),
            )

    def _update_result(self, key: str, groupby: str, renamed: pd.Series) -> None:
        """Bring markers, or a test of separation, up to date."""
        uns = self.adata.uns
        result = uns[key] = deepcopy(uns[key])
        params = result["params"]
        if "restrict_to" in params and params["restrict_to"][0] == groupby:
            params["restrict_to"] = [groupby, *renamed[list(params["restrict_to"][1:])].unique()]
        if "pairs" in result:
            result |= {name: _pairs(result[name], renamed) for name in ("pairs", "scores")}
        elif "names" not in result:
            return
        elif renamed.is_unique:
            _rename_markers(result, renamed)
        elif params.get("method") == expression.METHOD and renamed.nunique() > 1:
            self._measure_again(key, groupby, params)
        else:
            del uns[key]
            message = f"The markers in uns[{key!r}] were for the old groups, and are removed."
            warnings.warn(message, stacklevel=5)

    def _measure_again(self, key: str, groupby: str, params: Mapping[str, Any]) -> None:
        restriction = params.get("restrict_to")
        expression.markers(
            self.adata,
            groupby,
            n_genes=params.get("n_genes"),
            layer=self.layer or params.get("layer"),
            mask_var=params.get("mask_var"),
            restrict_to=None if restriction is None else (restriction[0], restriction[1:]),
            assume_counts=params["assume_counts"],
            key_added=key,
            n_jobs=self.n_jobs,
        )

    def _update_clusters(
        self, key: str, renamed: pd.Series, heirs: pd.Series, linkage: np.ndarray
    ) -> None:
        """Bring the rest of what ``nc.tl.cluster`` wrote up to date."""
        obs, result = self.adata.obs, self.adata.uns[key]
        old = result["clusters"].astype({"cluster": str, "name": str, "type": str})
        old = old[old["cluster"].isin(renamed.index)].set_index("cluster", drop=False)
        merged = old.groupby(renamed, sort=False)
        table = old.loc[merged["cells"].idxmax()].set_axis(merged.size().index)
        table["cluster"] = table.index
        counted = [name for name in table if name == "cells" or name.startswith("cells_in_")]
        table[counted] = merged[counted].sum()
        for name in table.columns.intersection(["isolation", "stability"]):
            table[name] = table[name].where(merged.size() == 1)
        self.adata.uns[key] = result | {
            "clusters": table.reset_index(drop=True),
            "origins": origins(result).assign(cluster=lambda rows: rows["cluster"].map(renamed)),
            "pairs": _pairs(result["pairs"], renamed),
            "linkage": linkage if len(linkage) == len(heirs) - 1 else result["linkage"],
        }
        if f"{key}_runner_up" in obs:
            second = _mapped(obs[f"{key}_runner_up"], renamed)
            second[second.codes == obs[f"{key}_cluster"].cat.codes] = np.nan
            obs[f"{key}_runner_up"] = second
        if renamed.is_unique:
            return
        if f"{key}_name" in obs:
            names = renamed[old.index].map(table["name"]).set_axis(old["name"])
            self._follow(f"{key}_name", names)
        self._merge_parents(f"{key}_type", merged["type"], table["type"])
        if "types" in (result := self.adata.uns[key]):
            sizes = result["clusters"]["type"].value_counts()
            types = result["types"].assign(clusters=lambda t: t["type"].astype(str).map(sizes))
            self.adata.uns[key] = result | {"types": types}

    def _update_types(self, key: str, renamed: pd.Series, heirs: pd.Series) -> None:
        obs, result = self.adata.obs, self.adata.uns[key]
        clusters = result["clusters"].assign(type=lambda t: t["type"].astype(str).map(renamed))
        self.adata.uns[key] = result | {"clusters": clusters}
        if f"{key}_doublet_with" in obs:
            obs[f"{key}_doublet_with"] = _mapped(obs[f"{key}_doublet_with"], renamed)
        if "types" not in result:
            return
        old = result["types"].astype({"type": str, "class": str, "continuous_with": str})
        old = old[old["type"].isin(renamed.index)].set_index("type", drop=False)
        merged = old.groupby(renamed, sort=False)
        table = old.loc[heirs[merged.size().index]].set_axis(merged.size().index)
        table["type"] = table.index
        counted = [n for n in table if n in ("cells", "clusters") or n.startswith("cells_in_")]
        table[counted] = merged[counted].sum()
        table["stability"] = table["stability"].where(merged.size() == 1)
        for name, lists in merged["continuous_with"]:
            listed = f"; {'; '.join(lists)}; "
            others = renamed[[f"; {other}; " in listed for other in renamed.index]].unique()
            table.at[name, "continuous_with"] = "; ".join(others[others != name])
        self.adata.uns[key] |= {"types": table.reset_index(drop=True)}
        self._merge_parents(f"{key}_class", merged["class"], table["class"])

    def _update_classes(self, key: str, renamed: pd.Series, heirs: pd.Series) -> None:
        result = self.adata.uns[key] = dict(self.adata.uns[key])
        for name in result.keys() & {"clusters", "types"}:
            table = result[name] = result[name].astype({"class": str})
            if "class_name" in table:
                names = table.groupby("class")["class_name"].first()
                table["class_name"] = table["class"].map(renamed).map(heirs).map(names)
            table["class"] = table["class"].map(renamed)

    def _merge_parents(self, groupby: str, members: Any, kept: pd.Series) -> None:
        """Join the parents of each new group's ``members``, as the one that the group ``kept``."""
        if groupby not in self.adata.obs:
            return
        parents = labels_of(self.adata, groupby).categories.to_series()
        for group, own in members:
            if own.isin(parents.index).all():
                parents[parents.isin(parents[own])] = parents[kept[group]]
        self._follow(groupby, parents)

    def _follow(self, groupby: str, changes: pd.Series) -> None:
        groups = labels_of(self.adata, groupby).categories
        renamed = pd.Series([changes.get(group, group) for group in groups], groups)
        if not renamed.is_unique:
            self.apply(groupby, renamed)


def _prune(linkage: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The tree of the kept leaves, which are numbered in the order given."""
    nodes = np.full(2 * len(linkage) + 1, -1)
    nodes[kept] = range(len(kept))
    joins: list[tuple[float, ...]] = []
    for node, (left, right, height, _) in enumerate(linkage, len(linkage) + 1):
        children = nodes[int(left)], nodes[int(right)]
        nodes[node] = max(children)
        if min(children) >= 0:
            nodes[node] = len(kept) + len(joins)
            joins.append((*children, height))
    return as_linkage(np.array(joins))


def _pairs(table: pd.DataFrame, renamed: pd.Series) -> pd.DataFrame:
    """The rows whose two groups still hold the same cells, under their new labels."""
    intact = renamed.index[~renamed.duplicated(keep=False)]
    table = table[table["first"].isin(intact) & table["second"].isin(intact)]
    labels = {name: _mapped(table[name], renamed) for name in table.columns if name in _SIDES}
    return table.assign(**labels).reset_index(drop=True)


def _rename_markers(result: dict[str, Any], renamed: pd.Series) -> None:
    """Rename the groups in our markers, or in scanpy's."""
    names = renamed.to_dict()
    for field, value in result.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            columns = [(names.get(name, name), value.dtype[name]) for name in value.dtype.names]
            result[field] = np.rec.fromarrays([value[n] for n in value.dtype.names], dtype=columns)
        elif field == "table":
            value["group"] = value["group"].astype(str).map(names)
        elif isinstance(value, pd.DataFrame):
            result[field] = value.rename(columns=names)
    if result["params"].get("reference", "rest") != "rest":
        result["params"]["reference"] = names[result["params"]["reference"]]
