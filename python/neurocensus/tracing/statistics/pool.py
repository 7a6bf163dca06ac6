"""Fits of the pool model: N candidate cells, each contacting each starter with probability p.

A cell is labelled with probability 1 - (1 - p)^x = 1 - exp(-rate * x). Given one parameter the
best value of the other is found directly, so each fit is a scan along one axis.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from neurocensus.tracing.statistics.least_squares import dot, ratio
from neurocensus.tracing.statistics.search import last_below, minimise, value_at
from neurocensus.tracing.statistics.testing import mean

#: rate * x beyond which a pool is exhausted, and below which it cannot be told from an endless one.
_EXHAUSTED, _ENDLESS = 40.0, 1e-9
#: Binomial likelihoods lose their last digits for pools this many times the largest count.
_LARGEST_POOL = 1e6


class Bounds(NamedTuple):
    """Limits on the two parameters, one value per area."""

    pool_low: np.ndarray
    pool_high: np.ndarray
    p_low: np.ndarray
    p_high: np.ndarray

    def rates(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limits on the rate, kept finite."""
        with np.errstate(divide="ignore"):
            low, high = -np.log1p(-self.p_low), -np.log1p(-self.p_high)
        high = np.minimum(high, np.maximum(low, _EXHAUSTED / x.min()))
        return np.where(low > 0, low, np.minimum(_ENDLESS / x.max(), high)), high

    @property
    def open_ended(self) -> np.ndarray:
        """Whether the pool may grow without limit as p falls to zero."""
        return (self.p_low == 0) & np.isinf(self.pool_high)


def labelled_share(rate: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The share of the pool that x starters label, along a new last axis."""
    return -np.expm1(-rate[..., None] * x)


def _probability(log_rate: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(log_rate))


def fit_lognormal(x: np.ndarray, v: np.ndarray, bounds: Bounds) -> dict[str, np.ndarray]:
    """Least squares on log10 counts ``v``, with the 95% profile limits of both parameters."""
    n = (~np.isnan(v)).sum(axis=1)
    with np.errstate(divide="ignore"):
        smallest, largest = np.log10(bounds.pool_low)[:, None], np.log10(bounds.pool_high)[:, None]

    def free_fit(log_rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log10 of the best pool size, bounds apart, and its sum of squares."""
        sizes = v[:, None] - np.log10(labelled_share(np.exp(log_rate), x))
        level = mean(sizes)
        return level, np.nansum((sizes - level[..., None]) ** 2, axis=-1)

    def rss(log_rate: np.ndarray) -> np.ndarray:
        level, least = free_fit(log_rate)
        return least + n[:, None] * (np.clip(level, smallest, largest) - level) ** 2

    def pool_size(log_rate: np.ndarray, side: int = 0) -> np.ndarray:
        """log10 of the best size, or of the smallest or largest that the region allows."""
        level, least = free_fit(log_rate)
        slack = np.sqrt(ratio(np.maximum(limit[:, None] - least, 0), n[:, None]))
        return np.clip(level + side * slack, smallest, largest)

    first, last = np.log(bounds.rates(x))
    best = minimise(rss, first, last, points=129)
    least = value_at(rss, best)
    limit = least * (1 + ratio(special.fdtri(1, n - 2, 0.95), n - 2))
    low, high = last_below(rss, limit, best, first), last_below(rss, limit, best, last)
    sizes = [value_at(pool_size, best)]
    for side in (-1, 1):
        extreme = minimise(lambda at, s=side: -s * pool_size(at, s), low, high)  # type: ignore[misc]
        sizes.append(pool_size(extreme[:, None], side)[:, 0])
    at_first = np.where(bounds.open_ended, value_at(rss, first), np.inf)
    endless, unbounded = at_first <= least * (1 + 1e-9), at_first <= limit
    return {
        "pool_size": np.where(endless, np.inf, 10 ** sizes[0]),
        "pool_size_low": 10 ** sizes[1],
        "pool_size_high": np.where(unbounded, np.inf, 10 ** sizes[2]),
        "p": np.where(endless, 0, _probability(best)),
        "p_low": np.where(unbounded, 0, _probability(low)),
        "p_high": _probability(high),
        "inputs_per_starter": 10 ** sizes[0] * _probability(best),
        "sigma": np.sqrt(ratio(least, n - 2)),
        "rss": least,
    }


def fit_binomial(x: np.ndarray, counts: np.ndarray, bounds: Bounds) -> dict[str, np.ndarray]:
    """Maximum likelihood for binomial counts, with a real pool size no less than any of them."""
    y, used = np.nan_to_num(counts)[:, None], ~np.isnan(counts)[:, None]
    exposure, cells = dot(used * 1.0, x), y.sum(axis=-1)
    slowest, fastest = (rate[:, None] for rate in bounds.rates(x))

    def best_rate(size: np.ndarray) -> np.ndarray:
        """Solve sum(y x / expm1(rate x)) = sum((N - y) x), whose left side is convex in 1 / rate.

        Newton's method starts above the root, from 1 / expm1(z) > 1 / z - 1 / 2, and descends.
        """
        unlabelled = np.maximum(size * exposure - dot(y, x), 0)
        inverse = np.clip(ratio(unlabelled + dot(y, x) / 2, cells), 1 / fastest, 1 / slowest)
        for _ in range(50):
            z = np.minimum(x / inverse[..., None], 300)
            odds = 1 / np.expm1(z)
            step = ratio(dot(y * x, odds) - unlabelled, dot(y * z * z, odds * (1 + odds)))
            previous, inverse = inverse, np.clip(inverse - step, 1 / fastest, 1 / slowest)
            if not (np.abs(previous - inverse) > 1e-7 * inverse).any():
                break
        return 1 / inverse

    def loss(log_size: np.ndarray) -> np.ndarray:
        size = np.maximum(np.exp(log_size), smallest[:, None])
        rate, size = best_rate(size), size[..., None]
        ways = -np.log1p(size) - special.betaln(size - y + 1, y + 1)
        terms = ways + y * np.log(labelled_share(rate, x)) - (size - y) * rate[..., None] * x
        return -dot(terms, used * 1.0)

    peak = y.max(axis=-1)[:, 0]
    smallest = np.maximum(peak, bounds.pool_low)
    # With a floor on p, no pool can be likelier than the largest that any one brain implies.
    implied = (y / labelled_share(slowest, x)).max(axis=-1)[:, 0] + 1
    largest = np.where(bounds.p_low > 0, implied, np.minimum(implied, _LARGEST_POOL * peak))
    largest = np.minimum(np.maximum(largest, smallest), bounds.pool_high)
    best = minimise(loss, np.log(smallest), np.log(largest), points=33)
    size, loglik = np.maximum(np.exp(best), smallest), -value_at(loss, best)
    rate = best_rate(size[:, None])[:, 0]
    share = labelled_share(rate, x)

    # An endless pool gives Poisson counts in proportion to starters.
    proportional = ratio(cells, exposure) * x
    poisson = np.nansum(
        special.xlogy(counts, proportional) - proportional - special.gammaln(counts + 1), axis=1
    )
    endless = bounds.open_ended & (poisson >= loglik - 1e-4)
    expected = np.where(endless[:, None], proportional, size[:, None] * share)
    variance = np.where(endless[:, None], proportional, expected * (1 - share))
    pearson = np.nansum(ratio((counts - expected) ** 2, variance), axis=1)
    return {
        "pool_size": np.where(endless, np.inf, size),
        "p": np.where(endless, 0, -np.expm1(-rate)),
        "inputs_per_starter": np.where(
            endless, ratio(cells, exposure)[:, 0], -size * np.expm1(-rate)
        ),
        "loglik": np.where(endless, poisson, loglik),
        "dispersion": ratio(pearson, used.sum(axis=-1)[:, 0] - 2),
    }
