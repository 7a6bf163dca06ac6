"""Tables of results, one row per area. Each shows every row it is given, so select a few dozen."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neurocensus.errors import InputError, listing
from neurocensus.reports import figures
from neurocensus.tracing.checks import require_choice
from neurocensus.tracing.plot import style
from neurocensus.tracing.statistics.testing import LEVEL


def _require_one(table: pd.DataFrame, columns: list[str]) -> None:
    present = [name for name in columns if name in table]
    if present and len(table[present].drop_duplicates()) != 1:
        raise InputError(f"Select the rows of one {listing(present)} to draw.")


def _intervals(ax: Axes, values: pd.DataFrame, marked: np.ndarray, null: float | None) -> None:
    """Estimate, low and high per row. A limit far beyond the estimates runs off the axis."""
    estimate, low, high = values.to_numpy(dtype=float).T
    logarithmic = ax.get_xscale() == "log"
    every = np.r_[estimate, low, high, [] if null is None else [null]]
    with np.errstate(divide="ignore"):
        every = np.log10(every) if logarithmic else every
    finite = every[np.isfinite(every)]
    if not len(finite):
        return
    points = every[: len(estimate)][np.isfinite(every[: len(estimate)])]
    near = finite if not len(points) else finite.clip(points.min() - 2, points.max() + 2)
    ends = np.array([near.min(), near.max()]) + np.array([-1, 1]) * (0.05 * np.ptp(near) + 0.01)
    ends = 10**ends if logarithmic else ends
    rows, colours = np.arange(len(estimate)), np.where(marked, figures.ORANGE, figures.BLUE)
    ax.hlines(rows, low.clip(*ends), high.clip(*ends), colors=list(colours), linewidth=1.3)
    inside = (estimate > ends[0]) & (estimate < ends[1])
    ax.scatter(estimate[inside], rows[inside], s=20, c=colours[inside], zorder=3)
    if null is not None:
        ax.axvline(null, color=figures.GREY, linewidth=1, zorder=0)
    ax.set_xlim(*ends)
    ax.grid(axis="y", color="#eef1f4")
    ax.set_axisbelow(True)


def estimates(
    fits: pd.DataFrame,
    parameter: Literal["inputs_per_starter", "intercept", "slope"] = "inputs_per_starter",
    *,
    ax: Axes | None = None,
) -> Axes:
    """One parameter of ``fit`` for each area, with its 95% interval."""
    require_choice("parameter", parameter, ("inputs_per_starter", "intercept", "slope"))
    _require_one(fits, ["group"])
    ax = style.area_axes(ax, list(fits["area"]))
    ax.set_xlabel(parameter.replace("_", " ").capitalize())
    if parameter == "inputs_per_starter":
        figures.log_axis(ax, "x")
    values = fits[[parameter, f"{parameter}_low", f"{parameter}_high"]]
    _intervals(ax, values, np.zeros(len(fits), dtype=bool), 1 if parameter == "slope" else None)
    return ax


def _pair_axes(pair: pd.DataFrame, ax: Axes | None) -> tuple[Axes, str, str]:
    _require_one(pair, ["group_a", "group_b"])
    a, b = (figures.plain(pair[side].iloc[0]) for side in ("group_a", "group_b"))
    return style.area_axes(ax, list(pair["area"])), a, b


def differences(pair: pd.DataFrame, *, relative: bool = False, ax: Axes | None = None) -> Axes:
    """Fold changes of one pair of groups from ``compare_pairs``. Those that differ are orange."""
    ax, a, b = _pair_axes(pair, ax)
    kind = "relative to the rest of the brain" if relative else "at equal starters"
    ax.set_xlabel(f"Fold change {kind}\n{a} / {b}")
    figures.log_axis(ax, "x")
    names = [
        relative * "relative_" + n for n in ("fold_change", "fold_low", "fold_high", "differs")
    ]
    _intervals(ax, pair[names[:3]], pair[names[3]].to_numpy(), 1)
    return ax


def group_intercepts(fits: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each group's intercept in each area, from ``fit`` with a ``group``."""
    areas, groups = list(fits["area"].unique()), dict(list(fits.groupby("group", sort=False)))
    ax, handles = style.area_axes(ax, areas), []
    for index, (rows, y) in enumerate(
        zip(groups.values(), style.lanes(len(areas), len(groups)), strict=True)
    ):
        rows = rows.set_index("area").reindex(areas).replace([-np.inf, np.inf], np.nan)
        look = style.series_style(index)
        ax.hlines(y, rows["intercept_low"], rows["intercept_high"], look["color"], linewidth=1)
        handles += ax.plot(rows["intercept"], y, linestyle="", markersize=3, **look)
    ax.set_xlabel("Intercept (log10 inputs at one starter)")
    figures.legend(ax, handles, list(groups), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def sides(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each region's contralateral share, from ``compare_sides``."""
    ax = style.area_axes(ax, list(table["area"]))
    ax.set_xlabel("Contralateral cells (%)")
    values = 100 * table[["contra_share", "contra_share_low", "contra_share_high"]]
    _intervals(ax, values, np.zeros(len(table), dtype=bool), 50)
    return ax


def strain(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The accuracies of ``classify_strain``, against always guessing the commonest strain."""
    ax = style.axes(ax)
    ax.bar(
        table["validation"], table["accuracy"], 0.5, yerr=table["sd"].fillna(0), color=figures.BLUE
    )
    guess = ax.axhline(table["majority_baseline"].iloc[0], color=figures.ORANGE)
    ax.set(ylabel="Accuracy", ylim=(0, 1.1), xlim=(-0.7, len(table) - 0.3))
    figures.legend(ax, [guess], ["Guessing"], loc="upper right")
    return ax


def chow_slopes(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The slope of each area's fraction on either side of one threshold of ``chow_scan``."""
    _require_one(table, ["threshold"])
    ax, threshold = style.axes(ax), table["threshold"].iloc[0]
    ax.axhline(0, color=figures.GREY, linewidth=1)
    slopes = 1e4 * table[["slope_low", "slope_high"]].to_numpy().T
    ax.plot([0, 1], slopes, "o-", color=figures.BLUE, markersize=4, linewidth=0.6, alpha=0.6)
    ax.set_xticks([0, 1], [f"Up to {threshold:g} starters", f"Over {threshold:g}"])
    ax.set(xlim=(-0.4, 1.4), ylabel="Change in fraction\n(% points per 100 starters)")
    return ax


def line_differences(
    pair: pd.DataFrame,
    parameter: Literal["intercept", "slope"] = "intercept",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Bootstrap intervals of one pair of groups from ``compare_lines``."""
    require_choice("parameter", parameter, ("intercept", "slope"))
    ax, _, _ = _pair_axes(pair, ax)
    ax.set_xlabel(f"Difference in {parameter}\n(bootstrap, uncorrected)")
    values = pair.reindex(
        columns=[f"d_{parameter}{end}" for end in ("", "_boot_low", "_boot_high")]
    )
    _intervals(ax, values, np.zeros(len(pair), dtype=bool), 0)
    return ax


def shares(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The result of ``single_starter_shares``: each share beside the mean input fraction."""
    ax = style.area_axes(ax, list(table["area"]))
    rows = np.arange(len(table))
    bars = ax.barh(rows, 100 * table["share"], color=figures.BLUE, height=0.6)
    (dots,) = ax.plot(
        100 * table["mean_input_fraction"], rows, "o", color=figures.ORANGE, markersize=4
    )
    ax.set_xlabel("Share of inputs (%)")
    at = table["at_starters"].max()
    label = "One starter" if at == 1 else f"At {at:,.0f} starters"
    figures.legend(ax, [bars, dots], [label, "Mean input fraction"], loc="lower right")
    return ax


def _heatmap(
    ax: Axes | None, table: pd.DataFrame, column: str, value: str, darkest: float, digits: int
) -> Axes:
    grid = table.pivot_table(value, "area", column, sort=False)
    ax = style.area_axes(ax, list(grid.index))
    ax.imshow(grid, cmap="Blues", vmin=0, vmax=darkest, aspect="auto", interpolation="none")
    labels = ["\n+ ".join(map(figures.plain, name.split("+"))) for name in grid.columns]
    ax.set_xticks(range(len(labels)), labels, fontsize=9)
    for (row, place), number in np.ndenumerate(grid.to_numpy()):
        if np.isfinite(number):
            colour = "white" if number > 0.6 * darkest else figures.INK
            text = f"{number:z.{digits}f}"
            ax.text(place, row, text, ha="center", va="center", fontsize=8, color=colour)
    return ax


def regression(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Adjusted R² of each set of predictors, from one subset of ``regress``."""
    _require_one(table, ["scale", "subset"])
    ax = _heatmap(ax, table, "predictors", "r2_adj", 1, 2)
    ax.set_title("Adjusted R² of input fraction")
    return ax


def curve_ranks(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each curve's AICc above the best, from ``select_curves``. Pale is good."""
    _require_one(table, ["scale"])
    ax = _heatmap(ax, table, "model", "delta", 20, 1)
    ax.set_title("AICc above the best curve")
    return ax


def chow(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """How many areas show a break at each threshold of ``chow_scan``."""
    ax = style.axes(ax)
    tests = {
        "p": "Linear axes, p < 0.05",
        "q": "Linear axes, q < 0.05",
        "q_loglog": "Log-log, q < 0.05",
    }
    tested = table.dropna(subset="p")
    counts = (tested[list(tests)] < LEVEL).groupby(tested["threshold"]).sum()
    handles = [ax.plot(counts[name], **style.series_style(i))[0] for i, name in enumerate(tests)]
    ax.set(xlabel="Threshold (starter cells)", ylabel="Areas with a break", xticks=counts.index)
    ax.locator_params(axis="y", integer=True, min_n_ticks=1)
    figures.legend(ax, handles, list(tests.values()))
    return ax
