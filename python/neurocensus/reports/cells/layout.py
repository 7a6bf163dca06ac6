"""The map and the latent factor, fitted to samples so that a report is quick."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocensus import _core
from neurocensus.cells.lookup import CLUSTER
from neurocensus.reports.cells.hierarchy import Hierarchy
from neurocensus.reports.cells.subject import Subject, counterparts
from neurocensus.tl.factors import fit_factors
from neurocensus.tl.maps import MapOptions, map_cells

_LAID_OUT_CELLS = 10_000
_STEPS, _EXAGGERATION = 300, 1.1
_FACTOR_CELLS, _FACTOR_GENES, _FACTOR_TOLERANCE = 4000, 256, 1e-2


@dataclass(frozen=True)
class Fitted:
    """A value, or two, for each row; and how they were found, unless the user gave them."""

    values: np.ndarray
    method: dict[str, Any] | None = None


def quick_map(subject: Subject, hierarchy: Hierarchy) -> Fitted:
    """The map that the cells have, or else a new one."""
    if subject.map is not None and (subject.contents.basis or np.isfinite(subject.map).all()):
        return Fitted(subject.map)
    groups, clusters = hierarchy.types, subject.clusters
    if clusters is not None:
        groups = clusters
        if hierarchy.inherited:
            order = np.argsort(counterparts(clusters, hierarchy.types), kind="stable")
            groups = clusters.reorder_categories(clusters.categories[order])
    # The article's divergence has no place for batches.
    paper = (
        subject.clustering.get("params", {}).get("preset") == "paper" and subject.batches is None
    )
    options = MapOptions(
        "paper" if paper else "standard",
        groupby=CLUSTER,
        batch_key=subject.contents.batch_key,
        n_iter=_STEPS,
        exaggeration=_EXAGGERATION,
        method="interpolated" if len(subject.data) > 1000 else "exact",
        random_state=subject.seed,
        max_cells=_LAID_OUT_CELLS,
    )
    places, method = map_cells(subject.data, options, groups=groups)
    return Fitted(places[subject.data.cells], method)


def quick_factor(subject: Subject) -> Fitted:
    """One factor, on the genes with most counts. Its ``weights`` are in the method."""
    data, sample = subject.data, subject.sample
    options, part = _core.FactorOptions(), _core.FactorSample()
    options.seed, options.tolerance, part.max_cells = subject.seed, _FACTOR_TOLERANCE, _FACTOR_CELLS
    counts = sample.read(sample.sample(1000, subject.seed))
    # Capped, so that a gene must be high in many cells.
    totals = np.bincount(counts.indices, np.minimum(counts.data, 20), len(data.genes))
    most = np.argsort(-totals, kind="stable")[: min(_FACTOR_GENES, np.count_nonzero(totals))]
    part.genes = data.genes[most]
    values, weights, method = fit_factors(data, options, part, subject.batches_of())
    return Fitted(values[data.cells, 0], method | {"weights": weights[:, 0]})
