"""How many brains an experiment needs, from a pilot."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

from neurocensus.errors import InputError, listing
from neurocensus.tracing.checks import Names, as_list, require_between, warn
from neurocensus.tracing.comparison import curve_of, needs_bend, yardstick_of
from neurocensus.tracing.covariates import group_terms
from neurocensus.tracing.curves import positive_logs
from neurocensus.tracing.simulation.settings import Values, as_values, log_uniform, whole
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression, counting_unit
from neurocensus.tracing.statistics.least_squares import LeastSquares
from neurocensus.tracing.statistics.testing import LEVEL, mean
from neurocensus.tracing.table import Brains, Table, prepare

_FEW_DEGREES_OF_FREEDOM = 8
_ENOUGH_BRAINS = 8
#: Simulated sets of starters over which the relative power is averaged.
_DESIGNS = 100
_KINDS = ("", "relative_")


def plan(
    table: Table,
    *,
    areas: Names | None = None,
    group: Names | None = None,
    fold_change: Values = 2,
    brains_per_group: Values = (3, 5, 8, 10, 15, 20, 30),
    starters: tuple[float, float] | None = None,
    starters_b: tuple[float, float] | None = None,
    runs: int = 1000,
    seed: int = 0,
    progress: Callable[[str, int, int], None] | None = None,
) -> pd.DataFrame:
    """Estimate the chance that :func:`compare_pairs` finds a ``fold_change`` between two groups.

    Experiments are simulated from each area's line and scatter in the pilot ``table``; name its
    ``group`` column, if any, so that real differences do not count as scatter. Starters are spread
    evenly over the logarithm of the range ``starters`` (by default the pilot's), or of
    ``starters_b`` in the changed group. Scatter depends on starters, so only the pilot's brains in
    or nearest to those ranges are used. A run whose groups are confounded finds nothing.

    Returns a row per ``area``, ``fold_change`` and ``brains_per_group``: the pilot's ``sigma``,
    ``power`` for one area chosen in advance (p < 0.05), and ``power_corrected`` for a lone change
    found by searching all the areas (p < 0.05 / areas). The same three with the prefix
    ``relative_`` are for a change relative to the rest of the brain, in areas without zeros. They
    leave out what areas gain by sharing their variances, and so err low.
    """
    pilot = prepare(table, areas=areas, covariates=as_list(group))
    sizes = [whole("brains_per_group", size, low=2) for size in as_values(brains_per_group)]
    folds = as_values(fold_change)
    require_between("brains_per_group", max(sizes), 2, 500)
    require_between("runs", runs, 1, 20_000)
    for fold in folds:
        require_between("fold_change", fold, 1e-3, 1e3)
    starters = starters or (max(1, pilot.starters.min()), max(1, pilot.starters.max()))
    lines = _pilot_lines(_near(pilot, group, [*starters, *(starters_b or ())]), group)
    rows = []
    for step, (fold, size) in enumerate(product(folds, sizes)):
        rng = np.random.default_rng([seed, size])
        a, b = (log_uniform(ends, (runs, size), rng) for ends in (starters, starters_b or starters))
        overlap = (a.min(axis=1) <= b.max(axis=1)) & (b.min(axis=1) <= a.max(axis=1))
        u, changed = np.log10(np.hstack([a, b])), np.repeat([0.0, 1.0], size)
        bend = curve_of(u)[1] * needs_bend(u, [], [changed], np.full(u.shape, np.nan))[:, None]
        design = [CONSTANT, changed, u, bend]
        typical = LeastSquares([c[:_DESIGNS] if c.ndim > 1 else c for c in design], u[:_DESIGNS])
        for done, line in enumerate(lines.itertuples(), start=step * len(lines)):
            if progress:
                progress("Simulating experiments", done, len(folds) * len(sizes) * len(lines))
            centre = line.intercept + line.slope * u + np.log10(fold) * changed
            counts = _draw_counts(centre, line.sigma, line.unit if line.zeros else None, rng)
            p = CountRegression(design, counts).test([1]).p
            levels = LEVEL, LEVEL / (len(pilot.areas) if line.Index > 0 else 1)
            powers = [np.mean(overlap & (p < level)) for level in levels]
            shift = np.log10(fold) / line.relative_sigma
            exact = [overlap.mean() * _exact_power(typical, shift, level) for level in levels]
            rows.append(
                (
                    line.Index,
                    line.area,
                    fold,
                    size,
                    line.sigma,
                    *powers,
                    line.relative_sigma,
                    *exact,
                )
            )
    names = [
        "row",
        "area",
        "fold_change",
        "brains_per_group",
        *(prefix + name for prefix in _KINDS for name in ("sigma", "power", "power_corrected")),
    ]
    power = pd.DataFrame(rows, columns=names).sort_values("row", kind="stable")
    return power.drop(columns="row").reset_index(drop=True)


def _exact_power(designs: LeastSquares, shift: float, level: float) -> float:
    """The mean power of the t test, for a change of ``shift`` standard deviations."""
    df, centre = designs.df, shift**2 / designs.spread(1)
    power = stats.ncf.sf(special.fdtri(1, df, 1 - level), 1, df, np.clip(centre, 1e-9, 1e4))
    return float(mean(power))


def _near(pilot: Brains, group: Names | None, ends: list[float]) -> Brains:
    """The brains within the planned starters, and as many of the nearest as a fit needs."""
    planned = np.clip(pilot.starters, min(ends), max(ends))
    distance = np.abs(pilot.log_starters - np.log10(planned))
    enough = min(len(distance), _ENOUGH_BRAINS + len(group_terms(pilot, group)))
    if distance.min() > 0.5:
        warn("No brain of the pilot is near the planned starters, where scatter may differ.")
    return pilot.where(distance <= max(np.log10(1.5), np.sort(distance)[enough - 1]))


def _pilot_lines(pilot: Brains, group: Names | None) -> pd.DataFrame:
    terms, counts = group_terms(pilot, group), pilot.counts
    design = [CONSTANT, pilot.log_starters, *terms]
    model = CountRegression(design, counts)
    yardstick = yardstick_of(pilot, design, range(2, len(design)))
    relative = np.r_[np.nan, LeastSquares(design, positive_logs(counts[1:]) - yardstick).sigma]
    intercept, slope = (model.coefficient(index).estimate for index in (0, 1))
    lines = pd.DataFrame({"area": pilot.names, "intercept": intercept, "slope": slope})
    lines = lines.assign(sigma=model.sigma, zeros=model.zeros, unit=counting_unit(counts)[:, 0])
    lines["relative_sigma"] = np.where(relative > 0, relative, np.nan)
    usable = np.isfinite(intercept) & np.isfinite(slope) & (model.sigma > 0)
    if not usable.any():
        raise InputError(
            f"No area of the pilot can be fitted. That takes cells in at least {3 + len(terms)} "
            "brains, with different numbers of starters and some scatter."
        )
    if not usable.all():
        warn(f"The pilot has too little data to plan for {listing(lines['area'][~usable])}.")
    if model.df[usable].max() < _FEW_DEGREES_OF_FREEDOM:
        warn(f"{len(pilot.ids)} brains give only a rough estimate of scatter, and so of power.")
    return lines[usable]


def _draw_counts(
    centre: np.ndarray, sigma: float, unit: float | None, rng: np.random.Generator
) -> np.ndarray:
    """Log-normal counts or, given the ``unit`` of a sparse area, negative binomial ones."""
    expected = 10 ** np.clip(centre, -12, 12)
    if unit is None:
        return expected * 10 ** rng.normal(0, sigma, centre.shape)
    alpha = np.expm1((sigma * np.log(10)) ** 2)
    mean = expected / unit * rng.gamma(1 / alpha, alpha, centre.shape)
    return unit * rng.poisson(np.minimum(mean, 1e15))


def brains_needed(power: pd.DataFrame, target: float = 0.8) -> pd.DataFrame:
    """From :func:`plan`, the fewest brains per group, of those tried, that reach ``target``.

    Returns ``brains`` and ``brains_corrected`` per area and fold change, and the same with the
    prefix ``relative_``; NaN if none did.
    """
    require_between("The target power", target, 0, 1)
    sizes = power["brains_per_group"]
    enough = power[["area", "fold_change", "sigma"]].copy()
    for prefix, end in product(_KINDS, ("", "_corrected")):
        enough[f"{prefix}brains{end}"] = sizes.where(power[f"{prefix}power{end}"] >= target)
    return enough.groupby(["area", "fold_change"], sort=False, as_index=False).min()
