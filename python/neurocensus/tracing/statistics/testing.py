"""Welch's test, false-discovery control and AICc."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.least_squares import LeastSquares, ratio

#: Models whose AICc differ by less than this are tied.
TIE = 2.0
#: The false-discovery rate, and the level of single tests, at which a result is called a finding.
LEVEL = 0.05


def mean(values: np.ndarray) -> np.ndarray:
    """The mean over the brains that have a value."""
    return ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(axis=-1))


def welch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Two-sided p for equal means, with unequal variances."""
    fits = [LeastSquares([CONSTANT], values) for values in (a, b)]
    parts = [ratio(fit.sigma**2, fit.n) for fit in fits]
    variance = parts[0] + parts[1]
    df = ratio(variance**2, ratio(parts[0] ** 2, fits[0].df) + ratio(parts[1] ** 2, fits[1].df))
    return special.fdtrc(1, df, ratio((mean(a) - mean(b)) ** 2, variance))


def false_discovery(p: np.ndarray, family: np.ndarray | bool = True) -> np.ndarray:
    """Benjamini-Hochberg q over the tests that could be run. Those outside ``family`` keep p."""
    q = p.copy()
    tested = family & ~np.isnan(p)
    q[tested] = stats.false_discovery_control(p[tested])
    return q


def aicc(rss: ArrayLike, n: np.ndarray, coefficients: int) -> np.ndarray:
    """AICc of a least-squares fit, with the variance as a parameter. NaN with too few brains."""
    k = coefficients + 1
    with np.errstate(divide="ignore"):
        return n * np.log(ratio(rss, n)) + 2 * k + ratio(2 * k * (k + 1), n - k - 1)
