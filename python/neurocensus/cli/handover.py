"""``neurocensus name``, ``separation`` and ``export``: commands on cells that have labels."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus import defaults
from neurocensus.cli.counts_options import Counts, with_counts_options
from neurocensus.cli.lists import list_option
from neurocensus.cli.options import BatchKey, Memory, Out, Overwrite, Scheduler, Seed, Threads

Result = Annotated[
    Path | None,
    typer.Option(help="The folder that `cluster` wrote, or a table of cells.", metavar="PATH"),
]
Labels = Annotated[
    str | None,
    typer.Option(help="Column of the result, or else of obs.", metavar="KEY", show_default="type"),
]
Rename = Annotated[
    Path | None,
    typer.Option(help="A label for each group, as in an edited names.csv.", metavar="TABLE"),
]
Known = Annotated[
    Path | None, typer.Option(help="Known markers, to propose cell types.", metavar="TABLE")
]


@with_counts_options
def name(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    result: Result = None,
    labels: Labels = None,
    rename: Rename = None,
    known: Known = None,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Name groups of cells and list their markers. Known markers propose cell types."""
    from neurocensus.cli import handover_runs as runs
    from neurocensus.cli.labelling import Labelling

    with runs.running(counts, reading, out, overwrite, threads, memory, scheduler) as job:
        summary = runs.name(job, Labelling(result, labels, rename), known)
    typer.echo(summary, err=True)


@with_counts_options
def separation(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    result: Result = None,
    labels: Labels = None,
    rename: Rename = None,
    batch_key: BatchKey = None,
    neighbours: Annotated[
        int, typer.Option(min=1, max=10_000, help="Nearest groups with which each is compared.")
    ] = defaults.SEPARATION.num_neighbours,
    seed: Seed = 0,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Say of any labels which neighbours are discrete, and which tile a continuum."""
    from neurocensus.cli import handover_runs as runs
    from neurocensus.cli.labelling import Labelling

    with runs.running(counts, reading, out, overwrite, threads, memory, scheduler) as job:
        labelling = Labelling(result, labels, rename)
        summary = runs.separation(job, labelling, batch_key, neighbours, seed)
    typer.echo(summary, err=True)


@with_counts_options
def export(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    result: Result = None,
    labels: Labels = None,
    rename: Rename = None,
    known: Known = None,
    sample_key: Annotated[
        list[str] | None, list_option("Columns of obs that make a sample, to sum counts.", "KEY")
    ] = None,
    h5ad: Annotated[bool, typer.Option(help="Write annotated.h5ad, with a map.")] = True,
    batch_key: BatchKey = None,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Write files for cellxgene, Loupe Browser, R and spreadsheets."""
    from neurocensus.cli import handover_runs as runs
    from neurocensus.cli.labelling import Labelling

    with runs.running(counts, reading, out, overwrite, threads, memory, scheduler) as job:
        labelling = Labelling(result, labels, rename)
        summary = runs.export(job, labelling, known, sample_key, h5ad, batch_key)
    typer.echo(summary, err=True)
