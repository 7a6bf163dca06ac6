"""Random networks from input cells to starter cells, drawn by the compiled core."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from neurocensus import _core
from neurocensus.execution import execution
from neurocensus.tracing.simulation.pool import summarise_lines
from neurocensus.tracing.simulation.settings import Values, as_values, check_seed, whole


def _as_matrix(num_inputs: int, offsets: np.ndarray, inputs: np.ndarray) -> sparse.csc_array:
    edges = np.ones(len(inputs), dtype=np.int32)
    shape = num_inputs, len(offsets) - 1
    return sparse.csc_array((edges, inputs, offsets.astype(np.int32)), shape=shape)


def _pool(pool_size: float, starters: int, p: float, seed: int) -> _core.PoolOptions:
    sizes = whole("pool_size", pool_size), whole("starters", starters)
    return _core.PoolOptions(*sizes, p, check_seed(seed))


def sample_adjacency(
    pool_size: float, starters: int, p: float, *, seed: int = 0, n_jobs: int | None = None
) -> sparse.csc_array:
    """A pool x starters matrix whose entries are 1 with probability ``p``, independently.

    Time and memory follow the number of connections, not the size of the matrix.
    """
    options = _pool(pool_size, starters, p, seed)
    return _as_matrix(*_core.sample_adjacency(options, execution(n_jobs)))


def simulate_degrees(
    pool_size: float = 50_000,
    starters: int = 1_000,
    p: float = 5e-4,
    *,
    runs: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The distributions of connections per cell in the networks of :func:`sample_adjacency`.

    Returns ``side`` (``starter`` or ``input``), ``degree``, ``cells`` (summed over runs) and
    ``share``. Inputs of degree 0 are pool cells that stay unlabelled.
    """
    options = _pool(pool_size, starters, p, seed)
    histograms = _core.degree_distributions(options, whole("runs", runs), execution(n_jobs))
    parts = []
    for side, cells in zip(["starter", "input"], histograms, strict=True):
        degree = np.arange(np.flatnonzero(cells)[0], len(cells))
        columns = {"side": side, "degree": degree, "cells": cells[degree]}
        parts.append(pd.DataFrame(columns).assign(share=cells[degree] / cells.sum()))
    return pd.concat(parts, ignore_index=True)


def _configuration(
    starters: int, degrees: Sequence[float], variability: tuple[float, float], seed: int
) -> _core.ConfigurationOptions:
    (starter_degree, input_degree), size = degrees, whole("starters", starters)
    return _core.ConfigurationOptions(
        size, starter_degree, input_degree, *variability, check_seed(seed)
    )


def sample_configuration(
    starters: int = 100,
    starter_degree: float = 80,
    input_degree: float = 10,
    *,
    variability: tuple[float, float] = (0.1, 0.2),
    seed: int = 0,
) -> sparse.csc_array:
    """An inputs x starters matrix of connections, wired at random to given mean degrees.

    ``variability`` is the SD of starter and of input degrees, as a share of their means. An
    entry above 1 is a pair that was wired more than once.
    """
    options = _configuration(starters, (starter_degree, input_degree), variability, seed)
    matrix = _as_matrix(*_core.sample_configuration(options, execution(1)))
    matrix.sum_duplicates()
    return matrix


def configuration_curves(
    starters: int = 100,
    starter_degree: float = 80,
    input_degree: float = 10,
    *,
    variability: tuple[float, float] = (0.1, 0.2),
    runs: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Runs x starters: the distinct inputs of 1, 2, ... starters sampled from a new network."""
    options = _configuration(starters, (starter_degree, input_degree), variability, seed)
    return _core.configuration_curves(options, whole("runs", runs), execution(n_jobs))


def sweep_configuration(
    starter_degree: Values = (40, 80, 120),
    input_degree: Values = (5, 10, 20, 40),
    *,
    starters: int = 100,
    variability: tuple[float, float] = (0.1, 0.2),
    runs: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The log-log line of :func:`configuration_curves`, for every pair of mean degrees.

    Returns the mean ``slope`` and ``intercept``, each with its ``_sd`` over runs.
    """
    rows = []
    for degrees in product(as_values(starter_degree), as_values(input_degree)):
        counts = configuration_curves(
            starters, *degrees, variability=variability, runs=runs, seed=seed, n_jobs=n_jobs
        )
        lines = summarise_lines(np.arange(1, starters + 1), counts)
        rows.append({"starter_degree": degrees[0], "input_degree": degrees[1], **lines})
    return pd.DataFrame(rows)
