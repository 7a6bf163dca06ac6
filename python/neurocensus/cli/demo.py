"""``neurocensus demo``."""

from pathlib import Path

import typer

from neurocensus.cli.options import Out, Overwrite


def demo(out: Out = Path("neurocensus-demo"), overwrite: Overwrite = False) -> None:
    """Run both analyses on simulated data, with reports."""
    import pandas as pd
    from sklearn.metrics import adjusted_rand_score

    from neurocensus.cells.fitting import Options
    from neurocensus.cli import cell_runs
    from neurocensus.cli.progress import progress_bar
    from neurocensus.datasets import simulate_cells
    from neurocensus.io.results import result_directory
    from neurocensus.tracing import demo as tracing_demo

    with result_directory(out, "demo", overwrite=overwrite) as folder, progress_bar() as progress:
        progress("Simulating cells", 0, 0)
        adata = simulate_cells(num_gradients=1)
        adata.write_h5ad(folder / "counts.h5ad")
        job = cell_runs.Job([folder / "counts.h5ad"], {}, folder / "cells", progress=progress)
        cell_runs.cluster(job, Options(), report=True)
        cells = pd.read_csv(folder / "cells" / "cells.csv")
        progress("Analysing a tracing experiment", 0, 0)
        tracing_demo.run(folder / "tracing")
    typer.echo(
        f"Cells: {cells['cluster'].nunique()} clusters in {cells['type'].nunique()} types; "
        f"{adata.obs['label'].nunique()} types were simulated "
        f"(adjusted Rand index {adjusted_rand_score(adata.obs['label'], cells['type']):.3f}).\n"
        f"Results and reports are in {out / 'cells'} and {out / 'tracing'}.",
        err=True,
    )
