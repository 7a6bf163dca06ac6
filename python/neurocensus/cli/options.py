"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from neurocensus.cli.lists import list_option

Out = Annotated[Path, typer.Option(help="Folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of the random draws.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Threads to use.", show_default="all cores")
]
BatchKey = Annotated[
    str | None, typer.Option(help="Column of obs with each cell's batch.", metavar="KEY")
]
BatchKeys = Annotated[
    list[str] | None, list_option("Column of obs with each cell's batch, or several.", "KEY")
]
Memory = Annotated[float, typer.Option(min=0, help="Memory that the run may use.", metavar="GB")]
Scheduler = Annotated[
    str | None,
    typer.Option(help="Dask scheduler whose workers hold the counts.", metavar="ADDRESS"),
]
