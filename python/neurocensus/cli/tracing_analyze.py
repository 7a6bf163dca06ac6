"""``neurocensus tracing analyze`` and ``plan``: the commands that read a table of brains."""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurocensus.cli.lists import given_numbers, list_option, names
from neurocensus.cli.options import Out, Overwrite, Seed
from neurocensus.cli.tracing_options import (
    anatomy_of,
    with_table_options,
)
from neurocensus.cli.tracing_output import (
    Figures,
    Format,
    Runs,
    print_if_short,
    record_run,
    write_results,
)
from neurocensus.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_GROUPS, _FRACTIONS = "Comparing groups", "Input fractions"
_POOL, _STRAIN = "Pool model", "Strain classifier"
_PLOTTED_AREAS = 6


def _column(description: str, panel: str | None = None) -> Any:
    return typer.Option(help=description, metavar="COLUMN", rich_help_panel=panel)


def _limits(description: str, panel: str | None = None) -> Any:
    return typer.Option(help=description, metavar="LOW HIGH", rich_help_panel=panel)


TablePath = Annotated[Path, typer.Argument(help="Counts per brain: CSV or Excel, wide or long.")]
Several = list[str] | None
Limits = tuple[float, float] | None
Areas = Annotated[
    Several, list_option("Columns, patterns with *, or regions of the atlas.", "NAME")
]
Exclude = Annotated[Several, list_option("Brains to leave out.", "BRAIN")]


def _read(
    path: Path, exclude: Several, reading: dict[str, Any]
) -> tuple["pd.DataFrame", list[str]]:
    """The table less some brains, and the notes on how it was read that a report may hold."""
    from neurocensus.tracing.reading import read

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        table = read(path, **reading)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    shareable = (str(warning.message) for warning in caught if warning.category is UserWarning)
    notes = [note.replace(str(path.expanduser()), path.name) for note in shareable]
    excluded = names(exclude, set(table["brain"]))
    if unknown := sorted(set(excluded) - set(table["brain"])):
        raise InputError(f"--exclude names {unknown[0]!r}, but {path} has no such brain.")
    if excluded:
        notes.append(f"Left out on request: {', '.join(excluded)}.")
        warnings.warn(notes[-1], stacklevel=1)
    return table[~table["brain"].isin(excluded)], notes


def _groups(group: str | None, brains: "pd.DataFrame") -> list[str] | None:
    return names([group or ""], brains) or None


@with_table_options
def analyze(
    context: typer.Context,
    table: TablePath,
    out: Out,
    reading: dict[str, Any],
    areas: Areas = None,
    exclude: Exclude = None,
    group: Annotated[
        str | None, _column("Groups to compare; or two factors: line,drug.", _GROUPS)
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(help="Compare each group with this one only.", rich_help_panel=_GROUPS),
    ] = None,
    adjust: Annotated[Several, list_option("Covariates to hold equal.", "COLUMN", _GROUPS)] = None,
    covariates: Annotated[
        Several, list_option("Predictors besides starters; else the group.", "COLUMN", _FRACTIONS)
    ] = None,
    categorical: Annotated[
        Several, list_option("Predictors whose numbers are categories.", "COLUMN", _FRACTIONS)
    ] = None,
    thresholds: Annotated[
        Several, list_option("Starters to test for a break; else 150,200,500,700.", "N", _FRACTIONS)
    ] = None,
    split: Annotated[
        float,
        typer.Option(min=0, help="Starters that divide few from many.", rich_help_panel=_FRACTIONS),
    ] = 200,
    p_bounds: Annotated[Limits, _limits("Bounds on the connection probability.", _POOL)] = None,
    pool_bounds: Annotated[Limits, _limits("Bounds on the pool size.", _POOL)] = None,
    neurons: Annotated[
        Path | None,
        typer.Option(help="Table of area and neurons, to bound pools.", rich_help_panel=_POOL),
    ] = None,
    strain: Annotated[str | None, _column("Virus strain, to predict.", _STRAIN)] = None,
    lab: Annotated[str | None, _column("Lab, to leave out in turn.", _STRAIN)] = None,
    cell_class: Annotated[str | None, _column("Class of the starter cells.", _STRAIN)] = None,
    bootstrap: Annotated[int, typer.Option(min=0, help="Bootstrap draws; 0 for none.")] = 5000,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Fit inputs against starters, compare groups, and write tables and a report."""
    from neurocensus.cli.progress import progress_bar
    from neurocensus.io.results import result_directory
    from neurocensus.tracing import analysis as tracing
    from neurocensus.tracing.side_tables import read_neurons

    started = time.perf_counter()
    with (
        result_directory(out, "tracing analyze", overwrite=overwrite) as folder,
        progress_bar() as progress,
    ):
        brains, notes = _read(table, exclude, reading)
        analysis = tracing.analyze(
            brains,
            areas=names(areas, brains) or None,
            group=_groups(group, brains),
            **anatomy_of(context),
            reference=reference,
            adjust=names(adjust, brains),
            covariates=names(covariates, brains),
            categorical=names(categorical, brains),
            **given_numbers(thresholds=thresholds),
            split=split,
            bootstrap=bootstrap,
            p_bounds=p_bounds,
            pool_bounds=pool_bounds,
            neurons=read_neurons(neurons) if neurons else None,
            strain=strain,
            lab=lab,
            cell_class=cell_class,
            seed=seed,
            progress=progress,
        )
        analysis.notes[:0] = notes
        progress("Writing the report", 0, 0)
        analysis.write_files(folder, title=f"Rabies tracing: {table.name}", figures=figures.value)
        seconds = round(time.perf_counter() - started, 2)
        record_run(
            folder, context, areas=analysis.brains.areas, notes=analysis.notes, seconds=seconds
        )
    print(f"Wrote {out / 'report.html'}", file=sys.stderr)


@with_table_options
def plan(
    context: typer.Context,
    table: TablePath,
    out: Out,
    reading: dict[str, Any],
    areas: Areas = None,
    exclude: Exclude = None,
    group: Annotated[str | None, _column("Groups in the pilot, if it has any.")] = None,
    fold_change: Annotated[Several, list_option("Change to be found; else 2.", "FOLD")] = None,
    brains_per_group: Annotated[
        Several, list_option("Sizes to try; else 3,5,8,10,15,20,30.", "N")
    ] = None,
    starter_range: Annotated[Limits, _limits("Starters expected; else as in the pilot.")] = None,
    starter_range_b: Annotated[Limits, _limits("Starters in the changed group, if other.")] = None,
    power: Annotated[float, typer.Option(min=0, max=1, help="Power to aim for.")] = 0.8,
    runs: Runs = 1000,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Estimate from a pilot how many brains it takes to find a difference between two groups."""
    from neurocensus import tracing
    from neurocensus.cli.progress import progress_bar
    from neurocensus.io.results import result_directory

    with result_directory(out, "tracing plan", overwrite=overwrite) as folder:
        brains, _ = _read(table, exclude, reading)
        pilot = tracing.prepare(
            brains,
            areas=names(areas, brains) or None,
            covariates=_groups(group, brains) or (),
            **anatomy_of(context),
        )
        if not areas:
            warnings.warn(pilot.describe_columns(), stacklevel=1)
        with progress_bar() as progress:
            powers = tracing.plan(
                pilot,
                group=_groups(group, brains),
                **given_numbers(fold_change=fold_change, brains_per_group=brains_per_group),
                starters=starter_range,
                starters_b=starter_range_b,
                runs=runs,
                seed=seed,
                progress=progress,
            )
        needed = tracing.brains_needed(powers, power)
        shown = powers[powers["fold_change"] == powers["fold_change"][0]]
        shown = shown[shown["area"].isin(shown["area"].unique()[:_PLOTTED_AREAS])]
        panels = [partial(tracing.plot.power, shown, corrected=flag) for flag in (False, True)]
        write_results(folder, context, {"brains_needed": needed, "power": powers}, panels)
    print_if_short(needed)
    print(
        f"Wrote {out / 'brains_needed.csv'}: brains per group for {power:.0%} power, in one area "
        "chosen in advance and (corrected) in a search of all; in counts, and relative to the rest "
        "of the brain. Blank if no size tried was enough.",
        file=sys.stderr,
    )
