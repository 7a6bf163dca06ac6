"""One-dimensional searches, for many areas at once."""

from collections.abc import Callable

import numpy as np

#: Maps areas x points arguments to values of the same shape.
Profile = Callable[[np.ndarray], np.ndarray]


def minimise(profile: Profile, low: np.ndarray, high: np.ndarray, points: int = 65) -> np.ndarray:
    """Scan each area's range, ends included, then close in on the best point to 1e-8 of a step."""
    areas = np.arange(len(low))
    for size in [points] + [9] * 13:
        grid = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, size)
        best = np.argmin(np.nan_to_num(profile(grid), nan=np.inf), axis=1)
        low, high = (
            grid[areas, np.maximum(best - 1, 0)],
            grid[areas, np.minimum(best + 1, size - 1)],
        )
    return grid[areas, best]


def last_below(
    profile: Profile, limit: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """The point furthest from ``start``, towards ``end``, where the profile is within ``limit``."""
    areas = np.arange(len(start))
    for size in [65] + [9] * 7:
        grid = start[:, None] + (end - start)[:, None] * np.linspace(0, 1, size)
        last = np.max(np.where(profile(grid) <= limit[:, None], np.arange(size), 0), axis=1)
        start, end = grid[areas, last], grid[areas, np.minimum(last + 1, size - 1)]
    return start


def value_at(profile: Profile, points: np.ndarray) -> np.ndarray:
    """The profile at one point per area."""
    return profile(points[:, None])[:, 0]
