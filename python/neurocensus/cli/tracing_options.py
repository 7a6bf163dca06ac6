"""Options for reading brains. Decorate a command, then call ``read(path, **reading)``."""

from typing import Annotated

import typer

from neurocensus.cli.option_groups import PANEL, flag, reading_options, text_option

Ignore = Annotated[
    list[str],
    typer.Option(
        help="Column to leave out. Repeat for more.", metavar="NAME", rich_help_panel=PANEL
    ),
]

with_table_options = reading_options(
    {
        "starters": text_option('Starter cells: a header, or a place such as "row 32".', "NAME"),
        "inputs": text_option("Input cells of the whole brain.", "NAME"),
        "brain": text_option("Names of the brains.", "NAME"),
        "area": text_option("In a long table, the column of areas.", "NAME"),
        "count": text_option("In a long table, the column of counts.", "NAME"),
        "absent_as_zero": flag("--absent-as-zero", "In a long table, no row means no cells."),
        "ignore": (Ignore, []),
    }
)
