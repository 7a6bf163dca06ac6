"""The log-log line of inputs against starters, and what follows from it."""

import numpy as np
import pandas as pd
from scipy import special

from neurocensus.tracing.checks import Names, as_list, require_between
from neurocensus.tracing.covariates import groups_of
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import Coefficient, LeastSquares, log10, ratio
from neurocensus.tracing.statistics.testing import mean
from neurocensus.tracing.table import Brains, Table, prepare

MAX_DRAWS = 20_000
#: A line is extended to one starter, as a headline, only from a brain with at most this many.
FEW_STARTERS = 20
#: An area's own line gives its share only if its standard error there is below this, in log10.
_WELL_KNOWN = 0.3
_BLOCK = 64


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
    group: Names | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit log10 inputs = intercept + slope * log10 starters to the whole brain and each area.

    Returns one row per area (the whole brain is ``inputs``), or per ``group`` and area: ``n``,
    ``missing``, ``zeros``, ``method``, ``intercept`` and ``slope`` with ``_se``, ``_low`` and
    ``_high`` (95%), the scatter ``sigma``, and ``inputs_per_starter`` = 10**intercept with its
    limits. That is an extrapolation to one starter, so ``min_starters`` stands beside it,
    and ``extrapolated`` marks a minimum above 20. It is blank where a falling line would give one
    starter more cells than any brain had. ``cells`` is the mean count.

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
    absurd = ~(power_of_ten(fits["intercept"]) <= np.fmax.reduce(brains.counts, axis=1) * 1.001)
    for end in ("", "_low", "_high"):
        fits[f"inputs_per_starter{end}"] = power_of_ten(fits[f"intercept{end}"].mask(absurd))
    fits["min_starters"], fits["max_starters"] = starter_range(brains)
    fits = fits.assign(extrapolated=fits["min_starters"] > FEW_STARTERS, cells=brains.cells)
    if bootstrap:
        draws = (bootstrap_lines(brains, rows, bootstrap, seed) for rows in in_blocks(brains))
        fits = fits.assign(**bootstrap_limits([limits_of(d) for d in draws], ""))
    return fits


def stack(parts: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table from several, with their keys as its first column."""
    return pd.concat(parts, names=[column]).reset_index(column).reset_index(drop=True)


def starter_range(brains: Brains) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and the most starters among the brains in which each area was counted."""
    starters = np.where(np.isnan(brains.counts), np.nan, brains.starters)
    return np.fmin.reduce(starters, axis=1), np.fmax.reduce(starters, axis=1)


def in_blocks(brains: Brains) -> list[slice]:
    """The rows of the counts, in blocks whose bootstrap draws fit in memory."""
    return [slice(start, start + _BLOCK) for start in range(0, len(brains.names), _BLOCK)]


def bootstrap_lines(
    brains: Brains, rows: slice, draws: int, seed: int, stream: int = 0
) -> np.ndarray:
    """Areas x 2 x draws intercepts and slopes, refitted to resampled residuals; NaN with zeros."""
    counts = brains.counts[rows]
    model = LeastSquares([CONSTANT, brains.log_starters], log10(counts))
    weights = np.stack([model.weights(index) for index in (0, 1)], axis=1)
    usable = (model.df > 0) & ~(counts == 0).any(axis=1)
    lines = np.full((len(counts), 2, draws), np.nan, dtype=np.float32)
    # Areas that were counted in the same brains take the same draws, in one matrix product.
    for used in np.unique(~np.isnan(counts[usable]), axis=0):
        alike, n = usable & (np.isnan(counts) != used).all(axis=1), used.sum()
        drawn = np.random.default_rng([seed, stream]).integers(n, size=(draws, n))
        places = (drawn * draws + np.arange(draws)[:, None]).ravel()
        for index, own in enumerate(weights[alike][0][:, used]):
            shares = np.bincount(places, np.tile(own, draws), n * draws).reshape(n, draws)
            shifts = model.residuals[alike][:, used] @ shares
            lines[alike, index] = model.estimate(index)[alike, None] + shifts
    return lines


def limits_of(lines: np.ndarray) -> np.ndarray:
    """Areas x 4: the central 95% of the intercepts, then of the slopes. It sorts ``lines``."""
    lines.sort()
    tail = round(0.025 * (lines.shape[-1] - 1))
    return lines[..., [tail, -1 - tail]].reshape(-1, 4).astype(float)


def bootstrap_limits(limits: list[np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Name the results of :func:`limits_of`."""
    ends = ("low", "high")
    names = [f"{prefix}{name}_boot_{end}" for name in ("intercept", "slope") for end in ends]
    return dict(zip(names, np.vstack(limits).T, strict=True))


def inputs_at(brains: Brains, starters: float) -> Coefficient:
    """log10 of the count that each line gives at some number of starters."""
    design = [CONSTANT, brains.log_starters - np.log10(starters)]
    return CountRegression(design, brains.counts).coefficient(0)


def single_starter_shares(table: Table, *, areas: Names | None = None) -> pd.DataFrame:
    """Each area's share of the inputs to one starter cell, or to as few as the data reach.

    ``at_starters`` is 1 if some brain has at most 20 starters, and otherwise the fewest that any
    has. Returns ``inputs_per_starter`` there, its ``share`` of the sum over the areas, and for
    comparison ``mean_input_fraction``, whose denominator is the whole brain. A listed area that
    contains others gets a share, but is not added to them.

    An area with zeros, or whose line falls or is uncertain, has no ``own_line``. It takes the
    whole brain's, times its fraction of all cells, so that a few stray cells stay few.
    """
    brains = prepare(table, areas=areas)
    at = 1.0 if brains.starters.min() <= FEW_STARTERS else brains.starters.min()
    model = LeastSquares([CONSTANT, brains.log_starters - np.log10(at)], log10(brains.counts))
    level, slope = model.coefficient(0), model.estimate(1)
    own = ~(brains.counts == 0).any(axis=1) & (slope > 0) & (level.se < _WELL_KNOWN)
    counted = ~np.isnan(brains.counts + brains.total)
    fraction = ratio(*(np.where(counted, v, 0).sum(axis=1) for v in (brains.counts, brains.total)))
    whole = np.minimum(power_of_ten(level.estimate[0]), brains.cells[0])
    per_starter = np.where(own, power_of_ten(level.estimate), fraction * whole) / at
    columns = {
        "area": brains.names,
        "inputs_per_starter": per_starter,
        "share": ratio(per_starter, np.nansum(per_starter[brains.separate])),
        "mean_input_fraction": mean(ratio(brains.counts, brains.total)),
        "at_starters": at,
        "own_line": own,
    }
    return pd.DataFrame(columns)[1:].reset_index(drop=True)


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
