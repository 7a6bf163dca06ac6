"""What counting cells in sections does to the count."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurocensus import _core
from neurocensus.errors import InputError
from neurocensus.execution import execution
from neurocensus.tracing.checks import require_between
from neurocensus.tracing.simulation.settings import Values, as_values, check_seed, whole


def abercrombie(counts: ArrayLike, thickness: float, diameter: float = 20) -> np.ndarray:
    """Correct counts from sections for the cells that were cut and seen twice."""
    require_between("thickness", thickness, 0.01, 1e6)
    require_between("diameter", diameter, 0, 1e6)
    return np.multiply(counts, thickness / (thickness + diameter))


def simulate_sectioning(
    thickness: Values = (25, 50, 75, 100),
    every: Values = (1, 2, 3, 4),
    *,
    density: Values = (10, 100, 1_000, 10_000, 40_000),
    size: tuple[float, float, float] = (500, 500, 4_000),
    depths: ArrayLike | None = None,
    diameter: float = 20,
    runs: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Count the cells that touch each ``every``-th section, and multiply by ``every``.

    Lengths are micrometres. The tissue is a block of the given ``size``, cut across its last
    side, with ``density`` cells per cubic millimetre before overlaps are removed. To cut real
    cells instead, give their ``depths`` along the cutting axis. Each run starts at a random depth.

    Returns a row per density, thickness and interval: the true number of ``cells``, the mean
    ``ratio`` of estimate to truth with its ``sd`` and extremes (``lowest``, ``highest``), the
    ``expected`` ratio, and the ``correction`` that undoes it (see :func:`abercrombie`).
    """
    plans = list(product(as_values(thickness), [whole("every", k) for k in as_values(every)]))
    options = _core.SectioningOptions(
        [_core.SectionPlan(*plan) for plan in plans],
        diameter,
        whole("runs", runs),
        check_seed(seed),
    )
    if depths is None:
        results = {
            value: _core.section_tissue(size, value, options, execution(n_jobs))
            for value in as_values(density)
        }
    elif np.ndim(depths) != 1:
        raise InputError("depths must be one coordinate per cell: that along the cutting axis.")
    else:
        results = {np.nan: _core.section_cells(depths, options, execution(n_jobs))}
    parts = []
    for value, (truth, estimates) in results.items():
        ratios = pd.DataFrame(estimates.reshape(len(truth), -1) / truth[:, None])
        part = pd.DataFrame(
            [(value, *plan) for plan in plans], columns=["density", "thickness", "every"]
        )
        part = part.assign(cells=truth.mean(), ratio=ratios.mean(), sd=ratios.std())
        parts.append(part.assign(lowest=ratios.min(), highest=ratios.max()))
    table = pd.concat(parts, ignore_index=True)
    expected = 1 + diameter / table["thickness"]
    return table.assign(expected=expected, correction=1 / expected)
