"""What the tracing commands that simulate share: their options, and how they write results."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    svg = "svg"
    pdf = "pdf"


Figures = Annotated[Format, typer.Option(help="Format of the figure files.")]
Runs = Annotated[int, typer.Option(min=1, help="Repeats of the simulation.")]

_MAX_PRINTED_ROWS = 40


def write_results(
    folder: Path,
    context: typer.Context,
    tables: Mapping[str, "pd.DataFrame"],
    panels: Sequence[Callable[..., object]],
) -> None:
    """Write the tables, one figure named after the command, and the record of the run."""
    from neurocensus.io.results import write_csv
    from neurocensus.reports.figures import saved
    from neurocensus.tracing.plot.style import side_by_side

    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    format = Format(context.params["figures"]).value
    (folder / f"{context.info_name}.{format}").write_bytes(saved(side_by_side(panels), format))
    record_run(folder, context)


def print_if_short(table: "pd.DataFrame") -> None:
    """Call it once the results are in place, so that a closed pipe cannot lose them."""
    if len(table) <= _MAX_PRINTED_ROWS:
        print(table.to_string(index=False, na_rep="-", float_format="{:.5g}".format))


def record_run(folder: Path, context: typer.Context, **facts: Any) -> None:
    """Write run.json with the command's options."""
    from neurocensus.io.results import write_record

    write_record(folder, {"options": context.params, **facts})
