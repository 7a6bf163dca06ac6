"""Figures of tracing data and results. Each function draws on ``ax``, or a new figure's, and
returns the axes; ``ax.figure.savefig("name.pdf")`` saves it."""

from neurocensus.tracing.plot.anatomy import bars, heatmap, hierarchy, pool_fractions
from neurocensus.tracing.plot.counts import (
    convergence,
    curves,
    fraction,
    pool,
    quantiles,
    residuals,
    scaling,
)
from neurocensus.tracing.plot.results import (
    chow,
    chow_slopes,
    curve_ranks,
    differences,
    estimates,
    group_intercepts,
    line_differences,
    regression,
    shares,
    sides,
    strain,
)
from neurocensus.tracing.plot.series import (
    area_fractions,
    degrees,
    fraction_drift,
    power,
    sectioning,
    slope_intercept,
    sweep,
)

__all__ = [
    "area_fractions",
    "bars",
    "chow",
    "chow_slopes",
    "convergence",
    "curve_ranks",
    "curves",
    "degrees",
    "differences",
    "estimates",
    "fraction",
    "fraction_drift",
    "group_intercepts",
    "heatmap",
    "hierarchy",
    "line_differences",
    "pool",
    "pool_fractions",
    "power",
    "quantiles",
    "regression",
    "residuals",
    "scaling",
    "sectioning",
    "shares",
    "sides",
    "slope_intercept",
    "strain",
    "sweep",
]
