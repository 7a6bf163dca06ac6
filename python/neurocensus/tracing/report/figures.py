"""Lay out the figures of the report."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurocensus.reports.figures import PAGE_WIDTH, new_figure
from neurocensus.tracing import plot
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.findings import Findings
from neurocensus.tracing.plot.results import height_for
from neurocensus.tracing.plot.style import Draw, side_by_side

#: Figures show this many areas and pairs of groups at most; the tables have them all.
MAX_AREAS, MAX_PAIRS = 20, 6
_FEW_AREAS = 8


def _small_multiples(draw: Draw, areas: Sequence[str]) -> Figure:
    """One panel for each area, with the axis labels and the legend given once."""
    columns = min(4, len(areas))
    rows = -(-len(areas) // columns)
    width, height = max(5, PAGE_WIDTH * columns / 4), 1.0 + 1.75 * rows
    # Fixed margins, because an automatic layout of this many panels takes seconds.
    figure = Figure((width, height))
    margins = {
        "left": 0.95 / width,
        "right": 0.99,
        "bottom": 0.6 / height,
        "top": 1 - 0.75 / height,
    }
    grid = figure.add_gridspec(rows, columns, wspace=0.34, hspace=0.45, **margins)
    for place, area in enumerate(areas):
        ax = figure.add_subplot(grid[place])
        draw(area=area, ax=ax)
        figure.supxlabel(ax.get_xlabel(), y=0.05 / height, fontsize=11)
        figure.supylabel(ax.get_ylabel(), x=0.05 / width, fontsize=11)
        ax.set(xlabel="", ylabel="")
        ax.tick_params(labelsize=8)
        ax.set_title(ax.get_title(), fontsize=9, y=1)
        if (legend := ax.get_legend()) is not None:
            legend.remove()
    if legend is not None:
        handles = [handle for handle in legend.legend_handles if handle is not None]
        labels = [text.get_text() for text in legend.get_texts()]
        figure.legend(handles, labels, loc="upper center", ncols=6, fontsize=9, frameon=False)
    return figure


def _rows(table: pd.DataFrame, areas: Sequence[str]) -> pd.DataFrame:
    """The rows of some areas, in their order."""
    return pd.DataFrame({"area": areas}).merge(table, on="area")


def largest_areas(findings: Findings) -> list[str]:
    """The areas with the most cells, largest first."""
    brains = findings.brains
    means = pd.DataFrame(brains.counts[1:], index=brains.areas).mean(axis=1)
    return list(means[means > 0].nlargest(MAX_AREAS).index)


def shown_pairs(findings: Findings) -> list[pd.DataFrame]:
    """The pairs of groups with most differences, each with the whole brain and its likeliest."""
    if "pairs" not in findings.tables:
        return []
    pairs = [rows for _, rows in findings["pairs"].groupby(["group_a", "group_b"], sort=False)]
    pairs = sorted(pairs, key=lambda rows: (-rows["differs"].sum(), rows["q"].fillna(1).min()))
    return [
        pd.concat([rows[:1], rows[1:].dropna(subset="p").nsmallest(MAX_AREAS, "p")])
        for rows in pairs
        if rows["p"].notna().any()
    ][:MAX_PAIRS]


def figures(findings: Findings) -> Iterator[tuple[str, Figure]]:
    """Each figure that the analysis supports, with its name."""
    areas = largest_areas(findings)
    yield from _whole_brain(findings)
    yield from _groups(findings)
    if areas:
        yield from _areas(findings, areas)
    yield from _models(findings, [INPUTS, *areas])


def _whole_brain(findings: Findings) -> Iterator[tuple[str, Figure]]:
    brains, group = findings.brains, findings.options["group"]
    if not (brains.total > 0).any():
        return
    scaling = partial(plot.scaling, brains, group=group)
    yield "whole_brain", side_by_side([scaling, partial(plot.convergence, brains, group=group)])
    if findings["fits"]["sigma"][0] > 0:
        kinds = plot.residuals, plot.quantiles
        yield "residuals", side_by_side([partial(kind, brains) for kind in kinds], 3)
        yield (
            "residuals_linear",
            side_by_side([partial(k, brains, scale="linear") for k in kinds], 3),
        )
    if "curves" in findings.tables:
        yield "curves", side_by_side([partial(plot.curves, brains)])


def _groups(findings: Findings) -> Iterator[tuple[str, Figure]]:
    for number, pair in enumerate(shown_pairs(findings), start=1):
        panels: list[Draw] = [partial(plot.differences, pair)]
        if "pair_lines" in findings.tables and findings.options["bootstrap"]:
            lines = pair[["group_a", "group_b", "area"]].merge(findings["pair_lines"])
            panels += [partial(plot.line_differences, lines, p) for p in ("intercept", "slope")]
        yield f"pair_{number}", side_by_side(panels, height_for(len(pair)) + 0.2, rows=True)
    if "pairs" in findings.tables:
        areas = findings["pairs"].query("differs").sort_values("p")["area"].unique()[:_FEW_AREAS]
        if len(areas):
            draw = partial(plot.scaling, findings.brains, group=findings.options["group"])
            yield "differing_areas", _small_multiples(draw, list(areas))


def _areas(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    brains, tables, height = findings.brains, findings.tables, height_for(len(areas))
    for kind in (plot.scaling, plot.fraction, plot.convergence):
        draw = partial(kind, brains, group=findings.options["group"])
        yield f"areas_{kind.__name__}", _small_multiples(draw, areas)
    if "shares" in tables:
        fits = _rows(tables["fits"], areas)
        panels = [partial(plot.estimates, fits, name) for name in ("inputs_per_starter", "slope")]
        shares = partial(plot.shares, _rows(tables["shares"], areas))
        yield "estimates", side_by_side([*panels, shares], height, rows=True)
    if "chow" in tables:
        yield "chow", side_by_side([partial(plot.chow, tables["chow"])], 3.2)
    if "regression" in tables:
        rows = _rows(tables["regression"].query("scale == 'log' and subset == 'all'"), areas)
        models = list(rows["predictors"].unique())
        if len(models) > 7:  # Each predictor alone, then all together.
            rows = rows[rows["predictors"].isin([*models[: len(models).bit_length()], models[-1]])]
        if rows["r2_adj"].notna().any():
            figure = new_figure(2.6 + 1.1 * rows["predictors"].nunique(), height + 0.4)
            plot.regression(rows, ax=figure.subplots())
            yield "regression", figure


def _models(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    tables = findings.tables
    for name in ("pool", "pool_binomial"):
        if name in tables:
            fitted = _rows(tables[name].dropna(subset="pool_size"), areas)["area"]
            draw = partial(plot.pool, findings.brains, tables[name], seed=findings.options["seed"])
            if len(fitted):
                yield name, _small_multiples(draw, list(fitted[:_FEW_AREAS]))
    if "curves" in tables:
        ranks = _rows(tables["curves"].dropna(subset="delta"), areas)
        parts = [rows for scale, rows in ranks.groupby("scale", sort=False) if scale != "log"]
        if parts:
            panels = [partial(_curve_ranks, rows) for rows in parts]
            yield "curve_ranks", side_by_side(panels, height_for(len(areas)))


def _curve_ranks(rows: pd.DataFrame, ax: Axes) -> None:
    errors = "Additive" if rows["scale"].iloc[0] == "linear" else "Multiplicative"
    plot.curve_ranks(rows, ax=ax).set_title(f"{errors} errors")
