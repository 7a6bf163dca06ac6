"""``neurocensus tracing simulate``: the simulations, with the article's settings as defaults."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from neurocensus import tracing
from neurocensus.cli.lists import given_numbers, list_option, names, numbers
from neurocensus.cli.options import Out, Overwrite, Seed, Threads
from neurocensus.cli.tracing_output import Figures, Format, Runs, print_if_short, write_results
from neurocensus.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Simulate experiments, networks and sectioning.")

Several = list[str] | None


class Vary(StrEnum):
    p = "p"
    pool_size = "pool_size"
    both = "both"


@contextmanager
def _results(context: typer.Context) -> Iterator[Callable[..., None]]:
    """Claim the command's folder, and yield the function that fills it."""
    from neurocensus.io.results import result_directory

    out = Path(context.params["out"])
    written: list[Any] = []

    def write(tables: dict[str, Any], panels: list[partial]) -> None:
        write_results(folder, context, tables, panels)
        written.extend(tables.values())

    command = f"tracing simulate {context.info_name}"
    with result_directory(out, command, overwrite=context.params["overwrite"]) as folder:
        yield write
    print_if_short(written[0])
    typer.echo(f"Wrote {out}", err=True)


@app.command()
def experiment(
    context: typer.Context,
    out: Out,
    brains_per_group: Annotated[int, typer.Option(min=1, help="Brains in each group.")] = 10,
    areas: Annotated[int, typer.Option(min=1, help="Areas, named area_1 onwards.")] = 16,
    control: Annotated[tuple[float, float], typer.Option(help="Range of starters.")] = (10, 600),
    treated: Annotated[tuple[float, float], typer.Option(help="Range of starters.")] = (40, 2000),
    change: Annotated[
        Several, list_option("True changes, such as area_3=2.5.", "AREA=FOLD")
    ] = None,
    noise: Annotated[float, typer.Option(help="SD of log10 counts.")] = 0.186,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Two groups of brains with known differences, as a table to analyse."""
    changes = {}
    for text in names(change):
        area, _, fold = text.partition("=")
        if not fold.strip():
            raise InputError(f"--change takes AREA=FOLD, such as area_3=2.5, not {text!r}.")
        changes[area.strip()] = numbers([fold], "--change")[0]
    with _results(context) as write:
        starters = {"control": control, "treated": treated}
        brains = tracing.simulate_experiment(
            brains_per_group, areas, starters=starters, changes=changes, noise=noise, seed=seed
        )
        write({"brains": brains}, [partial(tracing.plot.scaling, brains, group="group")])


@app.command()
def pool(
    context: typer.Context,
    out: Out,
    pool_size: Annotated[Several, list_option("Candidate cells; else 5e3 to 2e5.", "N")] = None,
    p: Annotated[Several, list_option("Connection probability; else 5e-5 to 0.01.", "P")] = None,
    starters: Annotated[Several, list_option("Each brain's starters; else 1 to 995.", "N")] = None,
    variability: Annotated[float, typer.Option(help="SD between brains, over the mean.")] = 0.2,
    error_model: Annotated[
        bool, typer.Option("--error-model", help="Also compare log-normal with normal errors.")
    ] = False,
    runs: Runs = 100,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """How pool size and connection probability set the log-log line."""
    with _results(context) as write:
        table = tracing.sweep_pool(
            **given_numbers(pool_size=pool_size, p=p, starters=starters),
            variability=variability,
            runs=runs,
            error_model=error_model,
            seed=seed,
        )
        write({"pool": table}, _line_panels(table))


def _line_panels(table: object) -> list[partial]:
    panels = [partial(tracing.plot.sweep, table, name) for name in ("intercept", "slope")]
    return [*panels, partial(tracing.plot.slope_intercept, table)]


@app.command()
def areas(
    context: typer.Context,
    out: Out,
    vary: Annotated[Vary, typer.Option(help="What differs between areas.")] = Vary.both,
    areas: Annotated[int, typer.Option(min=2, help="Input areas.")] = 5,
    max_starters: Annotated[int, typer.Option(help="One brain for each number up to this.")] = 1000,
    runs: Runs = 100,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """How input fractions drift with starters when areas differ."""
    with _results(context) as write:
        table, brains = tracing.simulate_areas(
            vary.value, areas=areas, max_starters=max_starters, runs=runs, seed=seed
        )
        panels = [
            partial(tracing.plot.area_fractions, brains),
            partial(tracing.plot.fraction_drift, table),
        ]
        write({"areas": table, "brains": brains}, panels)


@app.command()
def degrees(
    context: typer.Context,
    out: Out,
    pool_size: Annotated[float, typer.Option(help="Candidate cells.")] = 50_000,
    starters: Annotated[int, typer.Option(help="Starter cells.")] = 1_000,
    p: Annotated[float, typer.Option(help="Connection probability.")] = 5e-4,
    runs: Runs = 100,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Connections per starter cell and per input cell, in random networks."""
    with _results(context) as write:
        table = tracing.simulate_degrees(
            pool_size, starters, p, runs=runs, seed=seed, n_jobs=threads
        )
        panels = [partial(tracing.plot.degrees, table, side) for side in ("starter", "input")]
        write({"degrees": table}, panels)


@app.command()
def configuration(
    context: typer.Context,
    out: Out,
    starter_degree: Annotated[
        Several, list_option("Inputs per starter; else 40,80,120.", "N")
    ] = None,
    input_degree: Annotated[
        Several, list_option("Starters per input; else 5,10,20,40.", "N")
    ] = None,
    starters: Annotated[int, typer.Option(min=2, help="Starter cells in a network.")] = 100,
    runs: Runs = 100,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """How convergence and divergence set the log-log line."""
    with _results(context) as write:
        given = given_numbers(starter_degree=starter_degree, input_degree=input_degree)
        table = tracing.sweep_configuration(
            **given, starters=starters, runs=runs, seed=seed, n_jobs=threads
        )
        write({"configuration": table}, _line_panels(table))


@app.command()
def sectioning(
    context: typer.Context,
    out: Out,
    thickness: Annotated[Several, list_option("Of a section; else 25,50,75,100.", "UM")] = None,
    every: Annotated[Several, list_option("Count each k-th section; else 1,2,3,4.", "K")] = None,
    density: Annotated[Several, list_option("Cells per cubic mm; else 10 to 40000.", "N")] = None,
    diameter: Annotated[float, typer.Option(help="Of a cell, in micrometres.")] = 20,
    cells: Annotated[
        Path | None, typer.Option(help="Cut these cells instead: a table with a row for each.")
    ] = None,
    axis: Annotated[str, typer.Option(help="Their column to cut across.", metavar="COLUMN")] = "z",
    unit: Annotated[float, typer.Option(min=1e-6, help="Micrometres per unit of it.")] = 1,
    runs: Runs = 100,
    figures: Figures = Format.svg,
    seed: Seed = 0,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """The bias and scatter that come from counting cells in sections."""
    from neurocensus.tracing.side_tables import read_coordinate

    if cells and density:
        raise InputError("--density is for random tissue. Give it or --cells, not both.")
    with _results(context) as write:
        table = tracing.simulate_sectioning(
            **given_numbers(thickness=thickness, every=every, density=density),
            depths=unit * read_coordinate(cells, axis) if cells else None,
            diameter=diameter,
            runs=runs,
            seed=seed,
            n_jobs=threads,
        )
        extremes = sorted({table["cells"].min(), table["cells"].max()})
        panels = [partial(tracing.plot.sectioning, table[table["cells"] == n]) for n in extremes]
        write({"sectioning": table}, panels)
