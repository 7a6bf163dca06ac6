"""Use a taxonomy: train on its labels, label new cells, and choose a probe panel."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from neurocensus.cells import inputs, mapping, training
from neurocensus.cells.model import FORMAT, CellModel
from neurocensus.cells.panels import design_panel
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.io.results import hdf5_target
from neurocensus.tl.clustering import PathLike, write_cells


def train(
    data: AnnData | pd.DataFrame,
    labels: str | Sequence[str] | None = None,
    *,
    save_model: PathLike | None = None,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> training.Training:
    """Make a model of given labels, for `assign` and `panel`. ``data`` is not changed.

    Parameters
    ----------
    data
        Cells with raw counts; or a DataFrame of mean counts per cell, with a row for each gene
        and a column for each class.
    labels
        For cells, a column of ``obs``, or several from coarse to fine. The other arguments are as
        in `cluster`.

    Returns
    -------
    The ``model``, with tables of its held-out ``accuracy`` and ``confusion``.
    """
    if save_model is not None:
        save_model = hdf5_target(save_model, FORMAT)
    if isinstance(data, pd.DataFrame):
        if labels is not None or data.select_dtypes("number").shape != data.shape:
            raise InputError(
                "A table of means has genes as its index, only numbers, and no labels."
            )
        means = AnnData(data.T.rename(index=str, columns=str).astype("float32"))
        result = training.from_means(means, execution(n_jobs), mask_var)
    elif labels is None:
        raise InputError("Name the column of obs that holds the labels.")
    else:
        table = training.label_table(data, [labels] if isinstance(labels, str) else list(labels))
        with inputs.open_counts(data, layer, assume_counts=assume_counts, n_jobs=n_jobs) as source:
            result = training.from_cells(
                source, data, table, execution(n_jobs), mask_var, random_state
            )
    if save_model is not None:
        result.model.save(save_model)
    return result


def assign(
    adata: AnnData,
    model: PathLike | training.Training,
    *,
    layer: str | None = None,
    batch_key: inputs.BatchKey = None,
    flag_cells: bool = True,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    key_added: str = "assigned",
    copy: bool = False,
) -> AnnData | None:
    """Label cells with a ``model.h5``, or what `train` returned. Options are as in `cluster`.

    Genes are matched by id or name, and those not measured are left out. The cells are taken as
    a new batch, or as one for each value of ``batch_key``.

    Writes ``obs["assigned_cluster"]``, ``_type``, ``_name``, ``_probability``, ``_runner_up``,
    ``_reason``, ``_flag`` and ``_doublet_score``, and for each of the model's levels its label and
    probability. A cell that fits no cluster has only a runner-up and a reason.
    """
    adata = inputs.writable(adata, copy)
    loaded = _load(model)
    with inputs.open_counts(adata, layer, assume_counts=assume_counts, n_jobs=n_jobs) as source:
        cells, summary = mapping.label(
            loaded, source, adata, execution(n_jobs), batch_key, mask_var, flag_cells
        )
    write_cells(adata, cells, key_added)
    params = {} if isinstance(model, training.Training) else {"model": Path(model).name}
    adata.uns[key_added] = {"params": params, "summary": summary}
    return adata if copy else None


def panel(
    model: PathLike | training.Training,
    n_genes: int,
    *,
    level: str | None = None,
    require: Sequence[str] = (),
    forbid: Sequence[str] = (),
    min_mean: float = 0,
    max_mean: float | None = None,
    return_accuracy: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """The genes that best tell a model's types apart, as a table with the best first.

    Parameters
    ----------
    level
        The labels to tell apart: a level of the model, by default its finest, or ``"cluster"``.
    require, forbid
        Genes that come first, and genes never to choose.
    min_mean, max_mean
        Limits on a chosen gene's mean count per cell, in the type that has most.
    return_accuracy
        Also return a table of the accuracy to expect for each type.
    """
    tables = design_panel(
        _load(model),
        n_genes,
        execution(n_jobs),
        level=level,
        require=require,
        forbid=forbid,
        min_mean=min_mean,
        max_mean=max_mean,
    )
    return tables if return_accuracy else tables[0]


def _load(model: PathLike | training.Training) -> CellModel:
    return model.model if isinstance(model, training.Training) else CellModel.load(model)
