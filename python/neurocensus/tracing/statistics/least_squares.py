"""Ordinary least squares for many responses, each with its own missing values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

#: The share of a column's length below which it counts as a combination of the others.
_COLLINEAR = 1e-9


class Coefficient(NamedTuple):
    """An estimate, its standard error and its 95% interval."""

    estimate: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Test(NamedTuple):
    """An F test."""

    statistic: np.ndarray
    p: np.ndarray


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Sums of products over brains."""
    return np.einsum("...i,...i->...", a, b)


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """``top / bottom``, and NaN unless ``bottom`` is positive."""
    return np.divide(top, np.where(np.greater(bottom, 0), bottom, np.nan))


def log10(values: ArrayLike) -> np.ndarray:
    """The logarithm, and NaN where there is none."""
    return np.log10(np.where(np.greater(values, 0), values, np.nan))


def t_critical(df: np.ndarray) -> np.ndarray:
    """Half the width of a 95% interval, in standard errors."""
    distinct, index = np.unique(df, return_inverse=True)
    return special.stdtrit(distinct, 0.975)[index]


def f_test(gain: np.ndarray, gain_df: np.ndarray, variance: np.ndarray, df: np.ndarray) -> Test:
    """Test a fall in the sum of squares, or in deviance, against the residual variance."""
    statistic = ratio(np.maximum(gain, 0), gain_df * variance)
    return Test(statistic, special.fdtrc(gain_df, df, statistic))


def without(design: Sequence[np.ndarray], dropped: Sequence[int]) -> list[np.ndarray]:
    """The design less some of its columns."""
    return [column for index, column in enumerate(design) if index not in dropped]


class Span:
    """What the columns of a design can fit among the ``used`` brains (modified Gram-Schmidt)."""

    def __init__(self, design: Sequence[np.ndarray], used: np.ndarray) -> None:
        self._used = used
        self.basis: list[np.ndarray] = []
        self.rank = np.zeros(used.shape[:-1], dtype=int)
        for column in design:
            rest = self.remove_from(column)
            length = np.sqrt(dot(rest, rest))
            self.basis.append(rest / np.where(length > 0, length, 1)[..., None])
            self.rank += length > 0

    def remove_from(self, values: np.ndarray) -> np.ndarray:
        """The residuals of ``values``: exactly zero where only rounding error is left."""
        rest = np.where(self._used, values, 0.0)
        before = dot(rest, rest)
        for direction in self.basis:
            rest -= dot(rest, direction)[..., None] * direction
        return rest * (dot(rest, rest) > _COLLINEAR**2 * before)[..., None]


class LeastSquares:
    """A linear model. Whatever the data cannot determine comes out as NaN."""

    def __init__(self, design: Sequence[np.ndarray], response: np.ndarray) -> None:
        self._design, self._response = design, response
        self._used = ~np.isnan(response)
        span = Span(design, self._used)
        residuals = span.remove_from(response)
        self.n = self._used.sum(axis=-1)
        self.df = self.n - span.rank
        self.deviance = dot(residuals, residuals)
        self.residuals = np.where(self._used, residuals, np.nan)
        self.sigma = np.sqrt(ratio(self.deviance, self.df))

    def weights(self, index: int) -> np.ndarray:
        """The weights that turn a response into the estimate of one coefficient."""
        own = Span(without(self._design, [index]), self._used).remove_from(self._design[index])
        return ratio(own, dot(own, own)[..., None])

    def fitted(self) -> np.ndarray:
        """The response less its residuals."""
        return self._response - self.residuals

    def estimate(self, index: int) -> np.ndarray:
        """One coefficient."""
        return dot(self.weights(index), np.nan_to_num(self._response))

    def spread(self, index: int) -> np.ndarray:
        """The variance of one coefficient, in units of the residual variance."""
        weights = self.weights(index)
        return dot(weights, weights)

    def leverage(self) -> np.ndarray:
        """The weight of each brain in its own fitted value."""
        return np.sum([direction**2 for direction in Span(self._design, self._used).basis], axis=0)

    def coefficient(self, index: int) -> Coefficient:
        """One coefficient, with Student's t interval."""
        weights = self.weights(index)
        estimate = dot(weights, np.nan_to_num(self._response))
        se = self.sigma * np.sqrt(dot(weights, weights))
        margin = se * t_critical(self.df)
        return Coefficient(estimate, se, estimate - margin, estimate + margin)

    def reduced(self, dropped: Sequence[int]) -> "LeastSquares":
        """The model without some columns."""
        return LeastSquares(without(self._design, dropped), self._response)

    def test(self, dropped: Sequence[int]) -> Test:
        """Test that some coefficients are all zero."""
        null = self.reduced(dropped)
        return f_test(null.deviance - self.deviance, null.df - self.df, self.sigma**2, self.df)

    def explained(self) -> np.ndarray:
        """R², against the first column alone."""
        return 1 - ratio(self.deviance, self.reduced(range(1, len(self._design))).deviance)
