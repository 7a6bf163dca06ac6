"""Files for colleagues who use cellxgene, Loupe Browser, R or a spreadsheet."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus.cells import inputs
from neurocensus.cells.lookup import TYPE, labels_of, options_of
from neurocensus.cells.selection import Selection, select
from neurocensus.cells.viewer_file import maps_of, write_viewer_file
from neurocensus.io import limits
from neurocensus.io.counts.backed import BackedAnnData
from neurocensus.io.results import result_directory, write_csv, write_record
from neurocensus.tl import naming, samples
from neurocensus.tl.expression import Expression, marker_table, measure
from neurocensus.tl.maps import MapOptions, map_cells

_MARKERS = 50
_LEAST_LOG2_FOLD = np.log2(1.5)
_LEAST_FRACTION = 0.1
_LOUPE_COLUMNS = [f"prommt_{name}" for name in ("class_name", "type_name", "name", "flag")]


def export(
    adata: AnnData,
    out: str | os.PathLike[str],
    groupby: str = TYPE,
    *,
    sample_key: str | Sequence[str] | None = None,
    known: naming.KnownMarkers | None = None,
    h5ad: bool = True,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a folder of files about any labels, as ``neurocensus export`` does.

    These are ``names.csv``, ``markers.csv``, ``means.csv``, Loupe's ``loupe_categories.csv`` and
    ``loupe_projection.csv``, and ``annotated.h5ad`` for cellxgene. The counts are streamed, and
    neither ``adata`` nor its file is changed.

    Parameters
    ----------
    sample_key
        As in `pseudobulk`. Adds ``cells_by_sample.csv`` and the ``pseudobulk`` files.
    known
        As in `names`.
    h5ad
        False leaves out ``annotated.h5ad``, and makes no map for cells that have none.
    overwrite
        Replace an earlier export, if it is unchanged.
    layer, mask_var, assume_counts, n_jobs
        As in `cluster`.
    """
    names = file_names(h5ad, sample_key is not None)
    with result_directory(Path(out), "export", overwrite=overwrite, names=names) as folder:
        backing = adata.origin.path if isinstance(adata, BackedAnnData) else adata.filename
        if backing is not None:
            with limits.reading(Path(backing)):  # So that it is never replaced.
                pass
        by_sample = None if sample_key is None else samples.samples_of(adata, sample_key)
        columns = None if known is None else naming.known_columns(adata, known, mask_var)
        with select(adata, layer, mask_var, None, assume_counts, n_jobs, labelled=groupby) as data:
            batch_key = options_of(adata, groupby).get("batch_key")
            write_all(data, groupby, folder, by_sample, columns, h5ad, batch_key)
        options = {"labels": groupby, "sample_key": sample_key, "layer": layer}
        write_record(folder, {"options": options})


def file_names(h5ad: bool, by_sample: bool) -> list[str]:
    """The files that `write_all` is sure to write."""
    names = ["names.csv", "markers.csv", "means.csv", "loupe_categories.csv"]
    names += ["annotated.h5ad", "loupe_projection.csv"] * h5ad
    bulk = ["pseudobulk.h5ad", "pseudobulk_counts.csv", "pseudobulk_samples.csv"]
    return names + ["cells_by_sample.csv", *bulk] * by_sample


def write_names(
    data: Selection, groupby: str, folder: Path, known: naming.Columns | None
) -> tuple[pd.DataFrame, Expression]:
    """Write ``names.csv`` and ``markers.csv``."""
    named, measured = naming.name_table(data, groupby, known), measure(data, groupby)
    write_csv(named, folder / "names.csv")
    table = marker_table(measured, 4 * _MARKERS)
    specific = (table["log2_fold_change"] >= _LEAST_LOG2_FOLD) & (table["score"] > 0)
    table = table[specific & (table["fraction"] >= _LEAST_FRACTION)].groupby("group").head(_MARKERS)
    table.insert(1, "name", table["group"].map(named.set_index("group")["name"]))
    table.insert(2, "rank", table.groupby("group").cumcount() + 1)
    write_csv(table.round(4), folder / "markers.csv")
    return named, measured


def write_all(
    data: Selection,
    groupby: str,
    folder: Path,
    by_sample: pd.Categorical | None,
    known: naming.Columns | None,
    h5ad: bool,
    batch_key: str | None,
) -> None:
    """Write every file of `export`."""
    named, measured = write_names(data, groupby, folder, known)
    _write_by_gene(data, measured.means.round(4), measured.groups, folder / "means.csv")
    del measured
    if by_sample is not None:
        bulk = samples.summed(data, groupby, by_sample)
        cells = samples.make_up(data.adata, groupby, bulk).rename_axis("sample")
        write_csv(cells.reset_index(allow_duplicates=True), folder / "cells_by_sample.csv")
        write_csv(
            bulk.obs.reset_index(names="column", allow_duplicates=True),
            folder / "pseudobulk_samples.csv",
        )
        _write_by_gene(data, bulk.X, bulk.obs_names, folder / "pseudobulk_counts.csv")
        bulk.write_h5ad(folder / "pseudobulk.h5ad")

    given, maps = data.adata, maps_of(data.adata)
    if h5ad and not maps.keys() - {"X_spatial"}:
        options = MapOptions(batch_key=batch_key)
        maps = {"X_nbtsne": map_cells(data, options)[0]} | maps
    obs, labels = given.obs.copy(), labels_of(given, groupby)
    obs[groupby] = labels
    added = {"name": naming.name_column(groupby), "proposal": f"{groupby}_proposal"}
    for column, key in added.items():
        if column in named and (key not in obs or key.startswith("prommt_")):
            values = named.set_index("group")[column].reindex(labels.categories)
            codes, categories = pd.factorize(values)
            obs[key] = pd.Categorical.from_codes(
                np.append(codes, -1)[labels.codes], categories.astype(str)
            )
    shown = [
        key for key in dict.fromkeys([groupby, *added.values(), *_LOUPE_COLUMNS]) if key in obs
    ]
    write_csv(obs[shown].reset_index(names="Barcode"), folder / "loupe_categories.csv")
    if maps:
        key, places = next(iter(maps.items()))
        axes = [f"{key.removeprefix('X_')}-{axis}" for axis in (1, 2)]
        projection = pd.DataFrame(places[:, :2], obs.index, axes).dropna().round(4)
        write_csv(projection.reset_index(names="Barcode"), folder / "loupe_projection.csv")
    if h5ad:
        write_viewer_file(data, obs, maps, folder / "annotated.h5ad")


def _write_by_gene(data: Selection, table: np.ndarray, groups: pd.Index, path: Path) -> None:
    """A groups x genes table, turned round: spreadsheets have too few columns for genes."""
    genes = data.adata.var.iloc[data.genes]
    frame = pd.DataFrame(table.T, columns=groups)
    if "gene_ids" in genes:
        frame.insert(0, "gene_id", genes["gene_ids"].to_numpy(), allow_duplicates=True)
    frame.insert(0, "gene", genes.index, allow_duplicates=True)
    write_csv(frame, path)
