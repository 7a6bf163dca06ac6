"""The ``train``, ``assign`` and ``panel`` commands: from files to a folder of results.

Each returns a line that sums up its results.
"""

from pathlib import Path
from typing import Any

import numpy as np

from neurocensus.cells import mapping, training
from neurocensus.cells.model import CellModel
from neurocensus.cells.panels import design_panel
from neurocensus.cli import lists
from neurocensus.cli.cell_runs import Job, flagged, write_cells
from neurocensus.execution import execution
from neurocensus.io.counts import read
from neurocensus.io.results import result_directory, write_csv, write_record


def train(job: Job, labels: str | None, seed: int) -> str:
    names = ["model.h5", "accuracy.csv", "confusion.csv"]
    running = execution(job.threads, job.progress)
    with result_directory(job.out, "train", overwrite=job.overwrite, names=names) as folder:
        if labels is None:
            reading: dict[str, Any] = job.reading | {"assume_counts": True}
            reading["genes_in"] = reading.get("genes_in") or "rows"
            adata = read(job.counts, backed=True, **reading)
            training.check_means(adata)
            result = training.from_means(adata, running)
        else:
            adata = job.read()
            table = training.label_table(adata, lists.names([labels], list(adata.obs)))
            with job.open(adata, folder) as source, job.stage("training"):
                result = training.from_cells(source, adata, table, running, seed=seed)
        result.model.save(folder / "model.h5")
        write_csv(result.accuracy, folder / "accuracy.csv")
        write_csv(result.confusion, folder / "confusion.csv")
        record = job.record(adata, {"labels": labels, "seed": seed})
        write_record(folder, record | {"result": {"accuracy": result.summary()}})
    figures = ", ".join(f"{value:.1%} for {level}" for level, value in result.summary().items())
    cells = "simulated" if labels is None else "held-out"
    return f"Accuracy on {cells} cells: {figures or 'unknown'}. Results are in {job.out}."


def assign(job: Job, model_path: Path, batch_key: str | None, flag_cells: bool) -> str:
    with result_directory(
        job.out, "assign", overwrite=job.overwrite, names=["cells.csv"]
    ) as folder:
        model = CellModel.load(model_path)
        adata = job.read()
        with job.open(adata, folder) as source, job.stage("assigning"):
            running = execution(job.threads, job.progress)
            cells, summary = mapping.label(
                model, source, adata, running, batch_key, flag_cells=flag_cells
            )
        with job.stage("writing"):
            write_cells(adata, cells.round(4), folder)
        record = job.record(
            adata, {"model": model_path, "batch_key": batch_key, "flag_cells": flag_cells}
        )
        write_record(folder, record | {"result": summary})
    left = summary["unassigned"]
    parts = f"{adata.n_obs - left:,} cells assigned and {left:,} not.", mapping.explanation(summary)
    return f"{' '.join(filter(None, parts))} {flagged(cells)}Results are in {job.out}."


def panel(
    model_path: Path,
    count: int,
    out: Path,
    overwrite: bool,
    threads: int | None,
    options: dict[str, Any],
    gene_lists: dict[str, list[str]],
) -> str:
    options = options | {name: lists.names(genes) for name, genes in gene_lists.items()}
    names = ["panel.csv", "accuracy.csv"]
    with result_directory(out, "panel", overwrite=overwrite, names=names) as folder:
        model = CellModel.load(model_path)
        genes, accuracy = design_panel(model, count, execution(threads), **options)
        write_csv(genes, folder / "panel.csv")
        write_csv(accuracy, folder / "accuracy.csv")
        expected = round(float(np.average(accuracy["accuracy"], weights=accuracy["share"])), 4)
        options |= {"model": model_path, "genes": count}
        write_record(folder, {"options": options, "result": {"accuracy": expected}})
    return f"{count:,} genes label {expected:.0%} of simulated cells rightly. Results are in {out}."
