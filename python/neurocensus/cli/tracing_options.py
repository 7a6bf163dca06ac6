"""Options for reading brains. Decorate a command, then call ``read(path, **reading)``."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus.cli.lists import names
from neurocensus.cli.option_groups import PANEL, Command, reading_options, text_option

ANATOMY = "Anatomy"
AtlasFile = Annotated[
    Path | None,
    typer.Option(help="Hierarchy of regions, if not the Allen mouse's.", rich_help_panel=ANATOMY),
]
Nested = Annotated[
    bool | None,
    typer.Option(
        help="Whether regions include their parts. Found by default.", rich_help_panel=ANATOMY
    ),
]
Side = Annotated[
    str | None,
    typer.Option(help="The injected side.", metavar="left|right", rich_help_panel=ANATOMY),
]
TrustSides = Annotated[
    bool,
    typer.Option(
        "--trust-sides", help="Accept most cells opposite the injection.", rich_help_panel=ANATOMY
    ),
]
Level = Annotated[
    str | None,
    typer.Option(help="divisions, summary, finest, layers or a depth.", rich_help_panel=ANATOMY),
]
Pool = Annotated[
    bool,
    typer.Option("--pool-hemispheres", help="Add the two sides together.", rich_help_panel=ANATOMY),
]
Absent = Annotated[
    bool | None,
    typer.Option(
        "--absent-as-zero/--absent-as-blank",
        help="In a long table, no row means no cells, or not imaged.",
        rich_help_panel=PANEL,
    ),
]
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

_ANATOMY_OPTIONS = {
    "atlas": (AtlasFile, None),
    "level": (Level, None),
    "nested": (Nested, None),
    "side": (Side, None),
    "pool_hemispheres": (Pool, False),
    "trust_sides": (TrustSides, False),
}
_add_options = reading_options(
    {
        "starters": text_option('Starter cells: a header, or a place such as "row 32".', "NAME"),
        "inputs": text_option("Input cells of the whole brain.", "NAME"),
        "brain": text_option("Names of the brains.", "NAME"),
        "area": text_option("In a long table, the column of areas.", "NAME"),
        "count": text_option("In a long table, the column of counts.", "NAME"),
        "absent_as_zero": (Absent, None),
        "ignore": (Ignore, []),
        **_ANATOMY_OPTIONS,
    }
)


def anatomy_of(context: typer.Context) -> dict[str, Any]:
    """The options that are for ``prepare``."""
    return {name: context.params[name] for name in _ANATOMY_OPTIONS}


def with_table_options(command: Command) -> Command:
    """Add the options, and have ``--group target`` find a column headed TARGET."""

    @functools.wraps(command)
    def run(reading: dict[str, Any], **given: Any) -> None:
        values = filter(None, map(given.get, _COLUMN_OPTIONS))
        typed = [
            name for v in values for name in ([v, *names([v])] if isinstance(v, str) else names(v))
        ]
        reading = {name: reading[name] for name in reading if name not in _ANATOMY_OPTIONS}
        command(reading=reading | {"spellings": typed}, **given)

    return _add_options(run)
