"""Negative binomial regression with tests and intervals for small samples.

The variance is ``mean + alpha * mean**2``. Maximum likelihood underestimates ``alpha`` from a few
brains, and Wald tests fail when one group is all zeros. So ``alpha`` is the larger of two
estimates that allow for the fitted coefficients, a fall in deviance is referred to the F
distribution, and an interval holds the values which that test accepts. As counts grow and their
scatter shrinks, all three become those of least squares on the log counts.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from neurocensus.tracing.statistics.least_squares import (
    Coefficient,
    Span,
    Test,
    dot,
    f_test,
    log10,
    ratio,
    t_critical,
    without,
)

_LN10 = np.log(10)
#: Keeps coefficients finite where the likelihood rises for ever, as when a group is all zeros.
_RIDGE = 1e-7
#: A brain with a fitted mean below this is a certain zero, and says nothing about dispersion.
_NEGLIGIBLE_MEAN = 1e-3
#: A limit further than this from the estimate, in natural logarithms, is reported as infinite.
_FAR = 40.0
_MAX_STEPS = 60
_MIN_ALPHA, _MAX_ALPHA = 1e-6, 1e3


class _Problem:
    """Areas x brains arrays, and the coefficients that fit them best for a given dispersion."""

    def __init__(self, design: Sequence[np.ndarray], counts: np.ndarray, offset: np.ndarray):
        self.used = ~np.isnan(counts)
        self.counts = np.nan_to_num(counts)
        self.offset = np.where(self.used, offset, 0.0)
        self.matrix = np.stack([np.where(self.used, column, 0.0) for column in design], axis=1)

    def mean(self, beta: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        linear = np.einsum("ak,akb->ab", beta, self.matrix[rows]) + self.offset[rows]
        return np.exp(np.clip(linear, -200, 200)) * self.used[rows]

    def information(self, weights: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        matrix = self.matrix[rows]
        product = (matrix * weights[:, None]) @ matrix.transpose(0, 2, 1)
        ridge = 2 * _RIDGE + 1e-13 * np.einsum("akk->a", product)
        return product + ridge[:, None, None] * np.eye(matrix.shape[1])

    def covariance(self, mean: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self.information(mean / (1 + alpha[:, None] * mean), slice(None)))

    def leverage(self, mean: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        variance = (self.matrix * (self.covariance(mean, alpha) @ self.matrix)).sum(axis=1)
        return variance * mean / (1 + alpha[:, None] * mean)

    def start(self, mean: np.ndarray) -> np.ndarray:
        """Coefficients whose means are near ``mean``."""
        target = np.einsum("akb,ab->ak", self.matrix, np.log(mean + 0.1) - self.offset)
        return _solve(self.information(self.used * 1.0, slice(None)), target)

    def fit(self, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """Newton's method, halving any step that would raise the deviance."""
        beta = beta.copy()
        rows = np.arange(len(beta))
        loss = self._loss(alpha, beta, rows)
        for _ in range(_MAX_STEPS):
            counts, mean, a = self.counts[rows], self.mean(beta[rows], rows), alpha[rows, None]
            score = np.einsum("akb,ab->ak", self.matrix[rows], (counts - mean) / (1 + a * mean))
            score -= _RIDGE * beta[rows]
            curvature = mean / (1 + a * mean) * (1 + a * counts) / (1 + a * mean)
            step = _solve(self.information(curvature, rows), score)
            moving = dot(step, score) > 1e-8
            rows, step = rows[moving], step[moving]
            if not len(rows):
                break
            step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / 10)
            trying = rows
            for _ in range(20):
                trial = beta[trying] + step
                trial_loss = self._loss(alpha, trial, trying)
                better = trial_loss < loss[trying]
                beta[trying[better]], loss[trying[better]] = trial[better], trial_loss[better]
                trying, step = trying[~better], step[~better] / 2
                if not len(trying):
                    break
            rows = np.setdiff1d(rows, trying, assume_unique=True)
        return beta

    def _loss(self, alpha: np.ndarray, beta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        terms = _deviances(self.counts[rows], self.mean(beta, rows), alpha[rows])
        return terms.sum(axis=1) + _RIDGE * dot(beta, beta)


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _deviances(counts: np.ndarray, mean: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    size = 1 / alpha[:, None]
    shrunk = (counts + size) * np.log((counts + size) / (mean + size))
    return 2 * (special.rel_entr(counts, mean) - shrunk)


def _pearson_alpha(counts: np.ndarray, mean: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Make Pearson's statistic equal ``df``. Responds to the heavy tails of log-normal scatter."""
    alpha = np.full(len(counts), _MIN_ALPHA)
    scaled = np.nan_to_num(ratio((counts - mean) ** 2, mean))
    for _ in range(8):
        inflation = 1 + alpha[:, None] * mean
        statistic = (scaled / inflation).sum(axis=1)
        fall = (scaled * mean / inflation**2).sum(axis=1)
        step = np.nan_to_num(ratio(statistic * (ratio(statistic, df) - 1), fall))
        alpha = np.minimum(alpha + np.maximum(step, 0), _MAX_ALPHA)
    return alpha


def _cox_reid_alpha(counts: np.ndarray, mean: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Maximise the adjusted profile likelihood of Cox and Reid. Responds to excess zeros."""
    low, high = np.full(len(counts), _MIN_ALPHA), np.full(len(counts), _MAX_ALPHA)
    for _ in range(14):
        alpha = np.sqrt(low * high)
        size = 1 / alpha[:, None]
        gammas = np.log1p(mean / size) - special.digamma(counts + size) + special.digamma(size)
        score = size * gammas + (size * (counts - mean) + leverage * mean / 2) / (size + mean)
        rising = score.sum(axis=1) > 0
        low, high = np.where(rising, alpha, low), np.where(rising, high, alpha)
    return np.sqrt(low * high)


class NegativeBinomial:
    """Fit areas x brains ``counts``. The first column of ``design`` is the constant.

    Coefficients are in log10 units; ``offset`` is a known term of the mean's natural logarithm.
    A ``prior`` variance of log10 counts adds its degrees of freedom, and can only raise ``alpha``.
    """

    def __init__(
        self,
        design: Sequence[np.ndarray],
        counts: np.ndarray,
        offset: np.ndarray,
        prior: tuple[np.ndarray, float] | None = None,
    ):
        self._design, self._counts, self._offset = design, counts, offset
        self._problem = problem = _Problem(design, counts, offset)
        self._rank = Span(design, problem.used).rank
        self.n = problem.used.sum(axis=1)
        self.alpha = np.full(len(counts), 0.3)
        self._beta = problem.fit(self.alpha, problem.start(problem.counts + 0.5))
        informative = problem.mean(self._beta) > _NEGLIGIBLE_MEAN
        self.df = informative.sum(axis=1) - Span(design, informative).rank
        for _ in range(4):
            mean = problem.mean(self._beta)
            self.alpha = np.maximum(
                _pearson_alpha(problem.counts, mean, self.df),
                _cox_reid_alpha(problem.counts, mean, problem.leverage(mean, self.alpha)),
            )
            self._beta = problem.fit(self.alpha, self._beta)
        if prior and prior[1]:
            lent = prior[1] * np.expm1(np.minimum(prior[0] * _LN10**2, np.log(_MAX_ALPHA)))
            self.alpha = np.maximum(
                self.alpha, (self.df * self.alpha + lent) / (self.df + prior[1])
            )
            self.df = np.where(self.df > 0, self.df + prior[1], 0)
            self._beta = problem.fit(self.alpha, self._beta)
        self.mean = problem.mean(self._beta)
        terms = _deviances(problem.counts, self.mean, self.alpha)
        self.deviance = terms.sum(axis=1)
        #: The scatter of log10 counts that would give large counts the same variance.
        self.sigma = np.where(self.df > 0, np.sqrt(np.log1p(self.alpha)) / _LN10, np.nan)
        self.residuals = np.sign(counts - self.mean) * np.sqrt(np.maximum(terms, 0))

    def _deviance_without(self, dropped: Sequence[int]) -> np.ndarray:
        null = _Problem(without(self._design, dropped), self._counts, self._offset)
        mean = null.mean(null.fit(self.alpha, null.start(self.mean)))
        return _deviances(null.counts, mean, self.alpha).sum(axis=1)

    def _rank_lost(self, dropped: Sequence[int]) -> np.ndarray:
        return self._rank - Span(without(self._design, dropped), self._problem.used).rank

    def test(self, dropped: Sequence[int]) -> Test:
        """Test that some coefficients are all zero."""
        gain = self._deviance_without(dropped) - self.deviance
        return f_test(gain, self._rank_lost(dropped), np.ones(len(gain)), self.df)

    def explained(self) -> np.ndarray:
        """The share of the constant model's deviance that this one removes."""
        return 1 - ratio(self.deviance, self._deviance_without(range(1, len(self._design))))

    def fitted(self) -> np.ndarray:
        """log10 of the means, less the offset."""
        return log10(self.mean) - self._offset / _LN10

    def _se(self, index: int) -> np.ndarray:
        variance = self._problem.covariance(self.mean, self.alpha)[:, index, index]
        return np.sqrt(np.where((self._rank_lost([index]) > 0) & (self.df > 0), variance, np.nan))

    def estimate(self, index: int) -> np.ndarray:
        """One coefficient, where it is finite."""
        return np.where(self._se(index) < _FAR, self._beta[:, index] / _LN10, np.nan)

    def coefficient(self, index: int) -> Coefficient:
        """One coefficient, with its profile interval. It is infinite if the data allow that."""
        se = self._se(index)
        low, high = (self._limit(index, side, se) for side in (-1, 1))
        falls, rises = ((se > _FAR) & np.isinf(limit) for limit in (low, high))
        estimate = np.select(
            [np.isnan(se) | (falls & rises), falls, rises],
            [np.nan, -np.inf, np.inf],
            self._beta[:, index],
        )
        se = np.where(np.isfinite(estimate), se, np.nan)
        return Coefficient(*(value / _LN10 for value in (estimate, se, low, high)))

    def _limit(self, index: int, side: int, se: np.ndarray) -> np.ndarray:
        """Where the root of the rise in deviance reaches t: Newton's method within a bracket."""
        target = t_critical(self.df)
        inside, outside = np.zeros(len(se)), np.full(len(se), _FAR)
        distance = np.minimum(target * se, _FAR)
        rows = np.flatnonzero(~np.isnan(distance))
        columns = self._problem.matrix.transpose(1, 0, 2)
        for _ in range(_MAX_STEPS):
            if not len(rows):
                break
            own, alpha, at = columns[index, rows], self.alpha[rows], distance[rows]
            fixed = (self._beta[rows, index] + side * at)[:, None] * own
            others = without(list(columns[:, rows]), [index])
            profile = _Problem(others, self._counts[rows], self._problem.offset[rows] + fixed)
            mean = profile.mean(profile.fit(alpha, profile.start(self.mean[rows])))
            rise = _deviances(profile.counts, mean, alpha).sum(axis=1) - self.deviance[rows]
            root = np.sqrt(np.maximum(rise, 0))
            gap = target[rows] - root
            inside[rows] = np.where(gap > 0, at, inside[rows])
            outside[rows] = np.where(gap > 0, outside[rows], at)
            slope = side * dot(own, (mean - profile.counts) / (1 + alpha[:, None] * mean))
            newton = at + ratio(gap * root, slope)
            bracketed = (newton > inside[rows]) & (newton < outside[rows])
            done = (np.abs(gap) < 1e-4) | (inside[rows] > _FAR - 1)
            following = np.where(bracketed, newton, (inside[rows] + outside[rows]) / 2)
            distance[rows] = np.where(done, at, following)
            rows = rows[~done]
        return self._beta[:, index] + side * np.where(inside > _FAR - 1, np.inf, distance)
