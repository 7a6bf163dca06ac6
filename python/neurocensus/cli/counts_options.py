"""Options for reading counts. Decorate a command, then call ``read(paths, **reading)``."""

from pathlib import Path
from typing import Annotated

import typer

from neurocensus.cli.option_groups import (
    flag,
    reading_options,
    text_option,
)

Counts = Annotated[
    list[Path],
    typer.Argument(
        metavar="COUNTS...",
        help=".h5ad, Zarr, Cell Ranger, STARsolo, kallisto, loom or a table. One or several.",
    ),
]

with_counts_options = reading_options(
    {
        "layer": text_option("Layer that holds the counts, or .raw.", "NAME"),
        "assume_counts": flag("--assume-counts", "Take the values even if they look normalised."),
        "genes_in": text_option("Where a table has its genes.", "rows|columns"),
        "genome": text_option("Genome to keep, if Cell Ranger counted several.", "NAME"),
        "blank_as_zero": flag("--blank-as-zero", "Take a blank or NA in a table as 0."),
    }
)
