"""``neurocensus assign``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus import defaults
from neurocensus.cli.counts_options import Counts, with_counts_options
from neurocensus.cli.options import BatchKey, Memory, Out, Overwrite, Scheduler, Threads


@with_counts_options
def assign(
    model: Annotated[Path, typer.Argument(help="The model.h5 that `cluster` wrote.")],
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    batch_key: BatchKey = None,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Label new cells with a model. A cell that fits no cluster is left unassigned."""
    from neurocensus.cli import cell_runs
    from neurocensus.cli.progress import progress_bar

    with progress_bar() as progress:
        job = cell_runs.Job(counts, reading, out, overwrite, threads, memory, scheduler, progress)
        summary = cell_runs.assign(job, model, batch_key=batch_key)
    typer.echo(summary, err=True)
