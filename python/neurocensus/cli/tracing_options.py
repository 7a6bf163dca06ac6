"""Options for reading brains. Decorate a command, then call ``read(path, **reading)``."""

import functools
from typing import Annotated, Any

import typer

from neurocensus.cli.lists import names
from neurocensus.cli.option_groups import PANEL, Command, flag, reading_options, text_option

Ignore = Annotated[
    list[str],
    typer.Option(
        help="Column to leave out. Repeat for more.", metavar="NAME", rich_help_panel=PANEL
    ),
]

_COLUMN_OPTIONS = (
    "group",
    "areas",
    "adjust",
    "covariates",
    "categorical",
    "strain",
    "lab",
    "cell_class",
)

_add_options = reading_options(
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


def with_table_options(command: Command) -> Command:
    """Add the options, and have ``--group target`` find a column headed TARGET."""

    @functools.wraps(command)
    def run(reading: dict[str, Any], **given: Any) -> None:
        values = filter(None, map(given.get, _COLUMN_OPTIONS))
        typed = [name for v in values for name in ([v] if isinstance(v, str) else names(v))]
        command(reading=reading | {"spellings": typed}, **given)

    return _add_options(run)
