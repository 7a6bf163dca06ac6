"""Lay out the figures of the report."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurocensus.reports.figures import PAGE_WIDTH, new_figure
from neurocensus.tracing import plot
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.findings import Findings
from neurocensus.tracing.plot.style import Draw, height_for, side_by_side
from neurocensus.tracing.report.statements import ranked

#: Figures show this many areas and pairs of groups at most; the tables have them all.
MAX_AREAS, MAX_PAIRS = 20, 6
_FEW_AREAS, _HEATMAP_AREAS = 8, 40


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


def largest_areas(findings: Findings, most: int = MAX_AREAS) -> list[str]:
    """The areas with the most cells, largest first."""
    means = pd.Series(findings.brains.cells[1:], index=findings.brains.areas)
    return list(means[means > 0].nlargest(most).index)


def shown_pairs(findings: Findings) -> list[pd.DataFrame]:
    """The pairs of groups with most differences, each with the whole brain and leading areas."""
    if "pairs" not in findings.tables:
        return []
    pairs = [rows for _, rows in findings["pairs"].groupby(["group_a", "group_b"], sort=False)]
    pairs = [rows for rows in pairs if rows["p"].notna().any()]
    pairs.sort(key=lambda rows: (-rows["relative_differs"].sum(), -rows["differs"].sum()))
    return [ranked(rows) for rows in pairs[:MAX_PAIRS]]


def figures(findings: Findings) -> Iterator[tuple[str, Figure]]:
    """Each figure that the analysis supports, with its name."""
    areas = largest_areas(findings)
    yield from _whole_brain(findings)
    yield from _groups(findings, areas)
    if areas and (findings.brains.total > 0).any():
        yield from _anatomy(findings, areas)
    if areas:
        yield from _areas(findings, areas)
        yield from _few_and_many(findings, areas)
    yield from _models(findings, [INPUTS, *areas])


def _alone(draw: Draw, height: float) -> Figure:
    figure = new_figure(PAGE_WIDTH, height)
    draw(ax=figure.subplots())
    return figure


def _tree_height(findings: Findings) -> float:
    return 8.5 if len(findings.brains.areas) > 40 else 5.5


def _anatomy(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    brains, group = findings.brains, findings.options["group"]
    if len(brains.sites) > 2:
        yield "hierarchy", _alone(partial(plot.hierarchy, brains), _tree_height(findings))
    bars = partial(plot.bars, brains, areas, group=group)
    yield "fraction_bars", _alone(bars, height_for(len(areas)) * (1.5 if group else 1))
    more = largest_areas(findings, _HEATMAP_AREAS)
    yield (
        "heatmap",
        _alone(partial(plot.heatmap, brains, more, group=group), height_for(len(more)) + 0.6),
    )
    if "sides" in findings.tables:
        rows = findings["sides"].sort_values("ipsi", ascending=False)[: MAX_AREAS + 1]
        yield "sides", side_by_side([partial(plot.sides, rows)], height_for(len(rows)))


def _few_and_many(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    brains, split, height = findings.brains, findings.options["split"], height_for(len(areas))
    few = brains.starters <= split
    if few.all() or not few.any():
        return
    bars = partial(plot.bars, brains, areas, split=split)
    panels = [bars, partial(bars, measure="convergence")]
    yield "few_and_many", side_by_side(panels, 1.3 * height, rows=True)
    if "pool" in findings.tables and pd.notna(findings["pool"]["pool_size"][0]):

        def draw(keep: np.ndarray, title: str, ax: Axes) -> None:
            plot.pool_fractions(brains.where(keep), findings["pool"], areas, ax=ax).set_title(title)

        halves = [(few, f"Up to {split:g} starters"), (~few, f"Over {split:g}")]
        yield "pool_fractions", side_by_side([partial(draw, *h) for h in halves], height, rows=True)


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


def _groups(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    brains, tables, group = findings.brains, findings.tables, findings.options["group"]
    pairs = shown_pairs(findings)
    for number, pair in enumerate(pairs, start=1):
        rows = pair.dropna(subset="p")[: MAX_AREAS + 1]
        kinds = (False, True) if rows["relative_p"].notna().any() else (False,)
        panels: list[Draw] = [partial(plot.differences, rows, relative=kind) for kind in kinds]
        height = height_for(len(rows)) + 0.2
        yield f"pair_{number}", side_by_side(panels, height, rows=True)
        if len(brains.sites) > 2 and pair["relative_differs"].any():
            tree = partial(plot.hierarchy, brains, pair)
            yield f"hierarchy_change_{number}", _alone(tree, _tree_height(findings))
        if number == 1 and "pair_lines" in tables and findings.options["bootstrap"]:
            lines = rows[["group_a", "group_b", "area"]].merge(tables["pair_lines"])
            panels = [partial(plot.line_differences, lines, p) for p in ("intercept", "slope")]
            yield "pair_lines", side_by_side(panels, height, rows=True)
    if pairs:
        found = ranked(tables["pairs"].query("differs or relative_differs"))["area"].unique()
        if len(found):
            draw = partial(plot.scaling, brains, group=group)
            yield "differing_areas", _small_multiples(draw, list(found[:_FEW_AREAS]))
    many = brains.starters > findings.options["split"]
    if pairs and areas and "fits_by_group" in tables and many.any() and not many.all():
        title = f"Over {findings.options['split']:g} starters"
        panels = [
            lambda ax: plot.bars(brains.where(many), areas, group=group, ax=ax).set_title(title),
            partial(plot.group_intercepts, _rows(tables["fits_by_group"], areas)),
        ]
        yield "group_fractions", side_by_side(panels, 1.5 * height_for(len(areas)), rows=True)


def _areas(findings: Findings, areas: list[str]) -> Iterator[tuple[str, Figure]]:
    brains, tables, height = findings.brains, findings.tables, height_for(len(areas))
    for kind in (plot.scaling, plot.fraction, plot.convergence):
        draw = partial(kind, brains, group=findings.options["group"])
        yield f"areas_{kind.__name__}", _small_multiples(draw, areas)
    if "shares" in tables:
        fits = _rows(tables["fits"], areas)
        near = not fits["extrapolated"].all()
        panels = [partial(plot.estimates, fits)] * near + [partial(plot.estimates, fits, "slope")]
        shares = partial(plot.shares, _rows(tables["shares"], areas))
        yield "estimates", side_by_side([*panels, shares], height, rows=True)
        if near:
            yield "slope_intercept", side_by_side([partial(plot.slope_intercept, fits)], 4.2)
    if "chow" in tables:
        tested = tables["chow"].dropna(subset="p")
        nearest = tested["threshold"][
            (tested["threshold"] - findings.options["split"]).abs().idxmin()
        ]
        slopes = partial(
            plot.chow_slopes, _rows(tables["chow"][tables["chow"]["threshold"] == nearest], areas)
        )
        yield "chow", side_by_side([partial(plot.chow, tables["chow"]), slopes], 3.2)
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
    if "strain" in tables:
        points = partial(plot.scaling, findings.brains, group=findings.options["strain"])
        yield "strain", side_by_side([points, partial(plot.strain, tables["strain"])])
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
