"""``neurocensus cluster`` and ``cut``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus import defaults
from neurocensus.cli.counts_options import Counts, with_counts_options
from neurocensus.cli.lists import list_option, names
from neurocensus.cli.options import BatchKeys, Memory, Out, Overwrite, Scheduler, Seed, Threads
from neurocensus.cli.report import Obs, SampleKey
from neurocensus.cli.startup import import_anndata


class Preset(StrEnum):
    standard = "standard"
    paper = "paper"


@with_counts_options
def cluster(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    preset: Annotated[Preset, typer.Option(help="paper follows Harris et al.")] = Preset.standard,
    rounds: Annotated[
        int, typer.Option(min=0, help="Most rounds of splitting.")
    ] = defaults.CLUSTERING.rounds,
    batch_key: BatchKeys = None,
    no_batches: Annotated[
        bool, typer.Option("--no-batches", help="Never take several files as batches.")
    ] = False,
    exclude_genes: Annotated[
        list[str] | None, list_option("Genes to leave out, such as 'XIST,RPL*'.", "GENE")
    ] = None,
    no_flags: Annotated[
        bool,
        typer.Option("--no-flags", help="Cluster empty droplets, doublets and damaged cells too."),
    ] = False,
    min_cells: Annotated[
        int, typer.Option(min=1, help="Smallest cluster (standard preset).")
    ] = defaults.CLUSTERING.min_cells,
    num_genes: Annotated[
        int, typer.Option(min=1, help="Genes to select (paper preset).")
    ] = defaults.CLUSTERING.num_genes,
    init: Annotated[
        str | None, typer.Option(help="Column of obs with labels to start from.", metavar="KEY")
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Also map the cells, and write report.html.")
    ] = False,
    obs: Obs = None,
    sample_key: SampleKey = None,
    seed: Seed = 0,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Find clusters, types and classes. An interrupted run resumes when the command is repeated."""
    import_anndata()
    from neurocensus.cells.fitting import Options
    from neurocensus.cli import cell_runs
    from neurocensus.cli.progress import progress_bar

    keys = ",".join(batch_key) if batch_key else None
    options = Options(preset.value, rounds, min_cells, num_genes, seed, keys, init, not no_flags)
    with progress_bar() as progress:
        job = cell_runs.Job(counts, reading, out, overwrite, threads, memory, scheduler, progress)
        summary = cell_runs.cluster(
            job,
            options,
            exclude_genes=names(exclude_genes),
            no_batches=no_batches,
            report=report,
            obs=obs or (),
            sample_key=sample_key or (),
        )
    typer.echo(summary, err=True)


def cut(
    result: Annotated[Path, typer.Argument(help="The folder that `cluster` wrote.")],
    groups: Annotated[int, typer.Option(min=1, help="Number of groups.", metavar="N")],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Cut a clustering's tree into any number of groups, up to that of its clusters."""
    from neurocensus.cli import cut_run

    typer.echo(cut_run.cut(result, groups, out, overwrite), err=True)
