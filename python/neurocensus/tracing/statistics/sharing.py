"""Least squares for few brains and many areas, which lend each other variances and slopes."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from neurocensus.tracing.statistics.least_squares import (
    Coefficient,
    LeastSquares,
    Test,
    dot,
    f_test,
    ratio,
    t_critical,
)

#: Fewer areas than this say too little about each other.
MIN_AREAS = 5
#: The most that the other areas can weigh, in degrees of freedom. They share much of their noise,
#: so their variances can look more alike than they are.
_MAX_PRIOR_DF = 8.0
#: With this many areas, the variance is a curve in the logarithm of the count.
_FOR_A_TREND = 40


def prior_variance(
    variance: np.ndarray, df: np.ndarray, size: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, float]:
    """The variance expected of areas of log size ``at``, and its degrees of freedom.

    This matches the moments of the log variances to a scaled F distribution, as limma does.
    """
    usable = (variance > 0) & (df > 0)
    if usable.sum() < MIN_AREAS:
        return np.zeros(len(at)), 0.0
    half, size = df[usable] / 2, size[usable]
    logs = np.log(variance[usable]) - special.digamma(half) + np.log(half)
    degree = 2 if usable.sum() >= _FOR_A_TREND else 0
    powers = [
        np.vander(x - size.mean(), degree + 1) for x in (size, at.clip(size.min(), size.max()))
    ]
    trend = np.linalg.lstsq(powers[0], logs)[0]
    spread = np.sum((logs - powers[0] @ trend) ** 2) / (len(logs) - degree - 1)
    grid = np.geomspace(min(_MAX_PRIOR_DF, len(logs) / 2), 0.1, 200) / 2
    prior = np.interp(spread - special.polygamma(1, half).mean(), special.polygamma(1, grid), grid)
    return np.exp(powers[1] @ trend + special.digamma(prior) - np.log(prior)), 2 * prior


def _moderated(
    variance: np.ndarray, df: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    prior, prior_df = prior_variance(variance, df, size, size)
    return ratio(df * variance + prior_df * prior, df + prior_df), df + prior_df


class SharedLeastSquares:
    """A linear model in which the coefficients of the ``shrunk`` columns are drawn towards zero.

    Each area's is taken as normal, with the area's variance times a factor that is estimated from
    all areas. That prior is one more observation, of zero, for each such column.
    """

    def __init__(
        self,
        design: Sequence[np.ndarray],
        shrunk: Sequence[np.ndarray],
        response: np.ndarray,
        size: np.ndarray,
    ) -> None:
        n, extra = response.shape[1], len(shrunk)
        weights = [_prior_weight([*design, *shrunk[: k + 1]], response, size) for k in range(extra)]
        columns = [np.r_[np.broadcast_to(column, n), np.zeros(extra)] for column in design]
        priors = np.diag(np.sqrt(weights))
        columns += [np.r_[column, prior] for column, prior in zip(shrunk, priors, strict=True)]
        self._model = model = LeastSquares(columns, np.pad(response, [(0, 0), (0, extra)]))
        # A column that is not shrunk at all costs a whole degree of freedom.
        held = [w * np.nan_to_num(model.spread(len(design) + k)) for k, w in enumerate(weights)]
        self.own_df = model.df - sum(1 - share**2 for share in held)
        self.own_df = np.where(self.own_df > 0.5, self.own_df, np.nan)
        self.residuals = model.residuals[:, :n]
        self.own_variance = ratio(np.nansum(self.residuals**2, axis=1), self.own_df)
        self.variance, self.df = _moderated(self.own_variance, self.own_df, size)

    def coefficient(self, index: int) -> Coefficient:
        """One coefficient, with the interval of the moderated t statistic."""
        estimate = self._model.estimate(index)
        se = np.sqrt(self.variance * self._model.spread(index))
        margin = se * t_critical(self.df)
        return Coefficient(estimate, se, estimate - margin, estimate + margin)

    def test(self, dropped: Sequence[int]) -> Test:
        """Test that some coefficients are all zero."""
        null, model = self._model.reduced(dropped), self._model
        return f_test(null.deviance - model.deviance, null.df - model.df, self.variance, self.df)


def _prior_weight(design: Sequence[np.ndarray], response: np.ndarray, size: np.ndarray) -> float:
    """One over the variance between areas of the last coefficient, in units of their own scatter.

    That variance is raised by its standard error: too small a value would pass a difference in
    starters off as one between groups.
    """
    model, last = LeastSquares(design, response), len(design) - 1
    variance = _moderated(model.sigma**2, model.df, size)[0]
    squares, noise = ratio(model.estimate(last) ** 2, variance), model.spread(last)
    known = np.isfinite(squares)
    if known.sum() < MIN_AREAS or not squares[known].any():
        return 0.0
    weights = 1 / noise[known] / dot(known * 1.0, np.nan_to_num(1 / noise))
    seen, expected = weights @ squares[known], weights @ noise[known]
    return 1 / (max(seen - expected, 0) + max(seen, expected) * np.sqrt(2 / known.sum()))
