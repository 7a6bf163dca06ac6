"""Are neighbouring groups of cells discrete types, or parts of a continuum?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core, defaults
from neurocensus.cells import inputs
from neurocensus.cells.tables import pair_table
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.tl.expression import sound_cells


def separation(
    adata: AnnData,
    groupby: str,
    *,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    batch_key: inputs.BatchKey = None,
    num_neighbours: int = defaults.SEPARATION.num_neighbours,
    max_cells: int = defaults.SEPARATION.max_cells,
    assume_counts: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test each group against its neighbours by discriminant analysis of held-out cells.

    Cells that `cluster` flagged are left out.

    Parameters
    ----------
    groupby
        Any labels in ``obs``, such as Leiden or Seurat clusters. Cells that `cluster` flagged are
        left out.
    layer, mask_var, restrict_to, batch_key, assume_counts, random_state, n_jobs, copy
        As in `cluster`.
    num_neighbours
        Nearest groups with which each is compared. Time grows in step with it.
    max_cells
        Cells scored in each group. All cells are used for training.
    key_added
        Key in ``uns``; by default ``separation_<groupby>``.

    Returns
    -------
    Writes ``uns[key_added]``, with ``params`` and two tables. ``pairs`` has ``first``, ``second``,
    ``d_prime``, ``valley`` (0 for an empty gap, 1 for no dip in density), ``verdict``
    (``"discrete"``, ``"continuous"``, or ``"undecided"`` for too few cells) and ``confounded``
    (the two hardly share a batch). ``scores`` has each pair's held-out ``score`` by
    ``group``, on a scale from the first group's mean (0) to the second's (1), cut off at -1 and 2.
    """
    adata = inputs.writable(adata, copy)
    labels = inputs.groups(adata, groupby)
    cells = inputs.cell_mask(adata, restrict_to) & sound_cells(adata, groupby)
    if len(labels[cells].dropna().unique()) < 2:
        raise InputError(f"{groupby!r} needs at least two groups to compare.")
    design = inputs.design(
        inputs.gene_mask(adata, mask_var), cells, inputs.batches(adata, batch_key)
    )
    with inputs.open_counts(adata, layer, assume_counts=assume_counts, n_jobs=n_jobs) as source:
        options = num_neighbours, max_cells, random_state
        pairs = _core.separation(source.core, labels.codes, design, *options, execution(n_jobs))
    params = {
        "groupby": groupby,
        "layer": layer,
        "batch_key": batch_key,
        "num_neighbours": num_neighbours,
        "max_cells": max_cells,
        "random_state": random_state,
    }
    adata.uns[key_added or f"separation_{groupby}"] = {
        "params": {name: value for name, value in params.items() if value is not None},
        "pairs": pair_table(pairs, labels.categories),
        "scores": _score_table(pairs, labels.categories),
    }
    return adata if copy else None


def _score_table(pairs: list[dict[str, Any]], names: pd.Index) -> pd.DataFrame:
    sides = [(pair, side) for pair in pairs for side in ("first", "second")]
    scores = [pair[f"{side}_scores"] for pair, side in sides]
    codes = np.array([(p["first"], p["second"], p[side]) for p, side in sides], np.int32)
    codes = np.repeat(codes.reshape(-1, 3), [len(values) for values in scores], axis=0)
    table = {
        column: pd.Categorical.from_codes(codes[:, i], names)
        for i, column in enumerate(["first", "second", "group"])
    }
    return pd.DataFrame(table | {"score": np.concatenate([np.empty(0, np.float32), *scores])})
