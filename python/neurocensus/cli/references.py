"""``neurocensus train``, ``assign`` and ``panel``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus import defaults
from neurocensus.cli.counts_options import Counts, with_counts_options
from neurocensus.cli.options import BatchKeys, Memory, Out, Overwrite, Scheduler, Seed, Threads

Model = Annotated[Path, typer.Argument(help="The model.h5 that `cluster` or `train` wrote.")]


@with_counts_options
def train(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    labels: Annotated[
        str | None,
        typer.Option(
            help="Columns of obs, from coarse to fine. Leave out for a table of means by class.",
            metavar="KEY[,KEY...]",
        ),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a model of given labels, and test it on held-out cells."""
    from neurocensus.cli import reference_runs
    from neurocensus.cli.cell_runs import Job
    from neurocensus.cli.progress import progress_bar

    with progress_bar() as progress:
        job = Job(counts, reading, out, overwrite, threads, memory, scheduler, progress)
        summary = reference_runs.train(job, labels, seed)
    typer.echo(summary, err=True)


@with_counts_options
def assign(
    model: Model,
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    batch_key: BatchKeys = None,
    no_flags: Annotated[
        bool,
        typer.Option("--no-flags", help="Label empty droplets too, and flag no cell."),
    ] = False,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Label new cells with a model. A cell that fits no type is left unassigned."""
    from neurocensus.cli import reference_runs
    from neurocensus.cli.cell_runs import Job
    from neurocensus.cli.progress import progress_bar

    with progress_bar() as progress:
        job = Job(counts, reading, out, overwrite, threads, memory, scheduler, progress)
        summary = reference_runs.assign(job, model, ",".join(batch_key or []) or None, not no_flags)
    typer.echo(summary, err=True)


def panel(
    model: Model,
    genes: Annotated[int, typer.Option(help="Genes in the panel.", metavar="N")],
    out: Out,
    level: Annotated[
        str | None, typer.Option(help="Labels to tell apart.", metavar="KEY", show_default="finest")
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(help="Genes to include.", metavar="GENE,...")
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(help="Genes to avoid.", metavar="GENE,...")
    ] = None,
    min_mean: Annotated[
        float, typer.Option(min=0, help="Least mean count in a gene's highest type.")
    ] = 0,
    max_mean: Annotated[
        float | None, typer.Option(min=0, help="Greatest mean count in any type.")
    ] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Choose the genes that best tell a model's types apart."""
    from neurocensus.cli import reference_runs

    options = {"level": level, "min_mean": min_mean, "max_mean": max_mean}
    lists = {"require": require or [], "forbid": forbid or []}
    summary = reference_runs.panel(model, genes, out, overwrite, threads, options, lists)
    typer.echo(summary, err=True)
