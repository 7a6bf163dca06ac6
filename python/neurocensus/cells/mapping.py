"""Label new cells with a model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.model import CellModel, in_order
from neurocensus.cells.storage import Source
from neurocensus.cells.tables import FLAGS
from neurocensus.errors import InputError, listing
from neurocensus.io.genes import match_genes, mitochondrial, names_and_ids

REASONS = {
    "empty": "are empty, or have no counts in the model's genes",
    "unknown type": "form groups that fit no known type",
    "misfit": "have far more of some genes than any type",
    "unsure": "stop at a parent level",
}
"""In the order of the core's `Reason`."""
_LEAST_SKILL = 0.15
"""Of the accuracy above chance that all genes give, the share that the measured ones must."""


def gene_places(model: CellModel, adata: AnnData, mask_var: inputs.Mask = None) -> np.ndarray:
    """For each gene of ``adata``, its place in the model, or -1."""
    places = match_genes(model.gene_names, model.gene_ids, *names_and_ids(adata.var))
    places[~inputs.gene_mask(adata, mask_var)] = -1
    return places


def label(
    model: CellModel,
    source: Source,
    adata: AnnData,
    execution: _core.Execution,
    batch_key: inputs.BatchKey = None,
    mask_var: inputs.Mask = None,
    flag_cells: bool = True,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table of cells for counts whose genes and batches ``adata`` names, and a summary."""
    places = gene_places(model, adata, mask_var)
    found = map_cells(model, source, adata, execution, places, batch_key, mask_var, flag_cells)
    cells = _cell_table(model, found)
    flags = found["flags"] - 1 if flag_cells else np.full(len(cells), -1)
    cells["flag"] = pd.Categorical.from_codes(flags, FLAGS)
    cells["doublet_score"] = found["doublet_scores"] if flag_cells else np.float32(np.nan)
    return cells, {
        "unassigned": int((found["labels"] < 0).sum()),
        "reasons": {reason: int((cells["reason"] == reason).sum()) for reason in REASONS},
        "flags": {flag: int((cells["flag"] == flag).sum()) for flag in FLAGS},
        "genes": int((places >= 0).sum()) - len(found["padded_genes"]),
        "shifts": found["shifts"].round(3).tolist(),
    }


def map_cells(
    model: CellModel,
    source: Source,
    adata: AnnData,
    execution: _core.Execution,
    places: np.ndarray | None = None,
    batch_key: inputs.BatchKey = None,
    mask_var: inputs.Mask = None,
    flag_cells: bool = True,
) -> dict[str, Any]:
    """The core's result, for genes that are at ``places`` in the model, or else are its own."""
    core, batches = model.core, inputs.batches(adata, batch_key)
    if places is None:
        places = np.arange(len(model.gene_names))
    else:
        _check_genes(model, places, execution)
        core = core.for_genes(places)
    levels = [level.codes.tolist() for level in model.taxonomy.values()]
    if not model.trained and len(model.clusters.categories) < len(model.clusters):
        levels.append(model.clusters.codes.tolist())  # for the probability of merged clusters
    codes = np.empty(0) if batches is None else batches.codes
    flagging = flag_cells, mitochondrial(adata.var), inputs.gene_mask(adata, mask_var)
    found = _core.map_cells(source.core, core, levels, codes, *flagging, execution)
    if len(padded := found["padded_genes"]):
        message = f"{len(padded):,} genes are zero throughout, and are taken as not measured."
        warnings.warn(message, stacklevel=2)
        _check_genes(model, np.delete(places, padded), execution)
    return found


def _check_genes(model: CellModel, places: np.ndarray, execution: _core.Execution) -> None:
    """Refuse genes that cannot tell apart even the coarsest labels of simulated cells."""
    fields = model.core.fields()
    selected, measured = fields["genes"], np.sort(places[places >= 0])
    found = np.isin(selected, measured).sum()
    if not fields["depth_weights"][measured].any() or (len(selected) and not found):
        raise InputError(
            "The counts have none of the genes that tell the model's clusters apart, which are "
            f"named like {listing(model.gene_names, 3)}. Check the species and the kind of name."
        )
    if found >= len(selected) / 2:
        return
    shortage = f"Only {found:,} of the model's {len(selected):,} informative genes were measured."
    levels = [in_order(level.codes).codes for level in (*model.taxonomy.values(), model.clusters)]
    labels = next((level for level in levels if level.max()), levels[0])
    trials = [_core.simulate_trial(model.core, labels, g, execution) for g in (measured, selected)]
    some, whole = (np.mean(trial["truths"] == trial["calls"]) for trial in trials)
    chance = 1 / (int(labels.max()) + 1)
    if some < chance + _LEAST_SKILL * (whole - chance):
        raise InputError(
            f"{shortage} They are too few to tell its types apart: expect {some:.0%} right, "
            f"against {whole:.0%} with all. `neurocensus panel` lists the genes that matter."
        )
    warnings.warn(f"{shortage} The others are left out.", stacklevel=2)


def _cell_table(model: CellModel, found: dict[str, Any]) -> pd.DataFrame:
    fits, levels = found["labels"] >= 0, model.taxonomy
    chances = np.where(fits[:, None], found["level_probabilities"], np.nan)
    given = found["level_labels"]
    reasons = found["reasons"] - 1
    # Merged clusters are a level only for their probability, and never a reason to stop.
    reasons[fits & (given[:, len(levels) - 1] >= 0)] = -1
    best = np.where(reasons < 0, found["labels"], -1)

    def named(names: pd.Categorical, clusters: np.ndarray) -> pd.Categorical:
        return names.take(clusters, allow_fill=True)

    columns: dict[str, Any] = {"cluster": named(model.clusters, best)}
    by_level = {
        name: pd.Categorical.from_codes(given[:, number], level.categories)
        for number, (name, level) in enumerate(levels.items())
    }
    if model.trained:
        names = pd.Index(np.concatenate([level.categories for level in levels.values()])).unique()
        finest = np.full(len(fits), -1)
        for level in by_level.values():
            finest = np.where(level.codes < 0, finest, level.set_categories(names).codes)
        columns["type"] = pd.Categorical.from_codes(finest, names).remove_unused_categories()
    columns |= by_level if model.trained else reversed(by_level.items())
    first_names = pd.Series(model.cluster_names).groupby(model.clusters.codes).transform("first")
    columns.setdefault("name", named(in_order(first_names), best))
    summed = model.trained or chances.shape[1] > len(levels)
    own = np.where(fits, found["probabilities"], np.nan)
    columns["probability"] = chances[:, -1] if summed else own
    second = named(
        model.clusters, np.where(fits & (best < 0), found["labels"], found["runners_up"])
    )
    second[second.codes == columns["cluster"].set_categories(second.categories).codes] = np.nan
    columns["runner_up"] = second
    for number, name in enumerate(levels):
        columns[f"{name}_probability"] = chances[:, number]
    columns["reason"] = pd.Categorical.from_codes(reasons, list(REASONS))
    return pd.DataFrame(columns)


def explanation(summary: dict[str, Any]) -> str:
    """Why cells were left, as a sentence; empty if none was."""
    parts = [f"{n:,} {REASONS[reason]}" for reason, n in summary["reasons"].items() if n]
    return f"{'; '.join(parts)}." if parts else ""
