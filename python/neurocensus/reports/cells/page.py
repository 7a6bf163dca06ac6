"""Analyse labelled cells and write their page."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from markupsafe import Markup

from neurocensus.cells import inputs
from neurocensus.cells.lookup import TYPE
from neurocensus.cells.storage import Source
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback
from neurocensus.io.genes import names_and_ids
from neurocensus.io.results import replacing
from neurocensus.reports.cells import droplets
from neurocensus.reports.cells.catalogue import Catalogue, make_up, spreads
from neurocensus.reports.cells.hierarchy import Hierarchy, hierarchy_of
from neurocensus.reports.cells.layout import Fitted, quick_factor, quick_map
from neurocensus.reports.cells.payload import Packer, side_by_side
from neurocensus.reports.cells.subject import Contents, Subject
from neurocensus.reports.cells.verdicts import verdicts
from neurocensus.reports.page import render

_HERE = Path(__file__).parent
_SCRIPTS = "data.js", "canvas.js", "map.js", "charts.js", "sections.js"
_FIXED_BYTES, _BYTES_PER_CELL = 1.5e9, 1500
_LISTED_GENES = 12
#: Columns with more labels than this get no rows of their own in the charts.
_MOST_CHARTED_LABELS = 100
_MARK = b'<meta name="generator" content="neurocensus cell report">'


def report(
    adata: AnnData,
    path: str | os.PathLike[str],
    groupby: str = TYPE,
    *,
    obs: str | Sequence[str] = (),
    sample_key: str | Sequence[str] | None = None,
    batch_key: inputs.BatchKey = None,
    basis: str | None = None,
    title: str = "Cell types",
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
    overwrite: bool = False,
) -> None:
    """Write the HTML report on any labels: the clustering's, curated ones, or another program's.

    The page holds the cells' names, their places in any tissue, and of ``obs`` only what `cluster`
    wrote and what is named here. ``adata`` is not changed.

    Parameters
    ----------
    groupby
        Column of ``obs`` with the types. Cells with no label are left out.
    obs
        Columns to colour the map by and to chart for each type: labels or numbers.
    sample_key
        A column, or several that together make a sample, for the make-up of each type.
    batch_key
        As in `cluster`, whose own is the default.
    basis
        A map in ``obsm``, such as ``"umap"``. By default ``X_nbtsne``, or a quick new one.
    overwrite
        Replace an earlier report. No other file is ever replaced.
    layer, mask_var, assume_counts, n_jobs, progress
        As in `cluster`.
    """
    target = Path(path).expanduser().resolve()
    _check_target(target, overwrite)
    if batch_key is None:
        batch_key = adata.uns.get("prommt", {}).get("params", {}).get("batch_key")
    if batch_key is not None and not isinstance(batch_key, str):
        batch_key = list(batch_key)
    named = [obs] if isinstance(obs, str) else obs
    contents = Contents(title, groupby, named, sample_key, batch_key, basis)
    with inputs.open_counts(adata, layer, assume_counts=assume_counts, n_jobs=n_jobs) as source:
        page, _ = _make(Subject(adata, source, contents, mask_var, n_jobs, progress))
    _check_target(target, overwrite)
    with replacing(target) as partial:
        partial.write_text(page, encoding="utf-8")


def _check_target(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.exists():
        with path.open("rb") as file:
            if _MARK not in file.read(1_000_000):
                raise InputError(
                    f"{path} is not a report on cells, and is kept. Name another file."
                )
        if not overwrite:
            raise InputError(f"{path} exists. Name another file, or pass overwrite=True.")


def check_memory(num_cells: int, gigabytes: float) -> None:
    """Refuse, before any work, a report whose map would not fit."""
    needed = (_FIXED_BYTES + _BYTES_PER_CELL * num_cells) / 1e9
    if needed > gigabytes:
        raise InputError(
            f"The report on {num_cells:,} cells needs up to {math.ceil(needed)} GB. "
            "Raise --memory, or do without the report."
        )


def write_report(
    adata: AnnData,
    source: Source,
    folder: Path,
    contents: Contents,
    mask_var: inputs.Mask = None,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Write ``report.html``, and return each cell's ``x``, ``y`` and ``factor``."""
    subject = Subject(adata, source, contents, mask_var, n_jobs, progress)
    page, values = _make(subject)
    (folder / "report.html").write_text(page, encoding="utf-8")
    columns = subject.data.for_all_cells(values.astype(float))
    return pd.DataFrame(columns.round(4), columns=["x", "y", "factor"])


def _make(subject: Subject) -> tuple[str, np.ndarray]:
    """The page, and each row's place and factor."""
    hierarchy = hierarchy_of(subject)
    places, factor = quick_map(subject, hierarchy), quick_factor(subject)
    payload = _payload(subject, hierarchy, places, factor)
    page = render(
        _HERE / "cells.html",
        script=Markup("\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)),
        title=subject.contents.title,
        contents=subject.contents,
        num_barcodes=subject.adata.n_obs,
        num_cells=len(subject.data),
        num_clusters=0 if subject.clusters is None else len(subject.clusters.categories),
        median_counts=float(np.median(subject.data.totals)),
        flags=droplets.flag_counts(subject),
        params=subject.clustering.get("params", {}),
        map=places.method,
        factor=factor.method,
        payload=payload,
    )
    return page, np.c_[places.values, factor.values]


def _payload(
    subject: Subject, hierarchy: Hierarchy, places: Fitted, factor: Fitted
) -> dict[str, Any]:
    catalogue, packer = Catalogue(subject, hierarchy), Packer(subject)
    cells, levels = subject.data.cells, [hierarchy.types, hierarchy.classes]
    named = {name: values[cells] for name, values in subject.metadata.items()}
    labelled = {name: v for name, v in named.items() if isinstance(v, pd.Categorical)}
    charted = {k: v for k, v in labelled.items() if len(v.categories) <= _MOST_CHARTED_LABELS}

    def labelling(name: str, labels: pd.Categorical) -> dict[str, Any]:
        return {
            "name": name,
            "labels": list(labels.categories),
            "sizes": labels.value_counts().tolist(),
            "codes": packer.labels(labels),
        }

    def column(name: str, labels: pd.Categorical) -> dict[str, Any]:
        by_type, by_class = (make_up(level, labels, subject.sound) for level in levels)
        return labelling(name, labels) | {"types": by_type, "classes": by_class}

    def measure(kind: str, name: str, values: np.ndarray, **more: Any) -> dict[str, Any]:
        by_type, by_class, *others = spreads(values, [*levels, *charted.values()])
        by_column = list(zip(charted, others, strict=True))
        spread = {"types": by_type, "classes": by_class, "columns": by_column}
        return {"kind": kind, "name": name, **spread, **packer.numbers(values), **more}

    measures = [measure("quality", *item) for item in subject.quality().items()]
    if (
        droplets.flag_counts(subject)
        and (scores := subject.own_numbers("doublet_score")) is not None
    ):
        measures.append(measure("flag", "Doublet score", scores[cells]))
    measures += [measure("obs", name, v) for name, v in named.items() if name not in labelled]
    for name, scores, weights in _states(subject):
        measures.append(measure("state", name, scores[cells], **_extremes(weights)))
    assert factor.method is not None
    extremes = _extremes(factor.method["weights"])
    measures.append(measure("factor", "Latent factor", factor.values, **extremes))

    listed = [gene for m in measures for side in ("rising", "falling") for gene in m.get(side, [])]
    dotted = [gene for panel in catalogue.panels for gene in panel["genes"]]
    first = catalogue.genes[: 2 * len(catalogue.types)]
    genes = packer.genes(np.r_[listed, first, dotted, catalogue.genes].astype(int))
    marking = [m[0] for row in catalogue.types + catalogue.classes for m in row.get("markers", [])]
    shown = sorted({*listed, *dotted, *marking, *genes["levels"]})
    genes["names"] = dict(zip(shown, map(str, subject.adata.var_names[shown]), strict=True))

    clusters = flags = tissue = None
    if subject.clusters is not None:
        clusters = labelling("Cluster", subject.clusters) | {"titles": catalogue.cluster_titles}
    if subject.flags is not None and not subject.sound.all():
        flags = labelling("Flag", subject.flags[cells].remove_unused_categories())
    if (tissue := subject.tissue) is not None and (sections := subject.sections()) is not None:
        tissue = side_by_side(tissue, sections)
    return {
        "size": len(packer),
        "names": packer.names(),
        "map": packer.places(places.values),
        "tissue": None if tissue is None else packer.places(tissue),
        "inherited": hierarchy.inherited,
        "types": catalogue.types,
        "typeCodes": packer.labels(hierarchy.types),
        "classes": catalogue.classes,
        "joins": hierarchy.joins,
        "panels": catalogue.panels,
        "clusters": clusters,
        "flags": flags,
        "columns": [column(*item) for item in labelled.items()],
        "measures": measures,
        "genes": genes,
        "ranks": droplets.rank_curves(subject),
        **verdicts(subject, hierarchy),
    }


def _states(subject: Subject) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Each state's name, its score for every barcode, and its weight for every gene."""
    table, found = subject.clustering.get("states"), []
    symbols = pd.Index(names_and_ids(subject.adata.var)[0])
    for state, genes in [] if table is None else table.groupby("state"):
        if (scores := subject.own_numbers(f"state_{state}")) is not None:
            weights = genes.groupby(genes["gene"].astype(str))["weight"].first()
            weights = weights.reindex(symbols, fill_value=0).to_numpy() * ~symbols.duplicated()
            found.append((f"State {state}", scores, weights))
    return found


def _extremes(weights: np.ndarray) -> dict[str, list[int]]:
    order = np.argsort(weights, kind="stable")
    return {
        "rising": [int(gene) for gene in order[::-1][:_LISTED_GENES] if weights[gene] > 0],
        "falling": [int(gene) for gene in order[:_LISTED_GENES] if weights[gene] < 0],
    }
