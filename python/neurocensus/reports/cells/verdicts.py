"""Which neighbouring types are discrete, and the evidence for the closest calls."""

from typing import Any

import numpy as np
import pandas as pd

from neurocensus import _core, defaults
from neurocensus.cells import inputs
from neurocensus.cells.storage.source import borrow
from neurocensus.cells.tables import pair_table
from neurocensus.reports.cells.hierarchy import Hierarchy
from neurocensus.reports.cells.subject import Subject, counterparts

_HISTOGRAMS = 6
_SCORED_CELLS = 500
#: Beside a group this many times its size, the smaller one's histogram cannot be seen.
_MOST_UNEQUAL = 10
_WEAKEST_FIRST = ["continuous", "undecided", "discrete"]


def verdicts(subject: Subject, hierarchy: Hierarchy) -> dict[str, Any]:
    """``pairs`` of types, each as weak as its weakest pair of clusters; and ``histograms``."""
    types, units = hierarchy.types, subject.clusters
    if hierarchy.inherited and units is not None and "pairs" in subject.clustering:
        pairs, scored = subject.clustering["pairs"], None
    else:
        units, scored = types, _compare_all(subject, types)
        pairs = pair_table(scored, types.categories)
    type_of = np.append(counterparts(units, types), -1)
    one, other = (units.categories.get_indexer(pairs[k].astype(str)) for k in ("first", "second"))
    table = pd.DataFrame(
        {
            "first": np.minimum(type_of[one], type_of[other]),
            "second": np.maximum(type_of[one], type_of[other]),
            "d": pairs["d_prime"].to_numpy(float).round(2),
            "valley": pairs["valley"].to_numpy(float).round(2),
            "verdict": pd.Categorical(pairs["verdict"].astype(str), _WEAKEST_FIRST),
            "confounded": np.asarray(pairs.get("confounded", False), bool),
            "one": one,
            "other": other,
        }
    )
    table = table[(table["first"] >= 0) & (table["first"] != table["second"])]
    table = table.sort_values(["verdict", "d"], kind="stable").drop_duplicates(["first", "second"])

    sizes = np.bincount(units.codes[subject.sound], minlength=len(units.categories))
    ends = sizes[table[["one", "other"]].to_numpy()]
    visible = table[_MOST_UNEQUAL * ends.min(axis=1) >= ends.max(axis=1)]
    discrete, joined = (visible[visible["verdict"] == kind] for kind in ("discrete", "continuous"))
    joined = joined.tail(max(_HISTOGRAMS // 2, _HISTOGRAMS - len(discrete)))
    histograms = []
    for place, pair in pd.concat([joined, discrete]).head(_HISTOGRAMS).iterrows():
        sides = [pair["one"], pair["other"]]
        found = _compare(subject, units, sides) if scored is None else [scored[place]]
        histograms += [
            _histogram([each["first_scores"], each["second_scores"]], sizes[sides])
            | {"types": type_of[sides].tolist(), **pair[["d", "valley", "verdict"]].to_dict()}
            | {"clusters": list(units.categories[sides]) if scored is None else None}
            for each in found
        ]
    shown = table.drop(columns=["one", "other"])
    return {"pairs": shown.to_dict("records"), "histograms": histograms}


def _compare_all(subject: Subject, types: pd.Categorical) -> list[dict[str, Any]]:
    """On all cells, as ``nc.tl.separation`` does: a sample would leave more pairs undecided."""
    if len(types.categories) == 1:
        return []
    data, options = subject.data, defaults.SEPARATION
    codes = data.codes(types)
    codes[data.cells[~subject.sound & np.isin(types.codes, types.codes[subject.sound])]] = -1
    genes = np.isin(np.arange(subject.adata.n_vars), data.genes)
    design = inputs.design(genes, codes >= 0, subject.batches)
    settings = options.num_neighbours, options.max_cells, subject.seed
    return _core.separation(data.source.core, codes, design, *settings, data.execution)


def _compare(subject: Subject, units: pd.Categorical, sides: list[int]) -> list[dict[str, Any]]:
    """Two clusters, from a sample of each. The clustering keeps no scores."""
    data = subject.data
    codes = np.select([(units.codes == side) & subject.sound for side in sides], [0, 1], -1)
    rows = data.sample(1, subject.seed, codes, _SCORED_CELLS)
    rows = rows[codes[rows] >= 0]
    if len(set(codes[rows])) < 2:
        return []
    source = _core.Source.memory(borrow(data.read(rows)))
    design = inputs.design(None, None, subject.batches_of(rows))
    settings = 1, _SCORED_CELLS, subject.seed
    return _core.separation(source, codes[rows], design, *settings, subject.sample.execution)


def _histogram(sides: list[np.ndarray], sizes: np.ndarray) -> dict[str, Any]:
    scores = np.concatenate(sides)
    span = tuple(np.quantile(scores, [0.002, 0.998])) if len(scores) else (0, 1)
    edges = np.histogram_bin_edges([], int(np.clip(np.sqrt(len(scores)), 12, 36)), span)
    # Scaling each side to the same area would show a dip where there is none.
    heights = [
        (np.histogram(side, edges)[0] * size / max(len(side), 1)).round(1).tolist()
        for side, size in zip(sides, sizes, strict=True)
    ]
    return {"span": [float(edges[0]), float(edges[-1])], "heights": heights}
