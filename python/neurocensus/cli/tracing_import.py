"""``neurocensus tracing import``."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus.cli.lists import list_option, names
from neurocensus.cli.option_groups import reading_options
from neurocensus.cli.options import Out, Overwrite
from neurocensus.cli.tracing_options import AtlasFile, Nested, Side, TrustSides

_SECTIONS, _STARTERS = "Sectioned brains", "Starters counted by region"


def _sectioning(description: str, metavar: str) -> Any:
    return typer.Option(help=description, metavar=metavar, rich_help_panel=_SECTIONS)


@reading_options({})
def import_(
    manifest: Annotated[
        Path,
        typer.Argument(help="A manifest (brain, file, starters, side), or a table of regions."),
    ],
    out: Out,
    reading: dict[str, Any],
    areas: Annotated[
        list[str] | None,
        list_option("Areas to count, or a file of them.", "NAME"),
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(help="divisions (default for a manifest), summary, finest or a depth."),
    ] = None,
    exclude: Annotated[
        list[str] | None, list_option("Regions to leave out, such as HB.", "NAME")
    ] = None,
    atlas: AtlasFile = None,
    marker: Annotated[str | None, typer.Option(help="QuPath's class of input cells.")] = None,
    nested: Nested = None,
    samples: Annotated[
        Path | None, typer.Option(help="Sample sheet to join: a row for each brain.")
    ] = None,
    starters: Annotated[
        Path | None,
        typer.Option(
            help="Table of regions with double-labelled cells.", rich_help_panel=_STARTERS
        ),
    ] = None,
    starter_marker: Annotated[
        str | None,
        typer.Option(help="QuPath's class of double-labelled cells.", rich_help_panel=_STARTERS),
    ] = None,
    starter_areas: Annotated[
        list[str] | None, list_option("Starters lie here, on the injected side.", "NAME", _STARTERS)
    ] = None,
    starters_apart: Annotated[
        bool,
        typer.Option(
            "--starters-apart", help="The labelled cells exclude them.", rich_help_panel=_STARTERS
        ),
    ] = False,
    side: Side = None,
    trust_sides: TrustSides = False,
    pool_hemispheres: Annotated[
        bool, typer.Option("--pool-hemispheres", help="Count both sides together.")
    ] = False,
    section_interval: Annotated[
        float | None, _sectioning("Every K-th section was counted.", "K")
    ] = None,
    starter_interval: Annotated[
        float | None, _sectioning("K for starters, if it differs.", "K")
    ] = None,
    section_thickness: Annotated[
        float | None, _sectioning("To correct for split cells.", "UM")
    ] = None,
    cell_diameter: Annotated[float | None, _sectioning("To correct for split cells.", "UM")] = None,
    keep_starters: Annotated[
        bool,
        typer.Option("--keep-starters", help="Scale only the inputs.", rich_help_panel=_SECTIONS),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make the table for `analyze` from brainmapper, Nutil, PyNutil, QuPath, ClearMap,
    LifeCanvas or any table of regions."""
    from neurocensus.io.results import result_directory, write_csv, write_record
    from neurocensus.tracing.importing import import_counts

    options: dict[str, Any] = {
        "level": level,
        "marker": marker,
        "nested": nested,
        "samples": samples,
        "starters": starters,
        "starter_marker": starter_marker,
        "starters_apart": starters_apart,
        "side": side,
        "trust_sides": trust_sides,
        "pool_hemispheres": pool_hemispheres,
        "section_interval": section_interval,
        "starter_interval": starter_interval,
        "section_thickness": section_thickness,
        "cell_diameter": cell_diameter,
        "keep_starters": keep_starters,
        **reading,
    }
    with result_directory(
        out, "tracing import", overwrite=overwrite, names=["brains.csv"]
    ) as folder:
        options = {"areas": _split(areas), "exclude": _split(exclude), **options}
        options["starter_areas"] = _split(starter_areas)
        result = import_counts(manifest, atlas=atlas, **options)
        for name in ("brains", "accounting", "regions"):
            write_csv(getattr(result, name), folder / f"{name}.csv")
        record = {"input": manifest.resolve(), "atlas": result.atlas, "options": options}
        write_record(folder, record)
    sums = result.accounting[["cells", "used", "excluded", "unmatched"]].sum()
    print(
        f"{len(result.brains)} brains, {sums.cells:,.0f} cells: {sums.used:,.0f} used, "
        f"{sums.excluded:,.0f} excluded, {sums.unmatched:,.0f} unmatched. "
        f"The table is {out / 'brains.csv'}.",
        file=sys.stderr,
    )


def _split(entries: list[str] | None) -> list[str]:
    """Names given with commas, by repeating the option, or in the first column of a file."""
    from neurocensus.tracing.importing.rollup import read_area_list

    found: list[str] = []
    for entry in entries or []:
        is_file = entry.lower().endswith((".txt", ".csv", ".tsv", ".xlsx"))
        found += read_area_list(Path(entry)) if is_file else names([entry])
    return found
