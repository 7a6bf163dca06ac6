"""The ``cut`` command: from a clustering's folder to coarser groups."""

from pathlib import Path

import pandas as pd

from neurocensus.cells.dendrogram import cut_linkage
from neurocensus.cells.model import CellModel
from neurocensus.cli.labelling import read_result
from neurocensus.errors import InputError
from neurocensus.io.results import result_directory, write_csv, write_record


def cut(result: Path, count: int, out: Path, overwrite: bool) -> str:
    """Write each cell's and each cluster's group. Returns a line that sums them up."""
    names = ["cells.csv", "clusters.csv"]
    with result_directory(out, "cut", overwrite=overwrite, names=names) as folder:
        cells, _ = read_result(result.expanduser())
        model = CellModel.load(result)
        groups = cut_linkage(model.linkage, count).astype(str)
        clusters = pd.DataFrame({"name": model.cluster_names, "group": groups}).rename(index=str)
        if "cluster" not in cells or not cells["cluster"].dropna().isin(clusters.index).all():
            raise InputError(f"The clusters of {result / 'cells.csv'} are not those of its model.")
        table = cells.filter(["flag"])
        table.insert(0, "group", cells["cluster"].map(clusters["group"]))
        write_csv(table.reset_index(), folder / "cells.csv")
        write_csv(clusters.rename_axis("cluster").reset_index(), folder / "clusters.csv")
        write_record(folder, {"options": {"result": result, "groups": count}})
    return f"{len(clusters)} cluster(s) in {count} group(s). Results are in {out}."
