"""The cluster tree in scipy's and scanpy's terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurocensus import _core


def as_linkage(joins: np.ndarray) -> np.ndarray:
    """A scipy linkage matrix from the core's (left, right, height) rows."""
    sizes = [1.0] * (len(joins) + 1)
    for left, right, _ in joins:
        sizes.append(sizes[int(left)] + sizes[int(right)])
    heights = np.maximum.accumulate(np.maximum(joins[:, 2], 0))
    return np.column_stack([joins[:, :2], heights, sizes[len(joins) + 1 :]])


def cut_linkage(linkage: np.ndarray, num_groups: int) -> np.ndarray:
    """Each leaf's group when the tree is cut into this many, numbered from the left."""
    return _core.cut_tree(linkage[:, :2], num_groups)


def scanpy_dendrogram(linkage: np.ndarray, labels: Sequence[str], groupby: str) -> dict[str, Any]:
    """What ``sc.tl.dendrogram`` would store, so that scanpy's plots use this tree."""
    from scipy.cluster.hierarchy import dendrogram

    info = dendrogram(linkage, labels=list(labels), no_plot=True)
    return {
        "linkage": linkage,
        "groupby": [groupby],
        "categories_ordered": info["ivl"],
        "categories_idx_ordered": info["leaves"],
        "dendrogram_info": info,
    }
