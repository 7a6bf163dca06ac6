"""How many brains an experiment needs, from a pilot."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.covariates import groups_of
from neurocensus.tracing.simulation.settings import Values, as_values, log_uniform, whole
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression, counting_unit
from neurocensus.tracing.statistics.testing import LEVEL
from neurocensus.tracing.table import (
    Brains,
    Names,
    Table,
    as_list,
    listing,
    prepare,
    require_between,
    warn,
)

_FEW_DEGREES_OF_FREEDOM = 8


def plan(
    table: Table,
    *,
    areas: Names | None = None,
    group: str | None = None,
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
    ``starters_b`` in the changed group. A run whose groups are confounded finds nothing.

    Returns a row per ``area``, ``fold_change`` and ``brains_per_group``: the pilot's ``sigma``,
    ``power`` for one area chosen in advance (p < 0.05), and ``power_corrected`` for a lone change
    found by searching all the areas (p < 0.05 / areas).
    """
    pilot = prepare(table, areas=areas, covariates=as_list(group))
    sizes = [whole("brains_per_group", size, low=2) for size in as_values(brains_per_group)]
    folds = as_values(fold_change)
    require_between("brains_per_group", max(sizes), 2, 500)
    require_between("runs", runs, 1, 20_000)
    for fold in folds:
        require_between("fold_change", fold, 1e-3, 1e3)
    starters = starters or (max(1, pilot.starters.min()), max(1, pilot.starters.max()))
    lines = _pilot_lines(pilot, group)
    rows = []
    for step, (fold, size) in enumerate(product(folds, sizes)):
        rng = np.random.default_rng([seed, size])
        a, b = (log_uniform(ends, (runs, size), rng) for ends in (starters, starters_b or starters))
        overlap = (a.min(axis=1) <= b.max(axis=1)) & (b.min(axis=1) <= a.max(axis=1))
        u, changed = np.log10(np.hstack([a, b])), np.repeat([0.0, 1.0], size)
        for done, line in enumerate(lines.itertuples(), start=step * len(lines)):
            if progress:
                progress("Simulating experiments", done, len(folds) * len(sizes) * len(lines))
            centre = line.intercept + line.slope * u + np.log10(fold) * changed
            counts = _draw_counts(centre, line.sigma, line.unit if line.zeros else None, rng)
            p = CountRegression([CONSTANT, u, changed], counts).test([2]).p
            strict = LEVEL / (len(pilot.areas) if line.Index > 0 else 1)
            powers = [np.mean(overlap & (p < level)) for level in (LEVEL, strict)]
            rows.append((line.Index, line.area, fold, size, line.sigma, *powers))
    names = ["row", "area", "fold_change", "brains_per_group", "sigma", "power", "power_corrected"]
    power = pd.DataFrame(rows, columns=names).sort_values("row", kind="stable")
    return power.drop(columns="row").reset_index(drop=True)


def _pilot_lines(pilot: Brains, group: str | None) -> pd.DataFrame:
    members = [] if group is None else list(groups_of(pilot, group).values())
    # Centred indicators make the intercept that of the average brain.
    terms = [keep - keep.mean() for keep in members[1:]]
    counts = np.where(np.any(members, axis=0), pilot.counts, np.nan) if members else pilot.counts
    model = CountRegression([CONSTANT, pilot.log_starters, *terms], counts)
    intercept, slope = (model.coefficient(index).estimate for index in (0, 1))
    lines = pd.DataFrame({"area": pilot.names, "intercept": intercept, "slope": slope})
    lines = lines.assign(sigma=model.sigma, zeros=model.zeros, unit=counting_unit(counts)[:, 0])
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

    Returns ``brains`` and ``brains_corrected`` per area and fold change; NaN if none did.
    """
    require_between("The target power", target, 0, 1)
    sizes = power["brains_per_group"]
    enough = power[["area", "fold_change", "sigma"]].assign(
        brains=sizes.where(power["power"] >= target),
        brains_corrected=sizes.where(power["power_corrected"] >= target),
    )
    return enough.groupby(["area", "fold_change"], sort=False, as_index=False).min()
