"""The ``cluster`` command, from files of counts to a folder of results, and what others share."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from anndata import AnnData

from neurocensus import defaults
from neurocensus.cells import batch_trial, fitting, inputs, tables
from neurocensus.cells.storage import Source
from neurocensus.cli import lists
from neurocensus.errors import InputError, listing
from neurocensus.execution import ProgressCallback
from neurocensus.io.counts import read
from neurocensus.io.genes import matching
from neurocensus.io.results import hidden_path, result_directory, write_csv, write_record

if TYPE_CHECKING:
    from neurocensus.reports.cells import Contents


@dataclass
class Job:
    """Where a command's counts and results are, and how it runs."""

    counts: list[Path]
    reading: dict[str, Any]
    out: Path
    overwrite: bool = False
    threads: int | None = None
    memory: float = defaults.MEMORY
    scheduler: str | None = None
    progress: ProgressCallback | None = None
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if self.progress:
            self.progress(name.capitalize(), 0, 0)
        start = time.perf_counter()
        yield
        self.timings[name] = round(self.timings.get(name, 0) + time.perf_counter() - start, 3)

    @contextmanager
    def open(self, adata: AnnData, folder: Path) -> Iterator[Source]:
        """The counts, unpacked if need be beside the ``folder`` of `result_directory`."""
        with ExitStack() as stack:
            with self.stage("reading"):
                opened = inputs.open_counts(
                    adata,
                    assume_counts=self.reading.get("assume_counts", False),
                    n_jobs=self.threads,
                    memory=self.memory,
                    scratch=folder.parent,
                    scheduler=self.scheduler,
                )
                source = stack.enter_context(opened)
            yield source

    def read(self) -> AnnData:
        with self.stage("reading"):
            return read(self.counts, backed=True, **self.reading)

    def contents(self, adata: AnnData, obs: Sequence[str], sample_key: Sequence[str]) -> "Contents":
        """What the options ``--obs`` and ``--sample-key`` put in a report, once checked."""
        from neurocensus.reports.cells import Contents

        title = f"Cell types in {listing(path.absolute().name for path in self.counts)}"
        obs, sample_key = (lists.names(list(keys), adata.obs.columns) for keys in (obs, sample_key))
        contents = Contents(title, obs=obs, sample_key=sample_key)
        contents.metadata(adata)
        return contents

    def record(self, adata: AnnData, options: dict[str, Any]) -> dict[str, Any]:
        running = {"threads": self.threads, "memory": self.memory, "scheduler": self.scheduler}
        paths = [str(path) for path in self.counts]
        return {
            "options": options | self.reading | running,
            "input": {"paths": paths, "cells": adata.n_obs, "genes": adata.n_vars},
            "timings": self.timings,
        }


def cluster(
    job: Job,
    options: fitting.Options,
    *,
    exclude_genes: Sequence[str] = (),
    no_batches: bool = False,
    report: bool = False,
    obs: Sequence[str] = (),
    sample_key: Sequence[str] = (),
) -> str:
    """Cluster the counts and write the results. Returns a line that sums them up."""
    if no_batches and options.batch_key is not None:
        raise InputError("Give --batch-key or --no-batches, not both.")
    if (obs or sample_key) and not report:
        raise InputError("--obs and --sample-key name columns for the report. Add --report.")
    names = ["cells.csv", "clusters.csv", "types.csv", "genes.csv", "pairs.csv", "states.csv"]
    names += ["model.h5"]
    names += ["report.html"] if report else []
    failure = None
    with result_directory(job.out, "cluster", overwrite=job.overwrite, names=names) as folder:
        checkpoint = hidden_path(job.out, "checkpoint.h5")
        adata = job.read()
        options.check(adata)
        mask_var = ~matching(adata.var, exclude_genes) if exclude_genes else None
        files = (
            inputs.groups(adata, "batch")
            if "joined_samples" in adata.uns and not options.batch_key
            else None
        )
        if report:
            from neurocensus.reports.cells import check_memory, write_report
            from neurocensus.tl.clustering import record

            check_memory(adata.n_obs, job.memory)
            contents = job.contents(adata, obs, sample_key or ["batch"] * (files is not None))
        with job.open(adata, folder) as source:
            undecided = not no_batches and options.preset == "standard"
            if files is not None and undecided and _are_batches(job, source, adata, options.seed):
                options, files = replace(options, batch_key="batch"), None
            params = asdict(options) | {"exclude_genes": list(exclude_genes) or None}
            with job.stage("clustering"), _resuming(checkpoint):
                result = fitting.fit(
                    source,
                    adata,
                    options,
                    mask_var=mask_var,
                    n_jobs=job.threads,
                    memory=job.memory,
                    checkpoint_path=checkpoint,
                    progress=job.progress,
                )
            cells = result.cells
            if report:
                try:
                    with job.stage("reporting"):
                        record(adata, result, params)
                        contents = replace(contents, batch_key=options.batch_key)
                        settings = contents, mask_var, job.threads, job.progress
                        cells = cells.join(write_report(adata, source, folder, *settings))
                except Exception as error:  # raised again once the clustering is safe
                    failure = error
                    (folder / "report.html").unlink(missing_ok=True)
        with job.stage("writing"):
            write_cells(adata, cells, folder)
            write_csv(tables.with_make_up(result.clusters, cells, files), folder / "clusters.csv")
            write_csv(tables.with_make_up(result.types, cells, files), folder / "types.csv")
            write_csv(result.states, folder / "states.csv")
            write_csv(result.genes, folder / "genes.csv")
            write_csv(result.pairs, folder / "pairs.csv")
            result.model.save(folder / "model.h5")
        counts = {"clusters": len(result.clusters), "types": len(result.types)}
        counts["classes"] = result.types["class"].nunique()
        write_record(folder, job.record(adata, params) | {"result": counts | result.summary})
    checkpoint.unlink(missing_ok=True)
    if failure is not None:
        warnings.warn(f"The report failed, but the clustering is in {job.out}.", stacklevel=2)
        raise failure
    return (
        f"{adata.n_obs:,} cells: {counts['clusters']} cluster(s) in {counts['types']} type(s) and "
        f"{counts['classes']} class(es). {flagged(cells)}Results are in {job.out}."
    )


def flagged(cells: pd.DataFrame) -> str:
    sizes = cells["flag"].value_counts(sort=False)
    found = ", ".join(f"{size:,} {flag}" for flag, size in sizes.items() if size)
    return f"Flagged: {found}. " if found else ""


def _are_batches(job: Job, source: Source, adata: AnnData, seed: int) -> bool:
    with job.stage("comparing the samples"):
        verdict = batch_trial.are_batches(source, adata, "batch", seed, job.threads)
    finding = (
        "share cell types, and are taken as batches. To keep their differences, pass --no-batches."
        if verdict
        else "do not share several cell types, so they are taken as different populations. "
        "If they differ only as batches, pass --batch-key batch."
    )
    warnings.warn(f"The {adata.obs['batch'].nunique()} samples {finding}", stacklevel=3)
    return verdict


@contextmanager
def _resuming(checkpoint: Path) -> Iterator[None]:
    """Say that a run resumes, and name the checkpoint if the core refuses it."""
    if not checkpoint.exists():
        yield
        return
    warnings.warn(f"Resuming an interrupted run from {checkpoint}.", stacklevel=2)
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace("The checkpoint", str(checkpoint))) from error


def write_cells(adata: AnnData, cells: pd.DataFrame, folder: Path) -> None:
    table = cells.round({name: 4 for name in cells if name not in ("x", "y", "factor")})
    table.insert(0, "cell", adata.obs_names)
    write_csv(table, folder / "cells.csv")
