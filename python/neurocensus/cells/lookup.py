"""Look up labels, colours, trees and results in an AnnData, or say what is missing."""

import difflib
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus.errors import InputError

CLUSTER = "prommt_cluster"
TYPE = "prommt_type"
#: Paul Tol's "muted" scheme, which is made to stay distinct under colour blindness.
_HUES = "332288", "88ccee", "cc6677", "117733", "ddcc77", "aa4499", "44aa99", "882255", "999933"

T = TypeVar("T")


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence offering the known names, or those most like ``name``."""
    names = [str(each) for each in known]
    if len(names) <= 12:
        return f"Choose from: {', '.join(map(repr, names))}." if names else "There are none."
    folded = {each.casefold(): each for each in names}
    close = difflib.get_close_matches(str(name).casefold(), folded)
    if close:
        return f"Did you mean {' or '.join(repr(folded[each]) for each in close)}?"
    return f"The first are {', '.join(map(repr, names[:5]))}."


def choose(argument: str, value: str, choices: Mapping[str, T]) -> T:
    """The choice that an argument names."""
    if value not in choices:
        raise InputError(f"{argument}={value!r} is not known. {suggest(value, choices)}")
    return choices[value]


def check_whole(argument: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number in this range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(
            f"{argument} must be a whole number from {least} to {most:,}, not {value}."
        )


def result_keys(default: str, key_added: str | None) -> tuple[str, str]:
    """The keys for ``obsm`` and for the rest, as scanpy's ``pca`` and ``tsne`` choose them."""
    return (f"X_{default}", default) if key_added is None else (key_added, key_added)


def stored(place: Mapping[str, Any], key: str, function: str) -> Any:
    """A result that ``function`` writes. In ``obsm`` its key may start with ``X_``."""
    for name in (key, f"X_{key}"):
        if name in place:
            return place[name]
    raise InputError(f"There is no result called {key!r}. Run nc.tl.{function} first.")


def factor_values(adata: AnnData, key: str, factor: int) -> np.ndarray:
    """Every cell's value of one latent factor, counted from 0."""
    factors = np.asarray(stored(adata.obsm, key, "latent_factors"))
    if not 0 <= factor < factors.shape[1]:
        raise InputError(f"factor must be between 0 and {factors.shape[1] - 1}, not {factor}.")
    return factors[:, factor]


def labels_of(adata: AnnData, key: str) -> pd.Categorical:
    """A column of ``obs`` as a categorical of strings."""
    if key not in adata.obs:
        hint = "Run nc.tl.cluster first." if key in (CLUSTER, TYPE) else suggest(key, adata.obs)
        raise InputError(f"obs has no column {key!r}. {hint}")
    labels = pd.Categorical(adata.obs[key])
    if adata.obs[key].dtype.kind == "f" and (labels.categories % 1 != 0).any():
        raise InputError(f"obs[{key!r}] holds measurements, but labels of groups are needed.")
    return labels.rename_categories(str)


def stored_tree(adata: AnnData, groupby: str) -> Mapping[str, Any] | None:
    """The dendrogram of the groups, unless there is none or they have changed since."""
    tree = adata.uns.get(f"dendrogram_{groupby}")
    if tree is None:
        return None
    groups, order = labels_of(adata, groupby).categories, tree["categories_idx_ordered"]
    current = len(order) == len(groups) and list(groups[order]) == list(tree["categories_ordered"])
    return tree if current else None


def leaf_order(adata: AnnData, groupby: str) -> list[str]:
    """All groups: in the order of their tree if there is one, and otherwise in their own."""
    groups = labels_of(adata, groupby).categories
    tree = stored_tree(adata, groupby)
    return list(groups if tree is None else tree["categories_ordered"])


def colours_of(adata: AnnData, groupby: str) -> dict[str, str]:
    """Each group's colour, from ``uns[f"{groupby}_colors"]`` or else from the palette.

    No scheme keeps dozens of colours apart, so nine hues go round, in three shades. Consecutive
    groups always differ, and plots with more than nine groups label them directly.
    """
    groups = labels_of(adata, groupby).categories
    given = adata.uns.get(f"{groupby}_colors", [])
    if len(given) >= len(groups):
        return dict(zip(groups, given, strict=False))
    hues = np.array([list(bytes.fromhex(hue)) for hue in _HUES])
    shades = np.concatenate([hues, hues + 0.3 * (255 - hues), 0.72 * hues]).round().astype("u1")
    return {group: f"#{shades[k % len(shades)].tobytes().hex()}" for k, group in enumerate(groups)}


def label_places(places: np.ndarray, groups: pd.Categorical) -> pd.DataFrame:
    """Where on a map to name each group, largest first: at the cell nearest to its median."""
    cells = pd.DataFrame(places, columns=["x", "y"])[groups.codes >= 0]
    by_group = groups[groups.codes >= 0]
    offsets = cells - cells.groupby(by_group, observed=True).transform("median")
    nearest = (offsets**2).sum(axis=1).groupby(by_group, observed=True).agg(["idxmin", "size"])
    nearest = nearest.sort_values("size", ascending=False, kind="stable")
    return cells.loc[nearest["idxmin"]].set_axis(nearest.index)


def clustering_of(adata: AnnData, groupby: str, level: str = "cluster") -> dict[str, Any] | None:
    """What ``nc.tl.cluster`` wrote to ``uns``, if ``groupby`` is its column for this level."""
    result = adata.uns.get(groupby.removesuffix(f"_{level}"))
    ours = groupby.endswith(f"_{level}") and isinstance(result, dict) and "clusters" in result
    return result if ours else None


def options_of(adata: AnnData, groupby: str) -> Mapping[str, Any]:
    """The options with which ``nc.tl.cluster`` found these groups; none for other labels."""
    result = clustering_of(adata, groupby) or clustering_of(adata, groupby, "type") or {}
    return result.get("params", {})


def titles_of(adata: AnnData, groupby: str) -> pd.Series:
    """Each group's label, followed by its name from the clustering while the label is a number."""
    groups = labels_of(adata, groupby).categories
    table = (clustering_of(adata, groupby) or {}).get("clusters")
    names = {} if table is None else dict(zip(table["cluster"], table["name"], strict=True))
    return pd.Series(
        [f"{g} {names[g]}" if g.isdigit() and g in names else g for g in groups], groups
    )
