"""The ``report`` command: from labelled counts to a folder with the page."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from neurocensus.cells.model import CellModel
from neurocensus.cli.cell_runs import Job
from neurocensus.cli.labelling import Labelling
from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.genes import matching
from neurocensus.io.results import RECORD, result_directory, write_csv, write_record
from neurocensus.reports import cells as page

#: The columns that a report needs of each table.
_TABLES: dict[str, dict[str, Any]] = {
    "clusters": {"cluster": str, "stability": float},
    "types": {"type": str, "cells": int, "stability": float},
    "pairs": dict.fromkeys(["first", "second", "verdict"], str)
    | {"d_prime": float, "valley": float, "confounded": bool},
    "states": {"state": int, "gene": str, "weight": float},
}


def report(
    job: Job,
    labelling: Labelling,
    obs: Sequence[str],
    sample_key: Sequence[str],
    batch_key: str | None,
) -> str:
    """Write report.html and map.csv. Returns a line that says where."""
    names = ["report.html", "map.csv"]
    with result_directory(job.out, "report", overwrite=job.overwrite, names=names) as folder:
        cells = labelling.read(job)
        adata = cells.adata
        page.check_memory(adata.n_obs, job.memory)
        params = {}
        if labelling.result is not None and labelling.result.is_dir():
            adata.uns["prommt"] = _read_clustering(labelling.result)
            params = adata.uns["prommt"].get("params", {})
        excluded = params.get("exclude_genes")
        mask_var = ~matching(adata.var, excluded) if excluded else None
        batch_key = batch_key or params.get("batch_key") or cells.batch_key
        contents = job.contents(adata, obs, sample_key)
        contents = replace(contents, groupby=cells.groupby, batch_key=batch_key)
        with job.open(adata, folder) as source, job.stage("reporting"):
            settings = contents, mask_var, job.threads, job.progress
            places = page.write_report(adata, source, folder, *settings)
        places.insert(0, "cell", adata.obs_names)
        write_csv(places, folder / "map.csv")
        chosen = {"obs": obs, "sample_key": sample_key, "batch_key": batch_key}
        write_record(folder, job.record(adata, asdict(labelling) | chosen))
    return f"The report is {job.out / 'report.html'}."


def _read_clustering(folder: Path) -> dict[str, Any]:
    """What ``nc.tl.cluster`` keeps in ``uns``. A folder that lacks any of it gives labels alone."""
    tables = {name: folder / f"{name}.csv" for name in _TABLES}
    if not all(path.is_file() for path in [*tables.values(), folder / "model.h5"]):
        return {}
    found = {"linkage": CellModel.load(folder / "model.h5").linkage}
    with limits.reading(folder / RECORD):
        found["params"] = json.loads((folder / RECORD).read_bytes())["options"]
    return found | {name: _read_table(path, _TABLES[name]) for name, path in tables.items()}


def _read_table(path: Path, columns: dict[str, Any]) -> pd.DataFrame:
    with limits.reading(path):
        try:
            return pd.read_csv(
                path, usecols=list(columns), dtype=columns, keep_default_na=False, na_values=""
            )
        except ValueError as error:
            raise InputError(
                f"{path} is no longer as `cluster` wrote it. Restore it, or give "
                f"{path.with_name('cells.csv')} as --result, for the labels alone."
            ) from error
