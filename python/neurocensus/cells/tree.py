"""The cluster tree in scipy's and scanpy's terms, and the names that its branches give."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

_NAME_GENES = 3


def as_linkage(joins: np.ndarray) -> np.ndarray:
    """A scipy linkage matrix from the core's (left, right, height) rows."""
    sizes = [1.0] * (len(joins) + 1)
    for left, right, _ in joins:
        sizes.append(sizes[int(left)] + sizes[int(right)])
    heights = np.maximum.accumulate(np.maximum(joins[:, 2], 0))
    return np.column_stack([joins[:, :2], heights, sizes[len(joins) + 1 :]])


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


def gene_names(
    linkage: np.ndarray, means: np.ndarray, sizes: np.ndarray, genes: Sequence[str]
) -> list[str]:
    """Name each cluster like ``Calb2.Vip.Nos1``, from its mean counts in a typical cell.

    Every branch takes the gene that most sets it above its sibling. A cluster's name is its own
    branch's gene, after the two strongest on the way down that the cluster itself expresses.
    """
    num_clusters = len(means)
    if num_clusters == 1 or not len(genes):
        return _unique(["All"] * num_clusters)
    floor = max(0.5, float(means[0].sum()) / 10_000)  # counts too few to make a marker
    profiles, weights = list(means), list(sizes)
    children = linkage[:, :2].astype(int)
    for pair in children:
        weights.append(sum(weights[i] for i in pair))
        profiles.append(sum(profiles[i] * np.float32(weights[i] / weights[-1]) for i in pair))

    paths: dict[int, list[tuple[int, float, float]]] = {len(profiles) - 1: []}
    for parent in reversed(range(num_clusters, len(profiles))):
        pair = children[parent - num_clusters]
        for own, other in (pair, pair[::-1]):
            high, low = profiles[own] + floor, profiles[other] + floor
            strength = np.log(high / low) * np.sqrt(floor / low)
            strength[[gene for gene, _, _ in paths[parent]]] = -np.inf
            gene = int(strength.argmax())
            midway = float(np.sqrt(high[gene] * low[gene]) - floor)
            paths[own] = [*paths[parent], (gene, float(strength[gene]), midway)]

    names = []
    for cluster in range(num_clusters):
        *above, last = paths[cluster]
        held = [step for step in above if means[cluster, step[0]] >= step[2]]
        best = sorted(held, key=lambda step: -step[1])[: _NAME_GENES - 1]
        names.append(".".join(genes[step[0]] for step in [*held, last] if step in [*best, last]))
    return _unique(names)


def _unique(names: list[str]) -> list[str]:
    totals, seen = Counter(names), Counter[str]()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(f"{name} ({seen[name]})" if totals[name] > 1 else name)
    return unique
