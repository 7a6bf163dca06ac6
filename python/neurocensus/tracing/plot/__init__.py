"""Figures of tracing data and results. Each function draws on ``ax``, or a new figure's, and
returns the axes; ``ax.figure.savefig("name.pdf")`` saves it."""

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
    curve_ranks,
    differences,
    estimates,
    line_differences,
    regression,
    shares,
)
from neurocensus.tracing.plot.series import (
    area_fractions,
    degrees,
    fraction_drift,
    power,
    sectioning,
    sweep,
)

__all__ = [
    "area_fractions",
    "chow",
    "convergence",
    "curve_ranks",
    "curves",
    "degrees",
    "differences",
    "estimates",
    "fraction",
    "fraction_drift",
    "line_differences",
    "pool",
    "power",
    "quantiles",
    "regression",
    "residuals",
    "scaling",
    "sectioning",
    "shares",
    "sweep",
]
