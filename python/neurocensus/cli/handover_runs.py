"""The ``name``, ``separation`` and ``export`` commands: from labelled counts to a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neurocensus import _core, defaults
from neurocensus.cells import inputs
from neurocensus.cells.lookup import labels_of
from neurocensus.cells.selection import Selection
from neurocensus.cells.tables import pair_table
from neurocensus.cli import lists
from neurocensus.cli.cell_runs import Job
from neurocensus.cli.labelling import Labelled, Labelling
from neurocensus.cli.progress import progress_bar
from neurocensus.errors import InputError
from neurocensus.io.results import result_directory, write_csv, write_record
from neurocensus.tl import handover, naming, samples
from neurocensus.tl.expression import sound_codes


@contextmanager
def running(*settings: Any) -> Iterator[Job]:
    """A job with a progress bar."""
    with progress_bar() as progress:
        job = Job(*settings)
        job.progress = progress
        yield job


@contextmanager
def _opened(job: Job, cells: Labelled, folder: Path, stage: str) -> Iterator[Selection]:
    adata = cells.adata
    masks = inputs.gene_mask(adata), labels_of(adata, cells.groupby).codes >= 0
    with job.open(adata, folder) as source, job.stage(stage):
        yield Selection(adata, source, *masks, job.threads, job.progress)


def name(job: Job, labelling: Labelling, known: Path | None) -> str:
    """Write names.csv and markers.csv. Returns a line that sums them up."""
    names = ["names.csv", "markers.csv"]
    with result_directory(job.out, "name", overwrite=job.overwrite, names=names) as folder:
        cells = labelling.read(job)
        columns = None if known is None else naming.known_columns(cells.adata, known)
        with _opened(job, cells, folder, "naming") as data:
            table, _ = handover.write_names(data, cells.groupby, folder, columns)
        write_record(folder, job.record(cells.adata, asdict(labelling) | {"known": known}))
    proposed = f", {table['proposal'].count()} with a proposed type" if known else ""
    return f"{len(table)} group(s) named{proposed}. Results are in {job.out}."


def separation(
    job: Job, labelling: Labelling, batch_key: str | None, neighbours: int, seed: int
) -> str:
    """Write pairs.csv. Returns a line that sums it up."""
    names = ["pairs.csv"]
    with result_directory(job.out, "separation", overwrite=job.overwrite, names=names) as folder:
        cells = labelling.read(job)
        batch_key = batch_key or cells.batch_key
        batches = inputs.batches(cells.adata, batch_key)
        with _opened(job, cells, folder, "comparing") as data:
            groups, codes = data.labels(cells.groupby).categories, sound_codes(data, cells.groupby)
            if len(groups) < 2:
                raise InputError(f"{cells.groupby!r} needs at least two groups to compare.")
            design = inputs.design(inputs.gene_mask(cells.adata), codes >= 0, batches)
            options = neighbours, defaults.SEPARATION.max_cells, seed
            pairs = _core.separation(data.source.core, codes, design, *options, data.execution)
        table = pair_table(pairs, groups)
        write_csv(table, folder / "pairs.csv")
        chosen = {"batch_key": batch_key, "neighbours": neighbours, "seed": seed}
        write_record(folder, job.record(cells.adata, asdict(labelling) | chosen))
    discrete = int((table["verdict"] == "discrete").sum())
    return f"{discrete} of {len(table)} pair(s) are discrete. Results are in {job.out}."


def export(
    job: Job,
    labelling: Labelling,
    known: Path | None,
    sample_key: list[str] | None,
    h5ad: bool,
    batch_key: str | None,
) -> str:
    """Write the files of ``nc.tl.export``. Returns a line that sums them up."""
    names = handover.file_names(h5ad, sample_key is not None)
    with result_directory(job.out, "export", overwrite=job.overwrite, names=names) as folder:
        cells = labelling.read(job)
        adata, batch_key = cells.adata, batch_key or cells.batch_key
        inputs.batches(adata, batch_key)
        keys = None if sample_key is None else lists.names(sample_key, adata.obs.columns)
        by_sample = None if keys is None else samples.samples_of(adata, keys)
        columns = None if known is None else naming.known_columns(adata, known)
        with _opened(job, cells, folder, "exporting") as data:
            handover.write_all(data, cells.groupby, folder, by_sample, columns, h5ad, batch_key)
        chosen = {"known": known, "sample_key": keys, "h5ad": h5ad, "batch_key": batch_key}
        write_record(folder, job.record(adata, asdict(labelling) | chosen))
    return f"{adata.n_obs:,} cells exported by {cells.groupby}. Results are in {job.out}."
