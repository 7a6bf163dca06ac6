"""Choose the genes of a probe panel."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurocensus import _core
from neurocensus.cells.lookup import check_whole, choose, suggest
from neurocensus.cells.model import CellModel, in_order
from neurocensus.cells.training import score_trial
from neurocensus.errors import InputError
from neurocensus.io.genes import match_genes

_MAX_GENES = 10_000


def design_panel(
    model: CellModel,
    count: int,
    execution: _core.Execution,
    *,
    level: str | None = None,
    require: Sequence[str] = (),
    forbid: Sequence[str] = (),
    min_mean: float = 0,
    max_mean: float | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The genes, best first, and the accuracy to expect for each type."""
    check_whole("The number of genes", count, 2, _MAX_GENES)
    levels = {"cluster": model.clusters} | model.taxonomy
    level = level or list(model.taxonomy)[-1]
    # A branch that ends above this level stands as its finest label.
    labels = in_order(
        pd.Series(choose("level", level, levels), dtype=object).fillna(
            pd.Series(model.clusters, dtype=object)
        )
    )
    if len(labels.categories) < 2:
        raise InputError(f"The model has one label at level {level!r}, so nothing to tell apart.")

    fields = model.core.fields()
    depths = fields["cluster_depths"] if len(fields["cluster_depths"]) else fields["typical_depth"]
    shares = np.bincount(labels.codes, fields["priors"])
    weights = fields["priors"] * depths / shares[labels.codes]
    means = (
        pd.DataFrame(fields["means"] * weights[:, None].astype(np.float32))
        .groupby(labels.codes)
        .sum()
        .to_numpy()
    )
    peaks = means.max(axis=0)

    names = np.array(model.gene_names, dtype=object)
    required = _places(model, require, must_exist=True)
    forbidden = np.isin(names, names[_places(model, forbid, must_exist=False)])
    if forbidden[required].any():
        raise InputError(f"{names[required][forbidden[required]][0]} is required and forbidden.")
    if len(required) > count:
        raise InputError(f"{len(required)} genes are required, for a panel of {count}.")
    allowed = (fields["depth_weights"] > 0) & ~forbidden & ~pd.Index(names).duplicated(keep=False)
    allowed &= (peaks >= min_mean) & (peaks <= (np.inf if max_mean is None else max_mean))
    allowed[required] = True
    if allowed.sum() < count:
        raise InputError(f"Only {allowed.sum():,} genes are allowed, for a panel of {count:,}.")

    genes = _core.choose_panel(
        model.core, labels.codes, count, required, np.flatnonzero(allowed), execution
    )
    table = pd.DataFrame({"gene": names[genes]})
    if model.gene_ids:
        table["gene_id"] = np.array(model.gene_ids)[genes]
    table["highest_in"] = labels.categories[means[:, genes].argmax(axis=0)]
    table["mean"] = peaks[genes].astype(float).round(3)
    table["required"] = np.isin(genes, required)
    trial = _core.simulate_trial(model.core, labels.codes, np.sort(genes), execution)
    return table, score_trial(trial, {level: in_order(labels.categories)}, shares)[0]


def _places(model: CellModel, genes: Sequence[str], *, must_exist: bool) -> np.ndarray:
    names = list(dict.fromkeys([genes] if isinstance(genes, str) else genes))
    if not names:
        return np.empty(0, np.int32)
    places = match_genes(model.gene_names, model.gene_ids, names)
    for name in np.array(names)[places < 0].tolist():
        message = f"The model has no gene {name!r}. {suggest(name, model.gene_names)}"
        if must_exist:
            raise InputError(message)
        warnings.warn(message, stacklevel=4)
        break
    return places[places >= 0]
