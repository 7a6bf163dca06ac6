"""One area's counts, brain by brain. ``area="inputs"`` is the whole brain."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neurocensus.reports import figures
from neurocensus.tracing.checks import Names, as_list, require_choice
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.covariates import group_terms, groups_of
from neurocensus.tracing.curves import SHAPES, select_curves
from neurocensus.tracing.lines import per_brain, power_of_ten
from neurocensus.tracing.plot import style
from neurocensus.tracing.simulation.pool import simulate_pool_fit
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import LeastSquares, ratio
from neurocensus.tracing.table import Brains, Table, prepare


def _one_area(table: Table, area: str, group: Names | None = None) -> Brains:
    brains = prepare(table, covariates=as_list(group))
    if area in brains.names:
        return brains.only([area])
    # A pooled column can be drawn too, against the same whole brain.
    return prepare(brains.table.assign(**{INPUTS: brains.total}), areas=area)


def _starter_axes(ax: Axes | None, area: str, ylabel: str) -> Axes:
    ax = style.axes(ax)
    ax.set(title=style.area_label(area), xlabel="Starter cells", ylabel=ylabel)
    figures.log_axis(ax, "x")
    return ax


def _points(ax: Axes, brains: Brains, values: np.ndarray, group: Names | None) -> None:
    """Values on a log axis, by group. Zeros, which it cannot show, are ticks along its foot."""
    members = {"": np.ones(len(values), dtype=bool)} if group is None else groups_of(brains, group)
    ungrouped = ~np.any(list(members.values()), axis=0)
    looks = [style.series_style(index) for index in range(len(members))]
    handles = []
    for keep, look in zip(
        [*members.values(), ungrouped],
        [*looks, {"color": figures.GREY, "marker": "x"}],
        strict=True,
    ):
        x, y = brains.starters[keep], values[keep]
        handles += ax.plot(x[y > 0], y[y > 0], linestyle="", markersize=4.5, alpha=0.85, **look)
        if (y == 0).any():
            foot = {"transform": ax.get_xaxis_transform(), "color": look["color"], "markersize": 9}
            ax.plot(x[y == 0], np.full((y == 0).sum(), 0.03), "|", **foot)
    if (values > 0).any():
        figures.log_axis(ax, "y")
    if group is not None:
        figures.legend(ax, handles[:-1], list(members))


def _parallel_lines(ax: Axes, brains: Brains, area: str, group: Names, per: np.ndarray) -> None:
    """A line of one slope for each group, over its own starters."""
    design = [CONSTANT, brains.log_starters, *group_terms(brains, group)]
    fitted = CountRegression(design, brains.of(area)[None], per).fitted()[0]
    limits = ax.get_ylim()
    for index, keep in enumerate(groups_of(brains, group).values()):
        ends = np.flatnonzero(keep & ~np.isnan(fitted))
        ends = ends[np.argsort(brains.starters[ends])]
        colour = style.series_style(index)["color"]
        ax.plot(brains.starters[ends], power_of_ten(fitted[ends]), color=colour, lw=1.2, zorder=1)
    ax.set_ylim(limits)


def _line(
    ax: Axes, brains: Brains, area: str, group: Names | None, per: np.ndarray = CONSTANT
) -> None:
    """The fitted line of counts / per, with its 95% band, which may run off the axes."""
    if group is not None:
        return _parallel_lines(ax, brains, area, group, per)
    at = np.linspace(brains.log_starters.min(), brains.log_starters.max(), 25)
    counts = np.tile(brains.of(area), (len(at), 1))
    line = CountRegression([CONSTANT, brains.log_starters - at[:, None]], counts, per).coefficient(
        0
    )
    if not np.isfinite(line.estimate).all():
        return
    ax.plot(10**at, power_of_ten(line.estimate), color=figures.INK, linewidth=1.2, zorder=1)
    limits = ax.get_ylim()
    band = np.clip(power_of_ten(np.array([line.low, line.high])), limits[0] / 10, limits[1] * 10)
    ax.fill_between(10**at, *band, color=figures.GREY, alpha=0.2, linewidth=0, zorder=0)
    ax.set_ylim(limits)


def scaling(
    table: Table, area: str = INPUTS, *, group: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Inputs against starters on log-log axes, with a line and its band, or one for each group."""
    brains = _one_area(table, area, group)
    ax = _starter_axes(ax, area, "Input cells")
    _points(ax, brains, brains.of(area), group)
    _line(ax, brains, area, group)
    return ax


def fraction(
    table: Table, area: str, *, group: Names | None = None, ax: Axes | None = None
) -> Axes:
    """An area's share of the whole brain's inputs against starters, with its trend."""
    brains = _one_area(table, area, group)
    ax = _starter_axes(ax, area, "Input fraction (%)")
    _points(ax, brains, ratio(brains.of(area), brains.total / 100), group)
    _line(ax, brains, area, group, brains.total / 100)
    return ax


def convergence(
    table: Table, area: str = INPUTS, *, group: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Inputs divided by starters, against starters."""
    brains = _one_area(table, area, group)
    ax = _starter_axes(ax, area, "Convergence index")
    _points(ax, brains, brains.of(area) / brains.starters, group)
    _line(ax, brains, area, group, brains.starters)
    return ax


def curves(table: Table, area: str = INPUTS, *, ax: Axes | None = None) -> Axes:
    """The five rival curves on linear axes, each labelled with its AICc above the best."""
    brains = _one_area(table, area)
    ax = style.axes(ax)
    ax.set(title=style.area_label(area), xlabel="Starter cells", ylabel="Input cells")
    y = brains.of(area)
    ax.plot(brains.starters, y, "o", color=figures.INK, markersize=4)
    ax.set_ylim(0, 1.15 * np.nanmax(y, initial=0) or 1)
    ax.yaxis.set_major_formatter(figures.tick_label)
    x = np.geomspace(brains.starters.min(), brains.starters.max(), 150)
    fits = select_curves(brains, scale="linear").dropna(subset="delta")
    handles: list[Line2D] = []
    labels = []
    for fit in fits[fits["area"] == area].itertuples():
        if fit.at_boundary:
            curve = x * LeastSquares([brains.starters], y).coefficient(0).estimate
        elif fit.model in SHAPES:
            curve = fit.c0 * SHAPES[fit.model](x, fit.c1)
        else:
            curve = np.polyval(np.nan_to_num([fit.c2, fit.c1, fit.c0]), x)
        handles += ax.plot(x, curve, color=figures.COLOURS[len(handles)], linewidth=1.2, zorder=1)
        labels.append(f"{fit.model} (+{fit.delta:.1f})")
    figures.legend(ax, handles, labels)
    return ax


def _residuals_of(table: Table, area: str, scale: str) -> tuple[pd.DataFrame, str]:
    require_choice("scale", scale, ("log", "linear"))
    brains = _one_area(table, area)
    rows = per_brain(brains).query("area == @area")
    if scale == "log":
        zeros = (rows["count"] == 0).any()
        return rows, "Deviance residual" if zeros else "Residual (log10)"
    fit = select_curves(brains, scale="linear").query("area == @area and model == 'power-law'")
    residual = rows["count"] - fit["c0"].item() * rows["starters"] ** fit["c1"].item()
    return rows.assign(residual=residual), "Residual (cells)"


def residuals(
    table: Table,
    area: str = INPUTS,
    *,
    scale: Literal["log", "linear"] = "log",
    ax: Axes | None = None,
) -> Axes:
    """Residuals from the power law, fitted to log counts or to the counts, against starters."""
    rows, label = _residuals_of(table, area, scale)
    ax = _starter_axes(ax, area, label)
    ax.axhline(0, color=figures.GREY, linewidth=1)
    ax.plot(rows["starters"], rows["residual"], "o", color=figures.BLUE, markersize=4.5)
    return ax


def quantiles(
    table: Table,
    area: str = INPUTS,
    *,
    scale: Literal["log", "linear"] = "log",
    ax: Axes | None = None,
) -> Axes:
    """The residuals against a normal sample: they follow the line if the error model is right."""
    rows, label = _residuals_of(table, area, scale)
    expected, observed = (np.sort(rows[name]) for name in ("normal_quantile", "residual"))
    ax = style.axes(ax)
    ax.set(title=style.area_label(area), xlabel="Normal quantile", ylabel=label)
    line = rows["residual"].mean() + rows["residual"].std() * expected
    ax.plot(expected, line, color=figures.GREY, linewidth=1)
    ax.plot(expected, observed, "o", color=figures.BLUE, markersize=4.5)
    return ax


def pool(
    table: Table, fits: pd.DataFrame, area: str = INPUTS, *, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """The data beside brains simulated from ``fits``, the result of ``fit_pool``."""
    brains = _one_area(table, area)
    ax = _starter_axes(ax, area, "Input cells")
    _points(ax, brains, brains.of(area), None)
    x = np.geomspace(brains.starters.min(), brains.starters.max(), 25)
    simulated = simulate_pool_fit(fits[fits["area"] == area], x, runs=2000, seed=seed)
    x, low, high = (simulated[name] for name in ("starters", "low", "high"))
    band = ax.fill_between(x, low, high, color=figures.ORANGE, alpha=0.15, linewidth=0)
    (median,) = ax.plot(x, simulated["median"], color=figures.ORANGE, linewidth=1.2, zorder=1)
    figures.legend(ax, [ax.lines[0], (band, median)], ["Data", "Simulated (median, 95%)"])
    return ax
