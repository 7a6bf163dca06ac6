"""Checks on the settings that simulations share."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from neurocensus.errors import InputError
from neurocensus.tracing.checks import require_between

#: One value of a setting, or several to try in turn.
Values: TypeAlias = float | Sequence[float] | np.ndarray

MAX_COUNTS = 20_000_000


def as_values(values: Values) -> list[float]:
    """One value or several, as a list."""
    listed = np.ravel(values).tolist()
    if not listed:
        raise InputError("A setting was given an empty list of values.")
    return listed


def whole(name: str, value: float, low: int = 1) -> int:
    """A count, which may be written as ``5e4``."""
    require_between(name, value, low, 1e15)
    if value % 1:
        raise InputError(f"{name} must be a whole number, not {value:g}.")
    return int(value)


def check_seed(seed: int) -> int:
    """A seed that the compiled core and NumPy both accept."""
    return whole("seed", seed, low=0)


def check_size(runs: int, counts_per_run: int) -> None:
    """Refuse a simulation that would not fit in memory."""
    size = whole("runs", runs) * counts_per_run
    require_between("The number of simulated counts", size, 1, MAX_COUNTS)


def log_uniform(
    limits: tuple[float, float], shape: int | tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Whole numbers of starters, spread evenly over the logarithm of a range."""
    require_between("The fewest starters", limits[0], 1, 1e9)
    require_between("The most starters", limits[1], limits[0], 1e9)
    return np.rint(np.exp(rng.uniform(np.log(limits[0]), np.log(limits[1]), shape)))
