"""Estimate how many cells could contact the starters, and how likely each contact is."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.checks import Names, require_choice, warn
from neurocensus.tracing.curves import positive_logs
from neurocensus.tracing.statistics.counts import CONSTANT, too_sparse
from neurocensus.tracing.statistics.least_squares import LeastSquares
from neurocensus.tracing.statistics.pool import Bounds, fit_binomial, fit_lognormal
from neurocensus.tracing.statistics.testing import TIE, aicc
from neurocensus.tracing.table import Brains, Table, prepare

#: One (low, high) for every area, or one for each area named.
Limits: TypeAlias = tuple[float, float] | Mapping[str, tuple[float, float]]

#: The least and greatest share of an area's neurons that the article allows in its pool.
NEURON_SHARES = (1 / 40, 2 / 3)
#: Scatter beyond this many times the binomial variance means that the model does not fit.
_OVERDISPERSED = 3.0


def fit_pool(
    table: Table,
    *,
    areas: Names | None = None,
    model: Literal["lognormal", "binomial"] = "lognormal",
    p_bounds: Limits | None = None,
    pool_bounds: Limits | None = None,
    neurons: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Fit inputs = pool_size * (1 - (1 - p)^starters) to the whole brain and each area.

    ``neurons`` gives the neurons in some areas, and keeps their pools between 1/40 and 2/3 of
    that. Both models return ``pool_size``, ``p``, ``inputs_per_starter`` (their product),
    ``max_count``, and a ``verdict`` in words that sums up these flags:

    - ``identifiable``: the data set an upper limit on the pool.
    - ``poor_fit``: the power law wins by more than 2 AICc (``delta_aicc``) or, for the binomial,
      the scatter is over 3 times what it allows (``dispersion``).
    - ``below_max_count``: the pool is smaller than a count that was observed.
    - ``at_bound``: a given bound, not the data, set an estimate.

    ``"lognormal"`` adds 95% limits (``_low``, ``_high``) and ``sigma``; it needs an area without
    zeros. ``"binomial"`` is the article's and adds ``loglik``. It has no intervals, because real
    brains vary far more than it assumes.
    """
    require_choice("model", model, ("lognormal", "binomial"))
    brains = prepare(table, areas=areas)
    bounds = _bounds(brains, p_bounds, pool_bounds, neurons)
    x, logs = brains.starters, positive_logs(brains.counts)
    peak = np.fmax.reduce(brains.counts, axis=1)
    spread = LeastSquares([CONSTANT, x], brains.counts)
    obstacles = {
        "too few brains": spread.n < 3,
        "starters do not vary": spread.df > spread.n - 2,
        "too few cells": too_sparse(brains.counts),
        "has zeros": (model == "lognormal") & (brains.counts == 0).any(axis=1),
        "a count exceeds the bound": (model == "binomial") & (peak > bounds.pool_high),
    }
    fitted = ~np.any(list(obstacles.values()), axis=0)
    limits = Bounds(*(values[fitted] for values in bounds))
    if model == "lognormal":
        columns = fit_lognormal(x, logs[fitted], limits)
        line = LeastSquares([CONSTANT, brains.log_starters], logs[fitted])
        pool, power_law = aicc([columns.pop("rss"), line.deviance], line.n, 2)
        with np.errstate(invalid="ignore"):  # Both may fit exactly.
            columns["delta_aicc"] = pool - power_law
    else:
        columns = fit_binomial(x, brains.counts[fitted], limits)
    fits = pd.DataFrame({"area": brains.names, "model": model, "n": spread.n, "max_count": peak})
    fits = fits.join(pd.DataFrame(columns, index=np.flatnonzero(fitted)))
    _judge(fits, bounds, model)
    for obstacle, applies in reversed(obstacles.items()):
        fits.loc[applies, "verdict"] = f"not fitted: {obstacle}"
    return fits


def _judge(fits: pd.DataFrame, bounds: Bounds, model: str) -> None:
    lognormal = model == "lognormal"
    ceiling = fits["pool_size_high" if lognormal else "pool_size"]
    floor = fits["p_low" if lognormal else "p"]
    held_in = _near(ceiling, bounds.pool_high) | _near(floor, bounds.p_low)
    fits["identifiable"] = np.isfinite(ceiling) & ~held_in
    fits["poor_fit"] = (
        fits["delta_aicc"] > TIE if lognormal else fits["dispersion"] > _OVERDISPERSED
    )
    fits["below_max_count"] = fits["pool_size"] < fits["max_count"] * (1 - 1e-9)
    fits["at_bound"] = (
        _near(fits["pool_size"], bounds.pool_low)
        | _near(fits["pool_size"], bounds.pool_high)
        | _near(fits["p"], bounds.p_low)
        | (_near(fits["p"], bounds.p_high) & (bounds.p_high < 1))
    )
    remarks = {
        "model does not fit": fits["poor_fit"],
        "a power law fits as well": fits["delta_aicc"].abs() <= TIE if lognormal else False,
        "pool size not identifiable": ~fits["identifiable"],
        "pool below the largest count": fits["below_max_count"],
        "at a bound": fits["at_bound"],
        "too few brains to check the fit": lognormal & (fits["n"] < 5),
    }
    flags = pd.DataFrame(remarks)
    fits["verdict"] = ["; ".join(flags.columns[row]) or "fits" for row in flags.to_numpy(bool)]


def _near(estimate: pd.Series, bound: np.ndarray) -> np.ndarray:
    return (bound > 0) & np.isfinite(bound) & np.isclose(estimate, bound, rtol=1e-2, atol=0)


def _bounds(
    brains: Brains,
    p_bounds: Limits | None,
    pool_bounds: Limits | None,
    neurons: Mapping[str, float] | None,
) -> Bounds:
    pool = _per_area(brains, pool_bounds, "pool size", np.inf)
    if neurons is not None:
        least, most = NEURON_SHARES
        anatomy = {area: (least * count, most * count) for area, count in neurons.items()}
        low, high = _per_area(brains, anatomy, "pool size (from neurons)", np.inf)
        pool = np.maximum(pool[0], low), np.minimum(pool[1], high)
        if (clash := pool[0] > pool[1]).any():
            area = brains.names[clash.argmax()]
            raise InputError(f"The neurons of {area!r} put its pool outside the bounds given.")
    return Bounds(*pool, *_per_area(brains, p_bounds, "p", 1))


def _per_area(
    brains: Brains, limits: Limits | None, name: str, ceiling: float
) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(limits, Mapping):
        limits = {} if limits is None else dict.fromkeys(brains.names, limits)
    elif unknown := [area for area in limits if area not in brains.names]:
        warn(f"Bounds on {name} are unused for {listing(unknown)}: no such area is analysed.")
    for area, (low, high) in limits.items():
        if not 0 <= low < high <= ceiling:
            raise InputError(
                f"The bounds on {name} for {area!r} are {low:g} and {high:g}; they must rise, "
                f"from 0 or more to at most {ceiling:g}."
            )
    lows, highs = np.array([limits.get(area, (0, ceiling)) for area in brains.names], float).T
    return lows, highs
