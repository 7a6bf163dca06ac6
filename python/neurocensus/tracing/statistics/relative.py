"""Areas against the rest of their brain, which takes out how well each brain was labelled."""

from collections.abc import Callable, Sequence

import numpy as np

from neurocensus.tracing.statistics.counts import CountRegression
from neurocensus.tracing.statistics.least_squares import (
    Coefficient,
    LeastSquares,
    Span,
    Test,
    dot,
    log10,
    ratio,
)
from neurocensus.tracing.statistics.sharing import MIN_AREAS, SharedLeastSquares, prior_variance
from neurocensus.tracing.statistics.testing import mean

#: At this mean count, counting noise is about as large as the scatter between brains.
_RELIABLE_COUNT = 50.0
#: Areas weigh in by their cells up to about this share of the brain, and equally beyond it.
_FULL_SHARE = 0.01
#: An area whose change is this many standard errors from the typical one is no yardstick.
_OUTLYING = 4.685
#: The most degrees of freedom that areas with zeros borrow from those without.
_LENT_DF = 3.0
_ROTATIONS = 10_000


def reliability(counts: np.ndarray) -> np.ndarray:
    """Near 1 for areas with many cells; 0 for those with a zero, which has no logarithm."""
    cells = np.nan_to_num(mean(counts))
    half = max(_RELIABLE_COUNT, _FULL_SHARE * cells.sum())
    return np.where((counts == 0).any(axis=1), 0, cells / (cells + half))


def yardsticks(
    counts: np.ndarray, separate: np.ndarray, design: Sequence[np.ndarray], effects: Sequence[int]
) -> np.ndarray:
    """Areas x brains: the weighted geometric mean of the other ``separate`` areas, in log10.

    Areas on which the ``effects`` of the design act unlike on the typical area lose their weight
    (Tukey's biweight), so that a change in one area does not show in all the others.
    """
    weights = reliability(counts * separate[:, None])
    logs = np.where(weights[:, None] > 0, log10(counts), np.nan)
    used = np.flatnonzero(weights)
    level = np.zeros(counts.shape[1])
    for _ in range(5 if np.isnan(logs[used]).any() else 1):  # Blanks must not move the level.
        logs = logs - mean(logs - level)[:, None]
        level = ratio(weights @ np.nan_to_num(logs), weights @ ~np.isnan(logs))
    if len(used) > 2 and len(effects):
        model = LeastSquares(design, logs[used] - level)
        sigma = np.sqrt(mean(model.sigma**2))
        distances = []
        for index in effects:
            change = model.estimate(index)
            if (known := ~np.isnan(change)).any():
                change = np.abs(change - _median(change[known], weights[used][known]))
                between = 1.4826 * _median(change[known], weights[used][known])
                scale = np.fmax(sigma * np.sqrt(model.spread(index)), between)
                distances.append(np.nan_to_num(ratio(change, scale)))
        if distances:
            outlying = np.max(distances, axis=0) / _OUTLYING
            weights[used] *= np.maximum(1 - outlying**2, 1e-3) ** 2
    terms, shares = weights[:, None] * np.nan_to_num(logs), weights[:, None] * ~np.isnan(logs)
    return ratio(terms.sum(axis=0) - terms, shares.sum(axis=0) - shares)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, middles, values[order]))


class RelativeRegression:
    """Model log10 counts less their ``yardstick``. Areas without zeros share what they can.

    ``curve`` is the centred log starters and a bend. The bend is fitted freely only if
    ``curved``; where areas can share it, it is always there, shrunk as far as the data allow.
    """

    def __init__(
        self,
        design: Sequence[np.ndarray],
        curve: Sequence[np.ndarray],
        curved: bool,
        counts: np.ndarray,
        yardstick: np.ndarray,
    ) -> None:
        counts = np.where(np.isnan(yardstick), np.nan, counts)
        self._dense = dense = reliability(counts) > 0
        self._design = [*design, *curve[: 1 + curved]]
        self._logs = log10(counts[dense]) - yardstick[dense]
        self._weights = reliability(counts[dense])
        size = np.nan_to_num(log10(mean(counts)))
        can_share = dense.sum() >= MIN_AREAS and counts.shape[1] > len(design) + len(curve)
        shrunk = curve if can_share else curve[: 1 + curved]
        self._shared = shared = SharedLeastSquares(design, shrunk, self._logs, size[dense])
        variance, df = prior_variance(shared.own_variance, shared.own_df, size[dense], size[~dense])
        self._sparse = CountRegression(
            self._design, counts[~dense], 10 ** yardstick[~dense], (variance, min(df, _LENT_DF))
        )
        self.df = self._gather(lambda model: model.df)

    def _gather(self, get: Callable[[SharedLeastSquares | CountRegression], object]) -> np.ndarray:
        dense = np.asarray(get(self._shared))
        merged = np.empty((*dense.shape[:-1], len(self._dense)))
        merged[..., self._dense], merged[..., ~self._dense] = dense, np.asarray(get(self._sparse))
        return merged

    def coefficient(self, index: int) -> Coefficient:
        """One coefficient in log10 units, with its 95% interval."""
        return Coefficient(*self._gather(lambda model: model.coefficient(index)))

    def test(self, dropped: Sequence[int]) -> Test:
        """Test, area by area, that some coefficients are all zero."""
        return Test(*self._gather(lambda model: model.test(dropped)))

    def pattern(self, dropped: Sequence[int]) -> float:
        """One p for all areas: do the ``dropped`` columns explain more than a random direction?

        Rotating the residuals of the other columns keeps the correlations between areas, as
        permuting would, and gives small p values from few brains.
        """
        complete = ~np.isnan(self._logs).any(axis=1)
        everyone = np.ones(self._logs.shape[1], dtype=bool)
        others = [column for k, column in enumerate(self._design) if k not in dropped]
        null, full = Span(others, everyone), Span(self._design, everyone)
        room, terms = len(everyone) - int(null.rank), int(full.rank - null.rank)
        before = null.remove_from(self._logs[complete])
        after = full.remove_from(self._logs[complete])
        squares = dot(before, before)
        if not squares.any() or not 0 < terms < room:
            return np.nan
        # Rotation changes none of these weights.
        weights = self._weights[complete] / (squares + np.median(squares[squares > 0]))
        explained = weights @ (squares - dot(after, after))
        axes = np.linalg.svd(before * np.sqrt(weights)[:, None], compute_uv=False)[:room] ** 2
        rng = np.random.default_rng(0)
        draws = max(1000, min(_ROTATIONS, 2_000_000 // (room * terms)))
        frames = rng.normal(size=(draws, room, terms))
        frames = (
            np.linalg.qr(frames)[0]
            if terms > 1
            else frames / np.linalg.norm(frames, axis=1, keepdims=True)
        )
        chance = (frames[:, : len(axes)] ** 2).sum(axis=2) @ axes
        return (1 + np.sum(chance >= explained)) / (1 + draws)
