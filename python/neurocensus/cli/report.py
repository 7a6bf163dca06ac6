"""``neurocensus report``."""

from typing import Annotated, Any

import typer

from neurocensus import defaults
from neurocensus.cli.counts_options import Counts, with_counts_options
from neurocensus.cli.handover import Labels, Rename, Result
from neurocensus.cli.lists import list_option
from neurocensus.cli.options import BatchKeys, Memory, Out, Overwrite, Scheduler, Threads

Obs = Annotated[list[str] | None, list_option("Columns of obs to show in the report.", "KEY")]
SampleKey = Annotated[
    list[str] | None, list_option("Columns of obs that make a sample, for the report.", "KEY")
]


@with_counts_options
def report(
    counts: Counts,
    out: Out,
    reading: dict[str, Any],
    result: Result = None,
    labels: Labels = None,
    rename: Rename = None,
    obs: Obs = None,
    sample_key: SampleKey = None,
    batch_key: BatchKeys = None,
    threads: Threads = None,
    memory: Memory = defaults.MEMORY,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Write report.html for any labels: a result's, curated ones, or another program's."""
    from neurocensus.cli import report_run
    from neurocensus.cli.handover_runs import running
    from neurocensus.cli.labelling import Labelling

    with running(counts, reading, out, overwrite, threads, memory, scheduler) as job:
        labelling = Labelling(result, labels, rename)
        keys = ",".join(batch_key) if batch_key else None
        summary = report_run.report(job, labelling, obs or (), sample_key or (), keys)
    typer.echo(summary, err=True)
