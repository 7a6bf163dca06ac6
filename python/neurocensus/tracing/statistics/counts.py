"""Regression of log counts that is right for each area, with zeros or without."""

from collections.abc import Callable, Sequence

import numpy as np

from neurocensus.tracing.statistics.least_squares import Coefficient, LeastSquares, Test, log10
from neurocensus.tracing.statistics.negative_binomial import NegativeBinomial

#: An area that is labelled in fewer brains than this, and empty in others, is not modelled.
MIN_LABELLED = 3
CONSTANT = np.ones(1)


def too_sparse(counts: np.ndarray) -> np.ndarray:
    """Which areas have zeros, and cells in too few brains for a model."""
    return (counts == 0).any(axis=-1) & ((counts > 0).sum(axis=-1) < MIN_LABELLED)


def counting_unit(counts: np.ndarray) -> np.ndarray:
    """What stands for one cell in each area: 1, or the least value of a volume or density."""
    return np.min(counts, axis=-1, where=counts > 0, initial=1.0, keepdims=True)


class CountRegression:
    """Model ``log10(counts / per)`` for areas x brains ``counts``.

    Areas without zeros are fitted by least squares, the others by negative binomial regression.
    The first column of ``design`` is the constant. ``prior`` is a variance of log10 counts for each
    area and its degrees of freedom, which areas with zeros borrow.
    """

    def __init__(
        self,
        design: Sequence[np.ndarray],
        counts: np.ndarray,
        per: np.ndarray = CONSTANT,
        prior: tuple[np.ndarray, float] | None = None,
    ):
        counts = np.where(np.isnan(sum(design, log10(per))), np.nan, counts)
        self.n = (~np.isnan(counts)).sum(axis=1)
        self.zeros = (counts == 0).sum(axis=1)
        self._dense = dense = self.zeros == 0
        self._sparse = sparse = ~dense & ~too_sparse(counts)
        self.method = np.select(
            [dense & (self.n > 0), sparse], ["least squares", "negative binomial"], "none"
        )

        def of(rows: np.ndarray) -> list[np.ndarray]:
            return [column[rows] if column.ndim > 1 else column for column in design]

        per = np.broadcast_to(_positive(per), counts.shape)
        self._least_squares = LeastSquares(of(dense), log10(counts[dense] / per[dense]))
        unit = counting_unit(counts[sparse])
        offset = np.log(per[sparse] / unit)
        lent = (prior[0][sparse], prior[1]) if prior else None
        self._negative_binomial = None
        if sparse.any():
            self._negative_binomial = NegativeBinomial(
                of(sparse), counts[sparse] / unit, offset, lent
            )
        self.df = self._gather(lambda model: model.df)
        self.sigma = self._gather(lambda model: model.sigma)
        #: In log10 units, or deviance residuals in areas with zeros.
        self.residuals = self._gather(lambda model: model.residuals.T).T

    def _gather(self, get: Callable[[LeastSquares | NegativeBinomial], object]) -> np.ndarray:
        """Merge the two models' results, whose last axis runs over their areas."""
        dense = np.asarray(get(self._least_squares))
        merged = np.full((*dense.shape[:-1], len(self.n)), np.nan)
        merged[..., self._dense] = dense
        if self._negative_binomial:
            merged[..., self._sparse] = get(self._negative_binomial)
        return merged

    def fitted(self) -> np.ndarray:
        """Each brain's expected ``log10(counts / per)``."""
        return self._gather(lambda model: model.fitted().T).T

    def estimate(self, index: int) -> np.ndarray:
        """One coefficient in log10 units, where it is finite."""
        return self._gather(lambda model: model.estimate(index))

    def coefficient(self, index: int) -> Coefficient:
        """One coefficient in log10 units, with its 95% interval."""
        return Coefficient(*self._gather(lambda model: model.coefficient(index)))

    def test(self, dropped: Sequence[int]) -> Test:
        """Test that some coefficients are all zero."""
        return Test(*self._gather(lambda model: model.test(dropped)))

    def explained(self) -> np.ndarray:
        """R², or the share of deviance explained in areas with zeros."""
        return self._gather(lambda model: model.explained())


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
