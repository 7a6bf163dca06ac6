"""The log-log line of inputs against starters, and what follows from it."""

import numpy as np
import pandas as pd
from scipy import special

from neurocensus.tracing.covariates import groups_of
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import LeastSquares, log10, ratio
from neurocensus.tracing.statistics.testing import mean
from neurocensus.tracing.table import Brains, Names, Table, as_list, prepare, require_between

MAX_DRAWS = 20_000


def line_model(brains: Brains) -> CountRegression:
    """log10 inputs = intercept + slope * log10 starters, for the whole brain and each area."""
    return CountRegression([CONSTANT, brains.log_starters], brains.counts)


def power_of_ten(exponent: np.ndarray) -> np.ndarray:
    """Back from log10 units. A limit too large to hold is infinite."""
    with np.errstate(over="ignore"):
        return 10**exponent


def fit(
    table: Table,
    *,
    areas: Names | None = None,
    group: str | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit log10 inputs = intercept + slope * log10 starters to the whole brain and each area.

    Returns one row per area (the whole brain is ``inputs``), or per ``group`` and area: ``n``,
    ``missing``, ``zeros``, ``method``, ``intercept`` and ``slope`` with ``_se``, ``_low`` and
    ``_high`` (95%), the scatter ``sigma``, and ``inputs_per_starter`` = 10**intercept with its
    limits. That is an extrapolation to one starter, so ``min_starters`` stands beside it.

    ``bootstrap`` draws of the residuals add ``_boot_low`` and ``_boot_high`` for areas without
    zeros. They are the article's intervals, and too narrow for few brains.
    """
    require_between("bootstrap", bootstrap, 0, MAX_DRAWS)
    brains = prepare(table, areas=areas, covariates=as_list(group))
    if group is not None:
        members = groups_of(brains, group)
        parts = {
            name: fit(brains.where(keep), bootstrap=bootstrap, seed=seed)
            for name, keep in members.items()
        }
        return stack(parts, "group")
    model = line_model(brains)
    columns = {
        "area": brains.names,
        "n": model.n,
        "missing": len(brains.ids) - model.n,
        "zeros": model.zeros,
        "method": model.method,
    }
    for index, name in enumerate(["intercept", "slope"]):
        names = [name, f"{name}_se", f"{name}_low", f"{name}_high"]
        columns |= dict(zip(names, model.coefficient(index), strict=True))
    fits = pd.DataFrame(columns).assign(sigma=model.sigma)
    for end in ("", "_low", "_high"):
        fits[f"inputs_per_starter{end}"] = power_of_ten(fits[f"intercept{end}"].to_numpy())
    fits["min_starters"], fits["max_starters"] = starter_range(brains)
    if bootstrap:
        draws = (bootstrap_lines(brains, row, bootstrap, seed) for row in range(len(fits)))
        fits = fits.join(bootstrap_limits([limits_of(d) for d in draws], ""))
    return fits


def stack(parts: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table from several, with their keys as its first column."""
    return pd.concat(parts, names=[column]).reset_index(column).reset_index(drop=True)


def starter_range(brains: Brains) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and the most starters among the brains in which each area was counted."""
    starters = np.where(np.isnan(brains.counts), np.nan, brains.starters)
    return np.fmin.reduce(starters, axis=1), np.fmax.reduce(starters, axis=1)


def bootstrap_lines(brains: Brains, row: int, draws: int, seed: int, stream: int = 0) -> np.ndarray:
    """Intercepts and slopes refitted to one area's resampled residuals; NaN if it has zeros."""
    counts = brains.counts[row]
    model = LeastSquares([CONSTANT, brains.log_starters], log10(counts))
    if (counts == 0).any() or model.df < 1:
        return np.full((draws, 2), np.nan)
    return model.bootstrap(draws, np.random.default_rng([seed, stream]))


def limits_of(draws: np.ndarray) -> np.ndarray:
    """The central 95% of the intercepts, then of the slopes."""
    return np.percentile(draws, [2.5, 97.5], axis=0).T.ravel()


def bootstrap_limits(limits: list[np.ndarray], prefix: str) -> pd.DataFrame:
    """Name the results of :func:`limits_of`, one row per area."""
    ends = ("low", "high")
    names = [f"{prefix}{name}_boot_{end}" for name in ("intercept", "slope") for end in ends]
    return pd.DataFrame(limits, columns=names)


def single_starter_shares(table: Table, *, areas: Names | None = None) -> pd.DataFrame:
    """Each area's share of the inputs to one starter cell.

    Returns ``inputs_per_starter``, its ``share`` of the sum over the areas, and for comparison
    ``mean_input_fraction``, whose denominator is the whole brain. A listed area that contains
    others gets a share, but is not added to them. Areas that cannot be fitted have none.
    """
    brains = prepare(table, areas=areas)
    intercept = line_model(brains).coefficient(0).estimate[1:]
    per_starter = power_of_ten(intercept)
    per_starter[np.isinf(per_starter)] = np.nan
    separate = np.array([area not in brains.pooled for area in brains.areas], dtype=bool)
    return pd.DataFrame(
        {
            "area": brains.areas,
            "inputs_per_starter": per_starter,
            "share": ratio(per_starter, np.nansum(per_starter[separate])),
            "mean_input_fraction": mean(ratio(brains.counts[1:], brains.total)),
        }
    )


def per_brain(table: Table, *, areas: Names | None = None) -> pd.DataFrame:
    """One row per area and brain, with the usual ratios and the residual from the log-log line.

    Returns ``starters``, ``count``, ``input_fraction`` (count / whole brain),
    ``convergence_index`` (count / starters), ``fitted``, ``residual`` (log10 units; the deviance
    residual in areas with zeros) and ``normal_quantile``, its place in a normal sample.
    """
    brains = prepare(table, areas=areas)
    model = line_model(brains)
    intercept, slope = (model.coefficient(j).estimate[:, None] for j in (0, 1))
    with np.errstate(invalid="ignore"):
        fitted = power_of_ten(intercept + slope * brains.log_starters)
    ranks = pd.DataFrame(model.residuals).rank(axis=1).to_numpy()
    columns = {
        "area": np.array(brains.names, dtype=object)[:, None],
        "brain": brains.ids,
        "starters": brains.starters,
        "count": brains.counts,
        "input_fraction": ratio(brains.counts, brains.total),
        "convergence_index": brains.counts / brains.starters,
        "fitted": fitted,
        "residual": model.residuals,
        "normal_quantile": special.ndtri((ranks - 0.375) / (model.n[:, None] + 0.25)),
    }
    shape = brains.counts.shape
    return pd.DataFrame({name: np.broadcast_to(v, shape).ravel() for name, v in columns.items()})
